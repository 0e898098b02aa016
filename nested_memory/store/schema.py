"""Recognise the file and bring its tables up to date.

Each file `migrations/NNNN_*.sql` makes one format version. A released one never changes.
"""

import sqlite3
import time
from collections.abc import Iterator
from pathlib import Path

from nested_memory.errors import DatabaseUnusable
from nested_memory.store import connection, copies
from nested_memory.store.connection import APPLICATION_ID, FORMAT, Database

VERSION = FORMAT

_MIGRATIONS = Path(__file__).with_name("migrations")


def prepare(db: Database) -> bool:
    """Create or migrate the tables, and tell whether the file was blank.

    A file that is not ours is refused untouched.
    """
    found = version(db)
    _use_wal(db)
    db.execute("PRAGMA synchronous = FULL")
    db.execute("PRAGMA foreign_keys = ON")
    if found < VERSION:
        with db.transaction():
            found_now = version(db)  # Another process may have held the lock to do the same.
            if 0 < found_now < VERSION:
                copies.before_change(db, f"format-{found_now}")
            migrate(db, found_now)
    db.verify()
    return not found


def migrate(db: Database, from_version: int, to_version: int = VERSION) -> None:
    db.execute(f"CREATE TEMP TABLE upgrade AS SELECT {from_version} AS from_format")
    for number in range(from_version + 1, to_version + 1):
        for script in sorted(_MIGRATIONS.glob(f"{number:04}_*.sql")):
            for statement in _statements(script.read_text(encoding="utf-8")):
                db.execute(statement)
        db.execute(f"PRAGMA application_id = {APPLICATION_ID}")
        db.execute(f"PRAGMA user_version = {number}")
    db.execute("DROP TABLE upgrade")


def version(db: Database) -> int:
    """Return the file's format, or 0 if it is blank. Raise if we cannot read it."""
    with db.snapshot():
        owner, found = db.value("PRAGMA application_id"), db.value("PRAGMA user_version")
        blank = not (owner or found or db.value("SELECT 1 FROM sqlite_master"))
    if blank:
        return 0
    if owner != APPLICATION_ID:
        raise DatabaseUnusable(
            f"{db.path} is another program's database, and was left untouched. "
            "Name another file with --db or NESTED_MEMORY_DB."
        )
    if found > VERSION:
        raise DatabaseUnusable(
            f"{db.path} has format {found}, which is newer than this release reads "
            f"({VERSION}). It was left untouched. Upgrade nested-memory."
        )
    return int(found)


def _use_wal(db: Database) -> None:
    """Switch to WAL mode, and wait for the lock that this needs, since SQLite does not."""
    deadline = time.monotonic() + db.value("PRAGMA busy_timeout") / 1000
    while True:
        try:
            db.execute("PRAGMA journal_mode = WAL")
            return
        except sqlite3.OperationalError as error:
            if not connection.is_locked(error) or time.monotonic() > deadline:
                raise
            time.sleep(0.02)


def _statements(script: str) -> Iterator[str]:
    """Split a script. `executescript` would commit, and a migration is one transaction."""
    statement = ""
    for line in script.splitlines(keepends=True):
        statement += line
        if sqlite3.complete_statement(statement):
            yield statement
            statement = ""


# The tables of the original nested-memory (0.1), which kept its database at our default path.


_ORIGINAL_COLUMNS = {"id", "layer", "content", "tags", "importance", "created_at", "compressed"}
_ORIGINAL_TABLES = ("memories_fts", "memories", "compression_log", "entities")


def is_original(db: Database) -> bool:
    """Return whether this is the original's database, in any of its versions."""
    if db.value("PRAGMA application_id") or db.value("PRAGMA user_version"):
        return False
    with db.snapshot():
        logged = "source_ids" in connection.columns(db, "compression_log")
        return logged and connection.columns(db, "memories") >= _ORIGINAL_COLUMNS


def drop_original(db: Database) -> None:
    """Drop the original's tables, with their indexes and triggers."""
    connection.overwrite_deletions(db)  # The original did not redact.
    for table in _ORIGINAL_TABLES:
        db.execute(f"DROP TABLE IF EXISTS {table}")
