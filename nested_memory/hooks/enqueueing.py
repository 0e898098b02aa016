"""Hand a conversation to the worker. The recall hooks never load this."""

import sqlite3
from contextlib import closing

from nested_memory import capture, tasks, workers
from nested_memory.capture import inbox
from nested_memory.config import Settings
from nested_memory.connect import readonly
from nested_memory.connect.opening import enter_project, open_context
from nested_memory.errors import DatabaseUnusable
from nested_memory.model import Json
from nested_memory.store import connection


def is_wanted(settings: Settings, folder: str) -> bool:
    project = readonly.project_of(settings, folder).name
    return settings.capture and not inbox.is_excluded(settings, project, folder)


def enqueue(settings: Settings, folder: str, args: Json, *, at_once: bool) -> None:
    """If the database is locked, the request waits for the worker or for the next hook."""
    delay = 0 if at_once else inbox.pause(settings)
    inbox.request(settings, readonly.project_of(settings, folder).name, args, delay)
    try:
        ctx = open_context(settings, timeout=readonly.TIMEOUT)
        with closing(ctx.db), connection.explained(settings.db):
            capture.hand_over(enter_project(ctx, folder), tasks.enqueue)
            workers.wake(ctx)
    except DatabaseUnusable as error:
        if not _is_locked(error.__cause__):
            raise
        workers.ensure_running(settings)


def _is_locked(error: BaseException | None) -> bool:
    return isinstance(error, sqlite3.Error) and error.sqlite_errorname.startswith("SQLITE_BUSY")
