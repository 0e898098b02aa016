"""The `ties` table: which memories belong to a path."""

import json
from collections.abc import Iterable
from typing import NamedTuple

from nested_memory.model import Memory, Scope
from nested_memory.store import memories
from nested_memory.store.connection import Database, in_scope, placeholders, to_db_time

MAX_COUNT = 200
"""Counting stops here, so that a file that everyone touches costs no more than another."""


class Tie(NamedTuple):
    memory: Memory
    named: bool
    """Whether it names the file or a symbol in it. If not, it only changed the file."""
    changed: int
    """How many files its exchange or commit changed. 0 for any other memory."""


class Tied(NamedTuple):
    ties: list[Tie]
    total: int
    """How many current memories are tied to the path, up to MAX_COUNT for each kind of tie."""


def to_path(db: Database, scope: Scope, path: str, limit: int) -> Tied:
    """Return the current memories tied to a path, newest first: `limit` at most of each kind."""
    projects = scope or db.column("SELECT DISTINCT project FROM counts")
    ties: list[Tie] = []
    total = 0
    for named in (True, False):
        rows = [row for each in projects for row in _newest(db, each, path, named)]
        total += min(len(rows), MAX_COUNT)
        seqs = [seq for _, seq in sorted(rows, reverse=True)[:limit]]
        found = memories.select(db, f"WHERE seq IN ({placeholders(seqs)})", seqs) if seqs else []
        ties += [Tie(each, named, len(changed_files(each))) for each in found]
    ties.sort(key=lambda tie: memories.position(tie.memory), reverse=True)
    return Tied(ties, total)


def at(db: Database, project: str, paths: list[str]) -> list[int]:
    """Return the seqs of all memories that are tied to any of the paths."""
    sql = "SELECT seq FROM ties WHERE path IN (SELECT value FROM json_each(?)) AND project = ?"
    return db.column(sql, (json.dumps(paths), project))


def changed_files(memory: Memory) -> tuple[str, ...]:
    """Return the files that a memory's exchange or commit changed. Any other names its `files`."""
    return memory.files if memory.origin in ("conversation", "commit") else ()


def add(db: Database, memory: Memory, paths: Iterable[str], *, named: bool) -> None:
    """Tie a memory to paths. A tie by name is never weakened to one by a change."""
    db.executemany(
        """INSERT INTO ties VALUES (?, ?, ?, ?, ?)
           ON CONFLICT (seq, path) DO UPDATE SET named = 1 WHERE excluded.named AND NOT named""",
        [
            (memory.seq, each, named, memory.project, to_db_time(memory.created_at))
            for each in paths
        ],
    )


def follow(db: Database, seq: int, old: str, new: str) -> None:
    """Tie a memory to a file's new path as well. Other checkouts may still have the old one."""
    db.execute(
        """INSERT OR IGNORE INTO ties
           SELECT seq, ?, named, project, created_at FROM ties WHERE seq = ? AND path = ?""",
        (new, seq, old),
    )


def _newest(db: Database, project: str, path: str, named: bool) -> list[tuple[str, int]]:
    rows = db.execute(
        """SELECT t.created_at, seq FROM ties t CROSS JOIN memories m USING (seq)
           WHERE path = ? AND t.project = ? AND named = ? AND status = 'current'
           ORDER BY t.created_at DESC, seq DESC LIMIT ?""",
        (path, project, named, MAX_COUNT),
    )
    return [(row[0], row[1]) for row in rows]


def under(db: Database, scope: Scope, paths: Iterable[str], limit: int) -> list[int]:
    """Return the newest memories tied to any of the paths, or to a file in such a folder."""
    scoped, projects = in_scope(scope, "+project")
    sql = f"""SELECT created_at, seq FROM ties
              WHERE path BETWEEN ?1 AND ?1 || '0' AND substr(path, length(?1) + 1, 1) IN ('', '/')
                  AND {scoped} ORDER BY created_at DESC LIMIT ?"""
    rows = {tuple(row) for path in paths for row in db.execute(sql, (path, *projects, limit))}
    return [seq for _, seq in sorted(rows, reverse=True)[:limit]]
