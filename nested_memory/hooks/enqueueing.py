"""Hand a conversation to the worker. The recall hooks never load this."""

import sqlite3

from nested_memory import capture, project, workers
from nested_memory.capture import inbox
from nested_memory.config import Settings
from nested_memory.errors import DatabaseUnusable
from nested_memory.hooks import access
from nested_memory.model import Json


def is_wanted(settings: Settings, folder: str) -> bool:
    return settings.capture and not inbox.is_excluded(settings, _project(settings, folder), folder)


def enqueue(settings: Settings, folder: str, args: Json, *, at_once: bool) -> None:
    """If the database is locked, the request waits for the worker or for the next hook."""
    delay = 0 if at_once else inbox.pause(settings)
    inbox.request(settings, _project(settings, folder), args, delay)
    try:
        with access.opened(settings, folder) as ctx:
            capture.hand_over(ctx, workers.submit)
    except DatabaseUnusable as error:
        if not _is_locked(error.__cause__):
            raise
        workers.launch(settings)


def _project(settings: Settings, folder: str) -> str:
    return project.named(settings.project) if settings.project else project.detect(folder).name


def _is_locked(error: BaseException | None) -> bool:
    return isinstance(error, sqlite3.Error) and error.sqlite_errorname.startswith("SQLITE_BUSY")
