"""What the worker does each minute."""

import structlog

from nested_memory import capture, distill
from nested_memory.context import Context
from nested_memory.store import projects

from . import schedule
from .enqueueing import enqueue, enqueue_compress, enqueue_embedding

log = structlog.get_logger()


def catch_up(ctx: Context, *, has_model: bool) -> None:
    """Enqueue the overdue runs, the captures that a hook could not, and any embedding."""
    capture.hand_over(ctx, enqueue)
    enqueue_embedding(ctx)
    if not (runs := schedule.overdue(ctx)):
        return
    with ctx.db.transaction():
        for project in projects.names(ctx.db):
            _enqueue_runs(ctx, project, runs, has_model)
        if schedule.WEEKLY in runs and ctx.settings.backups:
            enqueue(ctx, "backup", project=None, args={}, automatic=True)
        schedule.mark_run(ctx)
    log.info("schedule.ran", layers=runs)


def _enqueue_runs(ctx: Context, project: str, layers: list[int], has_model: bool) -> None:
    fed = False  # Whether the run below is about to give this layer work.
    for layer in layers:
        if layer == schedule.MONTHLY and not ctx.settings.auto_l4:
            continue
        fed = (fed and has_model) or distill.has_work(ctx, has_model, project, layer)
        if fed:
            enqueue_compress(ctx, project=project, layer=layer, automatic=True)
