"""The `memories` table, with its counts and its entities."""

import heapq
import json
import os
import sqlite3
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import fields, replace
from datetime import date, datetime
from itertools import islice
from typing import NamedTuple

from nested_memory.errors import AmbiguousId, InvalidInput, NotFound
from nested_memory.model import LAYER_NAMES, SHORT_ID_LENGTH, Entity, Memory, Origin, Scope
from nested_memory.store import tombstones
from nested_memory.store.connection import Database, in_scope, placeholders, to_db_time
from nested_memory.text.display import is_before

LISTS = ("tags", "cues", "files", "commands", "made", "todos", "before", "unless_ran")
"""The columns that hold a JSON array of texts."""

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
    """Set columns. Only memories/lifecycle.py calls this."""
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


def every_memory(db: Database, scope: Scope = None, *, grouped: bool = False) -> Iterator[Memory]:
    """Yield every memory, in the order of storing or else by project, status and layer."""
    condition, parameters = in_scope(scope)
    order = "project, status, layer DESC, created_at, seq" if grouped else "seq"
    return stream(db, f"WHERE {condition} ORDER BY {order}", parameters)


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
        raise AmbiguousId(prefix)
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
        for count in counts_by_project(db, scope)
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
    for name in LISTS:
        values[name] = () if values[name] == "[]" else tuple(json.loads(values[name]))
    for name in ("guess", "uncommitted", "quote_found", "pinned", "muted", "stale", "reconciled"):
        values[name] = bool(values[name])
    for name in ("created_at", "digested_at"):
        values[name] = values[name] and datetime.fromisoformat(values[name])
    return memory


# The `counts` table, which triggers keep.


class Count(NamedTuple):
    project: str
    layer: int
    current: int
    pending: int


def counts_by_project(db: Database, scope: Scope) -> list[Count]:
    condition, parameters = in_scope(scope)
    sql = f"SELECT project, layer, current, pending FROM counts WHERE {condition}"
    return [Count(*row) for row in db.execute(sql, parameters)]


def count_current(db: Database, scope: Scope) -> dict[int, int]:
    """Return how many current memories each layer holds."""
    return _by_layer(db, scope, "current")


def count_pending(db: Database, scope: Scope) -> dict[int, int]:
    """Return how many memories of each layer wait for the next."""
    return _by_layer(db, scope, "pending")


def _by_layer(db: Database, scope: Scope, column: str) -> dict[int, int]:
    condition, parameters = in_scope(scope)
    sql = f"SELECT layer, sum({column}) FROM counts WHERE {condition} GROUP BY layer"
    return dict.fromkeys(LAYER_NAMES, 0) | dict(db.execute(sql, parameters).fetchall())


# The `entities` and `mentions` tables: the people, tools and things that memories name.


def mention(db: Database, seq: int, entities: Iterable[Entity]) -> None:
    """Record mentions. A name's first spelling stays, and a type replaces only the default."""
    for entity in entities:
        key = entity.name.casefold()
        db.execute(
            """INSERT INTO entities (key, name, type) VALUES (?, ?, ?)
               ON CONFLICT (key) DO UPDATE SET type = excluded.type WHERE type = ?""",
            (key, *entity, Entity(entity.name).type),
        )
        db.execute(
            "INSERT OR IGNORE INTO mentions SELECT id, ? FROM entities WHERE key = ?", (seq, key)
        )


def entities_of(db: Database, seq: int) -> list[Entity]:
    sql = "SELECT name, type FROM mentions JOIN entities ON id = entity WHERE seq = ? ORDER BY key"
    return [Entity(*row) for row in db.execute(sql, (seq,))]


