"""The `anchors` table: the paths and symbols that memories name."""

import json
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from typing import Literal, NamedTuple

from nested_memory.model import Memory
from nested_memory.store import memories
from nested_memory.store.connection import Database

Kind = Literal["path", "symbol"]

_AFTER = "FROM anchors CROSS JOIN memories USING (seq) WHERE seq > ? AND project = ?"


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
        """SELECT seq, kind, name, path, seen_at FROM anchors
           WHERE seq IN (SELECT value FROM json_each(?))""",
        (json.dumps(list(seqs)),),
    ):
        found[seq].append(Anchor(*anchor))
    return found


def put(db: Database, seq: int, anchors: Iterable[Anchor]) -> None:
    """Add anchors to a memory. One that it has already stays as it was first seen."""
    db.executemany(
        "INSERT OR IGNORE INTO anchors VALUES (?, ?, ?, ?, ?)", [(seq, *each) for each in anchors]
    )


def symbols(db: Database, project: str, after: int) -> set[str]:
    """Return the symbols named by a project's memories that come after a seq."""
    return set(db.column(f"SELECT DISTINCT name {_AFTER} AND kind = 'symbol'", (after, project)))


def commits(db: Database, project: str, after: int) -> list[str]:
    """Return the commits in which the anchors of those memories were seen."""
    return db.column(f"SELECT DISTINCT seen_at {_AFTER}", (after, project))


def batches(db: Database, project: str, after: int, until: int) -> Iterator[list[Memory]]:
    """Yield a project's memories between two seqs, holding no cursor open in between."""
    clauses = "WHERE seq > ? AND seq <= ? AND +project = ? ORDER BY seq LIMIT 500"
    while batch := memories.select(db, clauses, (after, until, project)):
        yield batch
        after = batch[-1].seq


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
    sql = "SELECT seq FROM memories WHERE seq IN (SELECT value FROM json_each(?))"
    return set(db.column(sql, (json.dumps(list(seqs)),)))
