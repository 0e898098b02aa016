"""The `checkouts` and `branches` tables: how far the worker has got in each worktree."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from nested_memory.store.connection import Database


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


def get(db: Database, root: Path) -> Progress | None:
    row = db.execute(
        "SELECT id, project, branch, head, seq, history FROM checkouts WHERE root = ?",
        (os.fsencode(root),),
    ).fetchone()
    return row and Progress(*row)


def enter(db: Database, root: Path, project: str) -> Progress:
    """Return the worktree's progress, starting afresh if it is new or held another project."""
    while not (progress := get(db, root)) or progress.project != project:
        with db.transaction():
            remove(db, root)
            sql = "INSERT INTO checkouts (root, project) VALUES (?, ?)"
            db.execute(sql, (os.fsencode(root), project))
    return progress


def advance(db: Database, checkout_id: int, **changes: str | int) -> None:
    assignments = ", ".join(f"{column} = ?" for column in changes)
    db.execute(f"UPDATE checkouts SET {assignments} WHERE id = ?", (*changes.values(), checkout_id))


def remove(db: Database, root: Path) -> None:
    db.execute("DELETE FROM checkouts WHERE root = ?", (os.fsencode(root),))


def projects_by_root(db: Database) -> dict[Path, str]:
    rows = db.execute("SELECT root, project FROM checkouts")
    return {Path(os.fsdecode(root)): project for root, project in rows}


def branches(db: Database, checkout_id: int) -> dict[str, Branch]:
    rows = db.execute("SELECT name, tip, merged FROM branches WHERE checkout = ?", (checkout_id,))
    return {name: Branch(tip, bool(merged)) for name, tip, merged in rows}


def put_branches(db: Database, checkout_id: int, found: Mapping[str, Branch]) -> None:
    db.executemany(
        "INSERT OR REPLACE INTO branches VALUES (?, ?, ?, ?)",
        [(checkout_id, name, *branch) for name, branch in found.items()],
    )


def branches_of_memories(db: Database, project: str) -> list[str]:
    sql = "SELECT DISTINCT branch FROM memories WHERE project = ? AND branch != ''"
    return db.column(sql, (project,))
