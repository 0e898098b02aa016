"""Huey's periodic tasks. A worker also runs each of them once as it starts, in this order."""

from typing import TYPE_CHECKING

import structlog
from huey import crontab

from nested_memory import capture, distill, providers
from nested_memory.capture import withholding
from nested_memory.context import Context
from nested_memory.distill import guesses
from nested_memory.sharing.sync import policy
from nested_memory.store import projects

from . import checkouts, schedule
from .app import huey
from .enqueueing import enqueue, enqueue_compress, enqueue_embedding

if TYPE_CHECKING:
    from .runner import Runner

log = structlog.get_logger()


@huey.periodic_task(crontab(minute="*"))
def reload_settings(runner: "Runner") -> None:
    """Read config.toml and the key file again."""
    runner.reload()


@huey.periodic_task(crontab(minute="*"))
def reconsider_guesses(runner: "Runner") -> None:
    """Judge again, after an upgrade, the facts that release 1.0 made by keyword."""
    guesses.reconsider(runner.ctx.db)


@huey.periodic_task(crontab(minute="*"))
def collect_captures(runner: "Runner") -> None:
    """Enqueue the captures that hooks asked for while the database was locked."""
    withholding.withhold_pauses(runner.ctx.db)
    capture.hand_over(runner.ctx, enqueue)


@huey.periodic_task(crontab(minute="*"))
def watch_checkouts(runner: "Runner") -> None:
    """Enqueue a git job for each known checkout whose HEAD has moved."""
    checkouts.enqueue_known(runner.ctx)


@huey.periodic_task(crontab(minute="*"))
def embed_missing(runner: "Runner") -> None:
    """Enqueue an embed job if any memory lacks a vector."""
    enqueue_embedding(runner.ctx)


@huey.periodic_task(crontab(minute="*"))
def sync_changes(runner: "Runner") -> None:
    """Enqueue a sync if something has changed here, or the interval has passed."""
    if policy.is_due(runner.ctx):
        enqueue(runner.ctx, "sync", project=None, args={}, automatic=True)


@huey.periodic_task(crontab(minute="*"))
def run_schedule(runner: "Runner") -> None:
    """Enqueue the nightly, weekly and monthly runs whose time has passed.

    Huey skips a crontab time that the machine sleeps through, so this asks every minute instead.
    """
    ctx = runner.ctx
    if not (runs := schedule.overdue(ctx)):
        return
    has_model = providers.provider_name(ctx.settings) != "offline"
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
