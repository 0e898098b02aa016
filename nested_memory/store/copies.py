"""Check a whole database, copy it while others write, and compare it with a copy."""

import sqlite3
from contextlib import closing
from pathlib import Path

from nested_memory.store import files, foreign, tombstones
from nested_memory.store.connection import UNREADABLE, Database, is_damage


def is_sound(db: Database) -> bool:
    try:
        return bool(db.value("PRAGMA integrity_check(1)") == "ok")
    except UNREADABLE as error:
        if is_damage(error):
            return False
        raise


def is_sound_backup(path: Path) -> bool:
    """Tell whether the file is an undamaged database that has a table of memories."""
    try:
        with closing(foreign.open_read_only(path)) as db:
            return is_sound(db) and {"id", "content"} <= foreign.columns(db, "memories")
    except (OSError, *UNREADABLE):
        return False


def in_memory(path: Path, source: Database | None) -> Database:
    """Return a database in memory that goes by `path`, and holds what `source` does or nothing."""
    copy = sqlite3.connect(":memory:", isolation_level=None, factory=Database)
    copy.path, copy.row_factory = path, sqlite3.Row
    if source:
        source.backup(copy)
    return copy


def write(db: Database, target: Path) -> None:
    with closing(sqlite3.connect(target)) as copy:
        db.backup(copy)  # In one step, which sees one state and which no writer can restart.
    fold_in_wal(target)


def fold_in_wal(path: Path) -> None:
    """Make the database one file, which it stays even after someone reads it."""
    with closing(sqlite3.connect(path)) as db:
        db.execute("PRAGMA journal_mode = DELETE")
    files.companion(path, "shm").unlink(missing_ok=True)


def keys(db: Database) -> set[str]:
    """Return the key of each memory, as a tombstone would have it."""
    return {tombstones.key(str(row[0]), str(row[1])) for row in _memories(db)}


def forgotten_keys(db: Database) -> set[str]:
    """Return the keys of what was forgotten. Format 1 kept none."""
    return set(db.column("SELECT key FROM tombstones")) if has_tombstones(db) else set()


def has_tombstones(db: Database) -> bool:
    return bool(foreign.columns(db, "tombstones"))


def _memories(db: Database) -> list[sqlite3.Row]:
    if not foreign.columns(db, "memories"):
        return []
    sql = "SELECT id, CASE WHEN length(id) < ? THEN content ELSE '' END FROM memories"
    return db.execute(sql, (tombstones.UNIQUE_ID_LENGTH,)).fetchall()
