"""What waits for distillation, and the `repairs` table of the inputs that a reply failed once."""

import json
from collections.abc import Iterable
from enum import Enum
from typing import NamedTuple

from nested_memory.model import Memory
from nested_memory.store import memories as memory_store
from nested_memory.store.connection import Database

_UNRECONCILED = "NOT reconciled AND status = 'current' AND NOT stale"
_PASSED_OVER = "digested_by = 'offline' AND status = 'current' AND NOT stale"


class Queue(Enum):
    """A kind of work: the layer that it reads, the layer that it writes, and the rows that wait."""

    OFFLINE_NOTES = 1, 2, f"{_PASSED_OVER} AND origin != 'conversation'"
    OFFLINE_EXCHANGES = 1, 2, f"{_PASSED_OVER} AND origin = 'conversation'"
    NOTES = 1, 2, "pending"
    DIRECT_FACTS = 2, 2, f"{_UNRECONCILED} AND digested_by IS NOT 'elsewhere'"
    FACTS = 2, 3, "pending"
    PROCEDURES = 3, 4, "pending"
    HABITS = 3, 3, f"{_UNRECONCILED} AND times > 0 AND origin = 'conversation' AND NOT muted"

    def __init__(self, from_layer: int, to_layer: int, condition: str) -> None:
        self.from_layer = from_layer
        self.to_layer = to_layer
        self.condition = condition


class Refused(NamedTuple):
    """A memory that a model proposed and a check refused."""

    problem: str
    text: str
    word: str
    """What the check objected to, where it can name it."""


class Repair(NamedTuple):
    memory: Memory
    problem: str
    batch_size: int
    refused: tuple[Refused, ...] = ()


# Left to itself, SQLite may read a whole layer through another index.
_INDEXES = {
    Queue.OFFLINE_NOTES: "INDEXED BY memories_digested_offline",
    Queue.OFFLINE_EXCHANGES: "INDEXED BY memories_digested_offline",
    Queue.DIRECT_FACTS: "INDEXED BY memories_unreconciled",
    Queue.HABITS: "INDEXED BY memories_habits",
}


def size(db: Database, project: str, queue: Queue) -> int:
    if queue not in _INDEXES:
        return memory_store.count_pending(db, (project,))[queue.from_layer]
    sql = f"SELECT count(*) FROM memories {_INDEXES[queue]} WHERE {_waiting(queue)}"
    return int(db.value(sql, (project,)))


def has_any(db: Database, project: str, layer: int) -> bool:
    """Tell whether a job on this layer has anything to read, given a model."""
    return any(
        size(db, project, each)
        for each in Queue
        if each.to_layer == layer + 1 and each is not Queue.HABITS
    )


def passed_over(db: Database) -> tuple[int, int]:
    """Count the conversations and other notes of every project that no model has read yet."""
    conversations, notes = db.execute(
        f"""SELECT count(DISTINCT nullif(conversation, '')), total(conversation = '')
            FROM memories {_INDEXES[Queue.OFFLINE_NOTES]} WHERE {_PASSED_OVER} AND layer = 1"""
    ).fetchone()
    return conversations, int(notes)


def first(db: Database, project: str, queue: Queue, limit: int) -> list[Memory]:
    """Return the oldest inputs, or the newest of a backlog that may outlast the budget."""
    order = "created_at DESC, seq DESC" if queue is Queue.OFFLINE_EXCHANGES else "created_at, seq"
    clauses = f"{_INDEXES.get(queue, '')} WHERE {_waiting(queue)} ORDER BY {order} LIMIT ?"
    return memory_store.select(db, clauses, (project, limit))


def of_conversation(db: Database, exchange: Memory, queue: Queue, limit: int) -> list[Memory]:
    """Return the waiting exchanges of the same conversation, oldest first."""
    if not exchange.conversation:
        return [exchange]
    clauses = f"""INDEXED BY memories_by_conversation
                  WHERE {_waiting(queue)} AND conversation = ? AND conversation != ''
                  ORDER BY created_at, seq LIMIT ?"""
    return memory_store.select(db, clauses, (exchange.project, exchange.conversation, limit))


def repairs(db: Database, project: str, queue: Queue) -> list[Repair]:
    """Return the waiting inputs that have one more request to come, oldest first."""
    found = db.execute(
        f"""SELECT id, problem, batch_size, refused FROM repairs CROSS JOIN memories USING (seq)
            WHERE {_waiting(queue)} AND to_layer = ? ORDER BY created_at, seq""",
        (project, queue.to_layer),
    ).fetchall()
    return [
        Repair(memory_store.find(db, memory_id), problem, size, _refused(refused))
        for memory_id, problem, size, refused in found
    ]


def plan_repairs(db: Database, to_layer: int, planned: Iterable[Repair]) -> None:
    db.executemany(
        "INSERT OR REPLACE INTO repairs VALUES (?, ?, ?, ?, ?)",
        [
            (each.memory.seq, to_layer, each.problem, each.batch_size, json.dumps(each.refused))
            for each in planned
        ],
    )


def drop_repairs(db: Database, to_layer: int, memories: Iterable[Memory]) -> None:
    db.executemany(
        "DELETE FROM repairs WHERE seq = ? AND to_layer = ?",
        [(each.seq, to_layer) for each in memories],
    )


def stale(db: Database, project: str) -> list[Memory]:
    """Return what waits to be rebuilt, lowest layer first."""
    return memory_store.select(
        db,
        """INDEXED BY memories_stale
           WHERE stale AND status = 'current' AND project = ? AND layer > 1 ORDER BY layer, seq""",
        (project,),
    )


def _refused(stored: str) -> tuple[Refused, ...]:
    return tuple(Refused(*each) for each in json.loads(stored))


def _waiting(queue: Queue) -> str:
    return f"{queue.condition} AND project = ? AND layer = {queue.from_layer}"
