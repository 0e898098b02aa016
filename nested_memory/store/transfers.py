"""What export and import ask of the `memories` table."""

from collections.abc import Iterable, Iterator

from nested_memory.model import Memory, Scope
from nested_memory.store import memories as memory_store
from nested_memory.store.connection import Database, in_scope, to_db_time


def everything(db: Database, scope: Scope, *, grouped: bool) -> Iterator[Memory]:
    """Yield every memory, in the order of storing or else by project, status and layer."""
    condition, parameters = in_scope(scope)
    order = "project, status, layer DESC, created_at, seq" if grouped else "seq"
    return memory_store.stream(db, f"WHERE {condition} ORDER BY {order}", parameters)


def last_seq(db: Database) -> int:
    return int(db.value("SELECT coalesce(max(seq), 0) FROM memories"))


def peers(db: Database, memory: Memory, source_id: str, *, until: int) -> list[Memory]:
    """Return what the source gave up to `until` with the memory's layer, project and date.

    A distilled memory takes its date from its sources, so two machines give it the same one.
    """
    return memory_store.select(
        db,
        """JOIN derivations ON m.id = memory_id
           WHERE source_id = (SELECT id FROM memories WHERE id = ? AND seq <= ?) AND seq <= ?
               AND layer = ? AND project = ? AND created_at = ? ORDER BY status, seq""",
        (source_id, until, until, memory.layer, memory.project, to_db_time(memory.created_at)),
    )


def relink(db: Database, old_id: str, new_id: str, *, after: int) -> None:
    """Make the memories stored since `after` refer to `new_id` where they named `old_id`."""
    db.execute(
        "UPDATE memories SET superseded_by = ? WHERE superseded_by = ? AND seq > ?",
        (new_id, old_id, after),
    )
    db.execute(
        """UPDATE OR IGNORE derivations SET source_id = ?
           WHERE source_id = ? AND (SELECT seq FROM memories WHERE id = memory_id) > ?""",
        (new_id, old_id, after),
    )


def imported_from(db: Database, file: str, like: Memory, *, until: int) -> list[Memory]:
    """Return what the file held when it was last imported into the project of `like`.

    Format 1 recorded only a file's name, so without a record the memories of that source serve,
    up to the position `until`.
    """
    recorded = """JOIN imported_files ON memory_id = m.id
        WHERE file = ? AND project = ? AND position IS NOT NULL ORDER BY position, seq"""
    unrecorded = """WHERE source = ? AND project = ? AND origin = 'file' AND status = 'current'
        AND id NOT IN (SELECT memory_id FROM imported_files) AND seq <= ? ORDER BY seq"""
    return memory_store.select(db, recorded, (file, like.project)) or memory_store.select(
        db, unrecorded, (like.source, like.project, until)
    )


def record_import(db: Database, file: str, project: str, memory_ids: Iterable[str]) -> None:
    """Replace the record of what the file holds, in order, for this project."""
    db.execute(
        """UPDATE imported_files SET position = NULL
           WHERE file = ? AND (SELECT project FROM memories WHERE id = memory_id) = ?""",
        (file, project),
    )
    db.executemany(
        "INSERT OR REPLACE INTO imported_files VALUES (?, ?, ?)",
        [(file, each, position) for position, each in enumerate(memory_ids)],
    )


def add_to_import(db: Database, file: str, memory_ids: Iterable[str]) -> None:
    """Record that the file brought these memories."""
    sql = "INSERT OR IGNORE INTO imported_files (file, memory_id) VALUES (?, ?)"
    db.executemany(sql, [(file, each) for each in memory_ids])
