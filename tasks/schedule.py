"""The nightly, weekly and monthly runs, in local time.

Nothing fires at 03:00. Whoever is awake asks whether 03:00 has passed since the last run, so a
night or a month asleep is caught up, once.
"""

from datetime import date, datetime, time, timedelta

from nested_memory.config import WEEKDAYS, Settings
from nested_memory.context import Context
from nested_memory.store import meta
from nested_memory.store.connection import to_db_time

DAILY, WEEKLY, MONTHLY = 1, 2, 3
"""A run goes by the layer that it compresses."""

_LAST_RUN = "schedule.last_run"


def overdue(ctx: Context) -> list[int]:
    """Return the runs whose time has come. The first call on a database starts its calendar."""
    now = ctx.now()
    recorded = meta.get(ctx.db, _LAST_RUN)
    last_run = datetime.fromisoformat(recorded) if recorded else None
    if last_run is None or last_run > now + timedelta(days=1):  # The clock was wrong then.
        mark_run(ctx)
        return []
    slots = _latest_slots(ctx.settings, _wall_clock(now))
    return [layer for layer, slot in slots.items() if slot > _wall_clock(last_run)]


def mark_run(ctx: Context) -> None:
    """Record that nothing is overdue as of now."""
    meta.put(ctx.db, _LAST_RUN, to_db_time(ctx.now()))


def _wall_clock(when: datetime) -> datetime:
    """Return naive local time, so an hour that daylight saving skips or repeats counts once."""
    return when.astimezone().replace(tzinfo=None)


def _latest_slots(settings: Settings, now: datetime) -> dict[int, datetime]:
    days = [now.date() - timedelta(days=back) for back in range(32)]
    weekday = WEEKDAYS.index(settings.weekly_day)

    def latest(at: time, among: list[date]) -> datetime:
        return next(slot for day in among if (slot := datetime.combine(day, at)) <= now)

    return {
        DAILY: latest(settings.daily_at, days),
        WEEKLY: latest(settings.weekly_at, [day for day in days if day.weekday() == weekday]),
        MONTHLY: latest(
            settings.monthly_at, [day for day in days if day.day == settings.monthly_day]
        ),
    }
