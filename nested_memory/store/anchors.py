"""What ties memories to the code, and how far each checkout has been checked."""

import json
import os
from array import array
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Literal, NamedTuple

from nested_memory.model import Memory, Scope
from nested_memory.store import memories as memory_store
from nested_memory.store.connection import Database, in_scope, placeholders, to_db_time

# The `anchors` table: the paths and symbols that memories name.


AnchorKind = Literal["path", "symbol"]

_AMONG = "seq IN (SELECT value FROM json_each(?))"
_BATCH = 500


class Anchor(NamedTuple):
    kind: AnchorKind
    name: str
    """As the memory spells it."""
    path: str
    """The full path, or the file that defines the symbol. Empty if no one file does."""
    seen_at: str
    """A commit that had it."""


def anchors_of(db: Database, seqs: Collection[int]) -> defaultdict[int, list[Anchor]]:
    """Return the anchors of each memory."""
    found = defaultdict(list)
    for seq, *anchor in db.execute(
        f"SELECT seq, kind, name, path, seen_at FROM anchors WHERE {_AMONG}",
        (json.dumps(list(seqs)),),
    ):
        found[seq].append(Anchor(*anchor))
    return found


def put_anchors(db: Database, seq: int, anchors: Iterable[Anchor]) -> None:
    """Add anchors to a memory. One that it has already stays as it was first seen."""
    db.executemany(
        "INSERT OR IGNORE INTO anchors VALUES (?, ?, ?, ?, ?)", [(seq, *each) for each in anchors]
    )


def drop_anchors(db: Database, moved: Memory) -> None:
    """Forget what a memory named in its old project, and have the new one's checkouts check it."""
    for table in ("anchors", "drift", "ties"):
        db.execute(f"DELETE FROM {table} WHERE seq = ?", (moved.seq,))
    link_files(db, moved, moved.files, named=not changed_files(moved))
    sql = "UPDATE checkouts SET seq = min(seq, ?) WHERE project = ?"
    db.execute(sql, (moved.seq - 1, moved.project))


def named_symbols(db: Database, project: str) -> Iterable[tuple[int, str]]:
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


def seqs_between(db: Database, project: str, after: int, until: int) -> list[int]:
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
        yield memory_store.select(
            db, f"WHERE {_AMONG}", (json.dumps(seqs[start : start + _BATCH]),)
        )


def last_seq(db: Database, project: str, after: int) -> int:
    """Return the seq of the project's last memory, or `after` if there is none beyond that."""
    sql = "SELECT seq FROM memories WHERE seq > ? AND +project = ? ORDER BY seq DESC LIMIT 1"
    return db.value(sql, (after, project)) or after


def latest_memories(db: Database, project: str, until: int, limit: int) -> list[Memory]:
    """Return the last memories up to a seq, other than commits."""
    clauses = "WHERE seq <= ? AND +project = ? AND origin != 'commit' ORDER BY seq DESC LIMIT ?"
    return memory_store.select(db, clauses, (until, project, limit))


def existing_seqs(db: Database, seqs: Collection[int]) -> set[int]:
    """Return those of the seqs whose memories have not been forgotten."""
    sql = f"SELECT seq FROM memories WHERE {_AMONG}"
    return set(db.column(sql, (json.dumps(list(seqs)),)))


# The `ties` table: which memories belong to a path.


MAX_LINKS = 200
"""Counting stops here, so that a file that everyone touches costs no more than another."""


class FileLink(NamedTuple):
    memory: Memory
    named: bool
    """Whether it names the file or a symbol in it. If not, it only changed the file."""
    changed: int
    """How many files its exchange or commit changed. 0 for any other memory."""


class FileLinks(NamedTuple):
    links: list[FileLink]
    total: int
    """How many current memories are tied to the path, up to MAX_LINKS for each kind of tie."""


def links_to(db: Database, scope: Scope, path: str, limit: int) -> FileLinks:
    """Return the current memories tied to a path, newest first: `limit` at most of each kind."""
    projects = scope or db.column("SELECT DISTINCT project FROM counts")
    links: list[FileLink] = []
    total = 0
    for named in (True, False):
        rows = [row for each in projects for row in _newest(db, each, path, named)]
        total += min(len(rows), MAX_LINKS)
        seqs = [seq for _, seq in sorted(rows, reverse=True)[:limit]]
        found = (
            memory_store.select(db, f"WHERE seq IN ({placeholders(seqs)})", seqs) if seqs else []
        )
        links += [FileLink(each, named, len(changed_files(each))) for each in found]
    links.sort(key=lambda each: memory_store.position(each.memory), reverse=True)
    return FileLinks(links, total)


