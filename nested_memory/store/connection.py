"""The connection to the one SQLite file, and the helpers that every table's module shares."""

import json
import os
import sqlite3
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from nested_memory.errors import DatabaseDamaged, DatabaseReplaced, DatabaseUnusable
from nested_memory.model import Json, Scope
from nested_memory.store import files

TIMEOUT = 60.0
"""Seconds to wait for another process's write lock."""

FORMAT = 3
"""The version of the tables that this release reads and writes."""

UNREADABLE = (sqlite3.DatabaseError, UnicodeDecodeError)
"""What reading a damaged file raises. SQLite's message may itself quote garbled bytes."""

last_chance: ContextVar[Callable[[], None] | None] = ContextVar("last_chance", default=None)
"""Called when a request first gets the write lock. It raises if the request was cancelled."""

_RELEASE_GUARD = "nested-memory was upgraded, so restart this program"
"""The function that the guard triggers call. A process that lacks it sees its name as the error."""

_ADVICE = {
    "SQLITE_BUSY": "Another process is holding its write lock. Try again.",
    "SQLITE_CANTOPEN": "Check that you may read and write it and its folder.",
    "SQLITE_CORRUPT": "It is damaged. Run `nmem doctor --repair`.",
    "SQLITE_FULL": "Free some disk space and try again. What was stored is safe.",
    "SQLITE_IOERR": "Check that its disk has space. What was stored is safe.",
    "SQLITE_NOTADB": "Name another file with --db or NESTED_MEMORY_DB, or run `nmem doctor`.",
    "SQLITE_READONLY": "Check that you may write to it and its folder.",
}
ANOTHER_PYTHON = (
    "Install nested-memory with another Python, such as python.org's or uv's: "
    "`PYTHON=/path/to/python ./install.sh`."
)
_NO_FTS5 = f"This Python's SQLite was built without FTS5, which search needs. {ANOTHER_PYTHON}"
_OLDEST_SQLITE = (3, 35)


class Database(sqlite3.Connection):
    """A connection in autocommit mode. One thread uses it at a time."""

    path: Path
    file: files.OpenFile | None = None
    is_read_only = False
    frozen: int | None = None
    """If the file is read without locks, when it was last written."""
    _values: dict[tuple[object, ...], Any] | None = None

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self.row_factory = sqlite3.Row
        self.create_function(_RELEASE_GUARD, 0, int)
        self.execute("PRAGMA trusted_schema = ON")  # Or else a trigger may not call that function.
        self.execute("PRAGMA fullfsync = ON")  # On macOS, a plain fsync does not reach the disk.

    def close(self) -> None:
        file, self.file = self.file, None
        if file:
            file.guard_against_checkpoint(TIMEOUT)
        super().close()
        if file:
            file.close()

    def __del__(self) -> None:
        if self.file:
            self.close()

    def is_replaced(self) -> bool:
        if self.frozen:
            return self.frozen != _last_write(self.path)
        return bool(self.file and self.file.is_replaced())

    def verify(self) -> None:
        """Raise unless this is still the file at `path`, and in a format that we know."""
        self._verify_file()
        self._verify_format()

    def enlarge_cache(self) -> None:
        """Keep up to 32 MB of pages. A search of a large file reads more than the default holds."""
        self.execute("PRAGMA cache_size = -32000")

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """Hold the write lock and commit at the end. Inside another transaction, join it."""
        if self.in_transaction:
            yield
            return
        self._verify_file()
        with self.blaming_replacement(), self._begin("BEGIN IMMEDIATE"):
            self._verify_format()
            if check := last_chance.get():
                last_chance.set(None)
                check()
            yield
        self._verify_file()  # A restore that began meanwhile may not have seen this commit.

    @contextmanager
    def snapshot(self) -> Iterator[None]:
        """Read one state of the database, without holding up writers."""
        if self.in_transaction:
            yield
            return
        self._values = {}
        try:
            with self._begin("BEGIN"):
                yield
        finally:
            self._values = None

    @contextmanager
    def blaming_replacement(self) -> Iterator[None]:
        """Name the true cause of an error from SQLite, if that is a file that was replaced."""
        try:
            yield
        except sqlite3.Error:
            self._verify_file()
            raise

    @contextmanager
    def timeout(self, seconds: float) -> Iterator[None]:
        """Wait no longer than this for a lock."""
        usual = self.value("PRAGMA busy_timeout")
        self.execute(f"PRAGMA busy_timeout = {min(usual, round(seconds * 1000))}")
        try:
            yield
        finally:
            self.execute(f"PRAGMA busy_timeout = {usual}")

    def value(self, sql: str, parameters: Sequence[object] = ()) -> Any:
        """Return the first column of the first row, or None."""
        row = self.execute(sql, parameters).fetchone()
        return row[0] if row else None

    def cached_value(self, sql: str, parameters: Sequence[object] = ()) -> Any:
        """Return `value`, and within one snapshot run each statement only once."""
        values = {} if self._values is None else self._values
        key = self.total_changes, sql, *parameters
        if key not in values:
            values[key] = self.value(sql, parameters)
        return values[key]

    def column(self, sql: str, parameters: Sequence[object] = ()) -> list[Any]:
        return [row[0] for row in self.execute(sql, parameters)]

    def _verify_file(self) -> None:
        if self.is_replaced():
            raise DatabaseReplaced(
                f"{self.path} was removed or replaced, so this may not have been stored. Try again."
            )

    def _verify_format(self) -> None:
        if (found := self.value("PRAGMA user_version")) > FORMAT:
            raise DatabaseUnusable(
                f"{self.path} now has format {found}, which is newer than this process knows "
                f"({FORMAT}), so it has stopped writing. Upgrade nested-memory and restart it."
            )
        if self.file:
            self.file.watch_wal()  # SQLite opens it with the first read.

    @contextmanager
    def _begin(self, statement: str) -> Iterator[None]:
        self.execute(statement)
        with self:
            yield


