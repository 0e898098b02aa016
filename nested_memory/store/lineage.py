"""Read and link a memory's lineage: what it rests on, what it replaced and what replaced it."""

import json
from collections import defaultdict
from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import NamedTuple

from nested_memory.model import GLOBAL, Memory, Scope
from nested_memory.store import memories as memory_store
from nested_memory.store.connection import Database, in_scope, to_db_time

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


def muted_relatives(db: Database, ids: Sequence[str]) -> defaultdict[str, list[Memory]]:
    """Return the muted facts that each note gave, and those on which each summary rests."""
    found = defaultdict(list)
    if db.cached_value("SELECT 1 FROM memories INDEXED BY memories_muted WHERE muted"):
        links = db.execute(
            """WITH RECURSIVE below (start, id) AS (
                   SELECT value, value FROM json_each(?1)
                   UNION SELECT start, source_id FROM below CROSS JOIN memories m USING (id)
                   CROSS JOIN derivations ON memory_id = m.id WHERE layer > 2
               ), above (start, id) AS (
                   SELECT value, memory_id FROM json_each(?1) CROSS JOIN memories m ON m.id = value
                   CROSS JOIN derivations ON source_id = value WHERE layer = 1
               )
               SELECT start, id FROM (SELECT * FROM below UNION SELECT * FROM above)
               CROSS JOIN memories USING (id) WHERE muted AND layer > 1 AND id != start""",
            (json.dumps(ids),),
        )
        for start, muted_id in links.fetchall():
            found[start].append(memory_store.find(db, muted_id))
    return found


def source_ids(db: Database, memory_id: str) -> list[str]:
    return db.column("SELECT source_id FROM derivations WHERE memory_id = ?", (memory_id,))


def derived_ids(db: Database, memory_id: str) -> list[str]:
    return db.column("SELECT memory_id FROM derivations WHERE source_id = ?", (memory_id,))


def with_derived(db: Database, ids: Sequence[str]) -> set[str]:
    """Return those of the ids from which anything was distilled."""
    sql = "SELECT source_id FROM json_each(?) CROSS JOIN derivations ON source_id = value"
    return set(db.column(sql, (json.dumps(ids),)))


def count_conversations(db: Database, memory_id: str) -> int:
    """Count the conversations among a memory's sources."""
    sql = """SELECT count(DISTINCT conversation) FROM derivations
             CROSS JOIN memories ON id = source_id WHERE memory_id = ? AND conversation != '' """
    return int(db.value(sql, (memory_id,)))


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


# The `repeats` table: memories that hold a value which was corrected or forgotten elsewhere.


class Repeat(NamedTuple):
    original: Memory | None
    correction: Memory | None


def add_repeats(
    db: Database, ids: Iterable[str], original: Memory | None, correction: Memory | None
) -> None:
    """Record that these memories hold the value of `original`."""
    db.executemany(
        """INSERT INTO repeats SELECT ?, ?, ?
           EXCEPT SELECT * FROM repeats WHERE memory_id = ?""",
        [(each, original and original.id, correction and correction.id, each) for each in ids],
    )


def repeats_of(db: Database, memory_id: str) -> list[Repeat]:
    """Return what the memory repeats."""
    sql = "SELECT original_id, correction_id FROM repeats WHERE memory_id = ? ORDER BY rowid DESC"
    rows = db.execute(sql, (memory_id,)).fetchall()
    return [Repeat(*(memory_store.get(db, each) for each in row)) for row in rows]


def repeating(db: Database, original_id: str) -> list[str]:
    """Return the ids of the memories that repeat this one."""
    return db.column("SELECT memory_id FROM repeats WHERE original_id = ?", (original_id,))


def redirect_repeats(db: Database, old_id: str, new_id: str | None) -> list[str]:
    """Follow a correction to its successor, and return the ids of the memories concerned."""
    current = """correction_id = ? AND EXISTS (
                     SELECT 1 FROM memories WHERE id = memory_id AND status = 'current')"""
    ids = db.column(f"SELECT memory_id FROM repeats WHERE {current}", (old_id,))
    db.execute(f"UPDATE repeats SET correction_id = ? WHERE {current}", (new_id, old_id))
    return ids


