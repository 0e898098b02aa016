"""Copies of the database: on request, each week, and before a migration, restore or repair.

The automatic ones lie beside the database, as `<its name>.<label>.bak`.
"""

import filecmp
import glob
import os
import sqlite3
import time
from contextlib import closing
from pathlib import Path
from shlex import quote

from nested_memory.config import Settings
from nested_memory.context import Context
from nested_memory.errors import DatabaseDamaged, NestedMemoryError
from nested_memory.store import connection, copies, files, foreign, warnings
from nested_memory.store.connection import Database
from nested_memory.text.display import counted

MIGRATION_WARNING = "migration"
REPAIR_WARNING = "repair"
REPLACED, DAMAGED = "replaced", "damaged"
"""The labels of what a restore or a repair sets aside."""

_WARNING = "backup"
_MISSING_WARNING = "backup.missing"
_DAY = "[0-9][0-9][0-9][0-9]-[0-9][0-9]-[0-9][0-9]"
_WEEKLY = (f"{_DAY}.bak", f"{_DAY}-[0-9]*.bak")
_DRAFTS = "*.bak.*.partial*"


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
    _copy(db, target)


def rotate(ctx: Context) -> Path | None:
    """Make this week's backup, and delete the oldest of those that it makes needless."""
    if not ctx.settings.backups:
        return None
    db, today = ctx.db, ctx.today().isoformat()
    if not copies.is_sound(db):
        message = "The database failed its integrity check, so no backup was made."
        with db.transaction():
            warnings.put(db, _WARNING, f"{message} Run `nmem doctor`.")
        raise NestedMemoryError(f"{message} Earlier ones are kept beside {db.path}.")
    target = files.backup_path(db.path, today)
    if missing_from(db, target):
        target = files.unused_backup_path(db.path, today)
    _drop_drafts(db.path)
    _copy(db, target)
    older = [each for each in _labelled(db.path, *_WEEKLY) if each != target]
    # A damaged backup goes first, and then one that a wrong clock dated in the future.
    older.sort(key=lambda each: (copies.is_sound_backup(each), _day(each) <= today, _day(each)))
    surplus = older[::-1][ctx.settings.backups - 1 :]
    for each in surplus:
        if not missing_from(db, each):
            each.unlink()
    with db.transaction():
        warnings.clear(db, _WARNING)
        if older:  # The user has had a week to read them.
            warnings.clear(db, MIGRATION_WARNING)
            warnings.clear(db, REPAIR_WARNING)
    review(db, force=any(each.exists() for each in surplus))
    return target


def missing_from(db: Database, backup: Path) -> int:
    """Count the backup's memories that the database lacks although they were not forgotten."""
    if not copies.is_sound_backup(backup):
        return 0
    with closing(foreign.open_read_only(backup)) as copy:
        theirs, traces_forgetting = copies.keys(copy), copies.has_tombstones(copy)
    missing = len(theirs - copies.keys(db) - copies.forgotten_keys(db))
    # Format 1 left no trace of what was forgotten, so there only a large loss counts.
    return missing if traces_forgetting or 2 * missing > len(theirs) else 0


def review(db: Database, *, force: bool = False) -> None:
    """Warn if a weekly backup holds memories that the database has lost, or stop warning.

    Unless forced, it looks only while the warning stands.
    """
    if not force and _MISSING_WARNING not in warnings.by_key(db, None):
        return
    losses = [(missing_from(db, each), each) for each in _labelled(db.path, *_WEEKLY)]
    missing, backup = max(losses, default=(0, db.path))
    if not missing:
        warnings.clear(db, _MISSING_WARNING)
        return
    remedy = f"`nmem import {quote(str(backup))}` brings them back. If you do not want them,"
    warnings.put(
        db, _MISSING_WARNING, f"{_holds(backup, missing)} {remedy} delete it and run `nmem doctor`."
    )


def before_migration(path: Path) -> Path:
    """Copy the original's database. An earlier copy is kept, and serves if it is the same."""
    earlier = _labelled(path, "original*.bak")
    target = files.unused_backup_path(path, "original")
    _drop_drafts(path)
    # SQLite cannot copy through the connection that holds the write lock.
    with closing(connection.connect(path)) as reader:
        _copy(reader, target)
    for each in earlier:
        if filecmp.cmp(each, target, shallow=False):
            target.unlink()
            return each
    return target


def existing(settings: Settings) -> list[Path]:
    """Return the automatic backups, and any left half made. All may hold forgotten text."""
    set_aside = [f"{label}*.bak*" for label in (REPLACED, DAMAGED, files.ORPHANED_WAL)]
    return _labelled(settings.db, "original*.bak", *_WEEKLY, *set_aside, _DRAFTS)


def newest_sound(settings: Settings) -> Path | None:
    """Return the latest automatic backup that can be restored."""
    found = _labelled(settings.db, "original*.bak", *_WEEKLY)
    made = {each: each.stat().st_mtime for each in found}
    # One that a wrong clock dated in the future may be of any age.
    found.sort(key=lambda each: (made[each] <= time.time(), made[each]), reverse=True)
    return next(filter(copies.is_sound_backup, found), None)


def clear(settings: Settings) -> list[Path]:
    """Delete the automatic backups. Those made with `nmem backup` are the user's own."""
    doomed = existing(settings)
    for each in doomed:
        each.unlink(missing_ok=True)
    return doomed


def _copy(db: Database, target: Path) -> None:
    try:
        with files.draft_for(target) as draft:
            copies.write(db, draft)
            db.verify()
            os.replace(draft, target)
    except (sqlite3.Error, OSError) as error:
        cause = getattr(error, "strerror", error)
        raise NestedMemoryError(f"Cannot back up to {target}: {cause}.") from error


def _holds(backup: Path, missing: int) -> str:
    return f"{backup} holds {counted(missing, 'memory', 'memories')} that the database lacks."


def _day(weekly: Path) -> str:
    return weekly.name.split(".")[-2][: len("2026-01-31")]


def _labelled(path: Path, *patterns: str) -> list[Path]:
    """Find backups beside the real file, and beside a link to it, where version 1.0 put them."""
    names = dict.fromkeys([path.resolve(), path.parent.resolve() / path.name])
    found = (
        each
        for pattern in patterns
        for name in names
        for each in sorted(name.parent.glob(f"{glob.escape(name.name)}.{pattern}"))
    )
    return list(dict.fromkeys(found))


def _drop_drafts(path: Path) -> None:
    for each in _labelled(path, f"{_DAY}{_DRAFTS}", f"original{_DRAFTS}"):
        each.unlink(missing_ok=True)
