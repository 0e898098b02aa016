"""Read and link a memory's lineage: what it rests on, what it replaced and what replaced it."""

import json
from collections.abc import Iterable, Sequence
from datetime import datetime

from nested_memory.model import Memory
from nested_memory.store import memories as memory_store
from nested_memory.store.connection import Database, to_db_time

_LOOKBACK = 1_000
"""How many rows are read to place a memory whose date is in the future."""


def link(db: Database, memory_id: str, source_ids: Iterable[str]) -> None:
    db.executemany(
        "INSERT OR IGNORE INTO derivations VALUES (?, ?)",
        [(memory_id, source_id) for source_id in source_ids if source_id != memory_id],
    )


def relink(db: Database, ids: Iterable[str], old_source_id: str, new_source_id: str) -> None:
    """Make these memories rest on a new version of their source."""
    db.executemany(
        "UPDATE OR REPLACE derivations SET source_id = ? WHERE memory_id = ? AND source_id = ?",
        [(new_source_id, each, old_source_id) for each in ids],
    )


def mark_firsthand(db: Database, memory_id: str) -> None:
    """Record that the memory was written directly, and that its sources only confirm it."""
    db.execute("INSERT OR IGNORE INTO firsthand VALUES (?)", (memory_id,))


def is_firsthand(db: Database, memory_id: str) -> bool:
    return bool(db.value("SELECT 1 FROM firsthand WHERE id = ?", (memory_id,)))


def are_muted(db: Database, ids: Sequence[str]) -> bool:
    """Tell whether every one of these memories is here and muted."""
    return all(db.value("SELECT muted FROM memories WHERE id = ?", (each,)) for each in ids)


def source_ids(db: Database, memory_id: str) -> list[str]:
    return db.column("SELECT source_id FROM derivations WHERE memory_id = ?", (memory_id,))


def derived_ids(db: Database, memory_id: str) -> list[str]:
    return db.column("SELECT memory_id FROM derivations WHERE source_id = ?", (memory_id,))


def doubtful_sources(db: Database, memory_id: str) -> list[Memory]:
    """Return the sources that may make the memory stale, newest first.

    A stale note is not among them: it may have given several facts, of which only one changed.
    """
    return memory_store.select(
        db,
        """JOIN derivations ON m.id = source_id WHERE memory_id = ?
           AND (status != 'current' OR layer > 1 AND (stale OR pinned)) ORDER BY seq DESC""",
        (memory_id,),
    )


def sources(db: Database, memory_id: str) -> list[Memory]:
    """Return what the memory was distilled from, oldest first."""
    return memory_store.select(
        db,
        "JOIN derivations ON m.id = source_id WHERE memory_id = ? ORDER BY created_at, seq",
        (memory_id,),
    )


def derived(db: Database, memory_id: str) -> list[Memory]:
    """Return what was distilled from the memory or confirmed by it, oldest first."""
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


def relatives(db: Database, memory_id: str) -> list[Memory]:
    """Return the current versions of all that lies above or below any version of the memory."""
    return memory_store.select(
        db,
        """WHERE +status = 'current' AND id IN (
               WITH RECURSIVE earlier (id, layer) AS (
                   SELECT id, layer FROM memories WHERE id = ?
                   UNION SELECT p.id, p.layer FROM earlier e
                   CROSS JOIN memories p ON p.superseded_by = e.id AND +p.layer = e.layer
               ), walk (id, upward) AS (
                   SELECT memory_id, 1 FROM earlier JOIN derivations ON source_id = id
                   UNION SELECT source_id, 0 FROM earlier JOIN derivations ON memory_id = id
                   UNION SELECT memory_id, 1 FROM walk JOIN derivations ON source_id = id
                   WHERE upward
                   UNION SELECT source_id, 0 FROM walk JOIN derivations ON memory_id = id
                   WHERE NOT upward
                   UNION SELECT next.id, upward FROM walk CROSS JOIN memories old USING (id)
                   CROSS JOIN memories next ON next.id = old.superseded_by
                   WHERE next.layer = old.layer
               )
               SELECT id FROM walk
           ) ORDER BY seq""",
        (memory_id,),
    )


def superseded_with_current_links(db: Database) -> list[Memory]:
    """Return the superseded memories that have a current source, or are the source of one."""
    linked = """SELECT {} FROM derivations JOIN memories other ON other.id = {}
                WHERE other.status = 'current'"""
    above, below = linked.format("memory_id", "source_id"), linked.format("source_id", "memory_id")
    return memory_store.select(db, f"WHERE status = 'superseded' AND id IN ({above} UNION {below})")


def absorbed(db: Database, memory_id: str) -> list[int]:
    """Return the `seq` of all that a memory stands for: its earlier versions and its own notes."""
    found = db.value(
        """WITH RECURSIVE earlier (id, seq) AS (
               SELECT id, seq FROM memories WHERE superseded_by = ?
               UNION SELECT m.id, m.seq FROM earlier JOIN memories m ON superseded_by = earlier.id
           )
           SELECT json_group_array(seq) FROM (
               SELECT seq FROM earlier
               UNION ALL SELECT seq FROM derivations CROSS JOIN memories ON id = source_id
               WHERE memory_id = ? AND +layer = 1)""",
        (memory_id, memory_id),
    )
    seqs: list[int] = json.loads(found)
    return seqs


