"""The day on which a memory is shown."""

from datetime import UTC, date, datetime, time


def is_date_only(when: datetime) -> bool:
    """Return whether `when` was given with no time of day, which is stored as midnight UTC."""
    return when.astimezone(UTC).time() == time.min


def shown_day(when: datetime) -> date:
    """Return the local day of a time. A date with no time is that date in every zone."""
    try:
        return when.astimezone(UTC if is_date_only(when) else None).date()
    except (OverflowError, OSError, ValueError):  # An imported date may have no local time.
        return when.date()


def is_before(when: datetime, limit: datetime) -> bool:
    """Return whether a time is earlier, going by its shown day if `limit` is only a date."""
    return shown_day(when) < shown_day(limit) if is_date_only(limit) else when < limit
