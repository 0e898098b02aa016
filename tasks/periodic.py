"""Huey's periodic tasks. A worker also runs each of them once as it starts, in this order."""

from collections.abc import Callable
from datetime import datetime, time, timedelta

from huey import crontab

from nested_memory import capture, providers
from nested_memory.config import WEEKDAYS, Settings
from nested_memory.context import Context
from nested_memory.memories import lifecycle
from nested_memory.store import connection, jobs, projects
from nested_memory.transfer import sync

from .jobs import enqueue, enqueue_checkouts, enqueue_compress, enqueue_embedding
from .queue import Worker, huey

Crontab = Callable[[datetime], bool]

_LONGEST_MONTH = 31


@huey.periodic_task(crontab(minute="*"))
def reload_settings(worker: Worker) -> None:
    """Read config.toml and the saved credential again."""
    worker.reload()


@huey.periodic_task(crontab(minute="*"))
def collect_captures(worker: Worker) -> None:
    """Enqueue the captures that hooks asked for while the database was locked."""
    from nested_memory.capture import sources

    sources.withhold_pauses(worker.ctx.db)
    capture.hand_over(worker.ctx, enqueue)


@huey.periodic_task(crontab(minute="*"))
def watch_checkouts(worker: Worker) -> None:
    """Enqueue a git job for each known checkout whose HEAD has moved."""
    enqueue_checkouts(worker.ctx)


@huey.periodic_task(crontab(minute="*"))
def sync_changes(worker: Worker) -> None:
    """Enqueue a sync if something has changed here, or the interval has passed."""
    if sync.is_due(worker.ctx):
        enqueue(worker.ctx, "sync", project=None, args={}, automatic=True)


@huey.periodic_task(crontab(minute="0"))
def retire_ended(worker: Worker) -> None:
    """Make history of the memories whose last day has passed."""
    lifecycle.retire_ended(worker.ctx.db, worker.ctx.today())


@huey.periodic_task(crontab(minute="*/5"))
def embed_missing(worker: Worker) -> None:
    """Enqueue an embed job if any memory lacks a vector."""
    enqueue_embedding(worker.ctx)


class Schedule:
    """A crontab from the settings. It fires once for all of its times that have passed."""

    def __init__(self, name: str, when: Callable[[Settings], Crontab]) -> None:
        self._key, self._when = f"schedule.{name}", when

    def __call__(self, run: Callable[[Context], None]) -> object:
        """Register `run` as a periodic task on this schedule."""

        def task(worker: Worker) -> None:
            import structlog

            with worker.ctx.db.transaction():
                if self.is_due(worker.ctx):
                    run(worker.ctx)
                    self._mark_run(worker.ctx)
                    structlog.get_logger().info("schedule.ran", task=run.__name__)

        return huey.periodic_task(lambda _: False, name=run.__name__, is_due=self.is_due)(task)

    def is_due(self, ctx: Context) -> bool:
        """Tell whether its time has come since it last ran. The first call starts its calendar."""
        recorded, settings = connection.get_meta(ctx.db, self._key), ctx.settings
        if not recorded or datetime.fromisoformat(recorded) > ctx.now() + timedelta(days=1):
            self._mark_run(ctx)  # In the second case, the clock was wrong then.
            return False
        # Naive local time, so that an hour that daylight saving skips or repeats counts once.
        last, now = (
            each.astimezone().replace(tzinfo=None)
            for each in (datetime.fromisoformat(recorded), ctx.now())
        )
        days = min((now.date() - last.date()).days, _LONGEST_MONTH)
        passed = [
            slot
            for back in range(days + 1)
            for at in (settings.daily_at, settings.weekly_at, settings.monthly_at)
            if last < (slot := datetime.combine(now.date() - timedelta(back), at)) <= now
        ]
        return bool(passed) and any(map(self._when(settings), passed))

    def _mark_run(self, ctx: Context) -> None:
        connection.put_meta(ctx.db, self._key, connection.to_db_time(ctx.now()))


def _at(when: time, **day: int) -> Crontab:
    matches: Crontab = crontab(minute=when.minute, hour=when.hour, **day)
    return matches


nightly = Schedule("nightly", lambda s: _at(s.daily_at))
weekly = Schedule(
    "weekly", lambda s: _at(s.weekly_at, day_of_week=WEEKDAYS.index(s.weekly_day) + 1)
)
monthly = Schedule("monthly", lambda s: _at(s.monthly_at, day=s.monthly_day))


@nightly
def distill_notes(ctx: Context) -> None:
    _compress_everywhere(ctx, layer=1)


@weekly
def distill_facts_and_back_up(ctx: Context) -> None:
    _compress_everywhere(ctx, layer=2)
    if ctx.settings.backups:
        enqueue(ctx, "backup", project=None, args={}, automatic=True)


@monthly
def distill_procedures(ctx: Context) -> None:
    if ctx.settings.auto_l4:
        _compress_everywhere(ctx, layer=3)


def overdue(ctx: Context) -> bool:
    """Tell whether a scheduled run is waiting for a worker."""
    due = [each.is_due(ctx) for each in (nightly, weekly, monthly)]  # Each starts its calendar.
    return any(due)


def _compress_everywhere(ctx: Context, *, layer: int) -> None:
    """Enqueue a job for each project that has work in this layer, or is about to get some."""
    from nested_memory.distill import steps

    has_model = providers.provider_name(ctx.settings) != "offline"
    for project in projects.names(ctx.db):
        waiting = jobs.unfinished_on(ctx.db, "compress", project)
        is_fed = has_model and any(each.args["layer"] == layer - 1 for each in waiting)
        if is_fed or steps.has_work(ctx, has_model, project, layer):
            enqueue_compress(ctx, project=project, layer=layer, automatic=True)
