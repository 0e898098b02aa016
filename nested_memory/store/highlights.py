"""The memories from which the briefing chooses. Each query reads a short run of an index."""

from nested_memory.model import Memory, Scope
from nested_memory.store import projects, rows
from nested_memory.store.connection import Database, in_scope

_STANDING = "status = 'current' AND NOT stale AND NOT pinned"
_NEWEST = "created_at DESC, seq DESC"
_WEIGHTIEST = f"importance DESC, {_NEWEST}"


def pinned(db: Database, scope: Scope, limit: int) -> list[Memory]:
    condition = "pinned AND status = 'current'"
    return _first(db, scope, "memories_pinned", condition, _WEIGHTIEST, limit)


def most_important(db: Database, scope: Scope, layer: int, limit: int) -> list[Memory]:
    """For a layer above L1."""
    condition = f"layer > 1 AND layer = {layer} AND {_STANDING}"
    return _first(db, scope, "memories_by_importance", condition, _WEIGHTIEST, limit)


def newest(db: Database, scope: Scope, layer: int, limit: int) -> list[Memory]:
    condition = f"layer = {layer} AND {_STANDING}"
    return _first(db, scope, "memories_by_time", condition, _NEWEST, limit)


def pending_notes(db: Database, scope: Scope, limit: int) -> list[Memory]:
    condition = "pending AND layer = 1 AND NOT pinned"
    return _first(db, scope, "memories_pending", condition, _NEWEST, limit)


def topics(db: Database, scope: Scope, sample: int) -> list[tuple[str, str]]:
    """The tags and entities of each layer's newest memories, each with its memory's id."""
    within, parameters = _named(db, scope)
    newest_of_each_layer = " UNION ALL ".join(
        f"""SELECT * FROM (
                SELECT seq, id, tags FROM memories INDEXED BY memories_by_time
                WHERE status = 'current' AND layer = {layer} AND {within}
                ORDER BY created_at DESC LIMIT {sample})"""
        for layer in (3, 2, 1)
    )
    found = db.execute(
        f"""WITH sample AS ({newest_of_each_layer})
            SELECT s.id, value FROM sample s, json_each(s.tags)
            UNION SELECT s.id, key FROM sample s
                  CROSS JOIN mentions USING (seq) JOIN entities e ON e.id = entity""",
        parameters * 3,
    )
    return [(memory_id, topic) for memory_id, topic in found]


def _first(
    db: Database, scope: Scope, index: str, condition: str, order: str, limit: int
) -> list[Memory]:
    within, parameters = _named(db, scope)
    clauses = f"INDEXED BY {index} WHERE {condition} AND {within} ORDER BY {order} LIMIT {limit}"
    return rows.select(db, clauses, parameters)


def _named(db: Database, scope: Scope) -> tuple[str, tuple[str, ...]]:
    """Every index opens with the project, so a read of all projects names them all."""
    return in_scope(scope or (*projects.names(db), ""))
