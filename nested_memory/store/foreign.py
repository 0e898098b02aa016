"""Read a database that is not ours to change."""

import json
import sqlite3
from collections.abc import Iterator
from pathlib import Path

from nested_memory.model import Json
from nested_memory.store.connection import TIMEOUT, Database

_WAL_FLAG = slice(18, 19)


def open_read_only(path: Path) -> Database:
    path = path.resolve()
    with path.open("rb") as file:
        uses_wal = file.read(20)[_WAL_FLAG] == b"\2"
    # Even a reader would leave -wal and -shm files beside a WAL database that nobody has open.
    at_rest = uses_wal and not Path(f"{path}-wal").exists()
    db = sqlite3.connect(
        f"{path.as_uri()}?mode=ro&immutable={at_rest:d}",
        uri=True,
        timeout=TIMEOUT,
        isolation_level=None,
        factory=Database,
    )
    db.path = path
    db.text_factory = _lenient
    return db


def is_claude_mem(db: Database) -> bool:
    return any("project" in columns(db, each) for each in ("observations", "session_summaries"))


def columns(db: Database, table: str) -> set[str]:
    """Empty if there is no such table."""
    return set(db.column("SELECT name FROM pragma_table_info(?)", (table,)))


def rows_of(db: Database, table: str) -> Iterator[tuple[int, Json]]:
    """Yield each row with its number, and whichever columns this version of the table has."""
    if columns(db, table):
        cursor = db.execute(f"SELECT _rowid_, * FROM {table} ORDER BY 1")
        names = [column[0] for column in cursor.description[1:]]
        for number, *values in cursor:
            readable = (_lenient(each) if isinstance(each, bytes) else each for each in values)
            yield number, dict(zip(names, readable, strict=True))


def json_list(cell: object) -> list[str]:
    """Return the items of a cell that should hold a JSON array. Anything else is one item."""
    try:
        value = json.loads(str(cell or "[]"))
    except (ValueError, RecursionError):
        value = cell
    return [str(item) for item in (value if isinstance(value, list) else [value]) if item]


def _lenient(raw: bytes) -> str:
    return raw.decode(errors="replace")
