"""The Huey app: where its queue lies, what a message holds, and which clock it goes by."""

import copy
import json
import sqlite3
from collections.abc import Callable, Iterator, MutableMapping
from contextlib import closing, contextmanager, nullcontext, suppress
from contextvars import ContextVar
from dataclasses import replace
from datetime import datetime
from typing import Any, Protocol

from huey import Huey
from huey.api import Task
from huey.registry import Message
from huey.serializer import Serializer
from huey.storage import BlackHoleStorage, SqliteStorage

from nested_memory.context import Context
from nested_memory.providers.base import Provider
from nested_memory.store import jobs
from nested_memory.store.connection import Database
from nested_memory.store.jobs import Job

Step = Callable[[Context, Provider, Job], bool]
"""Does one step of a job, and returns True while more remains."""


class Worker(Protocol):
    """What a task is given when it is dequeued."""

    ctx: Context

    def run_step(self, job_id: str, step: Step) -> None: ...

    def reload(self) -> None: ...


class App(Huey):  # type: ignore[misc]
    context: Callable[[], Context]

    def _get_timestamp(self) -> datetime:
        return self.context().now().astimezone()

    def read_periodic(self, timestamp: datetime | None) -> list[Task]:
        """Add the tasks whose time is a setting. Huey alone skips a time that it slept through."""
        due: list[Task] = super().read_periodic(timestamp)
        scheduled = (each for each in self._registry.periodic_tasks if hasattr(each, "is_due"))
        with self.storage.lock:
            return due + [each for each in scheduled if each.is_due(self.context())]


huey = App("nested-memory", results=False, storage_class=BlackHoleStorage)
"""Tasks register here. `bind` gives it a queue."""


def bind(ctx: Context, worker: Worker | None = None) -> App:
    """Return the app with its queue in the context's database."""
    app = copy.copy(huey)
    app.storage = _Storage(huey.name, ctx.db)
    app.serializer = _JsonSerializer(worker)
    app.context = lambda: replace(worker.ctx, db=ctx.db) if worker else ctx
    return app


class _JsonSerializer(Serializer):  # type: ignore[misc]
    """Replaces pickle, with which whoever wrote a database file could run code."""

    def __init__(self, worker: Worker | None) -> None:
        super().__init__()
        self._worker = worker

    def _serialize(self, message: Message) -> bytes:
        return json.dumps({"id": message.id, "name": message.name, "args": message.args}).encode()

    def _deserialize(self, data: bytes) -> Message:
        sent = json.loads(data)
        return Message(
            sent["id"], sent["name"], args=tuple(sent["args"]), kwargs={"worker": self._worker}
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

    def read_schedule(self, ts: datetime) -> list[bytes]:
        """Look before taking the write lock, since the scheduler asks every second."""
        due = self.sql(
            "SELECT 1 FROM schedule WHERE timestamp <= ?", (ts.timestamp(),), results=True
        )
        return super().read_schedule(ts) if due else []


# One structlog event goes both to the log and to the events of the job that it is about.

_job: ContextVar[tuple[Database, str] | None] = ContextVar("job", default=None)


@contextmanager
def about(db: Database, job_id: str) -> Iterator[None]:
    """Attach to the job whatever this thread logs meanwhile."""
    token = _job.set((db, job_id))
    try:
        yield
    finally:
        _job.reset(token)


def record_event(
    _logger: object, _method: str, event: MutableMapping[str, Any]
) -> MutableMapping[str, Any]:
    """Add a log event to the current job's events. This is a structlog processor."""
    if current := _job.get():
        db, job_id = current
        with suppress(sqlite3.OperationalError):  # With a full disk, the log may still take it.
            jobs.add_event(db, job_id, dict(event))
        event["job_id"] = job_id
    return event
