"""The `undo` table: what each of the user's last steps changed."""

import json
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from typing import Literal, NamedTuple

from nested_memory.actors import Actor
from nested_memory.model import Json
from nested_memory.store.connection import Database

MAX_STEPS = 100

Action = Literal["wrong", "mute", "unmute", "edit", "accept", "reject", "reverse"]

_FIELDS = ("status", "superseded_by", "pinned", "pinned_by", "muted", "project", "branch")


class Change(NamedTuple):
    memory_id: str
    before: Json
    after: Json


class Step(NamedTuple):
    id: int
    action: Action
    memory_id: str
    item_id: str | None
    """The review item that it settled."""
    changes: list[Change]
    created: list[str]
    """The ids of the memories that it wrote."""
    actor: Actor


@contextmanager
def recording(
    db: Database, actor: Actor, action: Action, memory_id: str, item_id: str | None = None
) -> Iterator[None]:
    """Run the block in a transaction, and keep what it changes as one step.

    A trigger notes the changes, since a correction reaches memories all over the lineage.
    """
    with db.transaction():
        last_seq = db.value("SELECT max(seq) FROM memories")
        db.execute("CREATE TEMP TABLE earlier (id TEXT PRIMARY KEY, fields TEXT)")
        db.execute(
            f"""CREATE TEMP TRIGGER note_earlier AFTER UPDATE OF {", ".join(_FIELDS)} ON memories
                WHEN old.seq <= {last_seq}
                BEGIN INSERT OR IGNORE INTO earlier VALUES (old.id, {_as_json("old")}); END"""
        )
        yield
        rows = db.execute(
            f"""SELECT id, fields, {_as_json("m")} AS later
                FROM earlier CROSS JOIN memories m USING (id) WHERE fields != later"""
        )
        changes = [_difference(key, json.loads(was), json.loads(now)) for key, was, now in rows]
        created = db.column("SELECT id FROM memories WHERE seq > ?", (last_seq,))
        db.execute("DROP TRIGGER note_earlier")
        db.execute("DROP TABLE earlier")
        if changes or created or item_id:
            values = (action, memory_id, item_id, json.dumps(changes), json.dumps(created), actor)
            step_id = db.execute(
                "INSERT INTO undo VALUES (NULL, ?, ?, ?, ?, ?, ?)", values
            ).lastrowid
            db.execute("DELETE FROM undo WHERE id <= ?", ((step_id or 0) - MAX_STEPS,))


def steps(db: Database) -> list[Step]:
    """Return the steps, newest first."""
    rows = db.execute("SELECT * FROM undo ORDER BY id DESC")
    return [
        Step._make(
            [*head, [Change(*each) for each in json.loads(changes)], json.loads(created), actor]
        )
        for *head, changes, created, actor in rows
    ]


def drop(db: Database, step: Step) -> None:
    db.execute("DELETE FROM undo WHERE id = ?", (step.id,))


def drop_naming(db: Database, ids: Collection[str]) -> None:
    """Delete the steps that name any of these memories."""
    for step in steps(db):
        states = [state for each in step.changes for state in (each.before, each.after)]
        named = {*step.created, *(each.memory_id for each in step.changes)}
        if not named.union(each.get("superseded_by") for each in states).isdisjoint(ids):
            drop(db, step)


def _as_json(row: str) -> str:
    return "json_object({})".format(", ".join(f"'{name}', {row}.{name}" for name in _FIELDS))


def _difference(memory_id: str, before: Json, after: Json) -> Change:
    names = [name for name in _FIELDS if before[name] != after[name]]
    return Change(memory_id, *({name: each[name] for name in names} for each in (before, after)))
