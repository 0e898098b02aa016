"""A small file beside the database, for what hooks must note even while that is locked.

It holds only what is in passing: which hook answers an event, what each conversation has been
told (see `told`), which were cleared, when capture was off, and what waits to be captured.
"""

import json
import os
import sqlite3
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager
from datetime import datetime, timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Literal, NamedTuple

from nested_memory.model import Json
from nested_memory.store import connection, files
from nested_memory.store.connection import Database, to_db_time

if TYPE_CHECKING:
    from nested_memory.store.jobs import JobArgs


MAX_WATCHED = 50

_MAX_SIGHTINGS = 5_000

_TIMEOUT = 3.0  # No one holds its lock for more than a few statements.
_HOOK_TIMEOUT = 0.5  # The user is waiting.
_CLAIM_LIFE = timedelta(seconds=30)
_SCHEMA = """
    CREATE TABLE IF NOT EXISTS claims (event TEXT PRIMARY KEY, origin TEXT, at TEXT);
    CREATE TABLE IF NOT EXISTS notices (name TEXT PRIMARY KEY);
    CREATE TABLE IF NOT EXISTS listeners (
        conversation TEXT, agent TEXT, since TEXT, prompts INTEGER, told_after INTEGER,
        UNIQUE (conversation, agent));
    CREATE TABLE IF NOT EXISTS tellings (
        id INTEGER PRIMARY KEY AUTOINCREMENT, event TEXT, conversation TEXT, agent TEXT,
        project TEXT, at TEXT, chars INTEGER, times INTEGER);
    CREATE INDEX IF NOT EXISTS tellings_by_conversation ON tellings (conversation, agent);
    CREATE TABLE IF NOT EXISTS told (
        telling INTEGER, position INTEGER, memory_id TEXT, reason TEXT, chars INTEGER,
        whole INTEGER, PRIMARY KEY (telling, position)) WITHOUT ROWID;
    CREATE TABLE IF NOT EXISTS texts (telling INTEGER PRIMARY KEY, text TEXT);
    CREATE TABLE IF NOT EXISTS cleared (
        id INTEGER PRIMARY KEY, conversation TEXT, folder TEXT, at TEXT, successor TEXT);
    CREATE TABLE IF NOT EXISTS ran (
        conversation TEXT, command TEXT, UNIQUE (conversation, command));
    CREATE TABLE IF NOT EXISTS holds (
        id INTEGER PRIMARY KEY, conversation TEXT, agent TEXT, memory_id TEXT, state TEXT,
        followed INTEGER);
    CREATE INDEX IF NOT EXISTS holds_by_conversation ON holds (conversation);
    CREATE TABLE IF NOT EXISTS watched (path TEXT UNIQUE, project TEXT, folder TEXT, size INTEGER);
    CREATE TABLE IF NOT EXISTS requests (
        id INTEGER PRIMARY KEY AUTOINCREMENT, project TEXT, args TEXT UNIQUE, delay INTEGER);
    CREATE TABLE IF NOT EXISTS sightings (
        conversation TEXT, transcript TEXT UNIQUE, size INTEGER, state TEXT);
    CREATE INDEX IF NOT EXISTS sightings_by_conversation ON sightings (conversation);
    CREATE TABLE IF NOT EXISTS pauses (
        id INTEGER PRIMARY KEY AUTOINCREMENT, transcript TEXT, start INTEGER, end INTEGER,
        is_new INTEGER);
    CREATE TABLE IF NOT EXISTS forgotten (digest BLOB PRIMARY KEY) WITHOUT ROWID;
    CREATE TABLE IF NOT EXISTS turns (
        id INTEGER PRIMARY KEY AUTOINCREMENT, conversation TEXT, digest BLOB UNIQUE, turn TEXT);
"""

_checked: set[Path] = set()


class Request(NamedTuple):
    """A capture job that is yet to be enqueued."""

    project: str
    args: "JobArgs"


Switch = Literal["on", "off", "off between turns"]


