"""A Huey task for each kind of job, and how jobs are enqueued.

The ledger is the record, since Huey deletes a message when it dequeues it. A message only says "do
the next step of this job". Hooks load this module, so each task imports what it needs in its body.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from functools import partial, wraps
from pathlib import Path

from huey.api import Task, TaskWrapper

from nested_memory import anchors
from nested_memory.context import Context
from nested_memory.memories import lifecycle
from nested_memory.model import TOP_LAYER
from nested_memory.providers.base import Provider
from nested_memory.repository import checkout
from nested_memory.store import anchors as anchor_store
from nested_memory.store import backlog, conversations, jobs
from nested_memory.store import memories as memory_store
from nested_memory.store.jobs import Job, JobArgs, Kind

from .queue import Step, Worker, bind, huey

COOLDOWN = timedelta(hours=1)
"""How long writes leave alone what has just failed, or has just found nothing that it could do."""
FEWEST_FOR_L4 = 3
"""A profile drawn from fewer procedures would only repeat them."""
SCRUB_DELAY_SECONDS = 10
"""Jobs take turns, so a scrub that was due at once would hold up the sync that asked for it."""


def job_step(step: Step) -> Callable[..., None]:
    """Make `step` take a job's id, and have the worker record its outcome in the ledger."""

    @wraps(step)
    def run(job_id: str, *, worker: Worker) -> None:
        worker.run_step(job_id, step)

    return run


@huey.task()
@job_step
def compress(ctx: Context, provider: Provider, job: Job) -> bool:
    """Distill one batch into the layer above, and go on upwards while a layer is full."""
    from nested_memory.distill import steps

    if job.automatic and job.args["layer"] == TOP_LAYER - 1 and not _may_make_l4(ctx, job):
        return False
    return steps.step(ctx, provider, job, partial(_cascades, ctx, job))


def _cascades(ctx: Context, job: Job, project: str, layer: int) -> bool:
    """Tell whether a job goes on to distill this layer.

    By default 50 pending notes start a job, 100 facts cascade into L3, and 30 procedures into L4.
    """
    auto_l4 = job.args.get("auto_l4")
    if layer == TOP_LAYER - 1 and not (ctx.settings.auto_l4 if auto_l4 is None else auto_l4):
        return False
    # A layer's own schedule could leave a stale memory out of the briefing for weeks.
    if min(lifecycle.layers_to_rebuild(ctx.db, project) - {2}, default=0) == layer + 1:
        return True
    return memory_store.count_pending(ctx.db, (project,))[layer] >= ctx.settings.threshold(layer)


def _may_make_l4(ctx: Context, job: Job) -> bool:
    pending = memory_store.count_pending(ctx.db, (ctx.project,))[TOP_LAYER - 1]
    enough = job.done > 0 or pending >= min(FEWEST_FOR_L4, ctx.settings.l3_threshold)
    return ctx.settings.auto_l4 and enough


@huey.task()
@job_step
def capture(ctx: Context, _provider: Provider, job: Job) -> bool:
    """Store one batch of a conversation's new exchanges."""
    from nested_memory.capture import exchanges

    return exchanges.step(ctx, job)


@huey.task()
@job_step
def learn(ctx: Context, provider: Provider, job: Job) -> bool:
    """Distill the facts of a conversation that has ended or paused, and what they outdate."""
    from nested_memory.distill import steps

    def cascades(project: str, layer: int) -> bool:
        is_outdated = lifecycle.layers_to_rebuild(ctx.db, project)
        return bool(is_outdated) and _cascades(ctx, job, project, layer)

    return steps.step(ctx, provider, job, cascades)


@huey.task()
@job_step
def habits(ctx: Context, provider: Provider, job: Job) -> bool:
    """Count what the user keeps asking for, and have a model judge what is new."""
    from nested_memory.distill import steps
    from nested_memory.distill.habits import observe

    observe(ctx, for_a_model=provider.is_model)
    return steps.step(ctx, provider, job, lambda _project, _layer: False)


@huey.task()
@job_step
def git(ctx: Context, _provider: Provider, job: Job) -> bool:
    """Read a checkout's new commits, and check the memories against its code."""
    _check_checkout(ctx, job)
    return False


def _check_checkout(ctx: Context, job: Job) -> None:
    """Read the new commits, and check the memories. If git fails, the job's hint says why."""
    import structlog

    from nested_memory.anchors import checking, instructions
    from nested_memory.capture import excludes
    from nested_memory.repository.git import GitError
    from nested_memory.transfer import team

    root = Path(job.args["checkout"])
    found = checkout.find(root)
    if found is None or found.root != root:
        return
    try:
        if ctx.settings.git_history and not excludes(ctx, str(root)):
            added = checking.read_history(ctx, found).added
            jobs.advance(ctx.db, job.id, done=0, total=0, result={"captured": added})
        checking.check(ctx, found)
        instructions.check(ctx, found)
        team.watch(ctx, found)
    except GitError as error:
        # Memory works without git, so this is no reason to warn in every conversation.
        structlog.get_logger().warning("git.skipped", cause=str(error))
        hint = f"Memories were not checked against the code. {error}"
        jobs.advance(ctx.db, job.id, done=0, total=0, result={"hint": hint})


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
    from nested_memory.transfer.sync import steps as sync_steps

    if sync_steps.leaves_scrub(ctx, job):
        enqueue(ctx, "scrub", project=None, args={}, delay_seconds=SCRUB_DELAY_SECONDS)
    return sync_steps.step(ctx, job, has_model=provider.is_model)


