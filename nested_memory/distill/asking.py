"""The one metered call to a model."""

from datetime import date, datetime, time, timedelta
from functools import partial

from nested_memory.context import Context
from nested_memory.job import Job
from nested_memory.providers import BudgetSpent, Provider, Reply, Request
from nested_memory.providers.base import Unanswered, Unreachable
from nested_memory.store import jobs, usage

BYTES_PER_TOKEN = 3.5


def ask(ctx: Context, provider: Provider, job: Job, request: Request) -> Reply:
    """Make the call if today's budget allows it, and count its tokens for the day and the job."""
    if not provider.is_model:
        return provider.complete(request)
    provider.check()
    today = ctx.today()
    expected = round(len((request.system + request.message).encode()) / BYTES_PER_TOKEN)
    budget, spent = ctx.settings.daily_tokens, usage.spent(ctx.db, today)
    # The day's first call may exceed the budget: a request larger than it would wait for ever.
    if not budget or (spent and spent + expected > budget):
        raise BudgetSpent(
            f"The daily budget of {budget:,} tokens allows no more calls today "
            f"({spent:,} are spent). The rest waits for tomorrow, or for a higher daily_tokens.",
            resumes_at=datetime.combine(today + timedelta(days=1), time.min).astimezone(),
        )
    # Counted first, so that neither a failure nor a crash leaves a request uncounted.
    count = partial(_count, ctx, job, today)
    count(1, expected, 0)
    try:
        reply = provider.complete(request)
    except Unreachable:
        count(-1, -expected, 0)
        raise
    except Unanswered:
        count(0, 0, request.max_tokens)
        raise
    # A proxy that reports no usage must not switch the budget off.
    count(0, (reply.input_tokens or expected) - expected, reply.output_tokens)
    return reply


def _count(ctx: Context, job: Job, day: date, calls: int, read: int, written: int) -> None:
    with ctx.db.transaction():
        usage.add(ctx.db, day, calls, read, written)
        jobs.add_tokens(ctx.db, job.id, read, written)
