"""Recognise the file and bring its tables up to date.

The files `migrations/NNNN_*.sql` that share a number make one format version. A released one
never changes.
"""

import sqlite3
import time
from collections.abc import Iterator
from pathlib import Path

from nested_memory.errors import DatabaseUnusable
from nested_memory.store.connection import Database

VERSION = 2
APPLICATION_ID = int.from_bytes(b"nmem")

_MIGRATIONS = Path(__file__).with_name("migrations")


def prepare(db: Database) -> None:
    """Create or migrate the tables. A file that is not ours is refused untouched."""
    outdated = _version(db) < VERSION
    _use_wal(db)
    db.execute("PRAGMA synchronous = FULL")
    db.execute("PRAGMA foreign_keys = ON")
    if outdated:
        with db.transaction():
            migrate(db, _version(db))  # Another process may have held the lock to do the same.


def migrate(db: Database, from_version: int) -> None:
    for version in range(from_version + 1, VERSION + 1):
        for script in sorted(_MIGRATIONS.glob(f"{version:04}_*.sql")):
            for statement in _statements(script.read_text(encoding="utf-8")):
                db.execute(statement)
        db.execute(f"PRAGMA application_id = {APPLICATION_ID}")
        db.execute(f"PRAGMA user_version = {version}")


def is_readable(db: Database) -> bool:
    """Whether the file is ours, in the format that needs no migration."""
    found = db.value("PRAGMA application_id"), db.value("PRAGMA user_version")
    return found == (APPLICATION_ID, VERSION)


def _version(db: Database) -> int:
    with db.snapshot():
        owner, version = db.value("PRAGMA application_id"), db.value("PRAGMA user_version")
        blank = not (owner or version or db.value("SELECT 1 FROM sqlite_master"))
    if blank:
        return 0
    if owner != APPLICATION_ID:
        raise DatabaseUnusable(
            f"{db.path} is another program's database, and was left untouched. "
            "Name another file with --db or NESTED_MEMORY_DB."
        )
    if version > VERSION:
        raise DatabaseUnusable(
            f"{db.path} has format {version}, which is newer than this release reads "
            f"({VERSION}). It was left untouched. Upgrade nested-memory."
        )
    return int(version)


def _use_wal(db: Database) -> None:
    """SQLite does not wait for the lock that changing the journal mode needs, so we do."""
    deadline = time.monotonic() + db.value("PRAGMA busy_timeout") / 1000
    while True:
        try:
            db.execute("PRAGMA journal_mode = WAL")
            return
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                raise
            time.sleep(0.02)


def _statements(script: str) -> Iterator[str]:
    """`executescript` would commit first, and a migration must stay in one transaction."""
    statement = ""
    for line in script.splitlines(keepends=True):
        statement += line
        if sqlite3.complete_statement(statement):
            yield statement
            statement = ""
