"""Read and link a memory's lineage: what it rests on, what it replaced and what replaced it."""

import json
from collections.abc import Iterable, Sequence

from nested_memory.model import Memory
from nested_memory.store import memories as memory_store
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
    return memory_store.select(
        db,
        "JOIN derivations ON m.id = source_id WHERE memory_id = ? ORDER BY created_at, seq",
        (memory_id,),
    )


def derived(db: Database, memory_id: str) -> list[Memory]:
    """What was distilled from the memory or confirmed by it, oldest first."""
    return memory_store.select(
        db,
        "JOIN derivations ON m.id = memory_id WHERE source_id = ? ORDER BY created_at, seq",
        (memory_id,),
    )


def descendants(db: Database, ids: Sequence[str]) -> list[Memory]:
    """Return all that was distilled from these memories, directly or not, lowest layer first."""
    return memory_store.select(
        db,
        """WHERE id IN (
               WITH RECURSIVE above (id) AS (
                   SELECT value FROM json_each(?)
                   UNION SELECT memory_id FROM derivations JOIN above ON source_id = id
                   WHERE memory_id NOT IN firsthand
               )
               SELECT id FROM above EXCEPT SELECT value FROM json_each(?)
           ) ORDER BY layer, seq""",
        [json.dumps(ids)] * 2,
    )


def newest_source(db: Database, memory_id: str) -> Memory | None:
    clauses = "JOIN derivations ON m.id = source_id WHERE memory_id = ?"
    found = memory_store.select(
        db, f"{clauses} ORDER BY created_at DESC, seq DESC LIMIT 1", (memory_id,)
    )
    return next(iter(found), None)


def as_of(db: Database, memory: Memory) -> memory_store.Position:
    """When the memory was last known to hold: the time of its newest evidence, or its own.

    A distilled memory has the time of a source, and then that source's place breaks the tie.
    """
    source = newest_source(db, memory.id)
    return memory_store.position(
        source if source and source.created_at >= memory.created_at else memory
    )


def latest(db: Database, memory_id: str) -> Memory:
    """The end of the chain of replacements that starts at this memory."""
    memory = memory_store.find(db, memory_id)
    seen = {memory.id}  # An imported file may hold a cycle.
    while memory.superseded_by and memory.superseded_by not in seen:
        seen.add(memory.superseded_by)
        memory = memory_store.get(db, memory.superseded_by) or memory
    return memory


def versions(db: Database, memory: Memory) -> list[Memory]:
    """What the memory replaced and what replaced it, newest first.

    Notes that became history with their fact are left out: they are that fact's sources.
    """
    found = {memory.id: memory}
    unvisited = [latest(db, memory.id)]
    visited: set[str] = set()
    while unvisited:
        version = unvisited.pop()
        if version.id not in visited:
            visited.add(version.id)
            found[version.id] = version
            unvisited += memory_store.predecessors(db, version.id)
    left_out = {memory.id} | {
        source
        for version in found
        for source in source_ids(db, version)
        if source in found and found[source].superseded_by != version
    }
    others = [each for each in found.values() if each.id not in left_out]
    return sorted(others, key=memory_store.position, reverse=True)