class Sighting(NamedTuple):
    """A transcript as a hook last saw it, and whether capture was on."""

    conversation: str = ""
    transcript: str = ""
    size: int = 0
    state: Switch = "on"


class Pause(NamedTuple):
    """The bytes of a transcript that were written with capture off."""

    transcript: str
    start: int
    end: int


def path_for(database: Path) -> Path:
    return files.companion(database, "hooks")


@contextmanager
def opened(database: Path, *, suspect: bool = False) -> Iterator[Database]:
    """Open the file that goes with `database`. A damaged one is started afresh.

    A process checks it once, and again when it is `suspect`.
    """
    path = path_for(database)
    if suspect or path not in _checked:
        with closing(connection.connect(path, _TIMEOUT)) as state:
            is_sound = _is_sound(state)
        if not is_sound:
            path.unlink(missing_ok=True)
    _checked.discard(path)  # An error may be one of damage.
    with closing(connection.connect(path, _TIMEOUT)) as state:
        yield _prepared(state)
    _checked.add(path)


def connect(database: Path) -> Database:
    """Open the file for a recall hook, which has no time to check it or to wait."""
    return _prepared(connection.connect(path_for(database), _HOOK_TIMEOUT))


def blank() -> Database:
    """Return the tables in memory, for a hook that must answer while the file is locked."""
    state = sqlite3.connect(":memory:", isolation_level=None, factory=Database)
    return _prepared(state)


def claim(state: Database, event: str, origin: str, now: datetime) -> bool:
    """Tell whether this origin should answer the event: not if another has just done so.

    A refusal uses the claim up, so the same event gets one answer each time that it occurs.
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


def note_cleared(state: Database, conversation: str, folder: str, now: datetime) -> None:
    sql = "INSERT INTO cleared VALUES (NULL, ?, ?, ?, NULL)"
    key = state.execute(sql, (conversation, folder, to_db_time(now))).lastrowid or 0
    state.execute("DELETE FROM cleared WHERE id <= ?", (key - MAX_WATCHED,))


def succeed(state: Database, conversation: str, folder: str, now: datetime) -> None:
    """Make a conversation the successor of the one that was just cleared in its folder."""
    state.execute(
        """UPDATE cleared SET successor = ? WHERE id = (
               SELECT max(id) FROM cleared WHERE folder = ? AND successor IS NULL AND at >= ?)""",
        (conversation, folder, to_db_time(now - _CLAIM_LIFE)),
    )


def thread(state: Database, conversation: str) -> list[str]:
    """Return a conversation, and those that were cleared one after another before it."""
    sql = """WITH RECURSIVE thread (name) AS (
                 VALUES (?) UNION SELECT conversation FROM cleared, thread WHERE successor = name)
             SELECT name FROM thread"""
    return state.column(sql, (conversation,))


def add_request(state: Database, request: Request) -> None:
    state.execute(
        "INSERT OR REPLACE INTO requests VALUES (NULL, ?, ?, 0)",
        (request.project, json.dumps(request.args)),
    )


def requests(state: Database) -> dict[int, Request]:
    found = state.execute("SELECT id, project, args FROM requests ORDER BY id")
    return {key: Request(project, json.loads(args)) for key, project, args in found}


def drop_request(state: Database, key: int) -> None:
    state.execute("DELETE FROM requests WHERE id = ?", (key,))


def watch(state: Database, transcript: str, project: str, folder: str) -> None:
    """Note a conversation that has begun, in case no hook reports its end."""
    with state.transaction():
        sql = "INSERT OR IGNORE INTO watched VALUES (?, ?, ?, 0)"
        state.execute(sql, (transcript, project, folder))
        sql = "DELETE FROM watched WHERE rowid <= (SELECT max(rowid) FROM watched) - ?"
        state.execute(sql, (MAX_WATCHED,))


def watched(state: Database) -> list[tuple[str, str, str, int]]:
    """Return each watched transcript's path, project, folder and size when last captured."""
    return [tuple(row) for row in state.execute("SELECT * FROM watched")]


