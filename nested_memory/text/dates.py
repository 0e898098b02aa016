"""The one grammar for dates: find those that a text mentions, and parse one that stands alone."""

import re
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta
from functools import partial
from itertools import islice
from typing import NamedTuple

from nested_memory import validate
from nested_memory.config import WEEKDAYS
from nested_memory.errors import InvalidInput
from nested_memory.text import languages

_MONTHS = "january february march april may june july august september october november december"
MONTHS = _MONTHS.split()

# The prompt hook imports this module, so no pattern is compiled until it is used.
MONTH_NAME = "(?:" + "|".join(f"{name[:3]}(?:{name[3:]})?" for name in MONTHS) + r"|sept)\b"
_MONTH = rf"\b(?P<month>{MONTH_NAME})"
_DAY = r"\b(?P<day>[0-3]?\d)(?P<ordinal>st|nd|rd|th)?\b"
_YEAR = r"(?<!\d)(?P<year>(?:19|20)\d\d)(?!\d)"
_IN_ANY_LANGUAGE = rf"\b\d\d?(?:\.|er|º)? (?:de )?[^\W\d]{{3,10}} (?:de )?{_YEAR}"
_CJK_DATE = (
    rf"(?:{_YEAR} ?[年년] ?)?(?<!\d)(?P<month>[01]?\d) ?[月월](?: ?(?P<day>\d\d?) ?[日号일])?"
)
_PATTERNS = (  # Where two overlap, the earlier one wins.
    rf"(?<![.-]){_YEAR}[-/](?P<month>[01]?\d)(?:[-/](?P<day>[0-3]?\d))?(?!\d)",
    _CJK_DATE,
    rf"(?<![\d./])(?P<day>\d\d?)(?:\.|(?P<slash>/))(?P<month>0?[1-9]|1[0-2])[./]{_YEAR}",
    rf"(?<![\d./])(?P<month>\d\d?)/(?P<day>\d\d?)/{_YEAR}",
    rf"{_DAY} (?:of )?{_MONTH}(?:\.?,? ?{_YEAR})?",
    rf"{_MONTH}\.? {_DAY}(?:,? ?{_YEAR})?",
    rf"{_MONTH}\.?,? (?:of )?{_YEAR}",
    rf"\b(?:in|during|of|last|this|early|late|mid)[ -]{_MONTH}",
    rf"\b(?:in|during|of|since|early|late|spring|summer|fall|autumn|winter|Q[1-4]) {_YEAR}",
)
_MAX_PER_PATTERN = 200
_VERBS = ("may", "march", "mar")
_AFTER_A_VERB = "also be do have just not now only very"

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MAX_LENGTH = 100
# Seconds, milliseconds or microseconds. A shorter number is no timestamp of a memory.
_TIMESTAMP = r"\d{9,10}(?:\.\d+)?|\d{13}(?:\.\d+)?|\d{16}"
# JavaScript's GMT+0100 (CET) is an hour ahead. dateutil would read it as POSIX does: behind.
_JAVASCRIPT_ZONE = r"(?:GMT|UTC)([+-][\d:]+)(?: \(.*\))?"
# A part that the text lacks comes out differently under these two.
_FILLERS = (datetime(2000, 1, 1), datetime(2004, 3, 3))


class Mention(NamedTuple):
    """A date in a text. It may leave parts out, and name a day that does not exist."""

    start: int
    end: int
    year: int | None
    month: int | None
    day: int | None
    either_order: bool = False
    """Its day and month may be the other way round, as in 03/04/2026."""


class _NamedZone(Exception):
    """One such as CST, which is in China, Cuba and Chicago."""


def mentions(text: str, *, foreign: bool = False) -> list[Mention]:
    """Return the dates that the text mentions, in order.

    In `foreign` text, any word between a day and a year counts as a month. Only the year is given.
    """
    found: list[Mention] = []
    for pattern in (*_PATTERNS, _IN_ANY_LANGUAGE) if foreign else _PATTERNS:
        for match in islice(re.finditer(pattern, text, re.IGNORECASE), _MAX_PER_PATTERN):
            free = all(match.end() <= each.start or match.start() >= each.end for each in found)
            if free and not _is_verb(match):
                found.append(_mention(match))
    return sorted(found, key=lambda each: each.start)


def parse_datetime(value: object, field: str) -> datetime:
    """Parse a whole date in any spelling that has one meaning. Without a zone it is in UTC."""
    spelling = validate.text(value, field, _MAX_LENGTH).strip()
    try:
        when = _parse(spelling, field)
        return when.astimezone(UTC) if when.tzinfo else when.replace(tzinfo=UTC)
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


def read_period(
    since: object, until: object, now: datetime
) -> tuple[datetime | None, datetime | None]:
    """Read the two ends of a period as people type them, in local time. Either may be left out."""
    today = now.astimezone().date()
    start = validate.optional(partial(_moment, today, is_end=False), since, "since")
    end = validate.optional(partial(_moment, today, is_end=True), until, "until")
    if start and end and start > end:
        raise InvalidInput("since is later than until, so nothing could match.")
    return start, end


