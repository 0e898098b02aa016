"""Copy what a damaged database still holds into a new one."""

import sqlite3
import struct
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from pathlib import Path
from typing import NamedTuple

from nested_memory.store import connection, files, schema, tombstones
from nested_memory.store import memories as memory_store
from nested_memory.store.connection import UNREADABLE, Database, placeholders

# Read rows straight from the pages of a database that SQLite cannot find its way through.
#
# The layout is that of https://www.sqlite.org/fileformat2.html. Python's SQLite has no `.recover`.


PAGE_SIZE = 4096
"""SQLite's default, which we never change. The header that would say so may be damaged."""

_TABLE_LEAF = b"\x0d"
_MOST_ON_PAGE = PAGE_SIZE - 35
_LEAST_ON_PAGE = (PAGE_SIZE - 12) * 32 // 255 - 23
_WAL_HEADER, _FRAME_HEADER = 32, 24
_INTEGER_BYTES = {1: 1, 2: 2, 3: 3, 4: 4, 5: 6, 6: 8}
_CONSTANTS = {0: None, 8: 0, 9: 1}
_FLOAT = 7

Value = int | float | str | bytes | None


def mend_header(path: Path) -> None:
    """Write the fixed fields of a header over the file's, so that SQLite will try to read it."""
    with path.open("r+b") as file:
        file.write(files.MAGIC + struct.pack(">H6B", PAGE_SIZE, 2, 2, 0, 64, 32, 32))
        # No size and no free pages, schema format 4, UTF-8, and zero for the rest.
        file.write(bytes(20) + struct.pack(">I8xI", 4, 1) + bytes(40))


def rows_on_pages(path: Path) -> Iterator[tuple[int, list[Value]]]:
    """Yield the rowid and values of each legible row, whichever table it belongs to."""
    pages = _pages(path)
    for page in pages.values():
        if page.startswith(_TABLE_LEAF):
            for cell in range(min(int.from_bytes(page[3:5]), PAGE_SIZE // 2)):
                start = int.from_bytes(page[8 + 2 * cell : 10 + 2 * cell])
                with suppress(LookupError, ValueError, struct.error):
                    yield _row(pages, page, start)


def _pages(path: Path) -> dict[int, bytes]:
    """Return each page by its number, as the WAL's last commit left it."""
    with path.open("rb") as file:
        pages = dict(enumerate(iter(lambda: file.read(PAGE_SIZE), b""), 1))
    with suppress(FileNotFoundError), files.companion(path, "wal").open("rb") as wal:
        salt, uncommitted = wal.read(_WAL_HEADER)[16:24], {}
        while (frame := wal.read(_FRAME_HEADER + PAGE_SIZE)) and frame[8:16] == salt:
            uncommitted[int.from_bytes(frame[:4])] = frame[_FRAME_HEADER:]
            if any(frame[4:8]):
                pages |= uncommitted
                uncommitted = {}
    return pages


def _row(pages: dict[int, bytes], page: bytes, at: int) -> tuple[int, list[Value]]:
    size, at = _varint(page, at)
    rowid, at = _varint(page, at)
    if size > len(pages) * PAGE_SIZE:
        raise ValueError("larger than the file")
    here = size
    if size > _MOST_ON_PAGE:  # The rest is in a chain of overflow pages.
        here = _LEAST_ON_PAGE + (size - _LEAST_ON_PAGE) % (PAGE_SIZE - 4)
        here = here if here <= _MOST_ON_PAGE else _LEAST_ON_PAGE
    payload, link = page[at : at + here], page[at + here : at + here + 4]
    for _ in range(here, size, PAGE_SIZE - 4):
        overflow = pages[int.from_bytes(link)]
        payload, link = payload + overflow[4:], overflow[:4]
    return rowid, list(_values(payload[:size]))


def _values(record: bytes) -> Iterator[Value]:
    header_end, at = _varint(record, 0)
    start = header_end
    while at < header_end:
        kind, at = _varint(record, at)
        size = (kind - 12) // 2 if kind >= 12 else _INTEGER_BYTES.get(kind, 8 * (kind == _FLOAT))
        raw, start = record[start : start + size], start + size
        if len(raw) < size:
            raise ValueError("cut short")
        if kind >= 12:
            yield raw.decode() if kind % 2 else raw
        elif kind == _FLOAT:
            yield struct.unpack(">d", raw)[0]
        else:
            yield int.from_bytes(raw, signed=True) if raw else _CONSTANTS[kind]


def _varint(data: bytes, at: int) -> tuple[int, int]:
    """Return the number at this offset, and the offset after it."""
    number = 0
    for end in range(at, at + 8):
        number = number << 7 | data[end] & 0x7F
        if data[end] < 0x80:
            return number, end + 1
    raise ValueError("larger than any size or rowid of ours")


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
    on_pages = [(seq, *values[1:]) for seq, values in rows_on_pages(damaged) if _is_memory(values)]
    mend_header(damaged)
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
            connection.drop_meta(target, "index_version")
        sizes = [size for sql in _RECORDS_OF_SIZE if (size := _number(source, sql)) is not None]
    saved = target.value("SELECT count(*) FROM memories")
    return Salvage(saved, max(max(sizes) - saved, 0) if sizes else None, tuple(incomplete))


def _is_memory(values: list[Value]) -> bool:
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
    memory_store.delete(db, [row[0] for row in stored if tombstones.has(db, tombstones.key(*row))])
