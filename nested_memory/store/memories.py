"""The `memories` table."""

import heapq
import json
import sqlite3
from collections.abc import Collection, Iterator, Sequence
from dataclasses import fields, replace
from datetime import datetime
from itertools import islice

from nested_memory.errors import InvalidInput, NotFound
from nested_memory.model import SHORT_ID_LENGTH, Memory, Scope
from nested_memory.store import counts, tombstones
from nested_memory.store.connection import Database, in_scope, placeholders, to_db_time

_FIELDS = [field.name for field in fields(Memory)]
_COLUMNS = [name for name in _FIELDS if name != "seq"]
_SELECT = f"SELECT {', '.join(f'm.{name}' for name in _FIELDS)} FROM memories m"
_INSERT = f"INSERT INTO memories ({', '.join(_COLUMNS)}) VALUES ({placeholders(_COLUMNS)})"

Position = tuple[datetime, int]
"""A place in the order of time: a memory's `created_at` and `seq`."""


def insert(db: Database, memory: Memory) -> Memory:
    cursor = db.execute(_INSERT, [_encode(getattr(memory, column)) for column in _COLUMNS])
    return replace(memory, seq=cursor.lastrowid or 0)


def update(db: Database, ids: Collection[str], **changes: object) -> None:
    assignments = ", ".join(f"{column} = ?" for column in changes)
    values = [_encode(value) for value in changes.values()]
    db.executemany(
        f"UPDATE memories SET {assignments} WHERE id = ?", [(*values, each) for each in ids]
    )


def delete(db: Database, ids: Collection[str]) -> None:
    """Delete memories for good: each leaves a tombstone."""
    tombstones.add_for(db, ids)
    db.executemany("DELETE FROM memories WHERE id = ?", [(each,) for each in ids])


def select(db: Database, clauses: str, parameters: Sequence[object] = ()) -> list[Memory]:
    """Return the memories `m` that the SQL `clauses` pick. It is for store/ alone."""
    return list(stream(db, clauses, parameters))


def stream(db: Database, clauses: str, parameters: Sequence[object] = ()) -> Iterator[Memory]:
    return map(_decode, db.execute(f"{_SELECT} {clauses}", parameters))


def get(db: Database, memory_id: str) -> Memory | None:
    return next(iter(select(db, "WHERE id = ?", (memory_id,))), None)


def find(db: Database, prefix: str, scope: Scope = None) -> Memory:
    """Return the memory that has this id, or the only one whose id starts so.

    A prefix shorter than the ids that we show counts only within `scope`: it may well be a slip.
    """
    if not prefix:
        raise InvalidInput("id is blank. It takes a memory's id, or the start of one.")
    scoped, projects = in_scope(scope if len(prefix) < SHORT_ID_LENGTH else None, "+project")
    matches = select(
        db,
        f"WHERE id BETWEEN ? AND ? AND (id = ? OR {scoped}) ORDER BY id LIMIT 2",
        (prefix, prefix + "\U0010ffff", prefix, *projects),
    )
    if not matches:
        raise NotFound(f"No memory has the id {prefix!r}. Search or list to find one.")
    if len(matches) > 1 and matches[0].id != prefix:
        raise InvalidInput(f"The id {prefix!r} is ambiguous: several start so. Give more of it.")
    return matches[0]


def guesses(db: Database) -> list[Memory]:
    return select(db, "WHERE guess AND status = 'current' AND NOT stale AND NOT muted")


def awaiting_quote(db: Database) -> list[Memory]:
    """Return the latest memories whose quote has not been found yet."""
    waiting = "quote != '' AND NOT quote_found AND status = 'current'"
    return select(db, f"WHERE {waiting} ORDER BY created_at DESC LIMIT 100")


def predecessors(db: Database, memory_id: str) -> list[Memory]:
    return select(db, "WHERE superseded_by = ? ORDER BY created_at, seq", (memory_id,))


def newest(
    db: Database,
    scope: Scope,
    *,
    limit: int,
    layer: int | None = None,
    tags: Sequence[str] = (),
    before: Position | None = None,
) -> list[Memory]:
    """Return current memories, newest first.

    Each project and layer is read in index order and the runs are merged, so that a page costs
    the same in any size of database.
    """
    conditions = ["status = 'current' AND project = ? AND layer = ?"]
    conditions += ["EXISTS (SELECT 1 FROM tags t WHERE tag = ? AND t.seq = m.seq)"] * len(tags)
    parameters: list[object] = [*tags]
    if before:
        conditions.append("(created_at, seq) < (?, ?)")
        parameters += [to_db_time(before[0]), before[1]]
    clauses = f"WHERE {' AND '.join(conditions)} ORDER BY created_at DESC, seq DESC LIMIT {limit}"
    runs = [
        stream(db, clauses, (count.project, count.layer, *parameters))
        for count in counts.by_project(db, scope)
        if layer in (None, count.layer)
    ]
    return list(islice(heapq.merge(*runs, key=position, reverse=True), limit))


def position(memory: Memory) -> Position:
    return memory.created_at, memory.seq


def _encode(value: object) -> object:
    if isinstance(value, tuple):
        return json.dumps(value, ensure_ascii=False) if value else "[]"
    return to_db_time(value) if isinstance(value, datetime) else value


def _decode(row: sqlite3.Row) -> Memory:
    """Return a row's memory. A briefing reads hundreds, so it skips the slow frozen `__init__`."""
    memory = object.__new__(Memory)
    values = vars(memory)
    values.update(zip(_FIELDS, row, strict=True))
    for name in ("tags", "cues", "files"):
        values[name] = () if values[name] == "[]" else tuple(json.loads(values[name]))
    for name in ("guess", "quote_found", "pinned", "muted", "stale", "reconciled"):
        values[name] = bool(values[name])
    for name in ("created_at", "digested_at"):
        values[name] = values[name] and datetime.fromisoformat(values[name])
    return memory
