"""A Huey task for each kind of job, and the table of how each kind behaves.

A task does one step of its job, and returns True while more remains. Hooks load this module when
they enqueue, so each task imports what it needs in its own body.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import wraps
from typing import TYPE_CHECKING

from huey.api import TaskWrapper

from nested_memory.context import Context
from nested_memory.job import Job, Kind
from nested_memory.model import TOP_LAYER
from nested_memory.providers import Provider
from nested_memory.store import counts, jobs

from . import checkouts
from .app import huey
from .enqueueing import enqueue, enqueue_due, enqueue_embedding, enqueue_learning

if TYPE_CHECKING:
    from .runner import Runner

Step = Callable[[Context, Provider, Job], bool]

FEWEST_FOR_L4 = 3
"""A profile drawn from fewer procedures would only repeat them."""

SCRUB_DELAY_SECONDS = 10
"""Jobs take turns, so a scrub that was due at once would hold up the sync that asked for it."""


def job_step(step: Step) -> Callable[..., None]:
    """Make `step` take a job's id, and have the runner record its outcome in the ledger."""

    @wraps(step)
    def run(job_id: str, *, runner: "Runner") -> None:
        runner.run_step(job_id, step)

    return run


@huey.task()
@job_step
def compress(ctx: Context, provider: Provider, job: Job) -> bool:
    """Distill one batch into the layer above."""
    from nested_memory import distill

    if job.automatic and job.args["layer"] == TOP_LAYER - 1 and not _may_make_l4(ctx, job):
        return False
    return distill.step(ctx, provider, job)


@huey.task()
@job_step
def capture(ctx: Context, _provider: Provider, job: Job) -> bool:
    """Store one batch of a conversation's new exchanges."""
    from nested_memory.capture import steps

    return steps.step(ctx, job)


@huey.task()
@job_step
def learn(ctx: Context, provider: Provider, job: Job) -> bool:
    """Distill the facts of a conversation that has ended or paused."""
    from nested_memory import distill

    return distill.conversation_step(ctx, provider, job)


@huey.task()
@job_step
def git(ctx: Context, _provider: Provider, job: Job) -> bool:
    """Read a checkout's new commits, and check the memories against its code."""
    checkouts.step(ctx, job)
    return False


@huey.task()
@job_step
def embed(ctx: Context, _provider: Provider, job: Job) -> bool:
    """Compute the vectors of one batch of memories."""
    from nested_memory.search import semantic

    more = semantic.embed_step(ctx)
    jobs.advance(ctx.db, job.id, done=job.done + 1, total=job.done + 1 + more, result={})
    return more


@huey.task()
@job_step
def backup(ctx: Context, _provider: Provider, _job: Job) -> bool:
    """Copy the database, and delete the oldest copies."""
    from nested_memory.transfer import backups

    backups.rotate(ctx)
    return False


@huey.task()
@job_step
def sync(ctx: Context, provider: Provider, job: Job) -> bool:
    """Fetch, merge one file, or push."""
    from nested_memory.sharing.sync import steps

    if steps.leaves_scrub(ctx, job):
        enqueue(ctx, "scrub", project=None, args={}, delay_seconds=SCRUB_DELAY_SECONDS)
    return steps.step(ctx, job, has_model=provider.is_model)


@huey.task()
@job_step
def scrub(ctx: Context, _provider: Provider, _job: Job) -> bool:
    """Rewrite the database file, so that it keeps no trace of what another machine forgot."""
    from nested_memory.memories import forgetting

    forgetting.finish(ctx.db)
    return False


@dataclass(frozen=True)
class Behaviour:
    """What sets one kind of job apart from the others."""

    task: TaskWrapper
    title: str
    """What the web UI calls it."""
    housekeeping: bool = True
    """Whether a request for the latest job's status passes it over."""
    counts_progress: bool = True
    """Whether its steps call `jobs.advance`. If not, finishing is its progress."""
    clears_rejection: bool = False
    """Whether its progress withdraws the warning of a rejected key, even with no model call."""
    then: Callable[[Context, Job], object] = lambda _ctx, _job: None
    """Enqueues what follows it, in the transaction that finishes it."""


KINDS: dict[Kind, Behaviour] = {
    "compress": Behaviour(
        compress,
        "Distill",
        housekeeping=False,
        clears_rejection=True,
        then=lambda ctx, _job: enqueue_embedding(ctx),
    ),
    "capture": Behaviour(
        capture,
        "Capture a conversation",
        housekeeping=False,
        then=enqueue_learning,
    ),
    "learn": Behaviour(
        learn, "Learn from a conversation", then=lambda ctx, job: enqueue_due(ctx, job.project)
    ),
    "git": Behaviour(
        git,
        "Check against git",
        counts_progress=False,
        then=lambda ctx, _job: enqueue_embedding(ctx),
    ),
    "embed": Behaviour(embed, "Embed memories"),
    "sync": Behaviour(sync, "Sync", then=lambda ctx, _job: enqueue_due(ctx, None)),
    "scrub": Behaviour(scrub, "Erase forgotten text", counts_progress=False),
    "backup": Behaviour(backup, "Back up", counts_progress=False),
}


def _may_make_l4(ctx: Context, job: Job) -> bool:
    pending = counts.pending(ctx.db, (ctx.project,))[TOP_LAYER - 1]
    enough = job.done > 0 or pending >= min(FEWEST_FOR_L4, ctx.settings.l3_threshold)
    return ctx.settings.auto_l4 and enough