def linked_to(db: Database, project: str, paths: list[str]) -> list[int]:
    """Return the seqs of all memories that are tied to any of the paths."""
    sql = "SELECT seq FROM ties WHERE path IN (SELECT value FROM json_each(?)) AND project = ?"
    return db.column(sql, (json.dumps(paths), project))


def changed_files(memory: Memory) -> tuple[str, ...]:
    """Return the files that a memory's exchange or commit changed. Any other names its `files`."""
    return memory.files if memory.is_narrative else ()


def link_files(db: Database, memory: Memory, paths: Iterable[str], *, named: bool) -> None:
    """Tie a memory to paths. A tie by name is never weakened to one by a change."""
    db.executemany(
        """INSERT INTO ties VALUES (?, ?, ?, ?, ?)
           ON CONFLICT (seq, path) DO UPDATE SET named = 1 WHERE excluded.named AND NOT named""",
        [
            (memory.seq, each, named, memory.project, to_db_time(memory.created_at))
            for each in paths
        ],
    )


def follow_rename(db: Database, seq: int, old: str, new: str) -> None:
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
        (path, project, named, MAX_LINKS),
    )
    return [(row[0], row[1]) for row in rows]


def linked_under(db: Database, scope: Scope, paths: Iterable[str], limit: int) -> list[int]:
    """Return the newest memories tied to any of the paths, or to a file in such a folder."""
    scoped, projects = in_scope(scope, "+project")
    sql = f"""SELECT created_at, seq FROM ties
              WHERE path BETWEEN ?1 AND ?1 || '0' AND substr(path, length(?1) + 1, 1) IN ('', '/')
                  AND {scoped} ORDER BY created_at DESC LIMIT ?"""
    rows = {tuple(row) for path in paths for row in db.execute(sql, (path, *projects, limit))}
    return [seq for _, seq in sorted(rows, reverse=True)[:limit]]


# The `drift` table: how memories stand in each checkout.


class Drift(NamedTuple):
    outdated: str
    """Why the memory no longer holds. Empty if it does."""
    moved: dict[str, str]
    """The new path for each of its paths that was renamed."""


NO_DRIFT = Drift("", {})


def drift_of(db: Database, checkout_id: int, seqs: Collection[int]) -> dict[int, Drift]:
    """Return the drift of those memories that have any."""
    rows = db.execute(
        "SELECT * FROM drift WHERE seq IN (SELECT value FROM json_each(?)) AND checkout = ?",
        (json.dumps(list(seqs)), checkout_id),
    )
    return {row["seq"]: Drift(row["outdated"], json.loads(row["moved"])) for row in rows}


def drift_elsewhere(db: Database, seqs: Collection[int]) -> dict[int, Drift]:
    """Return the drift of memories in the first known checkout of their own project."""
    rows = db.execute(
        """SELECT drift.* FROM drift CROSS JOIN memories m USING (seq)
           WHERE seq IN (SELECT value FROM json_each(?))
               AND checkout = (SELECT min(id) FROM checkouts WHERE project = m.project)""",
        (json.dumps(list(seqs)),),
    )
    return {row["seq"]: Drift(row["outdated"], json.loads(row["moved"])) for row in rows}


def put_drift(db: Database, checkout_id: int, seq: int, drift: Drift) -> None:
    if drift == NO_DRIFT:
        db.execute("DELETE FROM drift WHERE seq = ? AND checkout = ?", (seq, checkout_id))
    else:
        db.execute(
            "INSERT OR REPLACE INTO drift VALUES (?, ?, ?, ?)",
            (seq, checkout_id, drift.outdated, json.dumps(drift.moved)),
        )


# The `checkouts` and `branches` tables: how far the worker has got in each worktree.


class Progress(NamedTuple):
    id: int
    project: str
    branch: str
    head: str
    """The commit against which the memories were checked."""
    seq: int
    """The last memory that was checked."""
    history: str
    """The commit up to which messages have been read."""


class Branch(NamedTuple):
    tip: str
    """Where it was last seen, or empty if it never was."""
    merged: bool
    unused: bool = False
    """Whether it is unmerged, and no commit since has touched most of the files that it changed."""


def progress_of(db: Database, root: Path) -> Progress | None:
    row = db.execute(
        "SELECT id, project, branch, head, seq, history FROM checkouts WHERE root = ?",
        (os.fsencode(root),),
    ).fetchone()
    return row and Progress(*row)


def enter_checkout(db: Database, root: Path, project: str) -> Progress:
    """Return the worktree's progress, starting afresh if it is new or held another project."""
    while not (progress := progress_of(db, root)) or progress.project != project:
        with db.transaction():
            remove_checkout(db, root)
            sql = "INSERT INTO checkouts (root, project) VALUES (?, ?)"
            db.execute(sql, (os.fsencode(root), project))
    return progress


