"""Read a date however a file spells it, and never guess."""

import re
from contextlib import suppress
from datetime import UTC, datetime, timedelta

from nested_memory import validate
from nested_memory.errors import InvalidInput

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MAX_LENGTH = 100
# Seconds, milliseconds or microseconds. A shorter number is no timestamp of a memory.
_TIMESTAMP = re.compile(r"\d{9,10}(?:\.\d+)?|\d{13}(?:\.\d+)?|\d{16}", re.ASCII)
_RESPELLINGS = (
    (re.compile(r"(\d+) ?[年년] ?(\d+) ?[月월] ?(\d+) ?[日일]"), r"\1-\2-\3 "),
    # JavaScript's GMT+0100 (CET) is an hour ahead. dateutil would read it as POSIX does: behind.
    (re.compile(r"(?:GMT|UTC)([+-][\d:]+)(?: \(.*\))?"), r" \1"),
)
# A part that the text lacks comes out differently under these two.
_FILLERS = (datetime(2000, 1, 1), datetime(2004, 3, 3))


class _NamedZone(Exception):
    """One such as CST, which is in China, Cuba and Chicago."""


def read(value: object, field: str) -> datetime:
    """The moment in UTC, which is also how a time without a zone is taken."""
    spelling = validate.text(value, field, _MAX_LENGTH).strip()
    try:
        moment = _parse(spelling, field)
        return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)
    except InvalidInput:
        raise
    except _NamedZone:
        raise InvalidInput(
            f"{field} {spelling!r} names its zone, and such names differ between countries. "
            "Write the offset, such as -08:00."
        ) from None
    except (ValueError, ArithmeticError):
        takes = "a whole date such as 2026-03-02 or 2026-03-02T10:15:00+01:00"
        raise validate.error(field, takes, value) from None


def write(moment: datetime) -> str:
    """ISO 8601 with nothing lost, and with no fraction where that is zero."""
    return moment.astimezone(UTC).isoformat().replace("+00:00", "Z")


def _parse(spelling: str, field: str) -> datetime:
    if _TIMESTAMP.fullmatch(spelling):
        digits = len(spelling.partition(".")[0])
        return _EPOCH + timedelta(seconds=float(spelling) / 10 ** max(digits - 10, 0))
    with suppress(ValueError):
        return datetime.fromisoformat(spelling)
    return _parse_freely(spelling, field)


def _parse_freely(spelling: str, field: str) -> datetime:
    from dateutil import parser

    text = spelling
    for pattern, replacement in _RESPELLINGS:
        text = pattern.sub(replacement, text)
    moment, refilled = (parser.parse(text, default=each, tzinfos=_offset) for each in _FILLERS)
    if moment != refilled or re.fullmatch(r"\d*[.,]?\d*", text):
        raise ValueError("not a whole date")
    if re.match(r"\d{4}", text):  # Nobody puts the day between the year and the month.
        return moment
    day_first = parser.parse(text, tzinfos=_offset, dayfirst=True)
    year_first = parser.parse(text, tzinfos=_offset, yearfirst=True)
    readings = dict.fromkeys(str(each.date()) for each in (moment, day_first, year_first))
    if len(readings) > 1:
        raise InvalidInput(
            f"{field} {spelling!r} is ambiguous. Write it as {' or '.join(readings)}."
        )
    return moment


def _offset(zone: str | None, seconds: int | None) -> int:
    if zone and seconds is None:
        raise _NamedZone
    return seconds or 0
