"""The overview's bar charts: memories and tokens over a month or a year of local days."""

import math
from collections import Counter
from collections.abc import Mapping
from datetime import UTC, date, datetime, time, timedelta
from typing import NamedTuple

from nested_memory import validate
from nested_memory.api.browsing import Browser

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
        """Return the round number at which the scale ends."""
        tallest = max(1, *(bar.total for bar in self.bars))
        step: int = 10 ** (len(str(tallest)) - 1)
        return math.ceil(tallest / step) * step


def periods(today: date, span: str) -> list[Period]:
    """Return the periods of a span that ends today, oldest first."""
    if span not in SPANS:
        raise validate.error("span", " or ".join(SPANS), span)
    number, days = SPANS[span]
    ends = (today - timedelta(days * back) for back in reversed(range(number)))
    return [Period(last - timedelta(days - 1), last) for last in ends]


def activity(browser: Browser, shown: list[Period]) -> Chart:
    """Count the current memories of each period, by the day on which they are shown."""

    def bar(period: Period) -> Bar:
        after = period.last + timedelta(1)
        inside = browser.dated_between(_midnight(period.first), _midnight(after))
        gained, lost = (_dated_early(browser, day) for day in (period.first, after))
        return Bar(period, {layer: n + gained[layer] - lost[layer] for layer, n in inside.items()})

    return Chart([bar(period) for period in shown])


def tokens(browser: Browser, shown: list[Period]) -> Chart:
    def bar(period: Period) -> Bar:
        days = range(period.first.toordinal(), period.last.toordinal() + 1)
        return Bar(period, {0: sum(browser.tokens_spent(date.fromordinal(day)) for day in days)})

    return Chart([bar(period) for period in shown])


def _dated_early(browser: Browser, day: date) -> Counter[int]:
    """Count the memories dated `day` with no time, if that is stored before the local day."""
    stored = datetime.combine(day, time.min, UTC)
    if stored >= _midnight(day):
        return Counter()
    return Counter(browser.dated_between(stored, stored + timedelta.resolution))


def _midnight(day: date) -> datetime:
    return datetime.combine(day, time.min).astimezone()