def connect(path: Path, timeout: float = TIMEOUT) -> Database:
    """Open the file, creating it for its owner alone. An existing file is not changed."""
    if sqlite3.sqlite_version_info < _OLDEST_SQLITE:
        raise DatabaseUnusable(
            f"This Python has SQLite {sqlite3.sqlite_version}, and 3.35 is needed. {ANOTHER_PYTHON}"
        )
    if path.is_dir():
        raise DatabaseUnusable(f"{path} is a folder. Name a file, such as {path / 'memory.db'}.")
    try:
        file = _open_file(path, timeout)
    except OSError as error:
        verb = "use" if path.exists() else "create"
        vanished = isinstance(error, FileNotFoundError) and error.filename == str(path)
        kind = DatabaseReplaced if vanished and path.parent.is_dir() else DatabaseUnusable
        raise kind(
            f"Cannot {verb} {path}: {error.strerror}. {_ADVICE['SQLITE_CANTOPEN']}"
        ) from error
    # In a read-only folder SQLite cannot make a WAL, and needs none if nobody else has one.
    is_read_only = not os.access(path.resolve().parent, os.W_OK)
    frozen = _last_write(path) if is_read_only else None
    try:
        db = sqlite3.connect(
            path.resolve().as_uri() + "?mode=ro&immutable=1" * bool(frozen),
            uri=True,
            timeout=timeout,
            isolation_level=None,
            check_same_thread=False,
            factory=Database,
        )
    except sqlite3.Error:
        file.close()
        raise
    db.path, db.file, db.is_read_only, db.frozen = path, file, is_read_only, frozen
    return db


@contextmanager
def explained(path: Path) -> Iterator[None]:
    """Turn SQLite's errors about the file into ones that say what to do."""
    try:
        yield
    except sqlite3.Error as error:
        if str(error).startswith("no such module: fts5"):  # It has no code of its own.
            raise DatabaseUnusable(_NO_FTS5) from error
        damage = is_damage(error)
        advice = _ADVICE.get(_code(error), _ADVICE["SQLITE_CORRUPT"] if damage else "")
        if not advice:
            raise
        kind = DatabaseDamaged if damage else DatabaseUnusable
        raise kind(f"Cannot use {path}: {error}. {advice}") from error


def is_locked(error: BaseException | None) -> bool:
    return isinstance(error, sqlite3.Error) and _code(error) == "SQLITE_BUSY"


def is_damage(error: Exception) -> bool:
    """Tell whether an error of `UNREADABLE` comes from the file's bytes."""
    # SQLite and Python have no code of their own for the last two.
    return (
        isinstance(error, UnicodeDecodeError)
        or _code(error) in ("SQLITE_CORRUPT", "SQLITE_NOTADB")
        or str(error).startswith(("unsupported file format", "Could not decode to UTF-8"))
    )


def to_db_time(time: datetime) -> str:
    """Return the stored form of a time. It has one width, so that text order is time order."""
    return time.astimezone(UTC).isoformat(timespec="microseconds").replace("+00:00", "Z")


def placeholders(values: Collection[object]) -> str:
    """Return placeholders for an `IN (…)` list."""
    return ", ".join("?" * len(values))


def in_scope(scope: Scope, column: str = "project") -> tuple[str, tuple[str, ...]]:
    """Return a condition that keeps to `scope`, and its parameters."""
    return ("1", ()) if scope is None else (f"{column} IN ({placeholders(scope)})", scope)


def _last_write(path: Path) -> int | None:
    """Return when a file at rest was written, or None if it is in use or gone."""
    is_at_rest = path.exists() and not files.companion(path, "wal").exists()
    return path.stat().st_mtime_ns if is_at_rest else None


