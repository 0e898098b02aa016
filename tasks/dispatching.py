"""Keep Huey's queue true to the ledger.

A message only says "do the next step of this job". So there is one rule, which `dispatch` restores
whatever was lost: every job that can run now has a message.
"""

from typing import TYPE_CHECKING

from huey import Huey
from huey.api import Task

from nested_memory.context import Context
from nested_memory.job import Job
from nested_memory.store import jobs

from .app import bind, huey
from .kinds import KINDS

if TYPE_CHECKING:
    from .runner import Runner


def dispatch(ctx: Context, around: Job | None = None) -> None:
    """Send a message for each job that can run now and has none.

    With `around`, look only at the jobs in line with that one, whatever the length of the queue.
    """
    waiting = next_in_line(ctx, around) if around else ready(ctx)
    if not waiting:
        return
    app = bind(ctx.db)
    if _unsent(app, waiting):  # Look before taking the write lock, and again under it.
        with ctx.db.transaction():
            for task in _unsent(app, waiting):
                app.enqueue(task)


@huey.task()
def redispatch(_job_id: str, *, runner: "Runner") -> None:
    """Replace a message that does not name its job's kind with one that does."""
    dispatch(runner.ctx)


def ready(ctx: Context) -> list[Job]:
    """Return the jobs that can run now.

    Those of one kind on the same memories run in the order asked, since L2 → L3 should see what
    L1 → L2 made. All others take turns, a step each, and none waits for a job that is not due.
    """
    now = ctx.now()
    chosen = []
    busy: dict[str, set[str | None]] = {}
    for job in jobs.unfinished(ctx.db):
        if job.due(now):
            projects = busy.setdefault(job.kind, set())
            if not projects or (job.project is not None and not projects & {job.project, None}):
                chosen.append(job)
            projects.add(job.project)
    return chosen


def next_in_line(ctx: Context, job: Job) -> list[Job]:
    """Return the jobs that can run now among those of this one's kind and memories."""
    line = jobs.unfinished_on(ctx.db, job.kind, job.project)
    due = [each for each in line if each.due(ctx.now())]
    if job.project is None or (due and due[0].project is None):
        return ready(ctx)  # A job on every project is in line with them all.
    return due[:1]


def _unsent(app: Huey, waiting: list[Job]) -> list[Task]:
    sent = set(app.storage.enqueued_items())
    wanted = (KINDS[job.kind].task.s(job.id, id=job.id) for job in waiting)
    return [task for task in wanted if app.serialize_task(task) not in sent]
