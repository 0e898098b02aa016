"""Restore a backup. It is no method of the client, which needs a database that opens."""

from contextlib import closing
from pathlib import Path

from nested_memory import workers
from nested_memory.config import Settings
from nested_memory.connect import recovery
from nested_memory.connect.opening import open_context
from nested_memory.connect.recovery import Restored, check_backup

__all__ = ["check_backup", "restore"]


def restore(settings: Settings, backup: Path) -> Restored:
    """Replace the database with a backup, and see that a worker comes for the jobs in it."""
    restored = recovery.restore(settings, backup)
    ctx = open_context(settings)
    with closing(ctx.db):
        workers.wake(ctx)
    return restored
