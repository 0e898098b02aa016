"""A job that distills, one batch at a time, and the one metered call to a model."""

import math
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from datetime import date, datetime, time, timedelta
from functools import partial
from typing import NamedTuple

import structlog

from nested_memory.context import Context
from nested_memory.distill import applying, batches, rules
from nested_memory.distill.applying import Outcome
from nested_memory.distill.batches import Batch
from nested_memory.distill.checks import Verdict, check
from nested_memory.memories import forgetting
from nested_memory.model import Json, Memory
from nested_memory.providers.base import (
    CUT_OFF,
    BudgetSpent,
    Provider,
    Rejected,
    Reply,
    Request,
    Unanswered,
    Unreachable,
)
from nested_memory.store import backlog, connection, conversations, jobs, projects
from nested_memory.store.backlog import Queue
from nested_memory.store.jobs import Job

NO_MODEL_HINT = (
    "No model: notes reach L2 by rule, and workflows and the profile are waiting. "
    "Run 'nmem setup --provider claude-cli', or '--provider anthropic' with ANTHROPIC_API_KEY set."
)
MAX_LISTED_IDS = 1_000

_QUEUES = {
    1: (Queue.OFFLINE_NOTES, Queue.NOTES, Queue.DIRECT_FACTS, Queue.OFFLINE_EXCHANGES),
    2: (Queue.FACTS,),
    3: (Queue.PROCEDURES,),
}
_FINISHED = ("compressed", "cascaded", "reconciled", "set_aside")


class _Work(NamedTuple):
    project: str
    queue: Queue
    size: int
    first: Memory | None = None
    """For a job on one conversation, its first pending exchange."""


Cascades = Callable[[str, int], bool]
"""Tells whether a job goes on to distill a layer of a project."""


def has_work(ctx: Context, provider_is_model: bool, project: str | None, layer: int) -> bool:
    """Return whether a job on this layer would distill anything. None is every project."""
    return any(_work(ctx, provider_is_model, each, layer) for each in _projects(ctx, project))


def step(ctx: Context, provider: Provider, job: Job, cascades: Cascades) -> bool:
    """Make at most one call, and commit all that follows from it. True while work remains."""
    result: Json = {"compressed": 0, "new_memory_ids": [], **job.result}
    work = _remaining(ctx, provider, job, result, cascades)
    if work and not job.total:  # The first reply may be minutes away.
        _advance(ctx, job, result, work)
    size = _context_size(ctx, provider)
    room = _REQUEST_SHARE * size
    related = batches.related_for_a_model if provider.is_model else rules.related
    waiting = (batches.next_batch(ctx, e.project, e.queue, e.first, room, related) for e in work)
    batch = next(waiting, None)
    verdict = batch and _judge(ctx, provider, job, batch, size)
    outcome = None
    with ctx.db.transaction():
        if batch and verdict and applying.still_stands(ctx.db, batch):
            outcome = _apply(ctx, provider, batch, verdict)
            _record(result, outcome, cascading=batch.from_layer != job.args.get("layer", 1))
        for project in _projects(ctx, job.project):
            applying.retire_rebuilt(ctx.db, project)
        work = _remaining(ctx, provider, job, result, cascades)
        if hint := _hint(provider, result):
            result["hint"] = hint
        done, total = _advance(ctx, job, result, work)
    if batch and verdict:
        _log(batch, outcome, done=done, total=total, problems=Counter(verdict.failed.values()))
    if not work:
        forgetting.finish(ctx.db)
    return bool(work)


def _judge(ctx: Context, provider: Provider, job: Job, batch: Batch, size: float) -> Verdict | None:
    """Return what the reply comes to, or None if the batch must first be made to fit the model."""
    if batch.is_conversation and not provider.is_model:
        return rules.judge(ctx, batch)
    request = batch.request()
    left = size - batches.expected_tokens(request)
    if left < _SHORTEST_REPLY:
        return check(batch, Reply(None, CUT_OFF))
    request = replace(request, max_tokens=int(min(request.max_tokens, left)))
    reply = ask(ctx, provider, job, request)
    is_claude = provider.name != "openai" and ctx.settings.fast_model.startswith("claude-")
    if shown := reply.context or (0 if is_claude else _context_shown(request, reply)):
        if shown < size:
            _learn_context_size(ctx, provider, shown)
            return None
        reply = Reply(None, CUT_OFF)
    return check(batch, reply)


def _apply(ctx: Context, provider: Provider, batch: Batch, verdict: Verdict) -> Outcome:
    outcome = applying.apply(ctx, batch, verdict, "model" if provider.is_model else "offline")
    if batch.is_conversation and not provider.is_model:
        rules.follow_up(ctx, batch)
    return outcome


def _projects(ctx: Context, project: str | None) -> list[str]:
    return projects.names(ctx.db) if project is None else [project]


def _work(ctx: Context, provider_is_model: bool, project: str, layer: int) -> list[_Work]:
    queues = [each for each in _QUEUES.get(layer, ()) if provider_is_model or each is Queue.NOTES]
    sizes = (_Work(project, each, backlog.size(ctx.db, project, each)) for each in queues)
    return [each for each in sizes if each.size]