def _moment(today: date, value: object, field: str, *, is_end: bool) -> datetime:
    """Return the start or the end of the days that are named, or else the very time."""
    spelling = " ".join(str(value).split())
    try:
        if re.search(r"\d:\d\d", spelling):
            return datetime.fromisoformat(spelling.upper()).astimezone(UTC)
        first, last = _days_back(spelling.lower(), today) or _days_named(spelling, field, today)
        named = datetime.combine(last, time.max) if is_end else datetime.combine(first, time.min)
        return named.astimezone(UTC)
    except InvalidInput:
        raise
    except (ValueError, ArithmeticError, OSError, _NamedZone):
        takes = "a day such as 2026-03-02, yesterday, tuesday, last week or 3 days ago"
        raise validate.error(field, takes, value) from None


def _days_back(spelling: str, today: date) -> tuple[date, date] | None:
    """Return the first and the last day of such a period as `tuesday` or `last week`."""
    from dateutil.relativedelta import relativedelta

    word = spelling.removeprefix("last ").removeprefix("this ")
    is_last = spelling.startswith("last ")
    weekday = next((n for n, name in enumerate(WEEKDAYS) if word in (name, name[:3])), None)
    span = re.fullmatch(r"(\d{1,4}|an?|one) ?(d|w|mo)(?:ay|eek|nth)?s?(?: ago)?", word)
    if word == "week":
        monday = today - timedelta(today.weekday() + 7 * is_last)
        return monday, monday + timedelta(6)
    if word == "month":
        first = today + relativedelta(day=1, months=-is_last)
        return first, first + relativedelta(day=31)
    if weekday is not None:
        day = today - timedelta((today.weekday() - weekday) % 7 or 7 * is_last)
    elif span:
        count = int(span[1]) if span[1].isdigit() else 1
        day = today - (
            relativedelta(months=count)
            if span[2] == "mo"
            else timedelta(count * (7 if span[2] == "w" else 1))
        )
    elif word in ("today", "yesterday"):
        day = today - timedelta(word == "yesterday")
    else:
        return None
    return day, day


def _days_named(spelling: str, field: str, today: date) -> tuple[date, date]:
    """Return a date twice. One without a year is the last such day."""
    from dateutil.parser import ParserError

    for year in ("", f" {today.year}", f" {today.year - 1}"):
        with suppress(ParserError):
            day = _parse(spelling + year, field).date()
            if not year or day <= today:
                return day, day
    raise ValueError("not a date")


def to_iso(when: datetime) -> str:
    """Return ISO 8601 with nothing lost, and with no fraction where that is zero."""
    return when.astimezone(UTC).isoformat().replace("+00:00", "Z")


def _parse(spelling: str, field: str) -> datetime:
    if re.fullmatch(_TIMESTAMP, spelling, re.ASCII):
        digits = len(spelling.partition(".")[0])
        return _EPOCH + timedelta(seconds=float(spelling) / 10 ** max(digits - 10, 0))
    with suppress(ValueError):
        return datetime.fromisoformat(spelling)
    return _parse_freely(spelling, field)


def _parse_freely(spelling: str, field: str) -> datetime:
    from dateutil import parser

    text = re.sub(_CJK_DATE, _dashed, spelling)
    text = re.sub(_JAVASCRIPT_ZONE, r" \1", text)
    when, refilled = (parser.parse(text, default=each, tzinfos=_offset) for each in _FILLERS)
    if when != refilled or re.fullmatch(r"\d*[.,]?\d*", text):
        raise parser.ParserError("not a whole date")
    if re.match(r"\d{4}", text):  # Nobody puts the day between the year and the month.
        return when
    day_first = parser.parse(text, tzinfos=_offset, dayfirst=True)
    year_first = parser.parse(text, tzinfos=_offset, yearfirst=True)
    readings = dict.fromkeys(str(each.date()) for each in (when, day_first, year_first))
    if len(readings) > 1:
        raise InvalidInput(
            f"{field} {spelling!r} is ambiguous. Write it as {' or '.join(readings)}."
        )
    return when


def _dashed(match: re.Match[str]) -> str:
    return "-".join(filter(None, match.group("year", "month", "day"))) + " "


def _offset(zone: str | None, seconds: int | None) -> int:
    if zone and seconds is None:
        raise _NamedZone
    return seconds or 0


def _mention(match: re.Match[str]) -> Mention:
    year, month, day = (match.groupdict().get(part) for part in ("year", "month", "day"))
    if month and not month.isdigit():
        month = str([name[:3] for name in MONTHS].index(month[:3].casefold()) + 1)
    y, m, d = (int(part) if part else None for part in (year, month, day))
    return Mention(*match.span(), y, m, d, bool(match.groupdict().get("slash")))


def _is_verb(match: re.Match[str]) -> bool:
    """Return whether the month is a verb, as in "this may break" or "step 2 may fail"."""
    parts = match.groupdict()
    month = parts.get("month") or ""
    if month.lower() not in _VERBS or parts.get("ordinal") or match.end("month") < match.end():
        return False
    following = re.match(r" ([A-Za-z]+)", match.string[match.end() : match.end() + 30])
    if not following or (month.istitle() and following[1].islower()):
        return False
    word = following[1].lower()
    return word not in languages.FUNCTION_WORDS or word in _AFTER_A_VERB.split()
