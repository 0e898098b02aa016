"""The step of each kind of job. A step returns True while more remains."""

from collections.abc import Callable

from nested_memory import capture, distill
from nested_memory.context import Context
from nested_memory.job import Job, Kind
from nested_memory.model import TOP_LAYER
from nested_memory.providers import Provider
from nested_memory.search import semantic
from nested_memory.store import counts, jobs

FEWEST_FOR_L4 = 3
"""A profile drawn from fewer procedures would only repeat them."""


def _compress(ctx: Context, provider: Provider, job: Job) -> bool:
    if job.automatic and job.args["layer"] == TOP_LAYER - 1 and not _may_make_l4(ctx, job):
        return False
    return distill.step(ctx, provider, job)


def _may_make_l4(ctx: Context, job: Job) -> bool:
    pending = counts.pending(ctx.db, (ctx.project,))[TOP_LAYER - 1]
    enough = job.done > 0 or pending >= min(FEWEST_FOR_L4, ctx.settings.l3_threshold)
    return ctx.settings.auto_l4 and enough


def _embed(ctx: Context, _provider: Provider, job: Job) -> bool:
    more = semantic.embed_step(ctx)
    jobs.advance(ctx.db, job.id, done=job.done + 1, total=job.done + 1 + more, result={})
    return more


def _back_up(ctx: Context, _provider: Provider, _job: Job) -> bool:
    from nested_memory.transfer import backups

    backups.rotate(ctx)
    return False


STEPS: dict[Kind, Callable[[Context, Provider, Job], bool]] = {
    "compress": _compress,
    "capture": capture.step,
    "embed": _embed,
    "backup": _back_up,
}
