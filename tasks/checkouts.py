"""Watch the checkouts that the worker has been told of, and run the `git` job's step."""

from dataclasses import replace
from pathlib import Path

from nested_memory import checkout
from nested_memory.anchors import due
from nested_memory.context import Context
from nested_memory.job import Job
from nested_memory.store import checkouts, jobs

from .enqueueing import COOLDOWN, enqueue_git


def enqueue_known(ctx: Context) -> None:
    """Enqueue a job for each known checkout that needs one, and forget the deleted checkouts."""
    from nested_memory.entering import enter_project

    if not (known := checkouts.projects_by_root(ctx.db)):
        return
    now = ctx.now()
    recent = jobs.finished_between(ctx.db, now - COOLDOWN, now)
    failed = {job.args.get("checkout") for job in recent if job.error or "hint" in job.result}
    for root, project in known.items():
        found = checkout.find(root)
        if found is None or found.root != root:
            checkouts.remove(ctx.db, root)
        elif found.head and str(root) not in failed:
            there = replace(ctx, project=project, checkout=found)
            # Another repository may have been cloned into the same folder.
            if due.is_due(there) and enter_project(ctx, root).project == project:
                enqueue_git(there)


def step(ctx: Context, job: Job) -> None:
    """Read the new commits, and check the memories. If git fails, the job's hint says why."""
    import structlog

    from nested_memory.anchors import checking
    from nested_memory.capture import switch
    from nested_memory.git import GitError
    from nested_memory.sharing.team import watching

    root = Path(job.args["checkout"])
    found = checkout.find(root)
    if found is None or found.root != root:
        return
    try:
        if ctx.settings.git_history and not switch.excludes(ctx, str(root)):
            added = checking.read_history(ctx, found).added
            jobs.advance(ctx.db, job.id, done=0, total=0, result={"captured": added})
        checking.check(ctx, found)
        watching.watch(ctx, found)
    except GitError as error:
        # Memory works without git, so this is no reason to warn in every conversation.
        structlog.get_logger().warning("git.skipped", cause=str(error))
        hint = f"Memories were not checked against the code. {error}"
        jobs.advance(ctx.db, job.id, done=0, total=0, result={"hint": hint})
