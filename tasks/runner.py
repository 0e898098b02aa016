"""What the worker does around each step of a job."""

import sqlite3
import traceback
from collections.abc import Callable, Collection
from dataclasses import replace
from datetime import datetime, timedelta
from importlib import import_module
from pathlib import Path

import structlog

from nested_memory import providers
from nested_memory.config import Settings
from nested_memory.context import Context
from nested_memory.errors import DatabaseUnusable, NestedMemoryError, NotFound
from nested_memory.model import GLOBAL, short_id
from nested_memory.providers.base import BudgetSpent, Outage, Rejected
from nested_memory.store import connection, review
from nested_memory.store import jobs as job_store
from nested_memory.store.jobs import LONGEST_WAIT, Job, WaitReason
from nested_memory.text.display import one_line
from nested_memory.text.secrets import redact

from .jobs import KINDS, dispatch, enqueue_checkouts, next_in_line, schedule
from .queue import App, Step, about, bind

_TOP_OF_THE_HOUR = datetime(2024, 1, 1)
"""A time that every crontab of minutes or hours matches."""

log = structlog.get_logger()


class Runner:
    """Runs jobs a step at a time, so that they take turns and a worker can stop between steps.

    `load` gives the settings now in force: a service outlives many edits of config.toml.
    `typed_jobs` are those for which the user's command launched this worker with its shell's key.
    """

    def __init__(
        self,
        ctx: Context,
        load: Callable[[], Settings] | None = None,
        typed_jobs: Collection[str] = (),
    ) -> None:
        self.ctx = ctx
        self._load = load or (lambda: ctx.settings)
        self._typed_jobs = typed_jobs
        self.provider_name = providers.provider_name(ctx.settings)

    def huey(self, db: connection.Database) -> App:
        """Return the Huey app whose tasks run here, and which reads its queue through `db`."""
        return bind(replace(self.ctx, db=db), self)

    def start(self) -> None:
        """Take up what the last worker left, and what came due while there was none."""
        recover(self.ctx)
        self.tick()
        dispatch(self.ctx)

    def tick(self) -> None:
        """Run the frequent periodic tasks now, and the scheduled runs that are due."""
        for task in self.huey(self.ctx.db).read_periodic(_TOP_OF_THE_HOUR):
            task.kwargs = {"worker": self}
            task.execute()

    def run_step(self, job_id: str, step: Step) -> None:
        """Run one step of the job if it is its turn, and send the message for whatever is next."""
        try:
            job = job_store.get(self.ctx.db, job_id)
        except NotFound:
            return
        if job.id in (each.id for each in next_in_line(self.ctx, job)):
            with about(self.ctx.db, job.id):
                self._attempt(job, step)
        dispatch(self.ctx, around=job)

    def _attempt(self, job: Job, step: Step) -> None:
        if job.status == "queued":
            self.reload()
        ctx = replace(self.ctx, project=job.project or GLOBAL, actor="model")
        if job.id in self._typed_jobs:
            ctx = replace(ctx, settings=replace(ctx.settings, typed=True))
        try:
            with connection.explained(ctx.db.path):
                provider = providers.choose(ctx.settings)
                if job.crashes and provider.name == "anthropic":
                    import_module("anthropic")  # A kill in these seconds is not the job's fault.
                job = _begin(ctx, job.id, provider.name)
                _end(ctx, job, more=step(ctx, provider, job))
        except Exception as error:
            retry_or_fail(ctx, job_store.get(ctx.db, job.id), error)

    def reload(self) -> None:
        """Read the settings again, and keep the old ones if the new are invalid."""
        try:
            settings = self._load()
        except NestedMemoryError as error:
            log.warning("settings.kept", cause=str(error))
            return
        self.provider_name = providers.provider_name(settings)
        if settings != self.ctx.settings:
            self.ctx = replace(self.ctx, settings=settings)
            reconsider_budget(self.ctx)


def _begin(ctx: Context, job_id: str, provider_name: str) -> Job:
    """Mark the step first, so that the next worker knows which job this one died in."""
    with ctx.db.transaction():
        job = job_store.get(ctx.db, job_id)
        job_store.update(ctx.db, job.id, status="running", stepping=True, due_at=None)
        if job.status == "queued":
            log.info("job.started", kind=job.kind, provider=provider_name, done=job.done)
    return replace(job, status="running")


