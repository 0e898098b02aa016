"""A worker's life: take the lock, consume, hand over."""

import os
import signal
import sqlite3
import sys
import time
from collections.abc import Callable, Collection
from contextlib import closing
from dataclasses import replace
from typing import TextIO

from nested_memory import actors, tasks
from nested_memory.config import Settings
from nested_memory.context import Clock
from nested_memory.errors import DatabaseReplaced, NestedMemoryError
from nested_memory.model import Json, iso, utc_now
from nested_memory.store import connection

from . import logs
from .launch import wake
from .lock import Mode, WorkerLock, config_fingerprint


class AlreadyRunning(NestedMemoryError):
    """The database has a worker that will not hand over."""


def run(
    load: Callable[[], Settings],
    mode: Mode,
    *,
    now: Clock = utc_now,
    echo: TextIO | None = None,
    typed_jobs: Collection[str] = (),
) -> None:
    """Be the worker. `load` gives the settings, and is asked again as time goes by."""
    from nested_memory.connect.opening import open_context

    settings = load()
    typed = mode in (Mode.ONCE, Mode.FOREGROUND) and actors.in_shell() == "user"

    def reload() -> Settings:
        return replace(load(), db=settings.db, log=settings.log, typed=typed)

    logs.configure(settings.log, echo)
    try:
        while True:
            try:
                with connection.explained(settings.db):
                    ctx = open_context(replace(settings, typed=typed), now=now)
                    _work(tasks.Runner(ctx, reload, typed_jobs), mode)
                return
            except DatabaseReplaced:
                if not settings.db.exists():
                    raise
                logs.write(settings.log, "info", "worker.reopening")
    except (NestedMemoryError, OSError) as error:  # In the background, nobody sees stderr.
        if not isinstance(error, AlreadyRunning):
            logs.write(settings.log, "error", "worker.failed", cause=str(error))
        raise


def _work(runner: "tasks.Runner", mode: Mode) -> None:
    from nested_memory.entering import enter_project

    from .consumer import Supervisor

    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))  # For while Huey is not listening.
    ctx = runner.ctx
    worker_lock = WorkerLock(ctx.settings.db)
    info = {
        "pid": os.getpid(),
        "mode": mode,
        "started_at": iso(ctx.now()),
        "provider": runner.provider_name,
        "config_fingerprint": config_fingerprint(ctx.settings),
    }
    if mode in (Mode.ONCE, Mode.FOREGROUND):  # The others start in no folder of the user's.
        tasks.enqueue_git(enter_project(ctx))
    _take_place(worker_lock, mode, info)
    try:
        reason = Supervisor(runner, worker_lock, mode, info).consume()
    except (DatabaseReplaced, sqlite3.Error) as error:
        if isinstance(error, DatabaseReplaced) or ctx.db.is_replaced():
            worker_lock.release()  # A step that is under way can no longer write.
            raise DatabaseReplaced(f"{ctx.db.path} was removed or replaced.") from error
        raise
    if reason == "signal":
        return  # A step may still be under way in its thread, so the lock goes with the process.
    worker_lock.release()
    if reason == "takeover":
        time.sleep(1)  # The successor goes first, if it still lives.
    with closing(ctx.db):
        wake(ctx)  # Whoever enqueued while we were leaving saw our lock, and launched no worker.


def _take_place(worker_lock: WorkerLock, mode: Mode, info: Json) -> None:
    while not worker_lock.acquire(info):
        other = worker_lock.worker()
        if other is None:
            continue
        if mode != Mode.ON_DEMAND and other.get("mode") == Mode.ON_DEMAND:
            worker_lock.ask_to_hand_over()
        elif mode != Mode.SERVICE:  # A service that left would only be restarted.
            raise AlreadyRunning(
                f"A worker is already running on this database (pid {other.get('pid')}), "
                "and will run its jobs."
            )
        time.sleep(0.25)
