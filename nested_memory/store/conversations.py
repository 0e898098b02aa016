"""The `conversations` table, and the exchanges that make up each conversation."""

import heapq
import json
import os
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from operator import attrgetter
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from nested_memory.model import JOURNAL_SOURCE, Memory, Scope
from nested_memory.store import memories as memory_store
from nested_memory.store.connection import Database, in_scope, placeholders, to_db_time

if TYPE_CHECKING:
    from nested_memory.text.failures import FailureKind


_MEMBERS = """INDEXED BY memories_by_conversation
    WHERE conversation = ? AND conversation != '' AND layer = 1"""
_IN_CONVERSATION = f"{_MEMBERS} AND status = 'current' AND source != '{JOURNAL_SOURCE}'"


class Conversation(NamedTuple):
    id: str
    project: str
    branch: str
    """The one on which it last acted, or else the one on which it was last."""
    started_at: datetime
    ended_at: datetime
    scripted: bool
    """Whether no person typed in it."""
    acted: bool
    head: str
    """The commit that was checked out when it was last captured, if that is known."""

    @property
    def is_query(self) -> bool:
        """Tell whether a script only had the model answer, as for a commit message or a review."""
        return self.scripted and not self.acted


def extend(db: Database, memories: Iterable[Memory]) -> None:
    """Bring the conversations of these new or moved memories up to date."""
    db.executemany(
        """INSERT INTO conversations VALUES (?1, ?2, ?3, ?4, ?4, ?5, ?6, '')
           ON CONFLICT (id, project) DO UPDATE SET
               branch = iif(?4 >= ended_at AND ?3 != '' AND ?6 >= acted, ?3, branch),
               scripted = min(scripted, ?5), acted = max(acted, ?6),
               started_at = min(started_at, ?4), ended_at = max(ended_at, ?4)""",
        [
            (
                e.conversation,
                e.project,
                e.branch,
                to_db_time(e.created_at),
                e.origin == "agent",
                e.acts,
            )
            for e in memories
            if e.conversation and e.layer == 1
        ],
    )


def set_head(db: Database, exchange: Memory, head: str) -> None:
    sql = "UPDATE conversations SET head = ? WHERE id = ? AND project = ?"
    db.execute(sql, (head, exchange.conversation, exchange.project))


def rename_branch(db: Database, project: str, old: str, new: str) -> None:
    sql = "UPDATE conversations SET branch = ? WHERE project = ? AND branch = ?"
    db.execute(sql, (new, project, old))


def get(db: Database, conversation_id: str, project: str) -> Conversation | None:
    return next(_select(db, "id = ? AND project = ?", conversation_id, project), None)


def starting_with(db: Database, scope: Scope, prefix: str) -> list[Conversation]:
    within, projects = in_scope(scope, "+project")
    condition = f"id BETWEEN ? AND ? AND {within} ORDER BY id LIMIT 10"
    return list(_select(db, condition, prefix, prefix + "\U0010ffff", *projects))


def latest(db: Database, scope: Scope) -> Iterator[Conversation]:
    """Yield the conversations, the last to end first."""
    runs = [_select(db, "project = ? ORDER BY ended_at DESC", e) for e in _projects(db, scope)]
    return heapq.merge(*runs, key=attrgetter("ended_at"), reverse=True)


def on_branch(db: Database, project: str, branch: str, *, scripted: bool) -> Iterator[Conversation]:
    condition = "project = ? AND branch = ? AND scripted = ? ORDER BY ended_at DESC"
    return _select(db, condition, project, branch, scripted)


def following(db: Database, earlier: Conversation) -> Iterator[Conversation]:
    """Yield the conversations that people began in the project after this one's end."""
    condition = "project = ?1 AND ended_at > ?2 AND started_at > ?2 AND NOT scripted"
    return _select(
        db, f"{condition} ORDER BY ended_at", earlier.project, to_db_time(earlier.ended_at)
    )