def note_size(state: Database, transcript: str, size: int) -> None:
    state.execute("UPDATE watched SET size = ? WHERE path = ?", (size, transcript))


def last_sighting(state: Database, conversation: str, transcript: str) -> Sighting:
    """Look a transcript up by its path, or by its conversation if a hook is not told the path."""
    column, value = ("transcript", transcript) if transcript else ("conversation", conversation)
    sql = f"SELECT * FROM sightings WHERE {column} = ? ORDER BY rowid DESC"
    return Sighting(*state.execute(sql, (value,)).fetchone() or ())


def add_sighting(state: Database, sighting: Sighting) -> None:
    state.execute("INSERT OR REPLACE INTO sightings VALUES (?, ?, ?, ?)", sighting)
    sql = "DELETE FROM sightings WHERE rowid <= last_insert_rowid() - ? AND state = 'on'"
    state.execute(sql, (_MAX_SIGHTINGS,))


def switched_off(state: Database) -> list[Sighting]:
    return [*map(Sighting._make, state.execute("SELECT * FROM sightings WHERE state != 'on'"))]


def add_pause(state: Database, pause: Pause) -> None:
    """Record a pause, as part of the one before if it goes on from that."""
    sql = "SELECT rowid, start FROM pauses WHERE transcript = ? AND end = ?"
    key, start = state.execute(sql, pause[:2]).fetchone() or (None, pause.start)
    state.execute("DELETE FROM pauses WHERE id = ?", (key,))
    state.execute("INSERT INTO pauses VALUES (NULL, ?, ?, ?, 1)", pause._replace(start=start))


def pauses(state: Database, name: str) -> dict[int, Pause]:
    """Return the pauses that no reading has seen, and all those of a file with this name."""
    sql = """SELECT id, transcript, start, end FROM pauses
             WHERE is_new OR substr(transcript, -length(?1)) = ?1"""
    return {key: Pause(*rest) for key, *rest in state.execute(sql, (os.sep + name,))}


def mark_pause_read(state: Database, key: int) -> None:
    state.execute("UPDATE pauses SET is_new = 0 WHERE id = ?", (key,))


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
    """Delete the captured turns, and overwrite them so that the file keeps no copy."""
    state.execute("DELETE FROM turns WHERE conversation = ? AND id <= ?", (session_id, through))


def rewrite_turns(state: Database, rewrite: Callable[[str], str]) -> None:
    """Change the text of the turns that wait."""
    for key, turn in state.execute("SELECT id, turn FROM turns").fetchall():
        saved = json.loads(turn)
        saved["text"] = rewrite(saved["text"])
        state.execute("UPDATE turns SET turn = ? WHERE id = ?", (json.dumps(saved), key))


def keep_forgotten(state: Database, keys: Iterable[str]) -> None:
    """Keep a second copy of the tombstones, for a restore after the database itself was lost."""
    with state.transaction():
        state.executemany("INSERT OR IGNORE INTO forgotten VALUES (?)", zip(map(_digest, keys)))


def forgotten_among(state: Database, keys: Iterable[str]) -> set[str]:
    digests = set(state.column("SELECT digest FROM forgotten"))
    return {each for each in keys if _digest(each) in digests}


def _digest(key: str) -> bytes:
    from hashlib import sha256

    return sha256(key.encode()).digest()[:16]


def _is_sound(state: Database) -> bool:
    """Check the file. It is written without waiting for the disk, so a power cut may damage it."""
    try:
        return bool(state.value("PRAGMA quick_check") == "ok")
    except connection.UNREADABLE as error:
        if not connection.is_damage(error):
            raise
        return False


def _prepared(state: Database) -> Database:
    try:
        state.executescript(f"PRAGMA synchronous = OFF; PRAGMA secure_delete = ON; {_SCHEMA}")
    except sqlite3.Error:
        state.close()
        raise
    return state
