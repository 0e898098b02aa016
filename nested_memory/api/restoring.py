"""Restore a backup. It is no method of the client, which needs a database that opens."""

from pathlib import Path

from nested_memory import actors, transfer, workers
from nested_memory.config import Settings
from nested_memory.connect import recovery
from nested_memory.connect.opening import opened
from nested_memory.connect.recovery import Restored, check_backup

__all__ = ["check_backup", "restore"]


def restore(settings: Settings, backup: Path, *, include_forgotten: bool = False) -> Restored:
    """Replace the database with a backup, and see that a worker comes for the jobs in it."""
    actors.require_user(actors.in_shell(), "restore a backup")
    restored = recovery.restore(settings, backup)
    with opened(settings) as ctx:
        if include_forgotten and restored.forgotten:
            # They return under new ids, or their tombstones on other machines would delete them.
            back = transfer.import_file(ctx, backup, include_forgotten=True).imported
            restored = restored._replace(memories=restored.memories + back, forgotten=0)
        workers.wake(ctx)
    return restored
