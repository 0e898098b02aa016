"""Select the memories that a bulk operation applies to."""

import json
import os
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from nested_memory.model import Memory, Origin, Scope
from nested_memory.store import memories as memory_store
from nested_memory.store.connection import Database, in_scope
from nested_memory.text.days import is_before

_FROM_SOURCE = """instr(source || ':', ? || ':') = 1 OR id IN (
    WITH RECURSIVE versions (id) AS (
        SELECT memory_id FROM imported_files WHERE instr(file || ?, ?) = 1
        UNION SELECT old.id FROM memories old JOIN versions ON old.superseded_by = versions.id
            WHERE old.origin = 'file'
    ) SELECT id FROM versions
)"""


@dataclass(frozen=True, kw_only=True)
class Selection:
    """Conditions that a memory must all meet. Superseded and pinned memories meet them too."""

    ids: Sequence[str] = ()
    scope: Scope = None
    source: str | None = None
    """Also matches a source that goes on after a colon, such as `claude-code:<conversation>`."""
    path: str | None = None
    """An imported Markdown file, or a folder of them, whose memories match `source` too."""
    origin: Origin | None = None
    tags: Sequence[str] = ()
    before: datetime | None = None
    """With no time of day, it goes by the day on which a memory is shown."""


def matching(db: Database, selection: Selection) -> list[Memory]:
    """Return the selected memories, in the order in which they were stored."""
    scoped, values = in_scope(selection.scope)
    tagged = "seq IN (SELECT seq FROM tags WHERE tag = ?)"
    if selection.source:
        below = selection.path and os.path.join(selection.path, "")
        scoped += f" AND ({_FROM_SOURCE})"
        values = [*values, selection.source, os.sep, below]
    tests = [
        ("id IN (SELECT value FROM json_each(?))", selection.ids and json.dumps(selection.ids)),
        ("origin = ?", selection.origin),
        *((tagged, tag) for tag in selection.tags),
    ]
    given = [(test, value) for test, value in tests if value]
    condition = " AND ".join([scoped, *(test for test, _ in given)])
    parameters = [*values, *(value for _, value in given)]
    found = memory_store.stream(db, f"WHERE {condition} ORDER BY seq", parameters)
    return [e for e in found if not selection.before or is_before(e.created_at, selection.before)]
