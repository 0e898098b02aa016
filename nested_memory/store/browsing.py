"""The reads behind the web UI: a page of a long list, or a total, without loading the rest."""

import json
from collections.abc import Sequence
from datetime import datetime
from typing import Literal, NamedTuple

from nested_memory.model import LAYER_NAMES, Memory, Scope
from nested_memory.store import memories as memory_store
from nested_memory.store.connection import Database, in_scope, to_db_time

Side = Literal["sources", "derived"]

_COLUMNS = {"sources": ("memory_id", "source_id"), "derived": ("source_id", "memory_id")}


class Notes(NamedTuple):
    number: int
    characters: int
    complete: bool
    """False if the count stopped at its limit, so that there are more."""


def linked(db: Database, memory_id: str, side: Side, limit: int, offset: int = 0) -> list[Memory]:
    """Return a memory's sources, or what was distilled from it: current first, then newest."""
    near, far = _COLUMNS[side]
    return memory_store.select(
        db,
        f"""JOIN derivations ON m.id = {far} WHERE {near} = ?
            ORDER BY status, created_at DESC, seq DESC LIMIT ? OFFSET ?""",
        (memory_id, limit, offset),
    )


def count_linked(db: Database, memory_id: str, side: Side) -> int:
    near, far = _COLUMNS[side]
    sql = f"SELECT count(*) FROM derivations JOIN memories ON id = {far} WHERE {near} = ?"
    return int(db.value(sql, (memory_id,)))


def notes_behind(db: Database, memory_ids: Sequence[str], limit: int | None) -> Notes:
    """Count what these memories rest on: all beneath them that was not itself distilled.

    The walk ends after `limit` memories, and takes the lowest layer first so as to reach notes.
    """
    visited, number, characters = db.execute(
        """WITH RECURSIVE below (id, layer, size) AS (
               SELECT id, layer, length(content) FROM memories
               WHERE id IN (SELECT value FROM json_each(?))
               UNION
               SELECT m.id, m.layer, length(content) FROM below
               JOIN derivations ON memory_id = below.id JOIN memories m ON m.id = source_id
               ORDER BY 2 LIMIT ?
           )
           SELECT count(*), total(is_note), total(is_note * size) FROM (
               SELECT size, CASE WHEN layer = 1 THEN 1
                   ELSE NOT EXISTS (SELECT 1 FROM derivations WHERE memory_id = id) END AS is_note
               FROM below
           )""",
        (json.dumps(list(memory_ids)), limit or -1),
    ).fetchone()
    return Notes(int(number), int(characters), complete=visited != limit)


def dated_between(db: Database, scope: Scope, start: datetime, end: datetime) -> dict[int, int]:
    """Return how many current memories of each layer date from this period."""
    condition, parameters = in_scope(scope, "c.project")
    found = db.execute(
        f"""SELECT layer, sum((
                SELECT count(*) FROM memories m
                WHERE status = 'current' AND m.project = c.project AND m.layer = c.layer
                    AND created_at >= ? AND created_at < ?
            )) FROM counts c WHERE {condition} GROUP BY layer""",
        (to_db_time(start), to_db_time(end), *parameters),
    )
    return dict.fromkeys(LAYER_NAMES, 0) | dict(found.fetchall())


def mentioning(db: Database, scope: Scope, name: str, limit: int, offset: int) -> list[Memory]:
    """Return the current memories that mention an entity, the last stored first."""
    condition, parameters = in_scope(scope, "+project")  # The plus keeps SQLite on `mentions`.
    return memory_store.select(
        db,
        f"""JOIN mentions n USING (seq)
            WHERE entity = (SELECT id FROM entities WHERE key = ?)
                AND status = 'current' AND {condition}
            ORDER BY n.seq DESC LIMIT ? OFFSET ?""",
        (name.casefold(), *parameters, limit, offset),
    )


def entity_types(db: Database) -> list[str]:
    """Return the commonest types of entity, commonest first."""
    return db.column(
        "SELECT type FROM entities GROUP BY type ORDER BY count(*) DESC, type LIMIT 12"
    )


def has_tag(db: Database, tag: str) -> bool:
    return bool(db.value("SELECT 1 FROM tags WHERE tag = ?", (tag,)))


def pinned(db: Database, scope: Scope) -> list[Memory]:
    """Return every current pinned memory."""
    condition, parameters = in_scope(scope)
    clauses = f"INDEXED BY memories_pinned WHERE pinned AND status = 'current' AND {condition}"
    return memory_store.select(db, clauses, parameters)


def newest_with_history(
    db: Database, scope: Scope, *, layer: int | None, tags: Sequence[str], limit: int, offset: int
) -> list[Memory]:
    """Return current and superseded memories alike, newest first."""
    condition, parameters = in_scope(scope)
    tagged = "".join(" AND seq IN (SELECT seq FROM tags WHERE tag = ?)" for _ in tags)
    return memory_store.select(
        db,
        f"""WHERE {condition} AND layer = coalesce(?, layer) {tagged}
            ORDER BY created_at DESC, seq DESC LIMIT ? OFFSET ?""",
        (*parameters, layer, *tags, limit, offset),
    )