def newest_source(db: Database, memory_id: str, until: datetime | None = None) -> Memory | None:
    found = memory_store.select(
        db,
        """JOIN derivations ON m.id = source_id
           WHERE memory_id = ? AND created_at <= coalesce(?, created_at)
           ORDER BY created_at DESC, seq DESC LIMIT 1""",
        (memory_id, until and to_db_time(until)),
    )
    return next(iter(found), None)


def as_of(db: Database, memory: Memory, now: datetime) -> memory_store.Position:
    """Return when the memory was last known to hold: the time of its newest evidence, or its own.

    A distilled memory has the time of a source, and then that source's place breaks the tie.
    """
    source = newest_source(db, memory.id)
    evidence = source if source and source.created_at >= memory.created_at else memory
    if evidence.created_at <= now:
        return memory_store.position(evidence)
    placed = (_time_of_storing(db, evidence, now), evidence.seq)
    plausible = newest_source(db, memory.id, until=now)
    return max(placed, memory_store.position(plausible)) if plausible else placed


def latest(db: Database, memory_id: str) -> Memory:
    """Return the end of the chain of replacements that starts at this memory."""
    memory = memory_store.find(db, memory_id)
    if not memory.superseded_by:
        return memory
    return memory_store.find(db, latest_ids(db, [memory.id])[memory.id])


def latest_ids(db: Database, ids: Sequence[str]) -> dict[str, str]:
    """Map each id to that of its latest version. Chains that they share are read once."""
    links = db.value(
        """WITH RECURSIVE chain (id, successor) AS (
               SELECT m.id, superseded_by FROM json_each(?) CROSS JOIN memories m ON m.id = value
               UNION SELECT m.id, superseded_by FROM chain JOIN memories m ON m.id = successor
           )
           SELECT json_group_object(id, successor) FROM chain""",
        (json.dumps(ids),),
    )
    successors: dict[str, str | None] = json.loads(links)
    ends: dict[str, str] = {}
    for start in ids:
        path = {start: None}  # An imported file may hold a cycle, or name an absent successor.
        end = start
        while end not in ends and (step := successors.get(end)) in successors and step not in path:
            end = str(step)
            path[end] = None
        ends |= dict.fromkeys(path, ends.get(end, end))
    return {each: ends[each] for each in ids}


def earlier_versions(db: Database, ids: Sequence[str]) -> list[Memory]:
    """Return all that these memories replaced in their own layer, directly or not."""
    return memory_store.select(
        db,
        """WHERE id IN (
               WITH RECURSIVE earlier (id, layer) AS (
                   SELECT id, layer FROM memories WHERE id IN (SELECT value FROM json_each(?1))
                   UNION SELECT p.id, p.layer FROM earlier e
                   CROSS JOIN memories p ON p.superseded_by = e.id AND +p.layer = e.layer
               )
               SELECT id FROM earlier EXCEPT SELECT value FROM json_each(?1)
           ) ORDER BY seq""",
        (json.dumps(ids),),
    )


def versions(db: Database, memory: Memory) -> list[Memory]:
    """Return what the memory replaced and what replaced it, newest first.

    Notes that became history with their fact are left out, as is what fell with its source.
    """
    family = memory_store.select(
        db,
        """WHERE id IN (
               WITH RECURSIVE earlier (id) AS (
                   SELECT ? UNION SELECT m.id FROM earlier JOIN memories m
                   ON superseded_by = earlier.id
               )
               SELECT id FROM earlier)""",
        (latest(db, memory.id).id,),
    )
    found = {each.id: each for each in (*family, memory)}
    links = [
        (version, found[source])
        for version in found.values()
        for source in source_ids(db, version.id)
        if source in found and found[source].superseded_by != version.id
    ]
    left_out = {memory.id}
    for version, source in links:
        fell_with_source = version.layer > max(source.layer, memory.layer)
        left_out.add(version.id if fell_with_source else source.id)
    others = [each for each in found.values() if each.id not in left_out]
    return sorted(others, key=memory_store.position, reverse=True)


def _time_of_storing(db: Database, misdated: Memory, now: datetime) -> datetime:
    """Return a time for a memory dated in the future: after all stored before it, and no later."""
    nearby = """SELECT {}(created_at) FROM (
                    SELECT created_at FROM memories WHERE seq {} ? ORDER BY seq {} LIMIT ?
                ) WHERE created_at <= ?"""
    parameters = (misdated.seq, _LOOKBACK, to_db_time(now))
    found = db.value(nearby.format("max", "<", "DESC"), parameters) or db.value(
        nearby.format("min", ">", "ASC"), parameters
    )
    return datetime.fromisoformat(found) if found else now
