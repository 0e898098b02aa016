"""Put a backup, or what a damaged file still holds, in the database's place while others use it."""

import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from shlex import quote
from typing import NamedTuple

from filelock import FileLock

from nested_memory import model, workers
from nested_memory.config import Settings
from nested_memory.database import open_context, opened
from nested_memory.errors import DatabaseDamaged, DatabaseUnusable, InvalidInput
from nested_memory.model import utc_now
from nested_memory.store import (
    connection,
    copies,
    files,
    hookstate,
    projects,
    review,
    salvage,
    schema,
    tombstones,
)
from nested_memory.store import sync as sync_store
from nested_memory.store.connection import Database
from nested_memory.text.display import counted
from nested_memory.transfer import backups, importing, sync

_PLAIN_NAMES = {
    "derivations": "which memories were distilled from which",
    "tombstones": "the record of what was forgotten",
    "entities": "entities",
    "mentions": "entities",
    "jobs": "jobs",
}
"""What a user would miss of each table."""


class Restored(NamedTuple):
    memories: int
    kept: Path | None
    """Where the database that was replaced now is, if there was one."""
    dropped: int | None
    """How many of its memories the backup lacks, or None if it is too damaged to say."""
    forgotten: int
    """How many of the backup's memories were left out, since they have been forgotten."""


def check_backup(settings: Settings, backup: Path) -> None:
    """Raise if the file cannot be restored."""
    if not backup.is_file():
        raise InvalidInput(f"There is no backup at {backup}.")
    if settings.db.exists() and backup.samefile(settings.db):
        raise InvalidInput(f"{backup} is the database itself. Name a backup of it.")
    if not copies.is_sound_backup(backup):
        raise InvalidInput(
            f"{backup} is damaged or is no backup, so nothing was changed. "
            "An export is read by `nmem import`."
        )
    with closing(connection.open_read_only(backup)) as source:
        if not schema.is_original(source):
            schema.version(source)


def _replace_with(settings: Settings, backup: Path) -> Restored:
    """Replace the database with a backup, and keep what is replaced."""
    check_backup(settings, backup)
    path = settings.db
    with connection.explained(path), _new_draft(path) as draft:
        with closing(connection.open_read_only(backup)) as source:
            copies.write(source, draft)
        try:
            _make_ready(settings, draft)
        finally:
            for each in copies.automatic(draft):  # A migration makes one.
                each.unlink()
        with _frozen(path):
            kept = _set_aside(path)
            restored = _carry_over(settings, kept, draft)
            copies.fold_in_wal(draft)
            files.swap_in(draft, path)
    return restored


def is_damaged(settings: Settings) -> bool:
    try:
        with closing(open_context(settings).db) as db, connection.explained(settings.db):
            return not copies.is_sound(db)
    except DatabaseDamaged:
        return True


def repair(settings: Settings) -> str:
    """Replace a damaged database with what can be read of it, and say what could not be."""
    path = settings.db
    with (
        connection.explained(path),
        _new_draft(path) as draft,
        files.draft_for(files.backup_path(path, "old")) as damaged,
        _frozen(path),
    ):
        files.copy_bytes(path, damaged)
        with closing(connection.connect(draft)) as db:
            found = salvage.copy(damaged, db)
        if not found.saved and found.lost != 0:
            raise DatabaseUnusable(
                f"No memory can be read from {path}, which was left untouched. {advice(settings)}"
            )
        kept = _unused(path, copies.DAMAGED)
        files.copy_bytes(path, kept)
        report = _describe(found, kept, backups.newest_sound(settings))
        _make_ready(settings, draft, report if found.lost != 0 else "")
        copies.fold_in_wal(draft)
        files.swap_in(draft, path)
    return report


def advice(settings: Settings) -> str:
    """Return a sentence that names the backup to restore."""
    if backup := backups.newest_sound(settings):
        return f"`nmem restore {quote(str(backup))}` goes back to the latest backup."
    return "`nmem restore FILE` goes back to a backup of yours."


@contextmanager
def _new_draft(path: Path) -> Iterator[Path]:
    """Yield the file in which to build the new database, once no other recovery is under way."""
    with FileLock(files.companion(path, "recovery"), mode=0o600):
        for label in ("new", "old"):  # One that was killed may have left forgotten text in these.
            copies.drop_drafts(path, label)
        with files.draft_for(files.backup_path(path, "new")) as draft:
            yield draft