def _remaining(
    ctx: Context, provider: Provider, job: Job, result: Json, cascades: Cascades
) -> list[_Work]:
    """Return the work in the job's own layer, then in the layers that it cascades into.

    A cascade is noted in `result`, since its first batch takes the layer below its threshold.
    """
    first = job.args.get("layer", 1)
    work = []
    if exchange := conversations.first_pending(ctx.db, job.args.get("conversation", "")):
        work.append(_Work(exchange.project, Queue.NOTES, 1, exchange))
    for project in _projects(ctx, job.project):
        if job.kind == "habits":
            size = backlog.size(ctx.db, project, Queue.HABITS) if provider.is_model else 0
            return [_Work(project, Queue.HABITS, size)] if size else []
        if "conversation" not in job.args:
            work += _work(ctx, provider.is_model, project, first)
        for layer in range(first + 1, 4):
            begun = [project, layer] in result.get("cascades", ())
            if not begun and provider.is_model and cascades(project, layer):
                begun, result["cascades"] = True, [*result.get("cascades", ()), [project, layer]]
            work += _work(ctx, provider.is_model, project, layer) if begun else []
    return work


def _advance(ctx: Context, job: Job, result: Json, work: list[_Work]) -> tuple[int, int]:
    done = sum(result.get(name, 0) for name in _FINISHED)
    total = done + sum(each.size for each in work)
    jobs.advance(ctx.db, job.id, done=done, total=total, result=result)
    return done, total


def _record(result: Json, outcome: Outcome, *, cascading: bool) -> None:
    """Add the outcome to the result: `compressed` for the job's layer, `cascaded` for higher."""
    result["new_memory_ids"] = [*result["new_memory_ids"], *outcome.new_ids][:MAX_LISTED_IDS]
    for name, count in (outcome.counts + Counter(created=len(outcome.new_ids))).items():
        key = "cascaded" if cascading and name == "compressed" else name
        result[key] = result.get(key, 0) + count


def _hint(provider: Provider, result: Json) -> str | None:
    if not provider.is_model:
        return NO_MODEL_HINT
    if failed := result.get("promoted", 0) + result.get("set_aside", 0):
        return (
            f"The model's replies failed the checks twice for {failed:,} of the inputs, or its "
            "context had no room for them. Notes "
            "among them were promoted word for word, and the rest set aside. All can be found."
        )
    return None


def _log(batch: Batch, outcome: Outcome | None, *, problems: Counter[str], **progress: int) -> None:
    log = structlog.get_logger().bind(
        from_layer=batch.from_layer, to_layer=batch.to_layer, inputs=len(batch.inputs), **progress
    )
    if outcome is None:
        log.info("batch.discarded", reason="A memory changed while the model was answering.")
        return
    if problems:
        log.warning("reply.faulted", problems=dict(problems))
    log.info("batch.applied", created=len(outcome.new_ids), **outcome.counts)


# The one metered call to a model.


def ask(ctx: Context, provider: Provider, job: Job, request: Request) -> Reply:
    """Make the call if today's budget allows it, and count its tokens for the day and the job."""
    if not provider.is_model:
        return provider.complete(request)
    provider.check()
    today = ctx.today()
    expected = batches.expected_tokens(request)
    budget, spent = ctx.settings.daily_tokens, jobs.tokens_spent(ctx.db, today)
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
        jobs.add_usage(ctx.db, day, calls, read, written)
        jobs.add_tokens(ctx.db, job.id, read, written)


# Learn the size of a local model's context. Some servers cut a long request, and answer 200.


_SMALLEST_CONTEXT, _RECOMMENDED_CONTEXT = 4_000, 16_384
_REQUEST_SHARE = 0.75
_SHORTEST_REPLY = 300
_ROUND_SIZES = range(4_000, 33_000, 1_000)
_LONGEST_TOKEN = 5.5
"""In characters. No tokenizer packs a whole request so tightly."""
_ENLARGE = (
    f"Give it {_RECOMMENDED_CONTEXT:,} (llama.cpp: --ctx-size; Ollama: OLLAMA_CONTEXT_LENGTH), "
    "and set context_tokens in config.toml to that."
)


def _context_size(ctx: Context, provider: Provider) -> float:
    """Return the size that was set or learned. Each day learns anew, since servers change."""
    day, _, learned = (connection.get_meta(ctx.db, _size_key(ctx, provider)) or "").partition(" ")
    sizes = ctx.settings.context_tokens, day == str(ctx.today()) and int(learned)
    size = min(filter(None, sizes), default=math.inf) if provider.is_model else math.inf
    if size < _SMALLEST_CONTEXT:
        connection.drop_meta(ctx.db, _size_key(ctx, provider))  # The next job asks again.
        raise Rejected(f"The model's context of {size:,} tokens is too small.", _ENLARGE)
    return size


def _learn_context_size(ctx: Context, provider: Provider, size: int) -> None:
    structlog.get_logger().warning("context.learned", tokens=size)
    with ctx.db.transaction():
        connection.put_meta(ctx.db, _size_key(ctx, provider), f"{ctx.today()} {size}")


def _size_key(ctx: Context, provider: Provider) -> str:
    return f"context of {provider.name} {ctx.settings.fast_model} {ctx.settings.context_tokens}"


def _context_shown(request: Request, reply: Reply) -> int:
    """Return the context's size if the usage shows that this call ran into it, and else 0."""
    read, written = reply.input_tokens, reply.output_tokens
    if _is_usual_size(read):  # Some servers keep only half of their context.
        return read if read % 1_024 != 2 else 2 * (read - 2)
    if 1_000 < read < len(request.system + request.message) / _LONGEST_TOKEN:
        return max(read, _SMALLEST_CONTEXT)
    is_full = reply.problem == CUT_OFF and written < request.max_tokens
    return read + written if is_full and _is_usual_size(read + written) else 0


def _is_usual_size(tokens: int) -> bool:
    return any(abs(tokens - 2**power) <= 2 for power in range(11, 16)) or tokens in _ROUND_SIZES
