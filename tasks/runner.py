"""What the worker does around each step of a job."""

from collections.abc import Callable, Collection
from dataclasses import replace
from datetime import datetime
from importlib import import_module

import structlog
from huey import Huey

from nested_memory import providers
from nested_memory.config import Settings
from nested_memory.context import Context
from nested_memory.errors import NestedMemoryError, NotFound
from nested_memory.job import Job
from nested_memory.model import GLOBAL
from nested_memory.store import connection, jobs, warnings

from . import app, checkouts, events, periodic, retry  # noqa: F401 (periodic registers its tasks)
from .dispatching import dispatch, next_in_line
from .kinds import KINDS, Step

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

    def huey(self, db: connection.Database) -> Huey:
        """Return the Huey app whose tasks run here, and which reads its queue through `db`."""
        return app.bind(db, self)

    def start(self) -> None:
        """Take up what the last worker left, and what came due while there was none."""
        retry.recover(self.ctx)
        self.tick()

    def drain(self) -> None:
        """Run what can run now in this thread, for simulations that have no consumer."""
        huey = self.huey(self.ctx.db)
        dispatch(self.ctx)
        while task := huey.dequeue():
            task.execute()

    def tick(self) -> None:
        """Run every periodic task now."""
        for task in app.huey.read_periodic(_TOP_OF_THE_HOUR):
            task.kwargs = {"runner": self}
            task.execute()

    def run_step(self, job_id: str, step: Step) -> None:
        """Run one step of the job if it is its turn, and send the message for whatever is next."""
        try:
            job = jobs.get(self.ctx.db, job_id)
        except NotFound:
            return
        if job.id in (each.id for each in next_in_line(self.ctx, job)):
            with events.about(self.ctx.db, job.id):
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
            retry.retry_or_fail(ctx, jobs.get(ctx.db, job.id), error)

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
            retry.reconsider_budget(self.ctx)


def _begin(ctx: Context, job_id: str, provider_name: str) -> Job:
    """Mark the step first, so that the next worker knows which job this one died in."""
    with ctx.db.transaction():
        job = jobs.get(ctx.db, job_id)
        jobs.update(ctx.db, job.id, status="running", stepping=True, due_at=None)
        if job.status == "queued":
            log.info("job.started", kind=job.kind, provider=provider_name, done=job.done)
    return replace(job, status="running")


def _end(ctx: Context, before: Job, *, more: bool) -> None:
    """Record that a step ended well, and finish the job unless it has `more` to do."""
    kind = KINDS[before.kind]
    with ctx.db.transaction():
        job = jobs.get(ctx.db, before.id)
        if job.done > before.done or not (more or kind.counts_progress):
            warnings.clear(ctx.db, f"job.failed.{job.kind}")
            if job.output_tokens or kind.clears_rejection:
                warnings.clear(ctx.db, "job.rejected")
        if more:
            jobs.update(ctx.db, job.id, stepping=False, crashes=0, wait_reason=None, hint=None)
            retry.update_waiting_warning(ctx)
        else:
            retry.close(ctx, job, status="done")
            log.info("job.done", done=job.done, tokens=job.input_tokens + job.output_tokens)
            # In this transaction, or `worker --once` could find the queue empty in between.
            kind.then(ctx, job)
            if job.done:  # It may have stored memories that name code.
                checkouts.enqueue_known(ctx)