def active_between(
    db: Database, scope: Scope, start: datetime, end: datetime
) -> Iterator[Conversation]:
    """Yield the conversations that have an exchange in the period, the last of those first."""
    clauses = """INDEXED BY memories_by_time WHERE project = ? AND layer = 1 AND status = 'current'
                 AND created_at BETWEEN ? AND ? AND conversation != '' ORDER BY created_at DESC"""
    times = to_db_time(start), to_db_time(end)
    runs = [memory_store.stream(db, clauses, (each, *times)) for each in _projects(db, scope)]
    seen = set()
    for each in heapq.merge(*runs, key=memory_store.position, reverse=True):
        if (key := (each.conversation, each.project)) not in seen:
            seen.add(key)
            yield from filter(None, [get(db, *key)])


def _projects(db: Database, scope: Scope) -> list[str]:
    return [each.project for each in memory_store.counts_by_project(db, scope) if each.layer == 1]


def count_since(db: Database, project: str, time: datetime) -> int:
    """Count the conversations that people have ended in the project since a time."""
    sql = "SELECT count(*) FROM conversations WHERE project = ? AND ended_at > ? AND NOT scripted"
    return int(db.value(sql, (project, to_db_time(time))))


def count_up_to(db: Database, project: str, most: int) -> int:
    """Count the project's conversations, up to so many."""
    sql = "SELECT count(*) FROM (SELECT 1 FROM conversations WHERE project = ? LIMIT ?)"
    return int(db.value(sql, (project, most)))


def exchanges(db: Database, conversation_id: str, last: int = -1) -> list[Memory]:
    """Return a conversation's exchanges in order, or only the `last` so many."""
    clauses = f"{_IN_CONVERSATION} ORDER BY created_at DESC, seq DESC LIMIT ?"
    return memory_store.select(db, clauses, (conversation_id, last))[::-1]


def members(db: Database, conversation_id: str) -> list[Memory]:
    """Return a conversation's current exchanges in order, with what a model wrote of them."""
    clauses = f"{_MEMBERS} AND status = 'current' ORDER BY created_at, seq"
    return memory_store.select(db, clauses, (conversation_id,))


def entries(db: Database, conversation_id: str) -> list[Memory]:
    """Return every version of what a model wrote of a conversation, the newest last."""
    clauses = f"{_MEMBERS} AND source = '{JOURNAL_SOURCE}' ORDER BY created_at, seq"
    return memory_store.select(db, clauses, (conversation_id,))


def last_todos(db: Database, conversation_id: str) -> tuple[str, ...]:
    clauses = f"{_IN_CONVERSATION} AND todos != '[]' ORDER BY created_at DESC, seq DESC LIMIT 1"
    return next((e.todos for e in memory_store.stream(db, clauses, (conversation_id,))), ())


def first_exchange(db: Database, conversation_id: str) -> Memory | None:
    clauses = f"{_IN_CONVERSATION} ORDER BY created_at, seq LIMIT 1"
    return next(iter(memory_store.select(db, clauses, (conversation_id,))), None)


def first_pending(db: Database, conversation_id: str) -> Memory | None:
    clauses = f"{_IN_CONVERSATION} AND pending ORDER BY created_at, seq LIMIT 1"
    return next(iter(memory_store.select(db, clauses, (conversation_id,))), None)


def seqs(db: Database, conversation_id: str) -> list[int]:
    sql = f"SELECT seq FROM memories {_MEMBERS} AND status = 'current' ORDER BY created_at, seq"
    return db.column(sql, (conversation_id,))


def holding(db: Database, memory_seqs: Iterable[int], after: datetime | None) -> dict[int, str]:
    """Return the conversation of each current memory that is later than `after`."""
    sql = """SELECT seq, conversation FROM json_each(?) CROSS JOIN memories ON seq = value
             WHERE status = 'current' AND created_at > ?"""
    since = to_db_time(after) if after else ""
    return dict(db.execute(sql, (json.dumps(list(memory_seqs)), since)).fetchall())


