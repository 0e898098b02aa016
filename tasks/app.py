"""The Huey app. Tasks register on `huey`, and `bind` puts its queue in a database."""

import copy
import json
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager, nullcontext
from typing import TYPE_CHECKING

from huey import Huey
from huey.registry import Message
from huey.serializer import Serializer
from huey.storage import BlackHoleStorage, SqliteStorage

from nested_memory.store.connection import Database

if TYPE_CHECKING:
    from .runner import Runner

huey = Huey("nested-memory", results=False, storage_class=BlackHoleStorage)

_RENAMED = {
    "nested_memory.tasks.queue.run_step": "nested_memory.tasks.dispatching.redispatch",
    "nested_memory.tasks.queue.every_minute": "nested_memory.tasks.periodic.run_schedule",
}
"""The tasks that run the messages which version 1.0 may have left in the queue."""


def bind(db: Database, runner: "Runner | None" = None) -> Huey:
    """Return the app with its queue in `db`. Each task that it dequeues is passed `runner`."""
    app = copy.copy(huey)
    app.storage = _Storage(huey.name, db)
    app.serializer = _JsonSerializer(runner)
    return app


class _JsonSerializer(Serializer):  # type: ignore[misc]
    """Replaces pickle, with which whoever wrote a database file could run code."""

    def __init__(self, runner: "Runner | None") -> None:
        super().__init__()
        self._runner = runner

    def _serialize(self, message: Message) -> bytes:
        return json.dumps({"id": message.id, "name": message.name, "args": message.args}).encode()

    def _deserialize(self, data: bytes) -> Message:
        sent = json.loads(data)
        name = _RENAMED.get(sent["name"], sent["name"])
        return Message(
            id=sent["id"], name=name, args=tuple(sent["args"]), kwargs={"runner": self._runner}
        )


class _Storage(SqliteStorage):  # type: ignore[misc]
    """Reaches Huey's tables through our connection, so a job and its message commit together."""

    def __init__(self, name: str, database: Database) -> None:
        super().__init__(name, create_tables=False)
        self._database = database

    @contextmanager
    def db(self, commit: bool = False, close: bool = False) -> Iterator[sqlite3.Cursor]:
        writing = self._database.transaction() if commit else nullcontext()
        with self.lock, writing, closing(self._database.cursor()) as cursor:
            yield cursor
