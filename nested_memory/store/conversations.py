"""The `conversations` table, and the exchanges that make up each conversation."""

import json
from collections.abc import Iterable, Mapping
from datetime import datetime
from typing import NamedTuple

from nested_memory.model import Memory
from nested_memory.store import memories as memory_store
from nested_memory.store.connection import Database, to_db_time

_IN_CONVERSATION = """INDEXED BY memories_by_conversation
    WHERE conversation = ? AND conversation != '' AND layer = 1 AND status = 'current'"""


class Conversation(NamedTuple):
    id: str
    project: str
    branch: str
    ended_at: datetime
    head: str = ""
    scripted: bool = False
    todos: Mapping[str, str] = {}


def get(db: Database, conversation_id: str) -> Conversation | None:
    return next(iter(_select(db, "id = ?", conversation_id)), None)


def save(db: Database, conversation: Conversation) -> None:
    stored = conversation._asdict() | {
        "ended_at": to_db_time(conversation.ended_at),
        "todos": json.dumps(conversation.todos),
    }
    db.execute(
        "INSERT OR REPLACE INTO conversations VALUES (?, ?, ?, ?, ?, ?, ?)", [*stored.values()]
    )


def latest(db: Database, project: str, branch: str, limit: int) -> list[Conversation]:
    """Return the last conversations on a branch, newest first. A person's come before scripts'."""
    newest = "project = ? AND branch = ? AND scripted = ? ORDER BY ended_at DESC LIMIT ?"
    return [
        *_select(db, newest, project, branch, False, limit),
        *_select(db, newest, project, branch, True, limit),
    ]


def count_since(db: Database, project: str, time: datetime) -> int:
    """Count the conversations that people have ended in the project since a time."""
    sql = "SELECT count(*) FROM conversations WHERE project = ? AND ended_at > ? AND NOT scripted"
    return int(db.value(sql, (project, to_db_time(time))))


def exchanges(db: Database, conversation_id: str, last: int = -1) -> list[Memory]:
    """Return a conversation's exchanges in order, or only the `last` so many."""
    clauses = f"{_IN_CONVERSATION} ORDER BY created_at DESC, seq DESC LIMIT ?"
    return memory_store.select(db, clauses, (conversation_id, last))[::-1]


def first_exchange(db: Database, conversation_id: str) -> Memory | None:
    clauses = f"{_IN_CONVERSATION} ORDER BY created_at, seq LIMIT 1"
    return next(iter(memory_store.select(db, clauses, (conversation_id,))), None)


def first_pending(db: Database, conversation_id: str) -> Memory | None:
    clauses = f"{_IN_CONVERSATION} AND pending ORDER BY created_at, seq LIMIT 1"
    return next(iter(memory_store.select(db, clauses, (conversation_id,))), None)


def seqs(db: Database, conversation_id: str) -> list[int]:
    sql = f"SELECT seq FROM memories {_IN_CONVERSATION} ORDER BY created_at, seq"
    return db.column(sql, (conversation_id,))


def holding(db: Database, memory_seqs: Iterable[int], after: datetime | None) -> dict[int, str]:
    """Return the conversation of each current memory that is later than `after`."""
    sql = """SELECT seq, conversation FROM json_each(?) CROSS JOIN memories ON seq = value
             WHERE status = 'current' AND created_at > ?"""
    since = to_db_time(after) if after else ""
    return dict(db.execute(sql, (json.dumps(list(memory_seqs)), since)).fetchall())


def _select(db: Database, condition: str, *parameters: object) -> list[Conversation]:
    found = db.execute(f"SELECT * FROM conversations WHERE {condition}", parameters)
    return [
        Conversation(
            key,
            project,
            branch,
            datetime.fromisoformat(at),
            head,
            bool(scripted),
            json.loads(todos),
        )
        for key, project, branch, at, head, scripted, todos in found
    ]