def advance_checkout(db: Database, checkout_id: int, **changes: str | int) -> None:
    assignments = ", ".join(f"{column} = ?" for column in changes)
    db.execute(f"UPDATE checkouts SET {assignments} WHERE id = ?", (*changes.values(), checkout_id))


def remove_checkout(db: Database, root: Path) -> None:
    db.execute("DELETE FROM checkouts WHERE root = ?", (os.fsencode(root),))


def projects_by_root(db: Database) -> dict[Path, str]:
    rows = db.execute("SELECT root, project FROM checkouts")
    return {Path(os.fsdecode(root)): project for root, project in rows}


def branches(db: Database, checkout_id: int) -> dict[str, Branch]:
    rows = db.execute(
        "SELECT name, tip, merged, unused FROM branches WHERE checkout = ?", (checkout_id,)
    )
    return {name: Branch(tip, bool(merged), bool(unused)) for name, tip, merged, unused in rows}


def put_branches(db: Database, checkout_id: int, found: Mapping[str, Branch]) -> None:
    db.executemany(
        "INSERT OR REPLACE INTO branches VALUES (?, ?, ?, ?, ?)",
        [(checkout_id, name, *branch) for name, branch in found.items()],
    )


def branches_of_memories(db: Database, project: str) -> list[str]:
    sql = "SELECT DISTINCT branch FROM memories WHERE project = ? AND branch != ''"
    return db.column(sql, (project,))


# The `blobs` table: a cache of the words in each version of a file. It holds no text.


class Words(NamedTuple):
    """The 32-bit checksums of the words that a file uses, and of those that it defines."""

    used: Sequence[int] = ()
    defined: Sequence[int] = ()


def get_words(db: Database, project: str, hashes: Collection[str]) -> dict[str, Words]:
    rows = db.execute(
        """SELECT hash, used, defined FROM blobs
           WHERE project = ? AND hash IN (SELECT value FROM json_each(?))""",
        (project, json.dumps(list(hashes))),
    )
    return {blob: Words(array("I", used), array("I", defined)) for blob, used, defined in rows}


def put_words(db: Database, project: str, found: Mapping[str, Words]) -> None:
    db.executemany(
        "INSERT OR IGNORE INTO blobs VALUES (?, ?, ?, ?)",
        [
            (project, blob, *(array("I", each).tobytes() for each in words))
            for blob, words in found.items()
        ],
    )


def count_blobs(db: Database, project: str) -> int:
    return int(db.value("SELECT count(*) FROM blobs WHERE project = ?", (project,)))


def keep_blobs(db: Database, project: str, hashes: Collection[str]) -> None:
    db.execute(
        "DELETE FROM blobs WHERE project = ? AND hash NOT IN (SELECT value FROM json_each(?))",
        (project, json.dumps(list(hashes))),
    )


# The `commits` table: the commits that were kept as memories. It holds digests, never text.


class KeptCommit(NamedTuple):
    hash: str
    message: bytes
    subject: bytes
    """Digests by which a commit is known again after a rebase."""
    memory_id: str | None
    """None once the memory is forgotten."""


def add_commit(db: Database, project: str, kept: KeptCommit) -> None:
    db.execute("INSERT OR REPLACE INTO commits VALUES (?, ?, ?, ?, ?)", (project, *kept))


def commit_by_hash(db: Database, project: str, commit: str) -> KeptCommit | None:
    return _first(db, "hash = ?", project, commit)


def commit_by_message(db: Database, project: str, digest: bytes) -> KeptCommit | None:
    return _first(db, "message = ?", project, digest)


def commit_by_subject(db: Database, project: str, digest: bytes) -> KeptCommit | None:
    return _first(db, "subject = ?", project, digest)


def latest_commits(db: Database, project: str, limit: int) -> dict[str, Memory]:
    """Return the current memories of the commits that were read last, by each one's last hash."""
    rows = db.execute(
        """SELECT memory_id, hash, max(rowid) AS last FROM commits WHERE project = ?
           GROUP BY memory_id ORDER BY last DESC LIMIT ?""",
        (project, limit),
    ).fetchall()
    found = {commit: memory_store.get(db, memory_id) for memory_id, commit, _ in rows}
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


def _first(db: Database, condition: str, project: str, value: object) -> KeptCommit | None:
    row = db.execute(
        f"""SELECT hash, message, subject, memory_id FROM commits
            WHERE project = ? AND {condition} ORDER BY rowid DESC LIMIT 1""",
        (project, value),
    ).fetchone()
    return row and KeptCommit(*row)
