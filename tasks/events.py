"""One structlog event goes both to the log and to the events of the job that it is about."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar

from structlog.typing import EventDict

from nested_memory.store import jobs
from nested_memory.store.connection import Database

_job: ContextVar[tuple[Database, str] | None] = ContextVar("job", default=None)


@contextmanager
def about(db: Database, job_id: str) -> Iterator[None]:
    """Attach to the job whatever this thread logs meanwhile."""
    token = _job.set((db, job_id))
    try:
        yield
    finally:
        _job.reset(token)


def record_event(_logger: object, _method: str, event: EventDict) -> EventDict:
    """Add a log event to the current job's events. This is a structlog processor."""
    if current := _job.get():
        db, job_id = current
        with suppress(sqlite3.OperationalError):  # With a full disk, the log may still take it.
            jobs.add_event(db, job_id, dict(event))
        event["job_id"] = job_id
    return event
