"""Add jobs to the ledger, merging duplicates. Front ends then call `workers.wake`."""

from collections.abc import Iterator
from dataclasses import replace
from datetime import timedelta

from nested_memory.anchors import due
from nested_memory.context import Context
from nested_memory.job import Job, JobArgs, Kind
from nested_memory.model import TOP_LAYER
from nested_memory.store import counts, jobs

COOLDOWN = timedelta(hours=1)
"""How long writes leave alone what has just failed, or has just found nothing that it could do."""


def enqueue(
    ctx: Context,
    kind: Kind,
    *,
    project: str | None,
    args: JobArgs,
    delay_seconds: float = 0,
    automatic: bool = False,
) -> Job:
    """Add a job, or merge it into an equal one that is waiting."""
    from .dispatching import dispatch

    now = ctx.now()
    job = Job(
        kind=kind,
        project=project,
        args=args,
        automatic=automatic,
        created_at=now,
        due_at=now + timedelta(seconds=delay_seconds) if delay_seconds else None,
    )
    with ctx.db.transaction():
        in_line = jobs.unfinished_on(ctx.db, kind, project)
        if duplicate := next((old for old in in_line if _absorbs(old, job)), None):
            job = _merge(ctx, duplicate, job)
        else:
            jobs.insert(ctx.db, job)
        dispatch(ctx, around=job)
    return job


def enqueue_compress(
    ctx: Context,
    *,
    project: str | None,
    layer: int,
    auto_l4: bool | None = None,
    automatic: bool = False,
) -> Job:
    """Enqueue a compress job. `auto_l4` None defers to our settings, then to the worker's."""
    if auto_l4 is None and not ctx.settings.auto_l4:
        auto_l4 = False
    args: JobArgs = {"layer": layer, "auto_l4": auto_l4}
    return enqueue(ctx, "compress", project=project, args=args, automatic=automatic)


def enqueue_due(ctx: Context, project: str | None) -> Job | None:
    """Enqueue what a write to `project` has made due. Return the lowest layer's job, if any."""
    enqueue_embedding(ctx)
    enqueue_git(ctx)
    started = [
        job
        for name, layer in (*_to_rebuild(ctx, project), *_over_threshold(ctx, project))
        if (job := _compress_unless_cooling_down(ctx, name, layer))
    ]
    return started[0] if started else None


def enqueue_learning(ctx: Context, capture: Job) -> None:
    """Enqueue the distilling of what a capture job has stored.

    A model is paid by the call, so it waits for the conversation to end or pause. Rules are free.
    """
    from nested_memory import providers

    if "backfill" in capture.args:
        enqueue_compress(ctx, project=capture.project, layer=1, automatic=True)
        return
    at_once = capture.args.get("ended") or providers.provider_name(ctx.settings) == "offline"
    delay = 0 if at_once else ctx.settings.capture_pause_seconds
    if conversation := capture.result.get("conversation"):
        args: JobArgs = {"conversation": conversation}
        enqueue(ctx, "learn", project=capture.project, args=args, delay_seconds=delay)
    enqueue_embedding(ctx)


def enqueue_git(ctx: Context) -> None:
    """Enqueue a job for the context's checkout, if its HEAD has moved or it has new memories."""
    if ctx.checkout and due.is_due(ctx):
        root = str(ctx.checkout.root)
        enqueue(ctx, "git", project=ctx.project, args={"checkout": root}, automatic=True)


def enqueue_embedding(ctx: Context) -> None:
    """Enqueue an embed job if a memory lacks a vector and no such job is under way."""
    if ctx.settings.semantic_model:
        from nested_memory.search import semantic

        if not jobs.unfinished_on(ctx.db, "embed", None) and semantic.has_work(ctx):
            enqueue(ctx, "embed", project=None, args={}, automatic=True)


def _to_rebuild(ctx: Context, project: str | None) -> Iterator[tuple[str, int]]:
    """Yield a job from L1 up if a correction has left a memory that a model can rebuild."""
    from nested_memory import providers
    from nested_memory.memories import staleness

    layers = set() if project is None else staleness.layers_to_rebuild(ctx.db, project)
    if not ctx.settings.auto_l4:
        layers.discard(TOP_LAYER)
    settings = replace(ctx.settings, typed=True)  # The user may run the worker from this shell.
    if project is not None and layers and providers.provider_name(settings) != "offline":
        yield project, 1


def _over_threshold(ctx: Context, project: str | None) -> Iterator[tuple[str, int]]:
    highest = TOP_LAYER - 1 if ctx.settings.auto_l4 else TOP_LAYER - 2
    for count in sorted(counts.by_project(ctx.db, None if project is None else (project,))):
        if count.layer <= highest and count.pending >= ctx.settings.threshold(count.layer):
            yield count.project, count.layer


def _compress_unless_cooling_down(ctx: Context, project: str, layer: int) -> Job | None:
    def covers(job: Job) -> bool:
        here = job.kind == "compress" and job.project in (project, None)
        return here and job.args["layer"] == layer

    if under_way := next(filter(covers, jobs.unfinished_on(ctx.db, "compress", project)), None):
        return under_way
    now = ctx.now()
    last = next(filter(covers, jobs.finished_between(ctx.db, now - COOLDOWN, now)), None)
    if last and (last.status == "failed" or (last.automatic and layer > 1 and not last.done)):
        return None
    return enqueue_compress(ctx, project=project, layer=layer, automatic=True)


def _absorbs(old: Job, new: Job) -> bool:
    """Return whether `old` can do the work of `new`, a job of the same kind."""
    if old.status != "queued":
        return False
    # A request replaces a threshold's job on its layer, which would leave it nothing to report.
    if old.automatic and old.kind == "compress" and old.args["layer"] == new.args["layer"]:
        return new.project == old.project or (new.project is None and not new.automatic)
    return (old.project, old.args) == (new.project, new.args)


def _merge(ctx: Context, old: Job, new: Job) -> Job:
    if new.automatic:
        return old
    # Asking again means "try now", unless it is the provider who said when.
    due_at = old.due_at if old.wait_reason == "rate_limit" else new.due_at
    jobs.update(ctx.db, old.id, project=new.project, args=new.args, automatic=False, due_at=due_at)
    return replace(old, project=new.project, args=new.args, automatic=False, due_at=due_at)
