"""What awaits the user: review items, warnings, and the steps that they can undo."""

import json
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from datetime import datetime
from typing import Literal, NamedTuple

from nested_memory.model import GLOBAL, Actor, Json, Memory, Scope, utc_now
from nested_memory.store.connection import Database, in_scope, to_db_time
from nested_memory.text.comparing import wording

# The `review` table: what awaits the user's yes or no.


MAX_SUGGESTIONS = 20
"""A project keeps so many open items of each kind that only suggests. The oldest give way."""

Kind = Literal[
    "conflict",
    "wrong",
    "mute",
    "retired",
    "outdated",
    "shared",
    "pin",
    "author",
    "rule",
    "habit",
    "reminder",
    "skill",
    "global",
]
"""In the order of the queue.

conflict  the memory and the other cannot both be true; the other is the newer, or else the version
          that lost to it in a sync
wrong     an agent or a model says that a rule of the user's no longer holds; `text` is its quote
mute      an agent says that the user does not want such a rule told
retired   a model replaced the memory with the other: an important fact, or on weak evidence
outdated  the code that the memory names is gone; `text` says what
shared    the file named in `text` was shared from the memory, and is out of date; if the memory
          was forgotten, there is none, and `text` names only the file's folder
pin       an agent pinned the memory, which only the user can make an instruction
author    release 1.0 did not record whether the user wrote the memory
rule      `text` is a likely rule, said in the memory
habit     the memory was only counted, and may be a rule
reminder  `text` is a command before which the rule could be told
skill     the memory is a chore that the user keeps typing
global    the memory recurs in another project as the other
"""

Verdict = Literal["accept", "reject", "reverse"]

_SUGGESTIONS = ("pin", "author", "rule", "global", "retired", "outdated")
_COLUMNS = "r.id, kind, memory_id, other_id, text, r.created_at"
_SAME_PROJECT = """review r CROSS JOIN memories m ON m.id = memory_id
    WHERE kind = ? AND m.project = (SELECT project FROM memories WHERE id = ?)"""


class Row(NamedTuple):
    id: str
    kind: Kind
    memory_id: str | None
    other_id: str | None
    text: str
    created_at: str


def propose(
    db: Database,
    kind: Kind,
    memory_id: str | None,
    now: datetime,
    *,
    other_id: str | None = None,
    text: str = "",
) -> None:
    """Queue an item, unless it was queued or settled before."""
    import hashlib

    if kind == "rule" and wording(text) in map(wording, _rules(db, memory_id, "1")):
        return
    item_id = hashlib.sha256(ascii((kind, memory_id, other_id, text)).encode()).hexdigest()[:16]
    db.execute(
        "INSERT OR IGNORE INTO review VALUES (?, ?, ?, ?, ?, ?, NULL)",
        (item_id, kind, memory_id, other_id, text, to_db_time(now)),
    )
    if kind in _SUGGESTIONS:
        db.execute(
            f"""DELETE FROM review WHERE id IN (
                    SELECT r.id FROM {_SAME_PROJECT} AND verdict IS NULL
                    ORDER BY r.created_at DESC LIMIT -1 OFFSET {MAX_SUGGESTIONS})""",
            (kind, memory_id),
        )


def unsettled(db: Database, kind: Kind, scope: Scope) -> Iterator[Row]:
    """Yield the open items of a kind, newest first. Some may no longer apply."""
    ours, projects = in_scope(scope, "m.project")
    theirs, _ = in_scope(scope, "o.project")
    rows = db.execute(
        f"""SELECT {_COLUMNS} FROM review r
            LEFT JOIN memories m ON m.id = memory_id LEFT JOIN memories o ON o.id = other_id
            WHERE kind = ? AND verdict IS NULL AND (m.status = 'current' OR kind != 'conflict')
                AND (memory_id IS NULL OR {ours} OR kind = 'global' AND {theirs})
            ORDER BY r.created_at DESC""",
        (kind, *projects, *projects),
    )
    return map(Row._make, rows)


def settle(db: Database, item_id: str, verdict: Verdict | None) -> None:
    """Record the user's answer, or with None open the item again."""
    db.execute("UPDATE review SET verdict = ? WHERE id = ?", (verdict, item_id))


def was_offered(db: Database, kind: Kind, memory_id: str) -> bool:
    return bool(
        db.value("SELECT 1 FROM review WHERE memory_id = ? AND kind = ?", (memory_id, kind))
    )


