"""Retry with exponential backoff, fail, or recover from a crash, and warn the user of each.

Huey's own retries are not used: a wait must outlive its message and show in the job's status.
"""

import sqlite3
import traceback
from datetime import datetime, timedelta
from pathlib import Path

import structlog

from nested_memory.context import Context
from nested_memory.errors import DatabaseUnusable, NestedMemoryError
from nested_memory.job import LONGEST_WAIT, Job, WaitReason
from nested_memory.model import short_id
from nested_memory.providers import BudgetSpent, Outage, Rejected
from nested_memory.store import jobs, warnings
from nested_memory.text.display import one_line
from nested_memory.text.redaction import redact

from . import events

MOST_CRASHES = 8
"""A job fails once this many workers have died in it, with no step ending in between."""

_FIRST_WAIT = 2
_LONGEST_BACKOFF = 15 * 60
_NOTHING_LOST = "Nothing is lost: what it had not reached stays pending."

log = structlog.get_logger()


def retry_or_fail(ctx: Context, job: Job, error: Exception) -> None:
    """Make the job wait if time may fix what went wrong, and fail it if not."""
    now = ctx.now()
    backoff = min(_FIRST_WAIT * 2 ** min(job.retries, 20), _LONGEST_BACKOFF)
    if isinstance(error, BudgetSpent):
        _wait(ctx, job, "budget", error.resumes_at, _cause(error))
    elif isinstance(error, Outage):
        seconds = min(max(backoff, error.retry_after or 0), LONGEST_WAIT.total_seconds())
        reason: WaitReason = "rate_limit" if error.retry_after else "outage"
        _wait(ctx, job, reason, now + timedelta(seconds=seconds), _cause(error))
    elif isinstance(error, DatabaseUnusable | sqlite3.OperationalError):
        _wait(ctx, job, "storage", now + timedelta(seconds=backoff), _cause(error))
    elif isinstance(error, Rejected):
        hint = f"{error.hint} {_NOTHING_LOST}"
        _fail(ctx, job, _cause(error), hint, warning="job.rejected")
    else:
        _fail(ctx, job, _cause(error), f"{_NOTHING_LOST} `nmem doctor` may say more.")


def recover(ctx: Context) -> None:
    """Requeue the jobs of a dead worker. Only the holder of the worker's lock may call this."""
    for job in jobs.unfinished(ctx.db):
        if job.status == "running":
            with ctx.db.transaction(), events.about(ctx.db, job.id):
                _requeue_or_give_up(ctx, job)
    reconsider_budget(ctx)


def release(ctx: Context) -> None:
    """Requeue the running jobs of a worker that was asked to stop, counting no crash."""
    for job in jobs.unfinished(ctx.db):
        if job.status == "running":
            with ctx.db.transaction(), events.about(ctx.db, job.id):
                if not jobs.get(ctx.db, job.id).finished:  # Its last step may just have ended.
                    jobs.update(ctx.db, job.id, status="queued", stepping=False)
                    log.info("job.interrupted", done=job.done)


def reconsider_budget(ctx: Context) -> None:
    """Retry the jobs that wait for the budget: it may have been raised, and trying is free."""
    for job in jobs.unfinished(ctx.db):
        if job.wait_reason == "budget":
            jobs.update(ctx.db, job.id, due_at=None)


def update_waiting_warning(ctx: Context) -> None:
    """Warn of the oldest job that waits to be retried, or withdraw the warning if none does."""
    if held_up := jobs.first_waiting(ctx.db):
        warnings.put(ctx.db, "job.waiting", f"Job {short_id(held_up.id)} waits. {held_up.hint}")
    else:
        warnings.clear(ctx.db, "job.waiting")


def _requeue_or_give_up(ctx: Context, job: Job) -> None:
    crashes = job.crashes + job.stepping
    if crashes >= MOST_CRASHES:
        cause = f"The worker died {crashes} times in a row while running this job."
        hint = f"Check whether the system is ending it for lack of memory. {_NOTHING_LOST}"
        _fail(ctx, job, cause, hint)
    else:
        jobs.update(ctx.db, job.id, status="queued", stepping=False, crashes=crashes)
        log.warning("job.recovered", done=job.done, crashes=crashes)


def _wait(ctx: Context, job: Job, reason: WaitReason, until: datetime, cause: str) -> None:
    with ctx.db.transaction():
        jobs.update(
            ctx.db,
            job.id,
            status="queued",
            stepping=False,
            crashes=0,
            wait_reason=reason,
            due_at=until,
            retries=job.retries + (reason != "budget"),
            hint=f"{cause} The next try is at {until.astimezone():%Y-%m-%d %H:%M:%S}.",
        )
        update_waiting_warning(ctx)
        seconds = round((until - ctx.now()).total_seconds())
        log.warning("job.waiting", reason=reason, seconds=seconds, cause=cause)


def _fail(ctx: Context, job: Job, cause: str, hint: str, *, warning: str = "") -> None:
    with ctx.db.transaction():
        close(ctx, job, status="failed", error=cause, hint=hint)
        message = f"The {job.kind} job {short_id(job.id)} failed. {cause} {hint}"
        warnings.put(ctx.db, warning or f"job.failed.{job.kind}", message)
        log.error("job.failed", error=cause)


def close(ctx: Context, job: Job, **changes: object) -> None:
    """Mark the job finished, so that it is retried no more."""
    ended = {"stepping": False, "wait_reason": None, "due_at": None, "hint": None}
    jobs.update(ctx.db, job.id, finished_at=ctx.now(), **ended | changes)
    jobs.prune(ctx.db, but_for=job.id)
    update_waiting_warning(ctx)


def _cause(error: Exception) -> str:
    if isinstance(error, NestedMemoryError | OSError | sqlite3.OperationalError):
        return one_line(redact(str(error)).text, 400).rstrip(".") + "."
    # Any other message might quote a memory, and the ledger must hold none.
    frame = traceback.extract_tb(error.__traceback__)[-1]
    place = f"{Path(frame.filename).name}:{frame.lineno}"
    return f"A bug in nested-memory: {type(error).__name__} at {place}. Please report it."
