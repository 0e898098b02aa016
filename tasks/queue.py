"""Huey, on our own SQLite file.

The ledger is the truth, and a message only says "do the next step of this job". So there is one
rule, which `dispatch` restores whatever was lost: every job that can run now has a message.
"""

import json
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, nullcontext

from huey import Huey, crontab
from huey.registry import Message
from huey.serializer import Serializer
from huey.storage import SqliteStorage

from nested_memory.context import Context
from nested_memory.job import Job
from nested_memory.store import jobs
from nested_memory.store.connection import Database


class _Json(Serializer):  # type: ignore[misc]
    """In place of pickle, with which whoever wrote a database file could run code."""

    def _serialize(self, message: Message) -> bytes:
        return json.dumps({"id": message.id, "name": message.name, "args": message.args}).encode()

    def _deserialize(self, data: bytes) -> Message:
        sent = json.loads(data)
        return Message(id=sent["id"], name=sent["name"], args=tuple(sent["args"]), kwargs={})


class _Storage(SqliteStorage):  # type: ignore[misc]
    """Huey's tables through our connection, so that a job and its message commit together."""

    def __init__(self, name: str, database: Database) -> None:
        super().__init__(name, create_tables=False)
        self._database = database

    @contextmanager
    def db(self, commit: bool = False, close: bool = False) -> Iterator[sqlite3.Cursor]:
        writing = self._database.transaction() if commit else nullcontext()
        with self.lock, writing, closing(self._database.cursor()) as cursor:
            yield cursor


class Queue:
    """A Huey instance and its two tasks. Only the worker needs to give them bodies."""

    def __init__(
        self,
        db: Database,
        *,
        step: Callable[[str], None] | None = None,
        tick: Callable[[], None] | None = None,
    ) -> None:
        self.huey = Huey(
            "nested-memory", results=False, serializer=_Json(), storage_class=_Storage, database=db
        )

        def run_step(job_id: str) -> None:
            assert step, "only the worker runs tasks"
            step(job_id)

        def every_minute() -> None:
            assert tick, "only the worker runs tasks"
            tick()

        self._step = self.huey.task()(run_step)
        self.huey.periodic_task(crontab())(every_minute)

    def unsent(self, waiting: list[Job]) -> list[object]:
        """The messages that these jobs lack."""
        sent = set(self.huey.storage.enqueued_items())
        messages = (self._step.s(job.id, id=job.id) for job in waiting)
        return [each for each in messages if self.huey.serialize_task(each) not in sent]


def dispatch(ctx: Context) -> None:
    """Send a message for each job that can run now and has none."""
    if not (waiting := ready(ctx)):
        return
    queue = Queue(ctx.db)
    if queue.unsent(waiting):  # Look before taking the write lock, and again under it.
        with ctx.db.transaction():
            for message in queue.unsent(waiting):
                queue.huey.enqueue(message)


def ready(ctx: Context) -> list[Job]:
    """The jobs that can run now.

    Those of one kind on the same memories run in the order asked, since L2 → L3 should see what
    L1 → L2 made. All others take turns, a step each, and none waits for a job that is not due.
    """
    now = ctx.now()
    chosen = []
    busy: dict[str, set[str | None]] = {}
    for job in jobs.unfinished(ctx.db):
        if job.due(now):
            projects = busy.setdefault(job.kind, set())
            if not projects or (job.project is not None and not projects & {job.project, None}):
                chosen.append(job)
            projects.add(job.project)
    return chosen
