"""Find the stretch of time that a query names: "in May 2023", "2026-03-02", "last week"."""

import re
from collections.abc import Callable, Collection
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta
from typing import NamedTuple

from nested_memory.store import index
from nested_memory.text import dates

TOLD_LATER = 0.4
_TOLD_WITHIN = timedelta(days=7)

_NUMBERS = "zero one two three four five six seven eight nine ten"
_UNIT_DAYS = {"day": 1, "week": 7, "month": 30, "year": 365}
_DAYS_BACK = {"today": 0, "yesterday": 1, "last night": 1}
_IN_ENGLISH = {  # From Chinese, Japanese and Korean. 一昨日 holds 昨日, so it comes first.
    "前天|一昨日|그저께": "2 days ago",
    "今天|今日|오늘": "today",
    "昨天|昨日|어제": "yesterday",
    "本周|这周|今週|이번 ?주(?!문)": "this week",
    "上周|先週|지난 ?주(?!문)": "last week",
    "上个月|先月|지난 ?달": "last month",
    "去年|昨年|작년": "last year",
}

_ANY_TIME_WORD = rf"\d|day|week|month|year|night|\b{dates.MONTH_NAME}"
_MAX_DATES = 8
_COUNT = rf"(?P<n>\d{{1,2}}|an?|few|{_NUMBERS.replace(' ', '|')})"
_UNIT = "(?P<unit>day|week|month|year)s?"

Span = tuple[date, date]
"""A first and a last day, in UTC."""


class Period(NamedTuple):
    spans: list[Span]
    """Several, for a date without a year."""
    wording: str


def find(query: str, now: datetime, years: Callable[[], Collection[int]]) -> Period:
    """Return the query's period, if any. A date without a year is tried in all `years`."""
    query, foreign = _translated(query)
    if not re.search(_ANY_TIME_WORD, query.lower()):
        return Period([], "")
    period = _dated(query, years) or _relative(query.lower(), now) or Period([], "")
    return period._replace(wording=" ".join([period.wording, *foreign]))


def terms(period: Period) -> dict[str, float]:
    """Return the terms of the period's days, and of those just after: news is told late."""
    days: dict[str, float] = {}
    for day, last in period.spans[:50]:
        while day <= last + _TOLD_WITHIN:
            if day.day == 1 and _month_end(day) <= last:
                days[index.month_term(day)] = 1.0
                day = _month_end(day)
            elif day <= last:
                days[index.day_term(day)] = 1.0
            else:
                days.setdefault(index.day_term(day), TOLD_LATER)
            day += timedelta(1)
    return days


def _translated(query: str) -> tuple[str, list[str]]:
    """Return the query with its words for a time in English, and what those were."""
    foreign: list[str] = []
    if not query.isascii():
        for pattern, translation in _IN_ENGLISH.items():
            foreign += re.findall(pattern, query)
            query = re.sub(pattern, f" {translation} ", query)
    return query, foreign


def _month_end(day: date) -> date:
    return (day.replace(day=28) + timedelta(4)).replace(day=1) - timedelta(1)


def _dated(query: str, years: Callable[[], Collection[int]]) -> Period | None:
    mentions = dates.mentions(query)[:_MAX_DATES]
    named_year = next((each.year for each in mentions if each.year), None)
    spans = []
    for each in mentions:
        own_year = each.year or named_year
        for year in [own_year] if own_year else sorted(years()):
            with suppress(ValueError):  # No such day: it was some other number.
                spans.append(_span(year, each.month, each.day))
    if len(spans) == len(mentions) == 2 and re.search(r"\b(between|from)\b", query.lower()):
        spans = [(min(spans)[0], max(spans)[1])]
    wording = " ".join(query[each.start : each.end] for each in mentions)
    return Period(spans, wording) if spans else None


def _span(year: int, month: int | None, day: int | None) -> Span:
    if month is None:
        return date(year, 1, 1), date(year, 12, 31)
    first = date(year, month, 1 if day is None else day)
    return first, first if day else _month_end(first)


def _relative(query: str, now: datetime) -> Period | None:
    today = now.astimezone().date()
    if match := re.search(rf"\b(?:{'|'.join(_DAYS_BACK)})\b", query, re.ASCII):
        first = last = today - timedelta(_DAYS_BACK[match[0]])
    elif match := re.search(rf"\blast ({'|'.join(dates.WEEKDAYS)})\b", query):
        back = (today.weekday() - dates.WEEKDAYS.index(match[1])) % 7 or 7
        first = last = today - timedelta(back)
    elif match := re.search(rf"\b(this|last) {_UNIT}\b", query):
        first, last = _calendar_start(today, match["unit"]), today
        if match[1] == "last":
            last = first - timedelta(1)
            first = _calendar_start(last, match["unit"])
    elif match := re.search(rf"\b(?:last|past) (?:{_COUNT} )?{_UNIT}\b", query):
        first, last = today - _length(match), today
    elif match := re.search(rf"\b{_COUNT} {_UNIT} ago\b", query):
        slack = timedelta(_UNIT_DAYS[match["unit"]] // 2)
        first, last = today - _length(match) - slack, today - _length(match) + slack
    else:
        return None
    return Period([(_in_utc(first, time.min), _in_utc(last, time.max))], match[0])


def _calendar_start(day: date, unit: str) -> date:
    return {
        "day": day,
        "week": day - timedelta(day.weekday()),
        "month": day.replace(day=1),
        "year": day.replace(month=1, day=1),
    }[unit]


def _length(match: re.Match[str]) -> timedelta:
    counts = {name: n for n, name in enumerate(_NUMBERS.split())} | {"few": 3}
    count = match["n"] or "one"
    return timedelta(
        (int(count) if count.isdigit() else counts.get(count, 1)) * _UNIT_DAYS[match["unit"]]
    )


def _in_utc(local_day: date, at: time) -> date:
    return datetime.combine(local_day, at).astimezone(UTC).date()
