"""The `commits` table: the commits that were kept as memories. It holds digests, never text."""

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


def _first(db: Database, condition: str, project: str, value: object) -> Kept | None:
    row = db.execute(
        f"""SELECT hash, message, subject, memory_id FROM commits
            WHERE project = ? AND {condition} ORDER BY rowid DESC LIMIT 1""",
        (project, value),
    ).fetchone()
    return row and Kept(*row)
