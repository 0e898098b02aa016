"""The `commits` table: the commits that were kept as memories. It holds digests, never text."""

import json
from typing import NamedTuple

from nested_memory.model import Memory
from nested_memory.store import memories
from nested_memory.store.connection import Database


class Kept(NamedTuple):
    hash: str
    message: bytes
    subject: bytes
    """Digests by which a commit is known again after a rebase."""
    memory_id: str | None
    """None once the memory is forgotten."""


def add(db: Database, project: str, kept: Kept) -> None:
    db.execute("INSERT OR REPLACE INTO commits VALUES (?, ?, ?, ?, ?)", (project, *kept))


def by_hash(db: Database, project: str, commit: str) -> Kept | None:
    return _first(db, "hash = ?", project, commit)


def by_message(db: Database, project: str, digest: bytes) -> Kept | None:
    return _first(db, "message = ?", project, digest)


def by_subject(db: Database, project: str, digest: bytes) -> Kept | None:
    return _first(db, "subject = ?", project, digest)


def latest(db: Database, project: str, limit: int) -> dict[str, Memory]:
    """Return the current memories of the commits that were read last, by each one's last hash."""
    rows = db.execute(
        """SELECT memory_id, hash, max(rowid) AS last FROM commits WHERE project = ?
           GROUP BY memory_id ORDER BY last DESC LIMIT ?""",
        (project, limit),
    ).fetchall()
    found = {commit: memories.get(db, memory_id) for memory_id, commit, _ in rows}
    return {commit: memory for commit, memory in found.items() if memory and memory.current}


def mark_dropped(db: Database, memory_id: str) -> None:
    db.execute("INSERT OR IGNORE INTO dropped_commits VALUES (?)", (memory_id,))


def unmark_dropped(db: Database, memory_id: str) -> bool:
    """Clear the mark, and return whether the memory had it."""
    return db.execute("DELETE FROM dropped_commits WHERE memory_id = ?", (memory_id,)).rowcount > 0


def add_branch_revert(db: Database, memory_id: str, revert_id: str) -> None:
    db.execute("INSERT OR IGNORE INTO branch_reverts VALUES (?, ?)", (memory_id, revert_id))


def branch_reverts(db: Database, memory_ids: list[str]) -> list[tuple[str, str]]:
    """Return each of the memories that a branch reverts, with that branch."""
    if not memory_ids:
        return []
    rows = db.execute(
        """SELECT memory_id, branch FROM branch_reverts CROSS JOIN memories ON id = revert_id
           WHERE memory_id IN (SELECT value FROM json_each(?)) AND status = 'current'""",
        (json.dumps(memory_ids),),
    )
    return [(memory_id, branch) for memory_id, branch in rows]


def _first(db: Database, condition: str, project: str, value: object) -> Kept | None:
    row = db.execute(
        f"""SELECT hash, message, subject, memory_id FROM commits
            WHERE project = ? AND {condition} ORDER BY rowid DESC LIMIT 1""",
        (project, value),
    ).fetchone()
    return row and Kept(*row)
