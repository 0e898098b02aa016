"""Tell the worker of the checkout in which a conversation runs."""

from contextlib import closing, suppress

from nested_memory import checkout
from nested_memory.anchors import due
from nested_memory.config import Settings
from nested_memory.connect import readonly
from nested_memory.errors import NestedMemoryError
from nested_memory.store import connection


def notice(settings: Settings, folder: str) -> None:
    """Queue a `git` job if one is due. If the database is locked or unusable, a later hook will."""
    if checkout.find(folder) is None:
        return
    with suppress(NestedMemoryError):
        if _is_due(settings, folder):
            _enqueue(settings, folder)


def _is_due(settings: Settings, folder: str) -> bool:
    if not settings.db.exists():
        return settings.git_history
    with readonly.reading(settings, folder) as ctx:
        return due.is_due(ctx)


def _enqueue(settings: Settings, folder: str) -> None:
    from nested_memory import tasks, workers
    from nested_memory.connect.opening import open_context
    from nested_memory.entering import enter_project

    ctx = open_context(settings, timeout=readonly.TIMEOUT)
    with closing(ctx.db), connection.explained(settings.db):
        tasks.enqueue_git(enter_project(ctx, folder))
        workers.wake(ctx)
