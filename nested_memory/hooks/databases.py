"""Open the database and the hooks' file for one event, or keep them open in a server."""

import sqlite3
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager, suppress
from pathlib import Path
from typing import TypeVar

from nested_memory.config import Settings
from nested_memory.connect import readonly
from nested_memory.context import Context
from nested_memory.entering import enter_project
from nested_memory.store import connection, hookstate
from nested_memory.store.connection import Database

_Result = TypeVar("_Result")


class _Idle:
    """The connections between events. Reading the schema costs more than most answers do."""

    def __init__(self) -> None:
        self.keeping = False
        self._by_path: dict[Path, Database] = {}  # `pop` and `setdefault` are atomic.

    @contextmanager
    def borrow(self, path: Path, connect: Callable[[], Database]) -> Iterator[Database]:
        db = self._by_path.pop(path, None)
        if db and db.is_replaced():
            db.close()
        db = db if db and db.file else connect()
        kept = False
        try:
            yield db
            kept = self.keeping and self._by_path.setdefault(path, db) is db
        finally:
            if not kept:
                db.close()

    def close(self) -> None:
        self.keeping = False
        with suppress(KeyError):
            while True:
                self._by_path.popitem()[1].close()


_idle = _Idle()


@contextmanager
def kept_open() -> Iterator[None]:
    """Keep the connections from one event to the next, for as long as a server runs."""
    _idle.keeping = True
    with closing(_idle):
        yield


def hooks_file(settings: Settings) -> AbstractContextManager[Database]:
    return _idle.borrow(hookstate.path_for(settings.db), lambda: hookstate.connect(settings.db))


def use(
    settings: Settings,
    folder: str,
    respond: Callable[[Context, Database], _Result],
    *,
    needs_log: bool = False,
) -> _Result:
    """Call `respond` with a context in the folder's project, and with the hooks' file.

    If that file is locked, an empty one is used, unless the event is so frequent that it
    `needs_log` not to repeat itself. If it is damaged, it is started afresh.
    """
    path = settings.db
    with connection.explained(path), _idle.borrow(path, lambda: readonly.connect(settings)) as db:
        db.verify()
        ctx = enter_project(Context(db, settings), folder, read_only=True)
        try:
            with hooks_file(settings) as state:
                return respond(ctx, state)
        except sqlite3.DatabaseError as error:
            locked = getattr(error, "sqlite_errorname", "").startswith("SQLITE_BUSY")
            if (locked and needs_log) or not (locked or connection.is_damage(error)):
                raise
        with closing(hookstate.blank()) if locked else hookstate.opened(path) as state:
            return respond(ctx, state)
