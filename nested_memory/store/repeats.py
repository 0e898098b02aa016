"""The `repeats` table: memories that hold a value which was corrected or forgotten elsewhere."""

import json
from collections.abc import Iterable
from datetime import datetime
from typing import NamedTuple

from nested_memory.model import Memory, Scope
from nested_memory.store import memories as memory_store
from nested_memory.store.connection import Database, in_scope, to_db_time


class Repeat(NamedTuple):
    original: Memory | None
    correction: Memory | None


def add(
    db: Database, ids: Iterable[str], original: Memory | None, correction: Memory | None
) -> None:
    """Record that these memories hold the value of `original`."""
    db.executemany(
        """INSERT INTO repeats SELECT ?, ?, ?
           EXCEPT SELECT * FROM repeats WHERE memory_id = ?""",
        [(each, original and original.id, correction and correction.id, each) for each in ids],
    )


def of(db: Database, memory_id: str) -> list[Repeat]:
    """Return what the memory repeats."""
    sql = "SELECT original_id, correction_id FROM repeats WHERE memory_id = ? ORDER BY rowid DESC"
    rows = db.execute(sql, (memory_id,)).fetchall()
    return [Repeat(*(memory_store.get(db, each) for each in row)) for row in rows]


def repeating(db: Database, original_id: str) -> list[str]:
    """Return the ids of the memories that repeat this one."""
    return db.column("SELECT memory_id FROM repeats WHERE original_id = ?", (original_id,))


def redirect(db: Database, old_id: str, new_id: str | None) -> list[str]:
    """Follow a correction to its successor, and return the ids of the memories concerned."""
    current = """correction_id = ? AND EXISTS (
                     SELECT 1 FROM memories WHERE id = memory_id AND status = 'current')"""
    ids = db.column(f"SELECT memory_id FROM repeats WHERE {current}", (old_id,))
    db.execute(f"UPDATE repeats SET correction_id = ? WHERE {current}", (new_id, old_id))
    return ids


def exchanges(db: Database, seqs: Iterable[int]) -> list[Memory]:
    """Return the captured exchanges among these memories."""
    return memory_store.select(
        db,
        "WHERE seq IN (SELECT value FROM json_each(?)) AND +origin = 'conversation'",
        (json.dumps(list(seqs)),),
    )


def recently_corrected(db: Database, scope: Scope, since: datetime, limit: int) -> list[Memory]:
    """Return the memories that one of the last stored has replaced since then, newest first."""
    scoped, projects = in_scope(scope, "+m.project")
    return memory_store.select(
        db,
        f"""JOIN (SELECT id, layer, created_at FROM memories ORDER BY seq DESC LIMIT 2000) new
                ON m.superseded_by = new.id
            WHERE m.layer = new.layer AND m.origin NOT IN ('conversation', 'commit')
                AND new.created_at >= ? AND {scoped}
            ORDER BY new.created_at DESC LIMIT ?""",
        (to_db_time(since), *projects, limit),
    )
