"""The log of what each conversation was told. It lives in the hooks' file."""

import json
from collections.abc import Callable, Sequence
from datetime import datetime
from typing import Literal, NamedTuple, cast

from nested_memory.model import short_id
from nested_memory.store.connection import Database, to_db_time

MAX_TELLINGS = 10_000
"""A month of 30 conversations a day, each with ten briefings and recalls, fits."""

MAX_TEXTS = 1_000
"""The very text is kept of so many."""

Kind = Literal["start", "subagent", "prompt", "file", "failure", "command"]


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


def record(state: Database, event: Event, entries: Sequence[Entry], text: str) -> None:
    """Log one injection, and drop the oldest beyond the bound.

    An empty start is logged too, so that `nmem why` knows the latest conversation.
    """
    if not entries and event.kind != "start":
        return
    with state.transaction():
        telling = state.execute(
            "INSERT INTO tellings VALUES (NULL, ?, ?, ?, ?, ?, ?, 1)",
            (*event[:-1], to_db_time(event.at), len(text)),
        ).lastrowid
        state.executemany(
            "INSERT OR REPLACE INTO told VALUES (?, ?, ?, ?, ?, ?)",
            [(telling, position, *entry) for position, entry in enumerate(entries)],
        )
        state.execute("INSERT OR REPLACE INTO texts VALUES (?, ?)", (telling, text))
        state.execute("DELETE FROM texts WHERE telling <= ?", ((telling or 0) - MAX_TEXTS,))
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


def drop_lines(state: Database, is_unwanted: Callable[[str], bool]) -> None:
    """Take lines out of the texts that were told."""
    for telling, text in state.execute("SELECT * FROM texts").fetchall():
        kept = "\n".join(line for line in text.split("\n") if not is_unwanted(line))
        if kept != text:
            state.execute("UPDATE texts SET text = ? WHERE telling = ?", (kept, telling))


def drop_forgotten(state: Database, db: Database) -> None:
    """Delete the lines of the memories that `db` no longer has, and rewrite the file."""
    logged = json.dumps(state.column("SELECT DISTINCT memory_id FROM told"))
    sql = "SELECT value FROM json_each(?) WHERE value NOT IN (SELECT id FROM memories)"
    gone = json.dumps(db.column(sql, (logged,)))
    state.execute("DELETE FROM told WHERE memory_id IN (SELECT value FROM json_each(?))", (gone,))
    labels = {f"- [{short_id(each)} " for each in json.loads(gone)}
    drop_lines(state, lambda line: line[: line.find(" ", 3) + 1] in labels)
    state.execute("VACUUM")


def first_time(state: Database, notice: str) -> bool:
    """Tell whether the user has yet to see a notice, and note that they now have."""
    return bool(state.execute("INSERT OR IGNORE INTO notices VALUES (?)", (notice,)).rowcount)


_IN_PROJECTS = "project IN (SELECT value FROM json_each(?))"


class Conversation(NamedTuple):
    id: str
    project: str
    at: datetime
    """When it began."""
    chars: int
    memories: int
    recalls: int


class Telling(NamedTuple):
    kind: Kind
    agent: str
    at: datetime
    chars: int
    times: int
    text: str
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
        """SELECT project, min(at), sum(chars),
               (SELECT count(DISTINCT memory_id) FROM tellings JOIN told ON telling = id
                WHERE conversation = ?1),
               sum(times * (event NOT IN ('start', 'subagent')))
           FROM tellings WHERE conversation = ?1""",
        (conversation_id,),
    ).fetchone()
    when = datetime.fromisoformat(at)
    return Conversation(conversation_id, project, when, chars, memories, recalls)


def conversations_told(state: Database, memory_id: str) -> list[str]:
    sql = "SELECT DISTINCT conversation FROM told JOIN tellings ON id = telling WHERE memory_id = ?"
    return state.column(sql, (memory_id,))


def tellings(state: Database, conversation_id: str) -> list[Telling]:
    """Return what a conversation was told, in order."""
    rows = state.execute(
        """SELECT id, event, agent, at, chars, times, coalesce(text, '')
           FROM tellings LEFT JOIN texts ON telling = id
           WHERE conversation = ? AND chars ORDER BY id""",
        (conversation_id,),
    ).fetchall()
    return [
        Telling(kind, agent, datetime.fromisoformat(at), chars, times, text, _entries(state, key))
        for key, kind, agent, at, chars, times, text in rows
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


# The `ran` and `holds` tables: what has run since the last edit, and which calls were held.


EDITED, EDITED_PROSE = "(an edit)", "(an edit of prose)"
"""These stand among the commands that have run."""

_MAX_RUNS = 1_000

HoldState = Literal["held", "passed", "over"]
"""A hold awaits its retry, has let that pass, or is over since a file was changed after that."""


class Holds(NamedTuple):
    held: int
    followed: int
    """How often what the rule asks for ran before the retry."""


def note_run(state: Database, conversation: str, command: str) -> None:
    key = state.execute(
        "INSERT OR REPLACE INTO ran VALUES (?, ?)", (conversation, command)
    ).lastrowid
    state.execute("DELETE FROM ran WHERE rowid <= ?", ((key or 0) - _MAX_RUNS,))


def note_edit(state: Database, conversation: str) -> None:
    state.execute("DELETE FROM ran WHERE conversation = ?", (conversation,))
    note_run(state, conversation, EDITED)
    sql = "UPDATE holds SET state = 'over' WHERE conversation = ? AND state = 'passed'"
    state.execute(sql, (conversation,))


def runs(state: Database, conversation: str) -> set[str]:
    return set(state.column("SELECT command FROM ran WHERE conversation = ?", (conversation,)))


def last_hold(state: Database, event: Event, memory_id: str) -> HoldState | None:
    sql = """SELECT state FROM holds WHERE conversation = ? AND agent = ? AND memory_id = ?
             ORDER BY id DESC"""
    return cast("HoldState | None", state.value(sql, (event.conversation, event.agent, memory_id)))


def add_hold(state: Database, event: Event, memory_id: str) -> None:
    sql = "INSERT INTO holds VALUES (NULL, ?, ?, ?, 'held', 0)"
    key = state.execute(sql, (event.conversation, event.agent, memory_id)).lastrowid
    state.execute("DELETE FROM holds WHERE id <= ?", ((key or 0) - MAX_TELLINGS,))


def pass_hold(state: Database, event: Event, memory_id: str, *, followed: bool) -> None:
    sql = """UPDATE holds SET state = 'passed', followed = ?
             WHERE conversation = ? AND agent = ? AND memory_id = ? AND state = 'held'"""
    state.execute(sql, (followed, event.conversation, event.agent, memory_id))


def rearm_holds(state: Database, conversation: str) -> None:
    """Let every rule hold again, for an agent whose context no longer has the reminder."""
    state.execute("UPDATE holds SET conversation = '' WHERE conversation = ?", (conversation,))


def holds(state: Database, memory_id: str) -> Holds:
    sql = "SELECT count(*), count(nullif(followed, 0)) FROM holds WHERE memory_id = ?"
    return Holds(*state.execute(sql, (memory_id,)).fetchone())
