"""The `sync_*` tables: what changed here, what the remote lacks, and what has yet to be merged."""

import json
from collections.abc import Iterable, Iterator, Mapping
from datetime import datetime
from typing import Literal, NamedTuple

from nested_memory.model import Memory
from nested_memory.store import connection, tombstones
from nested_memory.store import memories as memory_store
from nested_memory.store.connection import Database, to_db_time

CURSOR = "sync.cursor"
"""The key in `meta` of the commit up to which the remote's files have entered the inbox."""

_REMOTE = "sync.remote"  # The triggers look for this key.


Event = Literal["changed", "replaced", "forked", "carried"]
"""
changed   anything about the memory is new here
replaced  it was current here, and another machine made it history
forked    two machines each gave it a successor
carried   one machine changed a field of it while another rewrote it
"""


class Unsettled(NamedTuple):
    memory_id: str
    event: Event
    other: str
    """The successor's key that a fork left behind, or the field to carry over."""


class ChangeTimes(NamedTuple):
    """When a memory changed here, in milliseconds."""

    last: int = 0
    by_field: Mapping[str, float] = {}

    def of(self, field: str) -> int:
        return int(self.by_field.get(field, self.last))


class Saved(NamedTuple):
    record: str
    unsent: bool


class File(NamedTuple):
    path: str
    blob: str
    """Git's id of the content."""


def remote(db: Database) -> str | None:
    return connection.get_meta(db, _REMOTE)


def set_remote(db: Database, url: str | None) -> None:
    """Name the remote or none, and forget how far the last one was read."""
    connection.drop_meta(db, CURSOR)
    if url:
        connection.put_meta(db, _REMOTE, url)
    else:
        connection.drop_meta(db, _REMOTE)


def start_over(db: Database) -> None:
    """Assume that the remote lacks everything, until its files show otherwise."""
    db.execute("INSERT OR IGNORE INTO sync_changes (seq, changed_at) SELECT seq, 0 FROM memories")
    db.execute("UPDATE sync_records SET unsent = 1")
    db.execute("UPDATE tombstones SET unsent = 1")
    empty_inbox(db)


def by_key(db: Database, key: str) -> Memory | None:
    """Return the memory that `tombstones.key` gives this key."""
    found = memory_store.select(db, "WHERE id IN (?, ?)", (key, key.rpartition(":")[0]))
    return next((each for each in found if tombstones.key(each.id, each.content) == key), None)


# Changes made here


def has_outgoing(db: Database) -> bool:
    return bool(
        db.value(
            """SELECT EXISTS (SELECT 1 FROM sync_changes)
                   OR EXISTS (SELECT 1 FROM sync_records WHERE unsent)
                   OR EXISTS (SELECT 1 FROM tombstones WHERE unsent)"""
        )
    )


def take_changes(db: Database, limit: int) -> list[tuple[Memory, ChangeTimes]]:
    """Remove and return changed memories, each with the times of its changes."""
    rows = db.execute("SELECT * FROM sync_changes ORDER BY seq LIMIT ?", (limit,))
    times = {seq: ChangeTimes(last, json.loads(by_field)) for seq, last, by_field in rows}
    last = max(times, default=0)
    clauses = "WHERE seq IN (SELECT seq FROM sync_changes WHERE seq <= ?)"
    changed = memory_store.select(db, clauses, (last,))
    db.execute("DELETE FROM sync_changes WHERE seq <= ?", (last,))
    return [(memory, times[memory.seq]) for memory in changed]


def saved(db: Database, seq: int) -> Saved | None:
    row = db.execute("SELECT record, unsent FROM sync_records WHERE seq = ?", (seq,)).fetchone()
    return row and Saved(row["record"], bool(row["unsent"]))


def save(db: Database, seq: int, record: str, *, unsent: bool) -> None:
    db.execute("INSERT OR REPLACE INTO sync_records VALUES (?, ?, ?)", (seq, record, unsent))


def to_send(db: Database, *, everything: bool) -> Iterator[Memory]:
    """Yield the memories whose records the remote lacks, or all that have one, oldest first."""
    wanted = "" if everything else "WHERE unsent"
    return memory_store.stream(
        db, f"WHERE seq IN (SELECT seq FROM sync_records {wanted}) ORDER BY seq"
    )


