"""What the briefing and recall choose from, read in index order and only as far as they ask."""

import heapq
import json
from collections.abc import Iterator, Sequence

from nested_memory.model import Memory, Scope
from nested_memory.store import counts
from nested_memory.store import memories as memory_store
from nested_memory.store.connection import Database, in_scope

_DEEPEST = 250
"""More lines than the largest briefing holds."""

_STANDING = "status = 'current' AND NOT stale AND NOT pinned AND NOT guess AND NOT muted"
_NEWEST = "created_at DESC, seq DESC"
_WEIGHTIEST = f"importance DESC, {_NEWEST}"


def pinned(db: Database, scope: Scope) -> Iterator[Memory]:
    within, parameters = in_scope(scope)
    clauses = f"""INDEXED BY memories_pinned WHERE pinned AND status = 'current' AND {within}
                  AND NOT muted ORDER BY {_WEIGHTIEST} LIMIT {_DEEPEST}"""
    return memory_store.stream(db, clauses, parameters)


def most_important(db: Database, scope: Scope, layer: int) -> Iterator[Memory]:
    """Yield the memories of a layer above L1, the most important first."""
    runs = _runs(
        db, scope, layer, "memories_by_importance", f"layer != 1 AND {_STANDING}", _WEIGHTIEST
    )
    return heapq.merge(
        *runs, key=lambda each: (each.importance, memory_store.position(each)), reverse=True
    )


def newest(db: Database, scope: Scope, layer: int) -> Iterator[Memory]:
    runs = _runs(db, scope, layer, "memories_by_time", _STANDING, _NEWEST)
    return heapq.merge(*runs, key=memory_store.position, reverse=True)


def pending_notes(db: Database, scope: Scope) -> Iterator[Memory]:
    """Yield the notes that the user or an agent wrote and that are not distilled, newest first."""
    written = "pending AND NOT pinned AND NOT muted AND origin IN ('user', 'agent')"
    runs = _runs(db, scope, 1, "memories_written", written, _NEWEST)
    return heapq.merge(*runs, key=memory_store.position, reverse=True)


def repeats(db: Database, memory: Memory, shown: Sequence[str]) -> bool:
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
    holders = [each.project for each in counts.by_project(db, scope) if each.layer == layer]
    return [memory_store.stream(db, clauses, (project,)) for project in holders]