def most_mentioned(
    db: Database, scope: Scope, *, kind: str = "", limit: int, offset: int = 0
) -> list[tuple[Entity, int]]:
    """Return entities, each with the number of current memories that mention it."""
    condition, parameters = in_scope(scope)
    found = db.execute(
        f"""SELECT name, type, count(*) AS n
            FROM entities e JOIN mentions ON entity = e.id JOIN memories USING (seq)
            WHERE status = 'current' AND {condition} AND ? IN ('', type)
            GROUP BY e.id ORDER BY n DESC, key LIMIT ? OFFSET ?""",
        (*parameters, kind, limit, offset),
    )
    return [(Entity(name, entity_type), n) for name, entity_type, n in found]


def drop_unmentioned_entities(db: Database) -> None:
    db.execute("DELETE FROM entities WHERE id NOT IN (SELECT entity FROM mentions)")


# What the briefing and recall choose from, read in index order and only as far as they ask.


_DEEPEST = 250
"""More lines than the largest briefing holds."""

MAY_BE_VISIBLE = "status = 'current' AND NOT stale AND NOT guess AND NOT muted"
"""The prefilter: memories/visibility.py hides every memory that fails it, and some more."""
_UNPINNED = f"{MAY_BE_VISIBLE} AND NOT pinned"
_NEWEST = "created_at DESC, seq DESC"
_WEIGHTIEST = f"importance DESC, {_NEWEST}"


def pinned(db: Database, scope: Scope) -> Iterator[Memory]:
    within, parameters = in_scope(scope)
    clauses = f"""INDEXED BY memories_pinned WHERE pinned AND {MAY_BE_VISIBLE} AND {within}
                  ORDER BY {_WEIGHTIEST} LIMIT {_DEEPEST}"""
    return stream(db, clauses, parameters)


def muted_facts(db: Database, scope: Scope) -> list[Memory]:
    within, parameters = in_scope(scope)
    clauses = f"""INDEXED BY memories_muted WHERE muted AND layer > 1 AND {within}
                  ORDER BY seq DESC LIMIT {_DEEPEST}"""
    return select(db, clauses, parameters)


def rules(db: Database, scope: Scope, *, newest: int = 0) -> list[Memory]:
    """Return what the user wrote or said and did not pin: the most repeated, or the `newest`."""
    within, parameters = in_scope(scope)
    order = f"{_NEWEST} LIMIT {newest}" if newest else f"times DESC, {_WEIGHTIEST} LIMIT {_DEEPEST}"
    clauses = f"""INDEXED BY memories_of_user WHERE layer > 1 AND (quote_found OR origin = 'user')
                  AND {_UNPINNED} AND {within} ORDER BY {order}"""
    return select(db, clauses, parameters)


def habits(db: Database, scope: Scope, *, dismissed: bool = False) -> list[Memory]:
    """Return the current habits, the most repeated first, or else the muted and reworded ones."""
    within, parameters = in_scope(scope)
    edited = "(SELECT origin FROM memories WHERE id = m.superseded_by) != 'conversation'"
    state = f"(muted OR {edited})" if dismissed else "status = 'current' AND NOT muted"
    clauses = f"""INDEXED BY memories_habits WHERE layer = 3 AND times > 0 AND {state} AND {within}
                  ORDER BY {"" if dismissed else "times DESC,"} seq DESC LIMIT {_DEEPEST}"""
    return select(db, clauses, parameters)


def reminders(db: Database) -> list[Memory]:
    """Return the rules of every project that are due at a command."""
    due = f"before != '[]' AND {MAY_BE_VISIBLE} AND (pinned OR quote_found OR origin = 'user')"
    return select(db, f"INDEXED BY memories_reminding WHERE {due} ORDER BY seq DESC LIMIT 1000")


def ended_before(db: Database, day: date) -> list[Memory]:
    ending = "until != '' AND status = 'current' AND until < ?"
    return select(db, f"INDEXED BY memories_ending WHERE {ending}", (day.isoformat(),))


def most_important(db: Database, scope: Scope, layer: int) -> Iterator[Memory]:
    """Yield the memories of a layer above L1, the most important first."""
    runs = _runs(
        db, scope, layer, "memories_by_importance", f"layer != 1 AND {_UNPINNED}", _WEIGHTIEST
    )
    return heapq.merge(*runs, key=lambda each: (each.importance, position(each)), reverse=True)


