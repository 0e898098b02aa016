"""The connection to the one SQLite file, and the helpers that every table's module shares."""

import os
import sqlite3
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from nested_memory.errors import DatabaseUnusable
from nested_memory.model import Scope

TIMEOUT = 60.0
"""Seconds to wait for another process's write lock."""

_ADVICE = {
    "SQLITE_BUSY": "Another process is holding its write lock. Try again.",
    "SQLITE_CANTOPEN": "Check that you may read and write it and its folder.",
    "SQLITE_CORRUPT": "Restore a backup; `nmem doctor` says more.",
    "SQLITE_FULL": "Free some disk space and try again. What was stored is safe.",
    "SQLITE_IOERR": "Check that its disk has space. What was stored is safe.",
    "SQLITE_NOTADB": "Name another file with --db or NESTED_MEMORY_DB.",
    "SQLITE_READONLY": "Check that you may write to it and its folder.",
}


class Database(sqlite3.Connection):
    """A connection in autocommit mode. One thread uses it at a time."""

    path: Path

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """Hold the write lock and commit at the end. Inside another transaction, join it."""
        with self._begin("BEGIN IMMEDIATE"):
            yield

    @contextmanager
    def snapshot(self) -> Iterator[None]:
        """Read one state of the database, without holding up writers."""
        with self._begin("BEGIN"):
            yield

    def value(self, sql: str, parameters: Sequence[object] = ()) -> Any:
        """The first column of the first row, or None."""
        row = self.execute(sql, parameters).fetchone()
        return row[0] if row else None

    def column(self, sql: str, parameters: Sequence[object] = ()) -> list[Any]:
        return [row[0] for row in self.execute(sql, parameters)]

    @contextmanager
    def _begin(self, statement: str) -> Iterator[None]:
        if self.in_transaction:
            yield
            return
        self.execute(statement)
        with self:
            yield


def connect(path: Path, timeout: float = TIMEOUT) -> Database:
    """Open the file, creating it for its owner alone. An existing file is not changed."""
    if path.is_dir():
        raise DatabaseUnusable(f"{path} is a folder. Name a file, such as {path / 'memory.db'}.")
    if not path.exists():
        _create(path)
    elif path.stat().st_size == 1:  # SQLite would take it for empty, and write over it.
        raise DatabaseUnusable(f"{path} is not a database. {_ADVICE['SQLITE_NOTADB']}")
    db = sqlite3.connect(
        path, timeout=timeout, isolation_level=None, check_same_thread=False, factory=Database
    )
    db.path = path
    db.row_factory = sqlite3.Row
    return db


@contextmanager
def explained(path: Path) -> Iterator[None]:
    """Turn SQLite's complaints about the file into errors that say what to do."""
    try:
        yield
    except sqlite3.Error as error:
        code = "_".join(getattr(error, "sqlite_errorname", "").split("_")[:2])
        if code not in _ADVICE:
            raise
        raise DatabaseUnusable(f"Cannot use {path}: {error}. {_ADVICE[code]}") from error


def to_db_time(moment: datetime) -> str:
    """The form in which times are stored. It has one width, so that text order is time order."""
    return moment.astimezone(UTC).isoformat(timespec="microseconds").replace("+00:00", "Z")


def placeholders(values: Collection[object]) -> str:
    """Placeholders for an `IN (…)` list."""
    return ", ".join("?" * len(values))


def in_scope(scope: Scope, column: str = "project") -> tuple[str, tuple[str, ...]]:
    """A condition that keeps to `scope`, and its parameters."""
    return ("1", ()) if scope is None else (f"{column} IN ({placeholders(scope)})", scope)


def _create(path: Path) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        os.close(os.open(path, os.O_CREAT | os.O_WRONLY, 0o600))
    except OSError as error:
        raise DatabaseUnusable(f"Cannot create {path}: {error.strerror}.") from error