def ended_rules(db: Database, scope: Scope) -> list[str]:
    """Return the ids of the rules lately ended or muted on an agent's or a model's word."""
    within, projects = in_scope(scope, "m.project")
    return db.column(
        f"""SELECT m.id FROM undo CROSS JOIN memories m ON m.id = undo.memory_id
            WHERE action IN ('wrong', 'mute') AND (actor = 'model' OR EXISTS (
                SELECT 1 FROM review r WHERE r.memory_id = m.id AND kind = action)) AND {within}""",
        projects,
    )


def disputed_by(db: Database, memory_id: str) -> list[str]:
    """Return the ids of the memories that this one is to replace, if the user agrees."""
    sql = (
        "SELECT memory_id FROM review WHERE other_id = ? AND kind = 'conflict' AND verdict IS NULL"
    )
    return db.column(sql, (memory_id,))


def later_words(db: Database, memory_id: str) -> list[tuple[str, str]]:
    """Return the open conflicts with a memory: the user's words, if any, and the other's id."""
    return db.execute(
        """SELECT text, other_id FROM review WHERE memory_id = ? AND kind = 'conflict'
           AND verdict IS NULL ORDER BY created_at DESC""",
        (memory_id,),
    ).fetchall()


def withdraw_conflict(db: Database, memory_id: str, other_id: str) -> None:
    sql = "DELETE FROM review WHERE memory_id = ? AND other_id = ? AND verdict IS NULL"
    db.execute(sql, (memory_id, other_id))


def rejected_rules(db: Database, exchange_id: str) -> list[str]:
    """Return the likely rules that the user rejected in the exchange's project."""
    return _rules(db, exchange_id, "verdict = 'reject'")


def kept_local(db: Database) -> list[str]:
    """Return the text of each rule that the user declined to make global."""
    return db.column(
        """SELECT content FROM review CROSS JOIN memories m ON m.id = memory_id
           WHERE kind = 'global' AND verdict = 'reject'"""
    )


def is_upheld(db: Database, memory_id: str, *, against: str) -> bool:
    """Tell whether the user said that a memory holds, against another's id or a reason."""
    sql = """SELECT 1 FROM review WHERE memory_id = ? AND ? IN (other_id, text)
             AND kind IN ('conflict', 'outdated') AND verdict != 'accept'"""
    return bool(db.value(sql, (memory_id, against)))


def withdraw_shared(db: Database, folder: str) -> None:
    """Remove the unsettled items about the shared files in a folder."""
    sql = "DELETE FROM review WHERE kind = 'shared' AND verdict IS NULL AND instr(text, ?) = 1"
    db.execute(sql, (folder,))


def _rules(db: Database, exchange_id: str | None, condition: str) -> list[str]:
    return db.column(f"SELECT text FROM {_SAME_PROJECT} AND {condition}", ("rule", exchange_id))


def withdraw_outdated(db: Database, memory_id: str) -> None:
    """Stop asking the user whether the memory is outdated. An answer already given stays."""
    sql = "DELETE FROM review WHERE memory_id = ? AND kind = 'outdated' AND verdict IS NULL"
    db.execute(sql, (memory_id,))


# The `warnings` table: what `stats`, `doctor` and the briefing say until it is cleared.


WarningKind = Literal["conflict", "outdated", "retired"]
"""The kinds of warning about a memory. memories/lifecycle.py explains them."""

_SHOWN = 10
_UNSETTLED = """NOT EXISTS (
    SELECT 1 FROM review r
    WHERE r.memory_id = w.memory_id AND r.other_id = w.other_id AND verdict IS NOT NULL)"""


def warn(db: Database, key: str, message: str, project: str = GLOBAL) -> None:
    sql = "INSERT OR REPLACE INTO warnings (key, project, message) VALUES (?, ?, ?)"
    db.execute(sql, (key, project, message))


def clear_warning(db: Database, key: str) -> None:
    db.execute("DELETE FROM warnings WHERE key = ?", (key,))


def warn_about(
    db: Database,
    kind: WarningKind,
    memory: Memory,
    other: Memory | None,
    message: str,
    *,
    until: datetime | None = None,
) -> None:
    """Warn about a memory, and the other one that the message names."""
    db.execute("DELETE FROM warnings WHERE expires_at < ?", (to_db_time(utc_now()),))
    key, expiry = _key(kind, memory.id), until and to_db_time(until)
    db.execute(
        "INSERT OR REPLACE INTO warnings VALUES (?, ?, ?, ?, ?, ?)",
        (key, memory.project, message, memory.id, other and other.id, expiry),
    )


