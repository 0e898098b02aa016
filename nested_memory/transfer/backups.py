"""Backups on request and each week, and the warning that one holds what the database has lost."""

import os
import time
from contextlib import closing
from pathlib import Path
from shlex import quote

from nested_memory import paths
from nested_memory.config import Settings
from nested_memory.context import Context
from nested_memory.errors import DatabaseDamaged, NestedMemoryError
from nested_memory.store import connection, copies, files
from nested_memory.store import review as review_store
from nested_memory.store.connection import Database
from nested_memory.text.display import counted

MIGRATION_WARNING = "migration"
REPAIR_WARNING = "repair"

_WARNING = "backup"
_MISSING_WARNING = "backup.missing"


def save(db: Database, target: Path, *, overwrite: bool = False) -> None:
    """Copy one state of the database. `target` appears whole and sound, or not at all."""
    if target.is_dir():
        raise NestedMemoryError(f"{target} is a folder. Name a file, such as {target / 'm.db'}.")
    if str(target.resolve()) in (f"{db.path.resolve()}{end}" for end in ("", "-wal", "-shm")):
        raise NestedMemoryError(f"{target} is the database itself. Name another file.")
    if os.path.lexists(target) and not overwrite:
        raise NestedMemoryError(f"{target} already exists. Name another file, or pass --force.")
    if os.path.exists(f"{target}-wal"):
        raise NestedMemoryError(f"{target} is a database in use. Name another file.")
    if not copies.is_sound(db):
        raise DatabaseDamaged(
            f"{db.path} failed its integrity check, so no backup was made. "
            "Run `nmem doctor --repair`."
        )
    if missing := missing_from(db, target):
        raise NestedMemoryError(f"{_holds(target, missing)} Name another file, or delete that one.")
    copies.save(db, target)
    copies.note_users_copy(db, paths.as_text(target))


def rotate(ctx: Context) -> Path | None:
    """Make this week's backup, and delete the oldest of those that it makes needless."""
    if not ctx.settings.backups:
        return None
    db, today = ctx.db, ctx.today().isoformat()
    if not copies.is_sound(db):
        message = "The database failed its integrity check, so no backup was made."
        with db.transaction():
            review_store.warn(db, _WARNING, f"{message} Run `nmem doctor`.")
        raise NestedMemoryError(f"{message} Earlier ones are kept beside {db.path}.")
    target = files.backup_path(db.path, today)
    if missing_from(db, target):
        target = files.unused_backup_path(db.path, today)
    copies.drop_drafts(db.path)
    copies.save(db, target)
    # A forget may have come during the copy.
    copies.erase(target, copies.forgotten_keys(db), copies.remainders(db))
    older = [each for each in copies.labelled(db.path, *copies.WEEKLY) if each != target]
    # A damaged backup goes first, and then one that a wrong clock dated in the future.
    older.sort(key=lambda each: (copies.is_sound_backup(each), _day(each) <= today, _day(each)))
    surplus = older[::-1][ctx.settings.backups - 1 :]
    for each in surplus:
        if not missing_from(db, each):
            each.unlink()
    _drop_old_safety_copies(ctx)
    with db.transaction():
        review_store.clear_warning(db, _WARNING)
        if older:  # The user has had a week to read them.
            review_store.clear_warning(db, MIGRATION_WARNING)
            review_store.clear_warning(db, REPAIR_WARNING)
    review(db, force=any(each.exists() for each in surplus))
    return target


def missing_from(db: Database, backup: Path) -> int:
    """Count the backup's memories that the database lacks although they were not forgotten."""
    if not copies.is_sound_backup(backup):
        return 0
    with closing(connection.open_read_only(backup)) as copy:
        theirs, traces_forgetting = copies.keys(copy), copies.has_tombstones(copy)
    missing = len(theirs - copies.keys(db) - copies.forgotten_keys(db))
    # Format 1 left no trace of what was forgotten, so there only a large loss counts.
    return missing if traces_forgetting or 2 * missing > len(theirs) else 0


def review(db: Database, *, force: bool = False) -> None:
    """Warn if a weekly backup holds memories that the database has lost, or stop warning.

    Unless forced, it looks only while the warning stands.
    """
    if not force and _MISSING_WARNING not in review_store.warnings_by_key(db, None):
        return
    losses = [(missing_from(db, each), each) for each in copies.labelled(db.path, *copies.WEEKLY)]
    missing, backup = max(losses, default=(0, db.path))
    if not missing:
        review_store.clear_warning(db, _MISSING_WARNING)
        return
    remedy = f"`nmem import {quote(str(backup))}` brings them back. If you do not want them,"
    review_store.warn(
        db, _MISSING_WARNING, f"{_holds(backup, missing)} {remedy} delete it and run `nmem doctor`."
    )


def newest_sound(settings: Settings) -> Path | None:
    """Return the latest automatic backup that can be restored."""
    found = copies.labelled(settings.db, *copies.BEFORE_CHANGE, *copies.WEEKLY)
    made = {each: each.stat().st_mtime for each in found}
    # One that a wrong clock dated in the future may be of any age.
    found.sort(key=lambda each: (made[each] <= time.time(), made[each]), reverse=True)
    return next(filter(copies.is_sound_backup, found), None)


def _holds(backup: Path, missing: int) -> str:
    return f"{backup} holds {counted(missing, 'memory', 'memories')} that the database lacks."


def _day(weekly: Path) -> str:
    return weekly.name.split(".")[-2][: len("2026-01-31")]


def _drop_old_safety_copies(ctx: Context) -> None:
    """Delete the copies from before a migration or merge, once every weekly backup is newer."""
    weekly = copies.labelled(ctx.db.path, *copies.WEEKLY)
    if len(weekly) >= max(ctx.settings.backups, 2):
        oldest = min(each.stat().st_mtime for each in weekly)
        for each in copies.labelled(ctx.db.path, "format-*.bak", "merge*.bak"):
            if each.stat().st_mtime < oldest and not missing_from(ctx.db, each):
                each.unlink()
