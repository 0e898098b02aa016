"""Remove deleted text from the bytes of the database file and its WAL."""

import sqlite3
from contextlib import suppress

from nested_memory.store.connection import Database

_TIMEOUT = 5.0
QUICK_BYTES = 10_000_000


def overwrite_deletions(db: Database) -> None:
    """Have SQLite zero what this connection deletes. That needs no free space, unlike `scrub`."""
    db.execute("PRAGMA secure_delete = ON")


def is_quick(db: Database) -> bool:
    """Return whether the file is so small that nobody would notice the wait for a scrub."""
    return bool(db.value("PRAGMA page_count") * db.value("PRAGMA page_size") <= QUICK_BYTES)


def scrub(db: Database) -> bool:
    """Rewrite the file and empty its WAL. False if a full disk or another process was in the way.

    Overwriting is not enough: SQLite leaves copies behind when it moves rows between pages.
    """
    rewritten = emptied = False
    with db.timeout(_TIMEOUT):
        with suppress(sqlite3.OperationalError):
            db.execute("VACUUM")
            rewritten = True
        with suppress(sqlite3.OperationalError):
            emptied = not db.value("PRAGMA wal_checkpoint(TRUNCATE)")
    return rewritten and emptied
