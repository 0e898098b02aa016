"""The overview's bar charts: memories and tokens over a month or a year of local days."""

import math
from collections.abc import Mapping
from datetime import date, datetime, time, timedelta
from typing import NamedTuple

from nested_memory import validate
from nested_memory.context import Context
from nested_memory.model import Scope
from nested_memory.store import browsing, usage

SPANS = {"month": (30, 1), "year": (52, 7)}
"""How many bars each span has, and how many days each bar."""


class Period(NamedTuple):
    first: date
    last: date


class Bar(NamedTuple):
    period: Period
    parts: Mapping[int, int]
    """What is stacked in it, by layer. What belongs to no layer is under 0."""

    @property
    def total(self) -> int:
        return sum(self.parts.values())


class Chart(NamedTuple):
    bars: list[Bar]

    @property
    def total(self) -> int:
        return sum(bar.total for bar in self.bars)

    @property
    def top(self) -> int:
        """The round number at which the scale ends."""
        tallest = max(1, *(bar.total for bar in self.bars))
        step: int = 10 ** (len(str(tallest)) - 1)
        return math.ceil(tallest / step) * step


def periods(today: date, span: str) -> list[Period]:
    """The periods of a span that ends today, oldest first."""
    if span not in SPANS:
        raise validate.error("span", " or ".join(SPANS), span)
    number, days = SPANS[span]
    ends = (today - timedelta(days * back) for back in reversed(range(number)))
    return [Period(last - timedelta(days - 1), last) for last in ends]


def activity(ctx: Context, scope: Scope, shown: list[Period]) -> Chart:
    def bar(period: Period) -> Bar:
        start, end = _midnight(period.first), _midnight(period.last + timedelta(1))
        return Bar(period, browsing.dated_between(ctx.db, scope, start, end))

    return Chart([bar(period) for period in shown])


def tokens(ctx: Context, shown: list[Period]) -> Chart:
    def bar(period: Period) -> Bar:
        days = range(period.first.toordinal(), period.last.toordinal() + 1)
        return Bar(period, {0: sum(usage.spent(ctx.db, date.fromordinal(day)) for day in days)})

    return Chart([bar(period) for period in shown])


def _midnight(day: date) -> datetime:
    return datetime.combine(day, time.min).astimezone()
