"""Select the memories that a bulk operation applies to."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from nested_memory.model import Memory, Origin, Scope
from nested_memory.store import memories as memory_store
from nested_memory.store.connection import Database, in_scope, to_db_time


@dataclass(frozen=True, kw_only=True)
class Selection:
    """Conditions that a memory must all meet. Superseded and pinned memories meet them too."""

    ids: Sequence[str] = ()
    scope: Scope = None
    source: str | None = None
    """Also matches a source that goes on after a colon, such as `claude-code:<conversation>`."""
    origin: Origin | None = None
    tags: Sequence[str] = ()
    before: datetime | None = None


def matching(db: Database, selection: Selection) -> list[Memory]:
    """Return the selected memories, in the order in which they were stored."""
    scoped, projects = in_scope(selection.scope)
    tagged = "seq IN (SELECT seq FROM tags WHERE tag = ?)"
    tests = [
        ("id IN (SELECT value FROM json_each(?))", selection.ids and json.dumps(selection.ids)),
        ("instr(source || ':', ? || ':') = 1", selection.source),
        ("origin = ?", selection.origin),
        ("created_at < ?", selection.before and to_db_time(selection.before)),
        *((tagged, tag) for tag in selection.tags),
    ]
    given = [(test, value) for test, value in tests if value]
    condition = " AND ".join([scoped, *(test for test, _ in given)])
    parameters = [*projects, *(value for _, value in given)]
    return memory_store.select(db, f"WHERE {condition} ORDER BY seq", parameters)
