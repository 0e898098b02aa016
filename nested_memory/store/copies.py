"""Check the whole file, and copy it while others write."""

import sqlite3
from contextlib import closing
from pathlib import Path

from nested_memory.store.connection import Database


def is_sound(db: Database) -> bool:
    try:
        return bool(db.value("PRAGMA integrity_check(1)") == "ok")
    except sqlite3.DatabaseError as error:
        if error.sqlite_errorname.startswith("SQLITE_CORRUPT"):
            return False
        raise


def in_memory(path: Path, source: Database | None) -> Database:
    """A stand-in for the file at `path`, which holds what `source` does, or nothing."""
    copy = sqlite3.connect(":memory:", isolation_level=None, factory=Database)
    copy.path, copy.row_factory = path, sqlite3.Row
    if source:
        source.backup(copy)
    return copy


def write(db: Database, target: Path) -> None:
    with closing(sqlite3.connect(target)) as copy:
        db.backup(copy)  # In one step, which sees one state and which no writer can restart.
        copy.execute("PRAGMA journal_mode = DELETE")  # One file, even after someone reads it.