@contextmanager
def _frozen(path: Path) -> Iterator[None]:
    """Stop writes to the database, and keep a connection to it open if it can be read.

    The last connection to close deletes the WAL by name, which might by then be the new file's.
    Windows needs no such care, and replaces no file that is open.
    """
    with ExitStack() as stack:
        with suppress(DatabaseUnusable, *connection.UNREADABLE):
            if path.exists() and sys.platform != "win32":
                connection.is_readable(stack.enter_context(closing(connection.connect(path))))
        with files.exclusive(path, connection.TIMEOUT):
            yield


def _make_ready(settings: Settings, draft: Path, warning: str = "") -> None:
    """Migrate and index the new database, so that a failure comes before anything is replaced."""
    with closing(open_context(replace(settings, db=draft)).db) as db:
        if warning:
            review.warn(db, backups.REPAIR_WARNING, warning)


def _set_aside(path: Path) -> Path | None:
    """Copy the database, as a backup that can be restored if it is sound and else as it is."""
    if not path.exists() or not path.stat().st_size:
        return None
    with files.draft_for(files.backup_path(path, "old")) as copy:
        files.copy_bytes(path, copy)
        with suppress(*connection.UNREADABLE):
            copies.fold_in_wal(copy)
        if copies.is_sound_backup(copy) and not files.companion(copy, "wal").exists():
            kept = _unused(path, copies.REPLACED)
            os.replace(copy, kept)
            return kept
    kept = _unused(path, copies.DAMAGED)
    files.copy_bytes(path, kept)
    return kept


def _carry_over(settings: Settings, kept: Path | None, draft: Path) -> Restored:
    """Compare the two databases, and carry over what a restore is not meant to undo.

    That is what was forgotten or withheld, whether sync is on, and a repository's new name.
    """
    with closing(connection.connect(draft)) as db, hookstate.opened(settings.db) as state:
        had: set[str] | None = None if kept else set()
        trimmed: copies.Remainders = {}
        # If the old file cannot say, sync was on if the remote's local copy is there.
        remote = sync_store.remote(db) if sync.copy_folder(settings.db).exists() else None
        with db.transaction():
            if kept and copies.is_sound_backup(kept):
                with closing(connection.open_read_only(kept)) as old:
                    had, remote = copies.keys(old), copies.carry_over(old, db)
                    trimmed = copies.remainders(old)
                    _follow_renames(old, db)
            tombstones.add(db, hookstate.forgotten_among(state, copies.keys(db)))
            sync_store.set_remote(db, remote)
        forgotten, has = copies.forgotten_keys(db), copies.keys(db)
    if has & forgotten:
        copies.fold_in_wal(draft)
        copies.erase(draft, forgotten, trimmed)
    left = (has - forgotten) | {trimmed[key]["id"] for key in has & trimmed.keys()}
    gone = has & forgotten - trimmed.keys()
    return Restored(len(left), kept, None if had is None else len(had - left), len(gone))


def _follow_renames(old: Database, db: Database) -> None:
    for former, name in projects.followed(old).items():
        if projects.exists(db, former) and not projects.exists(db, name):
            projects.rename(db, former, name)


def _unused(path: Path, label: str) -> Path:
    return files.unused_backup_path(path, f"{label}-{utc_now().astimezone().date()}")


def _describe(found: salvage.Salvage, kept: Path, backup: Path | None) -> str:
    said = [f"The database was damaged. Salvaged {counted(found.saved, 'memory', 'memories')}"]
    if found.lost is None:
        said[0] += "; the file no longer says how many it had."
    else:
        said[0] += f"; {found.lost:,} could not be read." if found.lost else ", and lost none."
    if found.incomplete:
        parts = dict.fromkeys(_PLAIN_NAMES.get(each, "bookkeeping") for each in found.incomplete)
        said.append(f"Not read whole: {'; '.join(parts)}.")
    if backup and (found.lost != 0 or found.incomplete):
        said.append(f"`nmem import {quote(str(backup))}` brings back what that backup holds.")
    return " ".join([*said, f"The damaged file is kept as {kept}."])


def restore(settings: Settings, backup: Path, *, include_forgotten: bool = False) -> Restored:
    """Replace the database with a backup, and see that a worker comes for the jobs in it."""
    model.require_user(model.actor_in_shell(), "restore a backup")
    restored = _replace_with(settings, backup)
    with opened(settings) as ctx:
        if include_forgotten and restored.forgotten:
            # They return under new ids, or their tombstones on other machines would delete them.
            back = importing.import_file(ctx, backup, include_forgotten=True).imported
            restored = restored._replace(memories=restored.memories + back, forgotten=0)
        workers.wake(ctx)
    return restored