def tombstones_to_send(db: Database, *, everything: bool) -> list[str]:
    return db.column(f"SELECT key FROM tombstones {'' if everything else 'WHERE unsent'}")


def mark_records_sent(db: Database) -> None:
    db.execute("UPDATE sync_records SET unsent = 0 WHERE unsent")


def mark_tombstones_sent(db: Database, keys: Iterable[str]) -> None:
    db.executemany(
        """INSERT INTO tombstones (key, unsent) VALUES (?, 0)
           ON CONFLICT (key) DO UPDATE SET unsent = 0""",
        zip(keys),
    )


# Changes made elsewhere


def queue_files(db: Database, files: Iterable[File]) -> None:
    """Add files to the inbox, and give those that had a problem another try."""
    db.executemany("INSERT OR REPLACE INTO sync_inbox VALUES (?, ?, NULL)", files)
    db.execute("UPDATE sync_inbox SET problem = NULL")


def empty_inbox(db: Database) -> None:
    db.execute("DELETE FROM sync_inbox")


def next_file(db: Database) -> File | None:
    sql = "SELECT path, blob FROM sync_inbox WHERE problem IS NULL ORDER BY path LIMIT 1"
    row = db.execute(sql).fetchone()
    return row and File(*row)


def files_waiting(db: Database) -> int:
    return int(db.value("SELECT count(*) FROM sync_inbox WHERE problem IS NULL"))


def finish_file(db: Database, path: str, problem: str | None) -> None:
    if problem:
        db.execute("UPDATE sync_inbox SET problem = ? WHERE path = ?", (problem, path))
    else:
        db.execute("DELETE FROM sync_inbox WHERE path = ?", (path,))


def problems(db: Database) -> dict[str, str]:
    """Return what was wrong with each file that could not be merged whole."""
    sql = "SELECT path, problem FROM sync_inbox WHERE problem IS NOT NULL ORDER BY path"
    return dict(db.execute(sql).fetchall())


def add_unsettled(db: Database, seq: int, event: Event = "changed", other: str = "") -> None:
    db.execute("INSERT OR IGNORE INTO sync_unsettled VALUES (?, ?, ?)", (seq, event, other))


def take_unsettled(db: Database, limit: int) -> list[Unsettled]:
    """Remove and return the first few unsettled memories."""
    rows = db.execute(
        """SELECT seq, event, other, id FROM sync_unsettled CROSS JOIN memories USING (seq)
           ORDER BY seq LIMIT ?""",
        (limit,),
    ).fetchall()
    sql = "DELETE FROM sync_unsettled WHERE seq = ? AND event = ? AND other = ?"
    db.executemany(sql, [row[:3] for row in rows])
    return [Unsettled(row["id"], row["event"], row["other"]) for row in rows]


def overridden_ids(db: Database, memory_id: str) -> list[str]:
    return db.column("SELECT global_id FROM overrides WHERE memory_id = ?", (memory_id,))


def unlink(db: Database, memory_id: str, source_ids: Iterable[str]) -> None:
    sql = "DELETE FROM derivations WHERE memory_id = ? AND source_id = ?"
    db.executemany(sql, [(memory_id, each) for each in source_ids])


def release_claims(db: Database, layer: int, before: datetime) -> None:
    """Make pending what other machines claimed before that time and have not distilled."""
    db.execute(
        """UPDATE memories SET digested_at = NULL, digested_by = NULL
           WHERE digested_by = 'elsewhere' AND digested_at <= ? AND layer = ?""",
        (to_db_time(before), layer),
    )


def conflict_was_reviewed(db: Database, loser_id: str) -> bool:
    sql = "SELECT 1 FROM review WHERE kind = 'conflict' AND other_id = ? AND verdict IS NOT NULL"
    return bool(db.value(sql, (loser_id,)))


def drop_conflict(db: Database, loser_id: str) -> None:
    sql = "DELETE FROM review WHERE kind = 'conflict' AND other_id = ? AND verdict IS NULL"
    db.execute(sql, (loser_id,))