def _select(db: Database, condition: str, *parameters: object) -> Iterator[Conversation]:
    found = db.execute(f"SELECT * FROM conversations WHERE {condition}", parameters)
    for key, project, branch, started, ended, scripted, acted, head in found:
        times = datetime.fromisoformat(started), datetime.fromisoformat(ended)
        yield Conversation(key, project, branch, *times, bool(scripted), bool(acted), head)


# The `captured_turns` and `transcripts` tables: what capture has already dealt with.


class Bookmark(NamedTuple):
    position: int = 0
    fingerprint: bytes = b""
    private_prompts: tuple[int, ...] = ()
    """Where to read again for the words that later replies must not repeat."""


def any_captured(db: Database, digests: Sequence[bytes]) -> bool:
    sql = f"SELECT 1 FROM captured_turns WHERE digest IN ({placeholders(digests)})"
    return bool(db.value(sql, digests))


def mark_captured(db: Database, digests: Iterable[bytes]) -> None:
    db.executemany("INSERT OR IGNORE INTO captured_turns VALUES (?)", zip(digests))


def bookmark(db: Database, path: Path) -> Bookmark:
    sql = "SELECT position, fingerprint, private_prompts FROM transcripts WHERE path = ?"
    row = db.execute(sql, (os.fsencode(path),)).fetchone()
    return Bookmark(row[0], row[1], tuple(json.loads(row[2]))) if row else Bookmark()


def set_bookmark(db: Database, path: Path, mark: Bookmark) -> None:
    values = (os.fsencode(path), *mark[:2], json.dumps(mark.private_prompts))
    db.execute("INSERT OR REPLACE INTO transcripts VALUES (?, ?, ?, ?)", values)


# The `incidents` and `forgotten_lessons` tables: what lessons are made from.


MAX_INCIDENTS = 5_000

_LESSONS = "INDEXED BY memories_by_lesson WHERE source GLOB 'commands:*' AND status = 'current'"
_MAX_FORMS = 500


class Incident(NamedTuple):
    """One occurrence of a failure."""

    key: str
    """Shared by all the occurrences of one failure."""
    kind: "FailureKind"
    form: bytes
    """Identifies the failing form. When that form works, the failure is over."""
    source: str
    """The host and its conversation."""
    agent: str
    at: datetime
    folder: str
    command: str
    error: str
    chances: int
    """How many more of the agent's commands are tried as the remedy."""
    remedy: str = ""
    likeness: float = 0
    """How surely the remedy does the failed command's job, from 0 to 1."""
    evidence: str = ""
    """The id of the note that tells of it, once a lesson rests on it."""
    id: int | None = None


class Recurrence(NamedTuple):
    """In how many conversations a lesson's failure occurred."""

    lesson: Memory
    before: int
    """Until it was first learned."""
    since: int
    recently: int
    """Those of `since` that lie in the period asked for. 0 means that it no longer recurs."""


_COLUMNS = Incident._fields


def lesson_source(key: str) -> str:
    """Return the `source` of a lesson."""
    return f"commands:{key}"


def lesson(db: Database, scope: Scope, key: str) -> Memory | None:
    within, projects = in_scope(scope)
    clauses = f"{_LESSONS} AND source = ? AND {within} ORDER BY seq DESC LIMIT 1"
    return next(memory_store.stream(db, clauses, (lesson_source(key), *projects)), None)


def was_dismissed(db: Database, new: Memory) -> bool:
    """Tell whether the user muted an earlier version of a lesson, or marked it as wrong."""
    sql = """SELECT muted FROM memories INDEXED BY memories_by_lesson
             WHERE source GLOB 'commands:*' AND source = ? AND project = ? ORDER BY seq DESC"""
    return bool(db.value(sql, (new.source, new.project)))


