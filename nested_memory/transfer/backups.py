"""Copies of the database: one on request, a few weekly ones, and the one made before migrating.

The automatic ones lie beside the database, as `<its name>.<label>.bak`.
"""

import filecmp
import glob
import itertools
import os
import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path

from nested_memory.config import Settings
from nested_memory.context import Context
from nested_memory.errors import NestedMemoryError
from nested_memory.store import connection, copies, warnings
from nested_memory.store.connection import Database

MIGRATION_WARNING = "migration"

_WARNING = "backup"
_DAY = "[0-9][0-9][0-9][0-9]-[0-9][0-9]-[0-9][0-9]"


def save(db: Database, target: Path, *, overwrite: bool = False) -> None:
    """Copy the database as it is at one moment. `target` appears whole or not at all."""
    if target.is_dir():
        raise NestedMemoryError(f"{target} is a folder. Name a file, such as {target / 'm.db'}.")
    if str(target.resolve()) in (f"{db.path.resolve()}{end}" for end in ("", "-wal", "-shm")):
        raise NestedMemoryError(f"{target} is the database itself. Name another file.")
    if os.path.lexists(target) and not overwrite:
        raise NestedMemoryError(f"{target} already exists. Name another file, or pass --force.")
    if os.path.exists(f"{target}-wal"):
        raise NestedMemoryError(f"{target} is a database in use. Name another file.")
    try:
        _copy(db, target)
    except (sqlite3.Error, OSError) as error:
        cause = getattr(error, "strerror", error)
        raise NestedMemoryError(f"Cannot back up to {target}: {cause}.") from error


def rotate(ctx: Context) -> Path | None:
    """Make this week's backup and drop the oldest. A damaged database displaces no good one."""
    if not ctx.settings.backups:
        return None
    path, today = ctx.db.path, ctx.today()
    if not copies.is_sound(ctx.db):
        message = "The database failed its integrity check, so no backup was made."
        warnings.put(ctx.db, _WARNING, f"{message} Run `nmem doctor`.")
        raise NestedMemoryError(f"{message} Earlier ones are kept beside {path}.")
    target = _named(path, today.isoformat())
    _drop_drafts(path)
    save(ctx.db, target, overwrite=True)
    older = [each for each in _labelled(path, f"{_DAY}.bak") if each != target]
    for each in older[::-1][ctx.settings.backups - 1 :]:
        each.unlink()
    warnings.clear(ctx.db, _WARNING)
    if older:  # The user has had a week to read it.
        warnings.clear(ctx.db, MIGRATION_WARNING)
    return target


def before_migration(path: Path) -> Path:
    """Copy the original's database. An earlier copy is kept, and serves if it is the same."""
    earlier = _labelled(path, "original*.bak")
    names = (_named(path, f"original-{n}" if n > 1 else "original") for n in itertools.count(1))
    target = next(name for name in names if name not in earlier)
    _drop_drafts(path)
    # SQLite cannot copy through the connection that holds the write lock.
    with closing(connection.connect(path)) as reader:
        save(reader, target)
    for each in earlier:
        if filecmp.cmp(each, target, shallow=False):
            target.unlink()
            return each
    return target


def existing(settings: Settings) -> list[Path]:
    """The automatic backups, and any that a crash left half made. All may hold forgotten text."""
    patterns = ("original*.bak", f"{_DAY}.bak", "*.bak.*.partial")
    return [each for pattern in patterns for each in _labelled(settings.db, pattern)]


def clear(settings: Settings) -> list[Path]:
    """Delete the automatic backups. Those made with `nmem backup` are the user's own."""
    doomed = existing(settings)
    for each in doomed:
        each.unlink(missing_ok=True)
    return doomed


def _copy(db: Database, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    handle, draft = tempfile.mkstemp(".partial", f"{target.name}.", target.parent)  # Mode 0600.
    os.close(handle)
    try:
        copies.write(db, Path(draft))
        os.replace(draft, target)
    finally:
        Path(draft).unlink(missing_ok=True)


def _named(path: Path, label: str) -> Path:
    return path.with_name(f"{path.name}.{label}.bak")


def _labelled(path: Path, pattern: str) -> list[Path]:
    return sorted(path.parent.glob(f"{glob.escape(path.name)}.{pattern}"))


def _drop_drafts(path: Path) -> None:
    for each in _labelled(path, "*.bak.*.partial"):
        each.unlink(missing_ok=True)
