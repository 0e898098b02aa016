"""The `anchors` table: the paths and symbols that memories name."""

import json
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Literal, NamedTuple

from nested_memory.model import Memory
from nested_memory.store import memories
from nested_memory.store.connection import Database

Kind = Literal["path", "symbol"]

_AMONG = "seq IN (SELECT value FROM json_each(?))"
_BATCH = 500


class Anchor(NamedTuple):
    kind: Kind
    name: str
    """As the memory spells it."""
    path: str
    """The full path, or the file that defines the symbol. Empty if no one file does."""
    seen_at: str
    """A commit that had it."""


def of(db: Database, seqs: Collection[int]) -> defaultdict[int, list[Anchor]]:
    """Return the anchors of each memory."""
    found = defaultdict(list)
    for seq, *anchor in db.execute(
        f"SELECT seq, kind, name, path, seen_at FROM anchors WHERE {_AMONG}",
        (json.dumps(list(seqs)),),
    ):
        found[seq].append(Anchor(*anchor))
    return found


def put(db: Database, seq: int, anchors: Iterable[Anchor]) -> None:
    """Add anchors to a memory. One that it has already stays as it was first seen."""
    db.executemany(
        "INSERT OR IGNORE INTO anchors VALUES (?, ?, ?, ?, ?)", [(seq, *each) for each in anchors]
    )


def symbols(db: Database, project: str) -> Iterable[tuple[int, str]]:
    """Return each symbol that a project's memories name, after the memory's seq."""
    sql = """SELECT seq, name FROM anchors CROSS JOIN memories USING (seq)
             WHERE kind = 'symbol' AND project = ?"""
    return db.execute(sql, (project,))


def symbols_of(db: Database, seqs: Sequence[int]) -> set[str]:
    sql = f"SELECT DISTINCT name FROM anchors WHERE {_AMONG} AND kind = 'symbol'"
    return set(db.column(sql, (json.dumps(seqs),)))


def commits_of(db: Database, seqs: Sequence[int]) -> list[str]:
    """Return the commits in which the memories' anchors were seen."""
    return db.column(f"SELECT DISTINCT seen_at FROM anchors WHERE {_AMONG}", (json.dumps(seqs),))


def between(db: Database, project: str, after: int, until: int) -> list[int]:
    """Return the seqs of a project's memories between two seqs."""
    sql = "SELECT seq FROM memories WHERE seq > ? AND seq <= ? AND +project = ? ORDER BY seq"
    return db.column(sql, (after, until, project))


def from_branches(db: Database, project: str, branches: Collection[str]) -> list[int]:
    sql = """SELECT seq FROM memories
             WHERE project = ? AND branch != '' AND branch IN (SELECT value FROM json_each(?))"""
    return db.column(sql, (project, json.dumps(list(branches))))


def batches(db: Database, seqs: Sequence[int]) -> Iterator[list[Memory]]:
    """Yield the memories, holding no cursor open in between."""
    for start in range(0, len(seqs), _BATCH):
        yield memories.select(db, f"WHERE {_AMONG}", (json.dumps(seqs[start : start + _BATCH]),))


def last_seq(db: Database, project: str, after: int) -> int:
    """Return the seq of the project's last memory, or `after` if there is none beyond that."""
    sql = "SELECT seq FROM memories WHERE seq > ? AND +project = ? ORDER BY seq DESC LIMIT 1"
    return db.value(sql, (after, project)) or after


def latest(db: Database, project: str, until: int, limit: int) -> list[Memory]:
    """Return the last memories up to a seq, other than commits."""
    clauses = "WHERE seq <= ? AND +project = ? AND origin != 'commit' ORDER BY seq DESC LIMIT ?"
    return memories.select(db, clauses, (until, project, limit))


def existing(db: Database, seqs: Collection[int]) -> set[int]:
    """Return those of the seqs whose memories have not been forgotten."""
    sql = f"SELECT seq FROM memories WHERE {_AMONG}"
    return set(db.column(sql, (json.dumps(list(seqs)),)))