def recurrences(db: Database, scope: Scope, start: datetime) -> list[Recurrence]:
    """Return, for each current lesson about a failure, whether that has recurred since `start`."""
    within, projects = in_scope(scope)
    found = []
    for memory in memory_store.select(db, f"{_LESSONS} AND {within} ORDER BY seq", projects):
        incidents = incidents_of(db, memory)
        if not incidents:
            continue
        first_version = db.value(
            """SELECT min(created_at) FROM memories INDEXED BY memories_by_lesson
               WHERE source GLOB 'commands:*' AND source = ? AND project = ? AND created_at >= ?""",
            (memory.source, memory.project, to_db_time(incidents[0].at)),
        )
        learned = datetime.fromisoformat(first_version) if first_version else memory.created_at
        before = {each.source for each in incidents if each.at <= learned}
        later = [each for each in incidents if each.source not in before]
        recent = {each.source for each in later if each.at >= start}
        counts = len(before), len({each.source for each in later}), len(recent)
        found.append(Recurrence(memory, *counts))
    return found


def is_forgotten(db: Database, project: str, key: str) -> bool:
    sql = "SELECT 1 FROM forgotten_lessons WHERE project = ? AND key = ?"
    return bool(db.value(sql, (project, key)))


def add_incident(db: Database, project: str, incident: Incident) -> None:
    """Store an incident, and drop the oldest beyond the bound that no lesson rests on."""
    values = incident._asdict() | {"at": to_db_time(incident.at), "project": project}
    sql = f"INSERT INTO incidents ({', '.join(values)}) VALUES ({placeholders(values)})"
    oldest = (db.execute(sql, list(values.values())).lastrowid or 0) - MAX_INCIDENTS
    db.execute("DELETE FROM incidents WHERE id <= ? AND (closed OR evidence = '')", (oldest,))


def update_incident(db: Database, incident: Incident) -> None:
    db.execute(
        "UPDATE incidents SET chances = ?, remedy = ?, likeness = ?, evidence = ? WHERE id = ?",
        (incident.chances, incident.remedy, incident.likeness, incident.evidence, incident.id),
    )


def open_incidents(db: Database, project: str, key: str) -> list[Incident]:
    """Return a failure's occurrences since its form last worked, oldest first."""
    return _select_incidents(db, "project = ? AND key = ? AND NOT closed", (project, key))


def incidents_of(db: Database, lesson: Memory) -> list[Incident]:
    """Return a lesson's incidents: none if it came from another machine."""
    return open_incidents(db, lesson.project, lesson.source.partition(":")[2])


def awaiting_remedy(db: Database, conversation: str, agent: str) -> list[Incident]:
    return _select_incidents(
        db, "source = ? AND agent = ? AND chances AND NOT closed", (conversation, agent)
    )


def close_incidents(db: Database, project: str, forms: Sequence[bytes], at: datetime) -> list[str]:
    """Close the failures that had one of these forms until `at`, and return their keys."""
    forms, time = forms[:_MAX_FORMS], to_db_time(at)
    keys = db.column(
        f"""SELECT DISTINCT key FROM incidents
            WHERE NOT closed AND form IN ({placeholders(forms)}) AND +project = ? AND at <= ?""",
        (*forms, project, time),
    )
    if keys:
        db.execute(
            """UPDATE incidents SET closed = 1
               WHERE project = ? AND key IN (SELECT value FROM json_each(?)) AND at <= ?""",
            (project, json.dumps(keys), time),
        )
    return keys


def _select_incidents(db: Database, condition: str, parameters: Sequence[object]) -> list[Incident]:
    sql = f"SELECT {', '.join(_COLUMNS)} FROM incidents WHERE {condition} ORDER BY at, id"
    return [_decode(row) for row in db.execute(sql, parameters)]


def _decode(row: sqlite3.Row) -> Incident:
    values = dict(row)
    values["at"] = datetime.fromisoformat(row["at"])
    return Incident(**values)
