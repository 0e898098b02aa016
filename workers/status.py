"""How the worker and its jobs are doing."""

import time
from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime

from nested_memory import tasks
from nested_memory.context import Context
from nested_memory.errors import NotFound
from nested_memory.job import Job, JobJson
from nested_memory.model import Json
from nested_memory.store import jobs

from .launch import ensure_running
from .lock import WorkerLock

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
    """Return whether a worker is alive and, if so, its WorkerInfo and whether it responds."""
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
    """Return the last jobs, newest first. A job is running only while its worker lives."""
    orphaned = set() if state(ctx)["alive"] else {"running"}
    return [
        (replace(job, status="queued") if job.status in orphaned else job).to_json()
        for job in jobs.recent(ctx.db, limit)
    ]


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