def _end(ctx: Context, before: Job, *, more: bool) -> None:
    """Record that a step ended well, and finish the job unless it has `more` to do."""
    kind = KINDS[before.kind]
    with ctx.db.transaction():
        job = job_store.get(ctx.db, before.id)
        if job.done > before.done or not (more or kind.counts_progress):
            review.clear_warning(ctx.db, f"job.failed.{job.kind}")
            if job.output_tokens or kind.clears_rejection:
                review.clear_warning(ctx.db, "job.rejected")
        if more:
            job_store.update(ctx.db, job.id, stepping=False, crashes=0, wait_reason=None, hint=None)
            update_waiting_warning(ctx)
        else:
            close(ctx, job, status="done")
            log.info("job.done", done=job.done, tokens=job.input_tokens + job.output_tokens)
            # In this transaction, or `worker --once` could find the queue empty in between.
            kind.then(ctx, job)
            if job.done:  # It may have stored memories that name code.
                enqueue_checkouts(ctx)


# Retry with exponential backoff, fail, or recover from a crash, and warn the user of each.
#
# Huey's scheduler holds the wait. The ledger records it too, for the job's status.


MOST_CRASHES = 8
"""A job fails once this many workers have died in it, with no step ending in between."""

_FIRST_WAIT = 2
_LONGEST_BACKOFF = 15 * 60
_NOTHING_LOST = "Nothing is lost: what it had not reached stays pending."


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
    for job in job_store.unfinished(ctx.db):
        if job.status == "running":
            with ctx.db.transaction(), about(ctx.db, job.id):
                _requeue_or_give_up(ctx, job)
    reconsider_budget(ctx)


def release(ctx: Context) -> None:
    """Requeue the running jobs of a worker that was asked to stop, counting no crash."""
    for job in job_store.unfinished(ctx.db):
        if job.status == "running":
            with ctx.db.transaction(), about(ctx.db, job.id):
                if not job_store.get(ctx.db, job.id).finished:  # Its last step may just have ended.
                    job_store.update(ctx.db, job.id, status="queued", stepping=False)
                    log.info("job.interrupted", done=job.done)


def reconsider_budget(ctx: Context) -> None:
    """Retry the jobs that wait for the budget: it may have been raised, and trying is free."""
    for job in job_store.unfinished(ctx.db):
        if job.wait_reason == "budget":
            job_store.update(ctx.db, job.id, due_at=None)


def update_waiting_warning(ctx: Context) -> None:
    """Warn of the oldest job that waits to be retried, or withdraw the warning if none does."""
    if held_up := job_store.first_waiting(ctx.db):
        review.warn(ctx.db, "job.waiting", f"Job {short_id(held_up.id)} waits. {held_up.hint}")
    else:
        review.clear_warning(ctx.db, "job.waiting")


def _requeue_or_give_up(ctx: Context, job: Job) -> None:
    crashes = job.crashes + job.stepping
    if crashes >= MOST_CRASHES:
        cause = f"The worker died {crashes} times in a row while running this job."
        hint = f"Check whether the system is ending it for lack of memory. {_NOTHING_LOST}"
        _fail(ctx, job, cause, hint)
    else:
        job_store.update(ctx.db, job.id, status="queued", stepping=False, crashes=crashes)
        log.warning("job.recovered", done=job.done, crashes=crashes)


def _wait(ctx: Context, job: Job, reason: WaitReason, until: datetime, cause: str) -> None:
    with ctx.db.transaction():
        job_store.update(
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
        schedule(ctx, job.id, job.kind, until)
        update_waiting_warning(ctx)
        seconds = round((until - ctx.now()).total_seconds())
        log.warning("job.waiting", reason=reason, seconds=seconds, cause=cause)


def _fail(ctx: Context, job: Job, cause: str, hint: str, *, warning: str = "") -> None:
    with ctx.db.transaction():
        close(ctx, job, status="failed", error=cause, hint=hint)
        message = f"The {job.kind} job {short_id(job.id)} failed. {cause} {hint}"
        review.warn(ctx.db, warning or f"job.failed.{job.kind}", message)
        log.error("job.failed", error=cause)


def close(ctx: Context, job: Job, **changes: object) -> None:
    """Mark the job finished, so that it is retried no more."""
    ended = {"stepping": False, "wait_reason": None, "due_at": None, "hint": None}
    job_store.update(ctx.db, job.id, finished_at=ctx.now(), **ended | changes)
    job_store.prune(ctx.db, but_for=job.id)
    update_waiting_warning(ctx)


def _cause(error: Exception) -> str:
    if isinstance(error, NestedMemoryError | OSError | sqlite3.OperationalError):
        return one_line(redact(str(error)).text, 400).rstrip(".") + "."
    # Any other message might quote a memory, and the ledger must hold none.
    frame = traceback.extract_tb(error.__traceback__)[-1]
    place = f"{Path(frame.filename).name}:{frame.lineno}"
    return f"A bug in nested-memory: {type(error).__name__} at {place}. Please report it."
