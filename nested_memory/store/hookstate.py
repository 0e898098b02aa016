"""A small file beside the database, for what hooks must note even while that is locked.

It holds no memory, only what is in passing: which hook answers an event, what each conversation
has been shown, and what waits to be captured.
"""

import json
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from datetime import datetime, timedelta
from pathlib import Path
from typing import NamedTuple

from nested_memory.model import Json
from nested_memory.store.connection import Database, connect, to_db_time

MAX_CONVERSATIONS = 200
MAX_SHOWN = 1_000

_TIMEOUT = 3.0  # No one holds its lock for more than a few statements.
_CLAIM_LIFE = timedelta(seconds=30)
_SCHEMA = """
    CREATE TABLE IF NOT EXISTS claims (event TEXT PRIMARY KEY, origin TEXT, at TEXT);
    CREATE TABLE IF NOT EXISTS conversations (id TEXT UNIQUE, shown TEXT, since TEXT);
    CREATE TABLE IF NOT EXISTS requests (
        id INTEGER PRIMARY KEY AUTOINCREMENT, project TEXT, args TEXT UNIQUE, delay INTEGER);
    CREATE TABLE IF NOT EXISTS turns (
        id INTEGER PRIMARY KEY AUTOINCREMENT, conversation TEXT, digest BLOB UNIQUE, turn TEXT);
"""


class Conversation(NamedTuple):
    shown: tuple[str, ...] = ()
    """The ids of the memories that are in the model's context."""
    since: datetime | None = None
    """The model still sees the turns from this time on: the start, or the last compaction."""


class Request(NamedTuple):
    """A capture job that is yet to be enqueued."""

    project: str
    args: Json
    delay_seconds: int


def path_for(database: Path) -> Path:
    return database.with_name(f"{database.name}-hooks")


@contextmanager
def opened(database: Path) -> Iterator[Database]:
    """The file that goes with `database`. A damaged one is started afresh."""
    path = path_for(database)
    with closing(connect(path, _TIMEOUT)) as state:
        if _is_sound(state):
            yield _prepared(state)
            return
    path.unlink(missing_ok=True)
    with closing(connect(path, _TIMEOUT)) as state:
        yield _prepared(state)


def claim(state: Database, event: str, origin: str, now: datetime) -> bool:
    """Whether this origin should answer the event: False if another has just done so.

    Standing down uses the claim up, so the same event gets one answer each time that it occurs.
    """
    with state.transaction():
        state.execute("DELETE FROM claims WHERE at < ?", (to_db_time(now - _CLAIM_LIFE),))
        sql = "DELETE FROM claims WHERE event = ? AND origin != ?"
        if state.execute(sql, (event, origin)).rowcount:
            return False
        state.execute(
            "INSERT OR REPLACE INTO claims VALUES (?, ?, ?)", (event, origin, to_db_time(now))
        )
    return True


def conversation(state: Database, session_id: str) -> Conversation:
    sql = "SELECT shown, since FROM conversations WHERE id = ?"
    if not (row := state.execute(sql, (session_id,)).fetchone()):
        return Conversation()
    shown, since = row
    return Conversation(tuple(json.loads(shown)), since and datetime.fromisoformat(since))


def save_conversation(state: Database, session_id: str, known: Conversation) -> None:
    """Only the latest conversations are kept, and only the latest ids of each."""
    shown = json.dumps(list(dict.fromkeys(known.shown))[-MAX_SHOWN:])
    with state.transaction():
        state.execute(
            "INSERT OR REPLACE INTO conversations VALUES (?, ?, ?)",
            (session_id, shown, known.since and to_db_time(known.since)),
        )
        state.execute(
            """DELETE FROM conversations WHERE rowid IN (
                   SELECT rowid FROM conversations ORDER BY rowid DESC LIMIT -1 OFFSET ?)""",
            (MAX_CONVERSATIONS,),
        )


def add_request(state: Database, request: Request) -> None:
    state.execute(
        "INSERT OR REPLACE INTO requests VALUES (NULL, ?, ?, ?)",
        (request.project, json.dumps(request.args), request.delay_seconds),
    )


def requests(state: Database) -> dict[int, Request]:
    found = state.execute("SELECT id, project, args, delay FROM requests ORDER BY id")
    return {key: Request(project, json.loads(args), delay) for key, project, args, delay in found}


def drop_request(state: Database, key: int) -> None:
    state.execute("DELETE FROM requests WHERE id = ?", (key,))


def add_turns(state: Database, session_id: str, turns: Iterable[tuple[bytes, Json]]) -> None:
    """Keep turns, each under its digest, for a host that has no transcript to read later."""
    with state.transaction():
        state.executemany(
            "INSERT OR IGNORE INTO turns VALUES (NULL, ?, ?, ?)",
            [(session_id, digest, json.dumps(turn)) for digest, turn in turns],
        )


def turns(state: Database, session_id: str) -> list[tuple[int, Json]]:
    sql = "SELECT id, turn FROM turns WHERE conversation = ? ORDER BY id"
    return [(key, json.loads(turn)) for key, turn in state.execute(sql, (session_id,))]


def drop_turns(state: Database, session_id: str, through: int) -> None:
    """The file is rewritten, so that a note which is later forgotten leaves no copy here."""
    state.execute("DELETE FROM turns WHERE conversation = ? AND id <= ?", (session_id, through))
    state.execute("VACUUM")


def _is_sound(state: Database) -> bool:
    """It is written without waiting for the disk, so a power cut may damage it."""
    try:
        return bool(state.value("PRAGMA quick_check") == "ok")
    except sqlite3.DatabaseError as error:
        if error.sqlite_errorcode not in (sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_CORRUPT):
            raise
        return False


def _prepared(state: Database) -> Database:
    state.executescript(f"PRAGMA synchronous = OFF; {_SCHEMA}")
    return state