def recently_corrected(db: Database, scope: Scope, since: datetime, limit: int) -> list[Memory]:
    """Return the memories that a later one has replaced since then, newest first."""
    scoped, projects = in_scope(scope, "+m.project")
    return memory_store.select(
        db,
        f"""INDEXED BY memories_by_successor CROSS JOIN memories new ON new.id = m.superseded_by
            WHERE m.superseded_by IS NOT NULL AND m.origin NOT IN ('conversation', 'commit')
                AND m.layer = new.layer AND new.created_at >= ? AND {scoped}
            ORDER BY new.created_at DESC LIMIT ?""",
        (to_db_time(since), *projects, limit),
    )


# The `overrides` table: a project's memories that take the place of global ones there.


def add_override(db: Database, memory_id: str, global_id: str) -> None:
    """Record an override, unless either memory is absent."""
    db.execute(
        """INSERT OR IGNORE INTO overrides
           SELECT ours.id, theirs.id FROM memories ours, memories theirs
           WHERE ours.id = ? AND theirs.id = ?""",
        (memory_id, global_id),
    )


def inherit_overrides(db: Database, old_id: str, new_id: str) -> None:
    """Give a successor the overrides of what it replaces, on either side."""
    db.execute(
        """INSERT OR IGNORE INTO overrides
           SELECT ?, global_id FROM overrides WHERE memory_id = ?
           UNION SELECT memory_id, ? FROM overrides WHERE global_id = ?""",
        (new_id, old_id) * 2,
    )


def overridden_by(db: Database, memory_id: str) -> list[Memory]:
    """Return the current global memories whose place this one takes."""
    return memory_store.select(
        db,
        """JOIN overrides ON id = global_id
           WHERE memory_id = ? AND status = 'current' AND project = ?""",
        (memory_id, GLOBAL),
    )


def overridden_in(db: Database, scope: Scope) -> dict[str, str]:
    """Map the id of each global memory that does not apply in `scope` to its replacement's id.

    That covers the overridden memories, the notes behind them, and what was distilled from them.
    """
    if scope is None:
        return {}
    scoped, projects = in_scope(tuple(each for each in scope if each != GLOBAL), "ours.project")
    rows = db.execute(
        f"""WITH RECURSIVE direct (id, replacement) AS (
                SELECT global_id, ours.id FROM overrides
                CROSS JOIN memories ours ON ours.id = memory_id
                CROSS JOIN memories theirs ON theirs.id = global_id
                WHERE ours.status = 'current' AND theirs.status = 'current' AND {scoped}
            ), above (id, replacement) AS (
                SELECT * FROM direct
                UNION SELECT memory_id, replacement FROM above JOIN derivations ON source_id = id
                WHERE memory_id NOT IN firsthand
            ), notes (id, replacement) AS (
                SELECT source_id, replacement FROM direct JOIN derivations ON memory_id = direct.id
                CROSS JOIN memories note ON note.id = source_id WHERE note.layer = 1
            )
            SELECT id, replacement FROM (SELECT * FROM above UNION SELECT * FROM notes)
            CROSS JOIN memories USING (id) WHERE project = ?""",
        (*projects, GLOBAL),
    )
    return dict(rows.fetchall())


# What an import asks of the `memories` table.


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


def relink_arrivals(db: Database, old_id: str, new_id: str, *, after: int) -> None:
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


# The `followed` table: which memory stands for each passage of a file that we follow.


def followed_under(db: Database, folder: str) -> list[str]:
    sql = "SELECT DISTINCT path FROM followed WHERE path BETWEEN ? AND ?"
    return db.column(sql, (folder, folder + "\U0010ffff"))


def followed_passages(db: Database, path: str) -> dict[bytes, str]:
    """Return the memory's id for each passage's digest."""
    return dict(
        db.execute("SELECT digest, memory_id FROM followed WHERE path = ?", (path,)).fetchall()
    )


def add_followed(db: Database, path: str, digest: bytes, memory_id: str) -> None:
    db.execute("INSERT OR REPLACE INTO followed VALUES (?, ?, ?)", (path, digest, memory_id))


def drop_followed(db: Database, path: str, digest: bytes) -> None:
    db.execute("DELETE FROM followed WHERE path = ? AND digest = ?", (path, digest))


def overruled_by(db: Database, memory_id: str) -> str | None:
    """Return a followed file that still says what this memory has replaced, if there is one."""
    sql = """WITH RECURSIVE older (id) AS (
                 SELECT id FROM memories WHERE superseded_by = ?
                 UNION SELECT m.id FROM older JOIN memories m ON superseded_by = older.id LIMIT 20)
             SELECT path FROM older JOIN followed ON memory_id = id"""
    path: str | None = db.value(sql, (memory_id,))
    return path
