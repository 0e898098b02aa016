"""Copy what a damaged database still holds into a new one."""

import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from pathlib import Path
from typing import NamedTuple

from nested_memory.store import memories, meta, pages, schema, tombstones
from nested_memory.store.connection import UNREADABLE, Database, placeholders

_DERIVED = ("counts", "tags")  # Triggers fill these again.
_FORMAT_BY_COLUMNS = {17: 1, 24: 2}
"""The earlier formats, by the width of `memories`. The header that would say may be damaged."""
_RECORDS_OF_SIZE = (
    "SELECT sum(total) FROM counts",
    "SELECT count(id) FROM memories INDEXED BY sqlite_autoindex_memories_1",
    "SELECT count(*) FROM search_documents",
)


class Salvage(NamedTuple):
    saved: int
    lost: int | None
    """How many memories could not be read, or None if the file no longer says how many it had."""
    incomplete: tuple[str, ...]
    """The other tables that could not be read whole."""


def copy(damaged: Path, target: Database) -> Salvage:
    """Fill the blank `target` from the file at `damaged`, which is changed."""
    on_pages = [(seq, *values[1:]) for seq, values in pages.rows(damaged) if _is_memory(values)]
    pages.mend_header(damaged)
    with closing(sqlite3.connect(damaged, isolation_level=None)) as source:
        _number(source, "PRAGMA writable_schema = ON")  # Or it refuses a file that was cut short.
        width = _number(source, "SELECT count(*) FROM pragma_table_info('memories')")
        version = _FORMAT_BY_COLUMNS.get(width or 0, schema.VERSION)
        target.execute("PRAGMA foreign_keys = ON")
        with target.transaction():
            schema.migrate(target, 0, version)
            _copy_table(source, target, "memories")
            # A page that SQLite had freed may hold a memory as it was before it was superseded.
            for row in sorted(on_pages, key=lambda row: row[7] == "current"):
                _insert(target, "memories", _columns(target, "memories")[: len(row)], row)
            _drop_illegible(target)
            incomplete = [
                table for table in _tables(target) if not _copy_table(source, target, table)
            ]
            schema.migrate(target, version)
            _drop_forgotten(target)
            meta.drop(target, "index_version")
        sizes = [size for sql in _RECORDS_OF_SIZE if (size := _number(source, sql)) is not None]
    saved = target.value("SELECT count(*) FROM memories")
    return Salvage(saved, max(max(sizes) - saved, 0) if sizes else None, tuple(incomplete))


def _is_memory(values: list[pages.Value]) -> bool:
    return len(values) >= min(_FORMAT_BY_COLUMNS) and values[7] in ("current", "superseded")


def _tables(db: Database) -> list[str]:
    """Return the tables to copy after `memories`, each after those that it refers to."""
    names = db.column("SELECT name FROM sqlite_master WHERE type = 'table' ORDER BY rowid")
    skipped = ("memories", "sqlite_sequence", *_DERIVED)
    return [name for name in names if name not in skipped]


def _columns(db: Database, table: str) -> list[str]:
    return db.column("SELECT name FROM pragma_table_info(?)", (table,))


def _copy_table(source: sqlite3.Connection, target: Database, table: str) -> bool:
    """Copy rows from both ends up to the damage, and tell whether there was none."""
    columns = _columns(target, table)
    select = f"SELECT {', '.join(columns)} FROM {table} NOT INDEXED"
    for order in ("", " ORDER BY 1 DESC"):
        try:
            for row in _read(source, select + order):
                _insert(target, table, columns, row)
            return True
        except _Unreadable:
            continue
    return False


class _Unreadable(Exception):
    """The source failed. A failure of the target, such as a full disk, must not pass for that."""


def _read(source: sqlite3.Connection, sql: str) -> Iterator[Sequence[object]]:
    try:
        yield from source.execute(sql)
    except UNREADABLE as error:
        raise _Unreadable from error


def _number(source: sqlite3.Connection, sql: str) -> int | None:
    with suppress(*UNREADABLE):
        for (number,) in source.execute(sql):
            return number if isinstance(number, int) else None
    return None


def _insert(db: Database, table: str, columns: list[str], row: Sequence[object]) -> None:
    """Insert the row unless it is there already, refers to a lost row, or is garbled."""
    sql = f"INSERT INTO {table} ({', '.join(columns)}) VALUES ({placeholders(columns)})"
    try:
        db.execute(sql, row[: len(columns)])
    except sqlite3.DatabaseError as error:
        if not error.sqlite_errorname.startswith(
            ("SQLITE_CONSTRAINT", "SQLITE_MISMATCH", "SQLITE_ERROR")
        ):
            raise


def _drop_illegible(db: Database) -> None:
    """Delete the memories whose fields the damage has reached."""
    db.execute(
        """DELETE FROM memories WHERE julianday(created_at) IS NULL
               OR julianday(coalesce(digested_at, created_at)) IS NULL
               OR NOT json_valid(cues) OR typeof(content) != 'text' OR typeof(id) != 'text'"""
    )


def _drop_forgotten(db: Database) -> None:
    stored = db.execute("SELECT id, content FROM memories").fetchall()
    memories.delete(db, [row[0] for row in stored if tombstones.has(db, tombstones.key(*row))])
