"""Ask for a capture. The request is noted beside the database first, so no lock can lose it."""

import os
import time
from collections.abc import Callable

from nested_memory.config import Settings
from nested_memory.context import Context
from nested_memory.job import JobArgs
from nested_memory.store import hookstate
from nested_memory.store.connection import Database


def request(settings: Settings, project: str, args: JobArgs) -> None:
    with hookstate.opened(settings.db) as state:
        hookstate.add_request(state, hookstate.Request(project, args))


def hand_over(ctx: Context, enqueue: Callable[..., object]) -> None:
    """Turn the waiting requests into jobs, through `enqueue`."""
    if not hookstate.path_for(ctx.settings.db).exists():
        return
    with hookstate.opened(ctx.settings.db) as state:
        _request_abandoned(ctx, state)
        for key, (project, args) in hookstate.requests(state).items():
            enqueue(ctx, "capture", project=project, args=args)
            hookstate.drop_request(state, key)
            if "transcript" in args and "head" in args:
                hookstate.note_size(state, args["transcript"], _stat(args["transcript"])[0])


def _request_abandoned(ctx: Context, state: Database) -> None:
    """Catch up on conversations whose last hook never came, as after a crash or on a full disk."""
    quiet_since = time.time() - ctx.settings.capture_pause_seconds
    for path, project, folder, captured_size in hookstate.watched(state):
        size, changed_at = _stat(path)
        if size > captured_size and changed_at < quiet_since:
            if ctx.settings.capture:
                args: JobArgs = {"transcript": path, "folder": folder, "ended": True}
                hookstate.add_request(state, hookstate.Request(project, args))
            hookstate.note_size(state, path, size)


def _stat(path: str) -> tuple[int, float]:
    try:
        found = os.stat(path)
    except (OSError, ValueError):
        return 0, 0
    return found.st_size, found.st_mtime
