"""The bodies of the two Huey tasks."""

from collections.abc import Callable
from dataclasses import replace
from importlib import import_module

import structlog

from nested_memory import providers
from nested_memory.config import Settings
from nested_memory.context import Context
from nested_memory.errors import NestedMemoryError, NotFound
from nested_memory.job import Job
from nested_memory.model import GLOBAL
from nested_memory.store import connection, jobs

from . import events, outcomes, periodic
from .enqueueing import enqueue_due, enqueue_embedding
from .queue import Queue, dispatch
from .steps import STEPS

log = structlog.get_logger()


class Runner:
    """Runs jobs a step at a time, so that they take turns and a worker can stop between steps.

    `reload` gives the settings now in force: a service outlives many edits of config.toml.
    """

    def __init__(self, ctx: Context, reload: Callable[[], Settings] | None = None) -> None:
        self.ctx = ctx
        self._reload = reload or (lambda: ctx.settings)
        self._provider: providers.Provider | None = None

    def queue(self, db: connection.Database) -> Queue:
        return Queue(db, step=self.step, tick=self.tick)

    def start(self) -> None:
        """Take up what the last worker left, and what came due while there was none."""
        outcomes.recover(self.ctx)
        self.tick()

    def drain(self) -> None:
        """Run what can run now in this thread, for simulations that have no consumer."""
        huey = self.queue(self.ctx.db).huey
        dispatch(self.ctx)
        while task := huey.dequeue():
            task.execute()

    def tick(self) -> None:
        self._refresh()
        has_model = providers.provider_name(self.ctx.settings) != "offline"
        periodic.catch_up(self.ctx, has_model=has_model)

    def step(self, job_id: str) -> None:
        try:
            job = jobs.get(self.ctx.db, job_id)
        except NotFound:
            return
        if not job.finished and job.due(self.ctx.now()):
            with events.about(self.ctx.db, job.id):
                self._attempt(job)
        dispatch(self.ctx)

    def _attempt(self, job: Job) -> None:
        if job.status == "queued":
            self._refresh()
        ctx = replace(self.ctx, project=job.project or GLOBAL)
        try:
            with connection.explained(ctx.db.path):
                provider = self._provider = self._provider or providers.choose(ctx.settings)
                if job.crashes and provider.name == "anthropic":
                    import_module("anthropic")  # A kill in these seconds is not the job's fault.
                job = _begin(ctx, job.id, provider.name)
                _end(ctx, job, more=STEPS[job.kind](ctx, provider, job))
        except Exception as error:
            outcomes.retry_or_fail(ctx, jobs.get(ctx.db, job.id), error)

    def _refresh(self) -> None:
        self._provider = None  # The key may have changed too.
        try:
            settings = self._reload()
        except NestedMemoryError as error:
            log.warning("settings.kept", cause=str(error))
            return
        if settings != self.ctx.settings:
            self.ctx = replace(self.ctx, settings=settings)
            outcomes.reconsider_budget(self.ctx)


def _begin(ctx: Context, job_id: str, provider_name: str) -> Job:
    """Mark the step first, so that the next worker knows which job this one died in."""
    with ctx.db.transaction():
        job = jobs.get(ctx.db, job_id)
        jobs.update(ctx.db, job.id, status="running", stepping=True, due_at=None)
        if job.status == "queued":
            log.info("job.started", kind=job.kind, provider=provider_name, done=job.done)
    return replace(job, status="running")


def _end(ctx: Context, before: Job, *, more: bool) -> None:
    with ctx.db.transaction():
        job = jobs.get(ctx.db, before.id)
        if job.done > before.done or (job.kind == "backup" and not more):
            outcomes.progressed(ctx, job)
        if more:
            jobs.update(ctx.db, job.id, stepping=False, crashes=0, obstacle=None, hint=None)
            outcomes.update_waiting_warning(ctx)
        else:
            outcomes.finish(ctx, job)
            # In this transaction, or `worker --once` could find the queue empty in between.
            if job.kind == "capture":
                enqueue_due(ctx, job.project)
            elif job.kind == "compress":
                enqueue_embedding(ctx)
