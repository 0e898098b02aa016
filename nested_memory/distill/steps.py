"""A compress job, one batch at a time."""

from collections import Counter
from typing import NamedTuple

import structlog

from nested_memory.context import Context
from nested_memory.distill import applying, batching, conflicts, rules
from nested_memory.distill.applying import Outcome
from nested_memory.distill.asking import ask
from nested_memory.distill.batch import Batch
from nested_memory.distill.verification import Verdict, check
from nested_memory.job import Job
from nested_memory.memories import forgetting, staleness, superseding
from nested_memory.model import Json
from nested_memory.providers import Provider
from nested_memory.store import backlog, conversations, counts, jobs, projects
from nested_memory.store.backlog import Queue

NO_MODEL_HINT = (
    "No model: notes reach L2 by rule, and L3 and L4 are waiting. "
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


def has_work(ctx: Context, provider_is_model: bool, project: str | None, layer: int) -> bool:
    """Return whether a job on this layer would distill anything. None is every project."""
    return any(_work(ctx, provider_is_model, each, layer) for each in _projects(ctx, project))


def step(ctx: Context, provider: Provider, job: Job) -> bool:
    """Make at most one call, and commit all that follows from it. True while work remains."""
    result: Json = {"compressed": 0, "new_memory_ids": [], **job.result}
    superseding.check_history(ctx.db)
    work = _remaining(ctx, provider, job, result)
    if work and not job.total:  # The first reply may be minutes away.
        _advance(ctx, job, result, work)
    batch = batching.next_batch(ctx, work[0].project, work[0].queue) if work else None
    verdict = batch and _judge(ctx, provider, job, batch)
    outcome = None
    with ctx.db.transaction():
        if batch and verdict and applying.still_stands(ctx.db, batch):
            outcome = _apply(ctx, provider, batch, verdict)
            _record(result, outcome, cascading=batch.from_layer != job.args.get("layer", 1))
        for project in _projects(ctx, job.project):
            conflicts.retire_rebuilt(ctx.db, project)
        work = _remaining(ctx, provider, job, result)
        if hint := _hint(provider, result):
            result["hint"] = hint
        done, total = _advance(ctx, job, result, work)
    if batch and verdict:
        _log(batch, outcome, done=done, total=total, problems=Counter(verdict.failed.values()))
    if not work:
        forgetting.finish(ctx.db)
    return bool(work)


def conversation_step(ctx: Context, provider: Provider, job: Job) -> bool:
    """Distill one batch of the job's conversation, or of what it outdated. True if more waits."""
    conversation = job.args["conversation"]
    first = conversations.first_pending(ctx.db, conversation)
    if not (batch := first and batching.next_batch(ctx, first.project, Queue.NOTES, first)):
        return _rebuilds(ctx, provider, job) and step(ctx, provider, job)
    verdict = _judge(ctx, provider, job, batch)
    result: Json = {"compressed": 0, "new_memory_ids": [], **job.result}
    outcome = None
    with ctx.db.transaction():
        if applying.still_stands(ctx.db, batch):
            outcome = _apply(ctx, provider, batch, verdict)
            _record(result, outcome, cascading=False)
        done, total = _advance(ctx, job, result, [])
    _log(batch, outcome, done=done, total=total, problems=Counter(verdict.failed.values()))
    return bool(conversations.first_pending(ctx.db, conversation)) or _rebuilds(ctx, provider, job)


def _rebuilds(ctx: Context, provider: Provider, job: Job) -> bool:
    """Return whether a conversation's job has stale memories to rebuild, or has begun to."""
    stale = (staleness.layers_to_rebuild(ctx.db, each) for each in _projects(ctx, job.project))
    return provider.is_model and ("cascades" in job.result or any(stale))


def _judge(ctx: Context, provider: Provider, job: Job, batch: Batch) -> Verdict:
    if batch.is_conversation and not provider.is_model:
        return rules.judge(ctx, batch)
    return check(batch, ask(ctx, provider, job, batch.request()))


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


def _remaining(ctx: Context, provider: Provider, job: Job, result: Json) -> list[_Work]:
    """Return the work in the job's own layer, then in the layers that it cascades into.

    A cascade is noted in `result`, since its first batch takes the layer below its threshold.
    """
    first = job.args.get("layer", 1)
    work = []
    for project in _projects(ctx, job.project):
        if "conversation" not in job.args:
            work += _work(ctx, provider.is_model, project, first)
        for layer in range(first + 1, 4):
            begun = [project, layer] in result.get("cascades", ())
            if not begun and provider.is_model and _cascades(ctx, job, project, layer):
                begun, result["cascades"] = True, [*result.get("cascades", ()), [project, layer]]
            work += _work(ctx, provider.is_model, project, layer) if begun else []
    return work


def _cascades(ctx: Context, job: Job, project: str, layer: int) -> bool:
    """Return whether the job goes on to distill this layer."""
    auto_l4 = job.args.get("auto_l4")
    if layer == 3 and not (ctx.settings.auto_l4 if auto_l4 is None else auto_l4):
        return False
    # A layer's own schedule could leave a stale memory out of the briefing for weeks.
    stale = staleness.layers_to_rebuild(ctx.db, project)
    if min(stale - {2}, default=0) == layer + 1:
        return True
    return counts.pending(ctx.db, (project,))[layer] >= ctx.settings.threshold(layer)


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
            f"The model's replies failed the checks twice for {failed:,} of the inputs. Notes "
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
