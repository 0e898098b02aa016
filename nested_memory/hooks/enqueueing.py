"""Hand a conversation to the worker. The recall hooks never load this."""

import sqlite3
from contextlib import closing

from nested_memory import capture, tasks, workers
from nested_memory.capture import inbox
from nested_memory.config import Settings
from nested_memory.connect import readonly
from nested_memory.connect.opening import open_context
from nested_memory.entering import enter_project
from nested_memory.errors import DatabaseUnusable
from nested_memory.job import JobArgs
from nested_memory.store import connection


def enqueue(settings: Settings, folder: str, args: JobArgs) -> None:
    """Queue a capture. If the database is locked, it waits for the worker or for the next hook."""
    if settings.project:
        args["named"] = True
    inbox.request(settings, readonly.project_of(settings, folder), args)
    try:
        ctx = open_context(settings, timeout=readonly.TIMEOUT)
        with closing(ctx.db), connection.explained(settings.db):
            here = enter_project(ctx, folder)
            capture.hand_over(here, tasks.enqueue)
            tasks.enqueue_git(here)
            workers.wake(ctx)
    except DatabaseUnusable as error:
        if not _is_locked(error.__cause__):
            raise
        workers.ensure_running(settings)


def _is_locked(error: BaseException | None) -> bool:
    return isinstance(error, sqlite3.Error) and error.sqlite_errorname.startswith("SQLITE_BUSY")