def most_recent(db: Database, scope: Scope, layer: int) -> Iterator[Memory]:
    runs = _runs(db, scope, layer, "memories_by_time", _UNPINNED, _NEWEST)
    return heapq.merge(*runs, key=position, reverse=True)


def pending_notes(db: Database, scope: Scope) -> Iterator[Memory]:
    """Yield the notes that the user or an agent wrote and that are not distilled, newest first."""
    written = f"pending AND {_UNPINNED} AND origin IN ('user', 'agent')"
    runs = _runs(db, scope, 1, "memories_written", written, _NEWEST)
    return heapq.merge(*runs, key=position, reverse=True)


def is_repeated_by(db: Database, memory: Memory, shown: Sequence[str]) -> bool:
    """Tell whether one of `shown` has the same words, or is a fact made from this note."""
    sql = """SELECT 1 FROM json_each(?) shown JOIN memories m ON m.id = shown.value
             WHERE content = ? OR layer = 2 AND m.id IN (
                 SELECT memory_id FROM derivations WHERE source_id = ?)"""
    return bool(shown and db.value(sql, (json.dumps(shown), memory.content, memory.id)))


def _runs(
    db: Database, scope: Scope, layer: int, index: str, condition: str, order: str
) -> list[Iterator[Memory]]:
    """Return a run for each project. A single query over several would have to sort them all."""
    clauses = f"""INDEXED BY {index} WHERE project = ? AND layer = {layer} AND {condition}
                  ORDER BY {order} LIMIT {_DEEPEST}"""
    holders = [each.project for each in counts_by_project(db, scope) if each.layer == layer]
    return [stream(db, clauses, (project,)) for project in holders]


# Select the memories that a bulk operation applies to.


_FROM_SOURCE = """(instr(source || ':', ? || ':') = 1 OR id IN (
    WITH RECURSIVE versions (id, source) AS (
        SELECT id, source FROM imported_files JOIN memories ON id = memory_id
            WHERE instr(file || ?, ?) = 1 OR substr(file, -length(?)) = ?
        UNION SELECT old.id, old.source FROM versions JOIN memories old
            ON old.superseded_by = versions.id AND old.source = versions.source AND old.source != ''
    ) SELECT id FROM versions
))"""


class Selection(NamedTuple):
    """Conditions that a memory must all meet. Superseded and pinned memories meet them too."""

    ids: Sequence[str] = ()
    scope: Scope = None
    source: str | None = None
    """Also matches `claude-code:<conversation>` and the like, and an imported file's name."""
    path: str | None = None
    """The imported file or folder that `source` leads to, if it is a path."""
    origin: Origin | None = None
    tags: Sequence[str] = ()
    before: datetime | None = None
    """With no time of day, it goes by the day on which a memory is shown."""


def matching(db: Database, selection: Selection) -> list[Memory]:
    """Return the selected memories, in the order in which they were stored."""
    tests: list[tuple[str, Sequence[object]]] = [in_scope(selection.scope)]
    if selection.ids:
        tests.append(("id IN (SELECT value FROM json_each(?))", [json.dumps(selection.ids)]))
    if selection.source:
        start = os.path.join(selection.path, "") if selection.path else None
        end = None if selection.path else os.sep + selection.source
        tests.append((_FROM_SOURCE, [selection.source, os.sep, start, end, end]))
    if selection.origin:
        tests.append(("origin = ?", [selection.origin]))
    tests += [("seq IN (SELECT seq FROM tags WHERE tag = ?)", [tag]) for tag in selection.tags]
    condition = " AND ".join(test for test, _ in tests)
    parameters = [value for _, values in tests for value in values]
    found = stream(db, f"WHERE {condition} ORDER BY seq", parameters)
    return [e for e in found if not selection.before or is_before(e.created_at, selection.before)]
