"""What front ends ask of the worker: that one comes, and how it and its jobs are doing."""

import os
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from pathlib import Path

import nested_memory
from nested_memory import providers, tasks
from nested_memory.config import ENV_PREFIX, Settings
from nested_memory.context import Context
from nested_memory.errors import NotFound
from nested_memory.model import Json
from nested_memory.providers import credentials
from nested_memory.store import jobs
from nested_memory.store.jobs import Job, JobJson
from nested_memory.transfer import sync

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
    if tasks.overdue(ctx) or jobs.any_unfinished(ctx.db) or sync.is_due(ctx):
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
    chosen = providers.current(replace(settings, typed=True))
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


_SHOWN_EVENTS = 20
_MOST_WORKERS = 25
"""Past so many, workers are dying as they start, and following a job is in vain."""
_SILENT = 60
"""Seconds with no heartbeat after which a worker counts as stuck, as one stopped by Ctrl-Z is."""
_NO_WORKER = (
    "No worker is running. Start one with `nmem worker`, run the queue once with "
    "`nmem worker --once`, or keep one running with `nmem service install`."
)


def state(ctx: Context) -> Json:
    """Return whether a worker is alive, what it has announced, and whether it responds."""
    try:
        info = WorkerLock(ctx.settings.db).worker()
    except OSError:  # Where we may not make a lock, no worker of ours has made one.
        info = None
    if info is None:
        return {"alive": False}
    info.pop("config_fingerprint", None)
    responsive = info.pop("silent_seconds", 0) < _SILENT
    return {"alive": True, **info, "responsive": responsive}


def report(ctx: Context, job_id: str | None = None) -> Json:
    """Return a job's status, or the latest's. Asking revives a worker that died on demand."""
    job = _latest(ctx) if job_id is None else jobs.get(ctx.db, job_id.strip())
    if job is None:
        raise NotFound("There has been no job yet. `nmem compress` or memory_compress starts one.")
    new_ids = job.result.get("new_memory_ids", [])
    return {
        **{name: value for name, value in job.result.items() if name != "cascades"},
        **job.to_json(),
        "compressed": job.result.get("compressed", 0),
        "new_memory_id": new_ids[0] if new_ids else None,
        "new_memory_ids": new_ids,
        "events": jobs.events(ctx.db, job.id)[-_SHOWN_EVENTS:],
        **({} if job.finished else _prospects(ctx, job)),
    }


def recent(ctx: Context, limit: int) -> list[JobJson]:
    """Return the last jobs, newest first. A job is running only while its worker lives.

    Jobs that need attention are the last to be left out, and routine ones the first.
    """
    orphaned = set() if state(ctx)["alive"] else {"running"}
    kept = [
        (replace(job, status="queued") if job.status in orphaned else job).to_json()
        for job in jobs.recent(ctx.db, jobs.KEPT_JOBS)
    ]
    ranked = sorted(kept, key=lambda job: (job["status"] == "done", is_routine(job)))
    shown = {job["job_id"] for job in ranked[:limit]}
    return [job for job in kept if job["job_id"] in shown]


def is_routine(job: JobJson) -> bool:
    """Tell whether a job was housekeeping that ended with nothing to show."""
    is_quiet = job["status"] == "done" and not (job["tokens"]["input"] or job["hint"])
    return is_quiet and not job["progress"]["total"] and tasks.KINDS[job["kind"]].housekeeping


def follow(ctx: Context, job_id: str, *, timeout: float = 30) -> Iterator[Json]:
    """Yield the job's status repeatedly, until it ends or will not move within `timeout`."""
    attended, seen = time.monotonic(), set[object]()
    while len(seen) <= _MOST_WORKERS:
        status = report(ctx, job_id)
        yield status
        if status["status"] in ("done", "failed") or _seconds_to_wait(ctx, status) > timeout:
            return
        if (worker := state(ctx)).get("responsive"):
            attended = time.monotonic()
            seen.add(worker.get("pid"))
        # With autostart off, allow for a worker that was started in the same breath.
        elif time.monotonic() - attended > (timeout if ctx.settings.autostart else timeout / 6):
            return
        time.sleep(0.1)


def _latest(ctx: Context) -> Job | None:
    kinds = [name for name, kind in tasks.KINDS.items() if not kind.housekeeping]
    return jobs.latest(ctx.db, ctx.scope(), kinds)


def _seconds_to_wait(ctx: Context, status: Json) -> float:
    due_at = status["due_at"]
    return (datetime.fromisoformat(due_at) - ctx.now()).total_seconds() if due_at else 0


def _prospects(ctx: Context, job: Job) -> Json:
    """Return what the worker's state changes in the status of an unfinished job."""
    worker = state(ctx)
    if worker.get("responsive"):
        return {}
    if worker["alive"]:
        advice = f"The worker (pid {worker.get('pid')}) does not respond. Resume it or end it."
    else:
        ensure_running(ctx.settings)
        starting = WorkerLock(ctx.settings.db).expected()
        advice = "A worker is starting. If none comes, see `nmem logs`." if starting else _NO_WORKER
    return {"status": "queued", "hint": f"{job.hint or ''} {advice}".strip()}
