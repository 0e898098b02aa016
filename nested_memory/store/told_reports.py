"""Read the log of what was told, for the user. store/told.py writes it."""

import json
from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple

from nested_memory.store.connection import Database, to_db_time
from nested_memory.store.told import Entry, Kind

_IN_PROJECTS = "project IN (SELECT value FROM json_each(?))"


class Conversation(NamedTuple):
    id: str
    project: str
    at: datetime
    """When it was last told anything."""
    chars: int
    memories: int
    recalls: int


class Telling(NamedTuple):
    kind: Kind
    agent: str
    at: datetime
    chars: int
    times: int
    entries: list[Entry]


class Total(NamedTuple):
    kind: Kind
    times: int
    chars: int


def projects(state: Database) -> list[str]:
    return state.column("SELECT DISTINCT project FROM tellings")


def latest(state: Database, names: Sequence[str], limit: int, offset: int) -> list[str]:
    """Return the ids of these projects' conversations, the latest first."""
    sql = f"""SELECT conversation FROM tellings WHERE {_IN_PROJECTS}
              GROUP BY conversation ORDER BY max(at) DESC, max(id) DESC LIMIT ? OFFSET ?"""
    return state.column(sql, (json.dumps(names), limit, offset))


def starting_with(state: Database, prefix: str) -> list[str]:
    """Return the first two conversations whose id starts so."""
    sql = """SELECT DISTINCT conversation FROM tellings WHERE conversation BETWEEN ? AND ?
             ORDER BY conversation LIMIT 2"""
    return state.column(sql, (prefix, prefix + "\U0010ffff"))


def conversation(state: Database, conversation_id: str) -> Conversation:
    project, at, chars, memories, recalls = state.execute(
        """SELECT project, max(at), sum(chars),
               (SELECT count(DISTINCT memory_id) FROM tellings JOIN told ON telling = id
                WHERE conversation = ?1),
               sum(times * (event NOT IN ('start', 'subagent')))
           FROM tellings WHERE conversation = ?1""",
        (conversation_id,),
    ).fetchone()
    when = datetime.fromisoformat(at)
    return Conversation(conversation_id, project, when, chars, memories, recalls)


def tellings(state: Database, conversation_id: str) -> list[Telling]:
    """Return what a conversation was told, in order."""
    rows = state.execute(
        """SELECT id, event, agent, at, chars, times FROM tellings
           WHERE conversation = ? AND chars ORDER BY id""",
        (conversation_id,),
    ).fetchall()
    return [
        Telling(kind, agent, datetime.fromisoformat(at), chars, times, _entries(state, key))
        for key, kind, agent, at, chars, times in rows
    ]


def count_conversations(state: Database, names: Sequence[str], since: datetime) -> int:
    sql = f"SELECT count(DISTINCT conversation) FROM tellings WHERE {_IN_PROJECTS} AND at >= ?"
    return int(state.value(sql, (json.dumps(names), to_db_time(since))))


def totals(state: Database, names: Sequence[str], since: datetime) -> list[Total]:
    """Return how often each kind of event told something, the costliest first."""
    sql = f"""SELECT event, sum(times), sum(chars) FROM tellings
              WHERE {_IN_PROJECTS} AND at >= ? AND chars GROUP BY event ORDER BY 3 DESC"""
    return [*map(Total._make, state.execute(sql, (json.dumps(names), to_db_time(since))))]


def most_told(
    state: Database, names: Sequence[str], since: datetime, limit: int
) -> list[tuple[str, int, int]]:
    """Return the most told memories' ids, each with its conversations and its characters."""
    sql = f"""SELECT memory_id, count(DISTINCT conversation), sum(told.chars * times)
              FROM tellings CROSS JOIN told ON telling = id WHERE {_IN_PROJECTS} AND at >= ?
              GROUP BY memory_id ORDER BY 2 DESC, 3 DESC LIMIT ?"""
    return [*map(tuple, state.execute(sql, (json.dumps(names), to_db_time(since), limit)))]


def full_since(state: Database) -> datetime | None:
    """Return the time before which the log has dropped entries, if it has."""
    first = state.execute("SELECT id, at FROM tellings ORDER BY id LIMIT 1").fetchone()
    return datetime.fromisoformat(first["at"]) if first and first["id"] > 1 else None


def _entries(state: Database, telling: int) -> list[Entry]:
    sql = "SELECT memory_id, reason, chars, whole FROM told WHERE telling = ? ORDER BY position"
    return [*map(Entry._make, state.execute(sql, (telling,)))]