def is_warned(db: Database, kind: WarningKind, memory_id: str) -> bool:
    return bool(db.value("SELECT 1 FROM warnings WHERE key = ?", (_key(kind, memory_id),)))


def clear_warning_of(db: Database, kind: WarningKind, memory_id: str) -> None:
    clear_warning(db, _key(kind, memory_id))


def clear_warnings_about(db: Database, memory_id: str) -> list[str]:
    """Withdraw the warnings that name this memory, and return the ids that they were about."""
    sql = "DELETE FROM warnings WHERE ? IN (memory_id, other_id) RETURNING memory_id"
    return db.column(sql, (memory_id,))


def pin_conflicts(db: Database, memory_id: str) -> list[tuple[str, str]]:
    """Return the unsettled conflicts that the memory is in, each as the pinned and the newer id."""
    sql = f"""SELECT memory_id, other_id FROM warnings w WHERE key = 'conflict:' || memory_id
              AND ? IN (memory_id, other_id) AND other_id IS NOT NULL AND {_UNSETTLED}"""
    return [(pinned, newer) for pinned, newer in db.execute(sql, (memory_id,))]


def disputing(db: Database, pinned_id: str) -> list[str | None]:
    """Return the ids of the newer memories that dispute a pinned one. None is a forgotten one."""
    sql = f"SELECT DISTINCT other_id FROM warnings w WHERE key IN (?, ?) AND {_UNSETTLED}"
    return db.column(sql, (_key("conflict", pinned_id), _key("outdated", pinned_id)))


def warnings_by_key(db: Database, scope: Scope) -> dict[str, str]:
    """Return the first few warnings. Those about single memories come last."""
    condition, parameters = in_scope(scope)
    sql = f"""SELECT key, message FROM warnings w
              WHERE {condition} AND {_UNSETTLED} AND (expires_at IS NULL OR expires_at > ?)
              ORDER BY memory_id IS NOT NULL, key LIMIT {_SHOWN}"""
    return dict(db.execute(sql, (*parameters, to_db_time(utc_now()))).fetchall())


def warned_pairs(db: Database, scope: Scope) -> dict[str, tuple[str, str]]:
    """Return the ids of the older and the newer memory, by the key of each warning about two."""
    shown = json.dumps(list(warnings_by_key(db, scope)))
    sql = """SELECT key, memory_id, other_id FROM warnings
             WHERE other_id IS NOT NULL AND key IN (SELECT value FROM json_each(?))"""
    return {key: (older, newer) for key, older, newer in db.execute(sql, (shown,))}


def warning_messages(db: Database, scope: Scope) -> list[str]:
    return list(warnings_by_key(db, scope).values())


def _key(kind: WarningKind, memory_id: str) -> str:
    return f"{kind}:{memory_id}"


# The `undo` table: what each of the user's last steps changed.


MAX_STEPS = 100

Action = Literal["wrong", "mute", "unmute", "edit", "move", "accept", "reject", "reverse"]

_FIELDS = ("status", "superseded_by", "pinned", "pinned_by", "muted", "project", "layer", "branch")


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
def undoable(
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


def undo_steps(db: Database) -> list[Step]:
    """Return the steps, newest first."""
    rows = db.execute("SELECT * FROM undo ORDER BY id DESC")
    return [
        Step._make(
            [*head, [Change(*each) for each in json.loads(changes)], json.loads(created), actor]
        )
        for *head, changes, created, actor in rows
    ]


def drop_step(db: Database, step: Step) -> None:
    db.execute("DELETE FROM undo WHERE id = ?", (step.id,))


def drop_steps_naming(db: Database, ids: Collection[str]) -> None:
    """Delete the steps that name any of these memories."""
    for step in undo_steps(db):
        states = [state for each in step.changes for state in (each.before, each.after)]
        named = {*step.created, *(each.memory_id for each in step.changes)}
        if not named.union(each.get("superseded_by") for each in states).isdisjoint(ids):
            drop_step(db, step)


def _as_json(row: str) -> str:
    return "json_object({})".format(", ".join(f"'{name}', {row}.{name}" for name in _FIELDS))


def _difference(memory_id: str, before: Json, after: Json) -> Change:
    names = [name for name in _FIELDS if before[name] != after[name]]
    return Change(memory_id, *({name: each[name] for name in names} for each in (before, after)))
