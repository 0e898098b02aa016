"""The log of what each conversation was told. It lives in the hooks' file, and holds no text."""

import json
from collections.abc import Sequence
from datetime import datetime
from typing import Literal, NamedTuple

from nested_memory.store.connection import Database, to_db_time

MAX_TELLINGS = 10_000
"""A month of 30 conversations a day, each with ten briefings and recalls, fits."""

Kind = Literal["start", "subagent", "prompt", "file", "failure"]


class Event(NamedTuple):
    kind: Kind
    conversation: str
    agent: str
    """A subagent's id. Each has a context of its own."""
    project: str
    at: datetime


class Entry(NamedTuple):
    memory_id: str
    reason: str
    chars: int
    whole: bool


class Listener(NamedTuple):
    told: dict[str, bool]
    since: datetime | None
    prompts: int
    spent: int
    reminded: set[str]
    recalled: set[str]


def listener(state: Database, event: Event, *, fresh: bool) -> Listener:
    """Return what an agent has in its context, and count the event if it is a prompt."""
    key = event.conversation, event.agent
    sql = "SELECT since, prompts, told_after FROM listeners WHERE conversation = ? AND agent = ?"
    since, prompts, after = state.execute(sql, key).fetchone() or (None, 0, 0)
    if fresh:
        since, after = to_db_time(event.at), state.value("SELECT max(id) FROM tellings") or 0
    if fresh or event.kind == "prompt":
        with state.transaction():
            values = (*key, since, prompts + (event.kind == "prompt"), after)
            state.execute("INSERT OR REPLACE INTO listeners VALUES (?, ?, ?, ?, ?)", values)
            state.execute(
                "DELETE FROM listeners WHERE rowid <= last_insert_rowid() - ?", (MAX_TELLINGS,)
            )
    found = state.execute(
        """SELECT memory_id, max(whole), max(event = 'failure'), max(event = 'prompt')
           FROM tellings JOIN told ON telling = id
           WHERE conversation = ? AND agent = ? AND id > ? GROUP BY memory_id""",
        (*key, after),
    ).fetchall()
    told = {memory_id: bool(whole) for memory_id, whole, *_ in found}
    reminded = {memory_id for memory_id, _, at_failure, _ in found if at_failure}
    recalled = {memory_id for memory_id, *_, at_prompt in found if at_prompt}
    sql = "SELECT total(chars) FROM tellings WHERE conversation = ? AND agent = ? AND id > ?"
    spent = int(state.value(sql, (*key, after)))
    return Listener(
        told, since and datetime.fromisoformat(since), prompts, spent, reminded, recalled
    )


def record(state: Database, event: Event, entries: Sequence[Entry], chars: int) -> None:
    """Log one injection, and drop the oldest beyond the bound.

    An empty start is logged too, so that `nmem why` knows the latest conversation.
    """
    if not entries and event.kind != "start":
        return
    with state.transaction():
        telling = state.execute(
            "INSERT INTO tellings VALUES (NULL, ?, ?, ?, ?, ?, ?, 1)",
            (*event[:-1], to_db_time(event.at), chars),
        ).lastrowid
        state.executemany(
            "INSERT OR REPLACE INTO told VALUES (?, ?, ?, ?, ?, ?)",
            [(telling, position, *entry) for position, entry in enumerate(entries)],
        )
        oldest = (telling or 0) - MAX_TELLINGS
        state.execute("DELETE FROM tellings WHERE id <= ?", (oldest,))
        state.execute("DELETE FROM told WHERE telling <= ?", (oldest,))


def count_repeat(state: Database, event: Event, entries: Sequence[Entry], chars: int) -> bool:
    """Add an injection to the last of its kind if that told the same, and return whether it did."""
    sql = "SELECT max(id) FROM tellings WHERE conversation = ? AND agent = ? AND event = ?"
    last = state.value(sql, (event.conversation, event.agent, event.kind))
    ids = state.column("SELECT memory_id FROM told WHERE telling = ? ORDER BY position", (last,))
    if not last or ids != [each.memory_id for each in entries]:
        return False
    sql = "UPDATE tellings SET times = times + 1, chars = chars + ?, at = ? WHERE id = ?"
    state.execute(sql, (chars, to_db_time(event.at), last))
    return True


def drop_forgotten(state: Database, db: Database) -> None:
    """Delete the lines of the memories that `db` no longer has, and rewrite the file."""
    logged = json.dumps(state.column("SELECT DISTINCT memory_id FROM told"))
    sql = "SELECT value FROM json_each(?) WHERE value NOT IN (SELECT id FROM memories)"
    gone = json.dumps(db.column(sql, (logged,)))
    state.execute("DELETE FROM told WHERE memory_id IN (SELECT value FROM json_each(?))", (gone,))
    state.execute("VACUUM")


def first_time(state: Database, notice: str) -> bool:
    """Tell whether the user has yet to see a notice, and note that they now have."""
    return bool(state.execute("INSERT OR IGNORE INTO notices VALUES (?)", (notice,)).rowcount)
