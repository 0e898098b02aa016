"""The `derivations` and `firsthand` tables: which memories each memory rests on."""

from collections.abc import Iterable

from nested_memory.model import Memory
from nested_memory.store import rows
from nested_memory.store.connection import Database


def link(db: Database, memory_id: str, source_ids: Iterable[str]) -> None:
    db.executemany(
        "INSERT OR IGNORE INTO derivations VALUES (?, ?)",
        [(memory_id, source_id) for source_id in source_ids if source_id != memory_id],
    )


def mark_firsthand(db: Database, memory_id: str) -> None:
    """Record that the memory was written directly, and that its sources only confirm it."""
    db.execute("INSERT OR IGNORE INTO firsthand VALUES (?)", (memory_id,))


def is_firsthand(db: Database, memory_id: str) -> bool:
    return bool(db.value("SELECT 1 FROM firsthand WHERE id = ?", (memory_id,)))


def source_ids(db: Database, memory_id: str) -> list[str]:
    return db.column("SELECT source_id FROM derivations WHERE memory_id = ?", (memory_id,))


def sources(db: Database, memory_id: str) -> list[Memory]:
    """What the memory was distilled from, oldest first."""
    return rows.select(
        db,
        "JOIN derivations ON m.id = source_id WHERE memory_id = ? ORDER BY created_at, seq",
        (memory_id,),
    )


def derived(db: Database, memory_id: str) -> list[Memory]:
    """What was distilled from the memory or confirmed by it, oldest first."""
    return rows.select(
        db,
        "JOIN derivations ON m.id = memory_id WHERE source_id = ? ORDER BY created_at, seq",
        (memory_id,),
    )


def descendants(db: Database, memory_id: str) -> list[Memory]:
    """All that was distilled from the memory, directly or not, lowest layer first."""
    return rows.select(
        db,
        """WHERE id != ? AND id IN (
               WITH RECURSIVE above (id) AS (
                   SELECT ? UNION SELECT memory_id FROM derivations JOIN above ON source_id = id
                   WHERE memory_id NOT IN firsthand
               )
               SELECT id FROM above
           ) ORDER BY layer, seq""",
        (memory_id, memory_id),
    )


def newest_source(db: Database, memory_id: str) -> Memory | None:
    clauses = "JOIN derivations ON m.id = source_id WHERE memory_id = ?"
    found = rows.select(db, f"{clauses} ORDER BY created_at DESC, seq DESC LIMIT 1", (memory_id,))
    return next(iter(found), None)