def _code(error: Exception) -> str:
    return "_".join(getattr(error, "sqlite_errorname", "").split("_")[:2])


def _open_file(path: Path, timeout: float) -> files.OpenFile:
    files.settle(path, timeout)
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        os.close(os.open(path, os.O_CREAT | os.O_WRONLY, 0o600))
    found = path.stat()
    if found.st_size == 1:  # SQLite would take it for empty, and write over it.
        raise DatabaseDamaged(f"{path} is not a database. {_ADVICE['SQLITE_NOTADB']}")
    if found.st_nlink > 1:  # Each name would have its own WAL.
        raise DatabaseUnusable(
            f"{path} has {found.st_nlink} names (hard links), and writing through more than one "
            "loses memories. Delete the others, or make them symbolic links."
        )
    return files.OpenFile(path)


APPLICATION_ID = int.from_bytes(files.APPLICATION_ID)


def is_ours(db: Database) -> bool:
    return bool(db.value("PRAGMA application_id") == APPLICATION_ID)


def is_readable(db: Database) -> bool:
    """Tell whether the file is ours, in the format that needs no migration."""
    found = db.value("PRAGMA application_id"), db.value("PRAGMA user_version")
    return found == (APPLICATION_ID, FORMAT)


# The `meta` table: small facts about the database itself.


def get_meta(db: Database, key: str) -> str | None:
    value: str | None = db.value("SELECT value FROM meta WHERE key = ?", (key,))
    return value


def put_meta(db: Database, key: str, value: str) -> None:
    db.execute("INSERT OR REPLACE INTO meta VALUES (?, ?)", (key, value))


def drop_meta(db: Database, key: str) -> None:
    db.execute("DELETE FROM meta WHERE key = ?", (key,))


# Remove deleted text from the bytes of the database file and its WAL.


_SCRUB_TIMEOUT = 5.0
QUICK_BYTES = 10_000_000


def overwrite_deletions(db: Database) -> None:
    """Have SQLite zero what this connection deletes. That needs no free space, unlike `scrub`."""
    db.execute("PRAGMA secure_delete = ON")


def is_quick_to_scrub(db: Database) -> bool:
    """Return whether the file is so small that nobody would notice the wait for a scrub."""
    return bool(db.value("PRAGMA page_count") * db.value("PRAGMA page_size") <= QUICK_BYTES)


def scrub(db: Database) -> bool:
    """Rewrite the file and empty its WAL. False if a full disk or another process was in the way.

    Overwriting is not enough: SQLite leaves copies behind when it moves rows between pages.
    """
    rewritten = emptied = False
    with db.timeout(_SCRUB_TIMEOUT):
        with suppress(sqlite3.OperationalError):
            db.execute("VACUUM")
            rewritten = True
        with suppress(sqlite3.OperationalError):
            emptied = not db.value("PRAGMA wal_checkpoint(TRUNCATE)")
    return rewritten and emptied


# Read a database that is not ours to change.


_WAL_FLAG = slice(18, 19)


def open_read_only(path: Path) -> Database:
    path = path.resolve()
    with path.open("rb") as file:
        uses_wal = file.read(20)[_WAL_FLAG] == b"\2"
    # Even a reader would leave -wal and -shm files beside a WAL database that nobody has open.
    at_rest = uses_wal and not Path(f"{path}-wal").exists()
    db = sqlite3.connect(
        f"{path.as_uri()}?mode=ro&immutable={at_rest:d}",
        uri=True,
        timeout=TIMEOUT,
        isolation_level=None,
        factory=Database,
    )
    db.path = path
    db.text_factory = _lenient
    return db


def is_claude_mem(db: Database) -> bool:
    return any("project" in columns(db, each) for each in ("observations", "session_summaries"))


def columns(db: Database, table: str) -> set[str]:
    """Empty if there is no such table."""
    return set(db.column("SELECT name FROM pragma_table_info(?)", (table,)))


def rows_of(db: Database, table: str) -> Iterator[tuple[int, Json]]:
    """Yield each row with its number, and whichever columns this version of the table has."""
    if columns(db, table):
        cursor = db.execute(f"SELECT _rowid_, * FROM {table} ORDER BY 1")
        names = [column[0] for column in cursor.description[1:]]
        for number, *values in cursor:
            readable = (_lenient(each) if isinstance(each, bytes) else each for each in values)
            yield number, dict(zip(names, readable, strict=True))


def json_list(cell: object) -> list[str]:
    """Return the items of a cell that should hold a JSON array. Anything else is one item."""
    try:
        value = json.loads(str(cell or "[]"))
    except (ValueError, RecursionError):
        value = cell
    return [str(item) for item in (value if isinstance(value, list) else [value]) if item]


def _lenient(raw: bytes) -> str:
    return raw.decode(errors="replace")
