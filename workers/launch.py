"""See to it that a worker comes for the jobs that were enqueued."""

import os
import sys
import time
from contextlib import suppress
from datetime import datetime
from pathlib import Path

import nested_memory
from nested_memory import tasks
from nested_memory.config import ENV_PREFIX, Settings
from nested_memory.context import Context
from nested_memory.providers import environment
from nested_memory.sharing.sync import policy
from nested_memory.store import jobs

from . import logs
from .lock import Mode, WorkerLock, config_fingerprint

COMMAND = (sys.executable, "-m", "nested_memory", "worker")
FOLDER = Path(nested_memory.__file__).parent.parent
"""Where the command runs. In the user's folder, their modules could shadow ours."""

_HAND_OVER_TIMEOUT = 3.0
"""Seconds to wait for a worker to hand over. An idle one takes at most one."""


def wake(ctx: Context) -> None:
    """Launch a worker if a job, a scheduled run or a sync is waiting for one."""
    if tasks.overdue(ctx) or jobs.any_unfinished(ctx.db) or policy.is_due(ctx):
        ensure_running(ctx.settings)


def ensure_running(settings: Settings) -> None:
    """Start a worker unless one is alive or on its way, or autostart is off."""
    if not settings.autostart:
        return
    try:
        worker_lock = WorkerLock(settings.db)
        if worker_lock.claim_launch():
            _detach([*COMMAND, "--on-demand"], os.environ | paths_environment(settings))
        elif worker_lock.is_outdated() and not worker_lock.expected():
            worker_lock.ask_to_hand_over()  # It launches its successor as it leaves.
    except OSError as error:  # The job is in the ledger, and its status says that it has no worker.
        logs.write(settings.log, "error", "worker.launch_failed", cause=str(error))


def paths_environment(settings: Settings) -> dict[str, str]:
    """Return the variables that lead a process in another folder to the same files."""
    paths = {"DB": settings.db, "CONFIG": settings.config, "LOG": settings.log}
    return {ENV_PREFIX + name: str(path) for name, path in paths.items()}


def replace_outdated(settings: Settings) -> None:
    """Make a worker on demand hand over if its config fingerprint is not ours.

    It has its launcher's environment, and must not serve someone who has just corrected a key.
    A server leaves a younger worker alone, since there the server's key is the outdated one.
    """
    ours = config_fingerprint(settings)
    if not settings.autostart or (settings.provider, ours["provider"]) == ("auto", "offline"):
        return
    worker_lock, deadline = WorkerLock(settings.db), time.monotonic() + _HAND_OVER_TIMEOUT
    with suppress(OSError):
        while (worker := worker_lock.worker()) and time.monotonic() < deadline:
            same = worker.get("config_fingerprint") == ours["config_fingerprint"]
            if same or worker.get("mode") != Mode.ON_DEMAND:
                return
            # Its start is given to the second, and a tie goes to the worker.
            if environment.predates(datetime.fromisoformat(worker["started_at"]).timestamp() + 1):
                return
            worker_lock.ask_to_hand_over()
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