@huey.task()
@job_step
def scrub(ctx: Context, _provider: Provider, _job: Job) -> bool:
    """Rewrite the database file, so that it keeps no trace of what another machine forgot."""
    from nested_memory.memories import forgetting

    forgetting.finish(ctx.db)
    return False


# Front ends call these, and then `workers.wake`. Equal jobs are merged.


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
        if job.due_at:
            schedule(ctx, job.id, job.kind, job.due_at)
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
        enqueue_habits(ctx, capture.project)
        return
    at_once = capture.args.get("ended") or providers.provider_name(ctx.settings) == "offline"
    delay = 0 if at_once else ctx.settings.capture_pause_seconds
    if conversation := capture.result.get("conversation"):
        args: JobArgs = {"conversation": conversation}
        enqueue(ctx, "learn", project=capture.project, args=args, delay_seconds=delay)
    enqueue_embedding(ctx)


def enqueue_habits(ctx: Context, project: str | None) -> None:
    """Enqueue the search for habits, once a project has enough conversations to show any."""
    if project is not None and conversations.count_up_to(ctx.db, project, 3) == 3:
        enqueue(ctx, "habits", project=project, args={}, automatic=True)


def _after_learning(ctx: Context, job: Job) -> None:
    enqueue_habits(ctx, job.project)
    enqueue_due(ctx, job.project)


def _after_git(ctx: Context, job: Job) -> None:
    """Have a model compare the lines of an instruction file that were stored."""
    from nested_memory import providers

    enqueue_embedding(ctx)
    waiting = backlog.first(ctx.db, ctx.project, backlog.Queue.DIRECT_FACTS, 50)
    has_model = providers.provider_name(ctx.settings) != "offline"
    if has_model and any(each.instruction_file for each in waiting):
        _compress_unless_cooling_down(ctx, ctx.project, 1)


def enqueue_git(ctx: Context) -> None:
    """Enqueue a job for the context's checkout, if its HEAD has moved or it has new memories."""
    if ctx.checkout and anchors.is_due(ctx):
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

    layers = set() if project is None else lifecycle.layers_to_rebuild(ctx.db, project)
    if not ctx.settings.auto_l4:
        layers.discard(TOP_LAYER)
    settings = replace(ctx.settings, typed=True)  # The user may run the worker from this shell.
    if project is not None and layers and providers.provider_name(settings) != "offline":
        yield project, 1


def _over_threshold(ctx: Context, project: str | None) -> Iterator[tuple[str, int]]:
    highest = TOP_LAYER - 1 if ctx.settings.auto_l4 else TOP_LAYER - 2
    for count in sorted(
        memory_store.counts_by_project(ctx.db, None if project is None else (project,))
    ):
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


def enqueue_checkouts(ctx: Context) -> None:
    """Enqueue a job for each known checkout that needs one, and forget the deleted checkouts."""
    from nested_memory.context import enter_project

    if not (known := anchor_store.projects_by_root(ctx.db)):
        return
    now = ctx.now()
    recent = jobs.finished_between(ctx.db, now - COOLDOWN, now)
    failed = {job.args.get("checkout") for job in recent if job.error or "hint" in job.result}
    for root, project in known.items():
        found = checkout.find(root)
        if found is None or found.root != root:
            anchor_store.remove_checkout(ctx.db, root)
        elif found.head and str(root) not in failed:
            there = replace(ctx, project=project, checkout=found)
            # Another repository may have been cloned into the same folder.
            if anchors.is_due(there) and enter_project(ctx, root).project == project:
                enqueue_git(there)


# Keep Huey's queue true to the ledger: every job that can run now has a message.


def dispatch(ctx: Context, around: Job | None = None) -> None:
    """Send a message for each job that can run now and has none.

    With `around`, look only at the jobs in line with that one, whatever the length of the queue.
    """
    app, waiting = bind(ctx), next_in_line(ctx, around) if around else ready(ctx)

    def unsent() -> list[Task]:
        sent = set(app.storage.enqueued_items())
        wanted = (KINDS[job.kind].task.s(job.id, id=job.id) for job in waiting)
        return [task for task in wanted if app.serialize_task(task) not in sent]

    if waiting and unsent():  # Look before taking the write lock, and again under it.
        with ctx.db.transaction():
            for task in unsent():
                app.enqueue(task)


def schedule(ctx: Context, job_id: str, kind: Kind, when: datetime) -> None:
    """Have Huey's scheduler send a job's message when its delay or its wait for a retry is over."""
    task = KINDS[kind].task.s(job_id, id=job_id)
    task.eta = when
    bind(ctx).add_schedule(task)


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


# The kinds of job.


@dataclass(frozen=True)
class Behaviour:
    """What sets one kind of job apart from the others."""

    task: TaskWrapper
    title: str
    """What the web UI calls it."""
    housekeeping: bool = True
    """Whether a request for the latest job's status passes it over."""
    counts_progress: bool = True
    """Whether only a rise in `done` is progress. If not, finishing is progress too."""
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
        capture, "Capture a conversation", housekeeping=False, then=enqueue_learning
    ),
    "learn": Behaviour(learn, "Learn from a conversation", then=_after_learning),
    "habits": Behaviour(habits, "Look for habits", counts_progress=False),
    "git": Behaviour(git, "Check against git", counts_progress=False, then=_after_git),
    "embed": Behaviour(embed, "Embed memories"),
    "sync": Behaviour(sync, "Sync", then=lambda ctx, _job: enqueue_due(ctx, None)),
    "scrub": Behaviour(scrub, "Erase forgotten text", counts_progress=False),
    "backup": Behaviour(backup, "Back up", counts_progress=False),
}
