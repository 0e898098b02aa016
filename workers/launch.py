"""See to it that a worker comes for the jobs that were enqueued."""

import os
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import nested_memory
from nested_memory import tasks
from nested_memory.config import ENV_PREFIX, Settings
from nested_memory.context import Context
from nested_memory.model import Json
from nested_memory.providers import credentials, registry
from nested_memory.sharing.sync import policy
from nested_memory.store import jobs

from . import logs
from .lock import Mode, WorkerLock, config_fingerprint

COMMAND = (sys.executable, "-m", "nested_memory", "worker")
FOLDER = Path(nested_memory.__file__).parent.parent
"""Where the command runs. In the user's folder, their modules could shadow ours."""

_HAND_OVER_TIMEOUT = 3.0
"""Seconds to wait for a worker to hand over. An idle one takes at most one."""

_STOP_TIMEOUT = 10.0


def wake(ctx: Context) -> None:
    """Launch a worker if a job, a scheduled run or a sync is waiting for one."""
    if tasks.overdue(ctx) or jobs.any_unfinished(ctx.db) or policy.is_due(ctx):
        ensure_running(ctx.settings)


def ensure_running(settings: Settings, typed_jobs: Sequence[str] = ()) -> None:
    """Start a worker unless one is alive or on its way, or autostart is off.

    It may use this shell's key for `typed_jobs`, and for nothing else.
    """
    if not settings.autostart:
        return
    try:
        if WorkerLock(settings.db).claim_launch():
            command = [*COMMAND, "--on-demand", *(f"--typed-job={each}" for each in typed_jobs)]
            _detach(command, os.environ | paths_environment(settings))
    except OSError as error:  # The job is in the ledger, and its status says that it has no worker.
        logs.write(settings.log, "error", "worker.launch_failed", cause=str(error))


def paths_environment(settings: Settings) -> dict[str, str]:
    """Return the variables that lead a process in another folder to the same files."""
    paths = {"DB": settings.db, "CONFIG": settings.config, "LOG": settings.log}
    return {ENV_PREFIX + name: str(path) for name, path in paths.items()}


def make_way(settings: Settings) -> None:
    """Have a worker on demand hand over, if it lacks this shell's key or settings."""
    chosen = registry.current(replace(settings, typed=True))
    lends_key = chosen and credentials.in_shell(chosen) and not credentials.saved(settings, chosen)

    def is_in_the_way(worker: Json) -> bool:
        differs = lends_key or worker.get("config_fingerprint") != config_fingerprint(settings)
        return bool(differs) and worker.get("mode") == Mode.ON_DEMAND

    if settings.autostart:
        _ask_until_gone(settings, WorkerLock.ask_to_hand_over, is_in_the_way)


def stop(settings: Settings) -> None:
    """Stop the worker, whoever started it. Its jobs stay in the ledger."""
    _ask_until_gone(settings, WorkerLock.ask_to_stop, lambda _: True, timeout=_STOP_TIMEOUT)


def _ask_until_gone(
    settings: Settings,
    ask: Callable[[WorkerLock], None],
    should_go: Callable[[Json], bool],
    timeout: float = _HAND_OVER_TIMEOUT,
) -> None:
    worker_lock, deadline = WorkerLock(settings.db), time.monotonic() + timeout
    with suppress(OSError):
        while time.monotonic() < deadline:
            if (worker := worker_lock.worker()) and should_go(worker):
                ask(worker_lock)
            elif worker or not worker_lock.expected():
                return
            time.sleep(0.05)


def _detach(command: list[str], env: dict[str, str]) -> None:
    import subprocess
    from functools import partial

    nowhere = subprocess.DEVNULL
    start = partial(
        subprocess.Popen, cwd=FOLDER, env=env, stdin=nowhere, stdout=nowhere, stderr=nowhere
    )
    if sys.platform == "win32":  # pragma: no cover
        flags = subprocess.CREATE_NO_WINDOW | subprocess.CREATE_NEW_PROCESS_GROUP
        start(command, creationflags=flags)
    else:
        # A host that times a hook out kills its descendants, even those in a new session. The
        # shell leaves at once, which makes the worker nobody's child.
        start(["/bin/sh", "-c", '"$@" &', "sh", *command], start_new_session=True).wait()
