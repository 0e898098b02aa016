"""The `review` table: what awaits the user's yes or no."""

from collections.abc import Iterator
from datetime import datetime
from typing import Literal, NamedTuple

from nested_memory.model import Scope
from nested_memory.store.connection import Database, in_scope, to_db_time
from nested_memory.text.comparing import wording

MAX_SUGGESTIONS = 20
"""A project keeps so many open items of each kind that only suggests. The oldest give way."""

Kind = Literal["conflict", "retired", "outdated", "shared", "pin", "rule", "global"]
"""In the order of the queue.

conflict  the memory and the other cannot both be true; the other is the newer, or else the version
          that lost to it in a sync
retired   a model replaced the memory with the other: an important fact, or on weak evidence
outdated  the code that the memory names is gone; `text` says what
shared    the file named in `text` was shared from the memory, and is out of date; if the memory
          was forgotten, there is none, and `text` names only the file's folder
pin       an agent pinned the memory, which only the user can make an instruction
rule      `text` is a likely rule, said in the memory
global    the memory recurs in another project as the other
"""

Verdict = Literal["accept", "reject", "reverse"]

_SUGGESTIONS = ("pin", "rule", "global", "retired", "outdated")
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


def disputed_by(db: Database, memory_id: str) -> list[str]:
    """Return the ids of the memories that this one is to replace, if the user agrees."""
    sql = (
        "SELECT memory_id FROM review WHERE other_id = ? AND kind = 'conflict' AND verdict IS NULL"
    )
    return db.column(sql, (memory_id,))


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
