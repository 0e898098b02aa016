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

_FROM_SOURCE = """(instr(source || ':', ? || ':') = 1 OR id IN (
    WITH RECURSIVE versions (id, source) AS (
        SELECT id, source FROM imported_files JOIN memories ON id = memory_id
            WHERE instr(file || ?, ?) = 1 OR substr(file, -length(?)) = ?
        UNION SELECT old.id, old.source FROM versions JOIN memories old
            ON old.superseded_by = versions.id AND old.source = versions.source AND old.source != ''
    ) SELECT id FROM versions
))"""


@dataclass(frozen=True, kw_only=True)
class Selection:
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
    found = memory_store.stream(db, f"WHERE {condition} ORDER BY seq", parameters)
    return [e for e in found if not selection.before or is_before(e.created_at, selection.before)]
