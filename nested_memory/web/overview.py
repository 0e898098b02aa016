"""The pages on how it is going: the overview, the briefing and jobs."""

import math
from collections import Counter
from collections.abc import Mapping
from datetime import UTC, date, datetime, time, timedelta
from typing import NamedTuple

from starlette.responses import Response

from nested_memory import validate
from nested_memory.api.browsing import Browser, Count
from nested_memory.api.types import JobCounts, JobJson
from nested_memory.inject.selection import Injection
from nested_memory.model import Json
from nested_memory.web.pages import PAGE_SIZE, PageRequest

# The overview's bar charts: memories and tokens over a month or a year of local days.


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


def _periods(today: date, span: str) -> list[Period]:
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


# The overview, and the briefing.


QUICK_COUNT = 4_000
"""A briefing may rest on the whole database. Past so many memories, the count waits to be asked."""

_LATEST = 3


def show(request: PageRequest) -> Response:
    span = request["span"] or "month"
    stats = request.memory.stats()
    with request.browse() as browser:
        periods = _periods(browser.ctx.today(), span)
        values = {
            "fullest": _fullest(browser),
            "activity": activity(browser, periods),
            "tokens": tokens(browser, periods),
            "to_review": browser.count_to_review(),
            **_briefing(request, browser),
        }
    values["rules"] = [each for each in request.memory.rules()["rules"] if each["said_at"]]
    values["month"] = request.memory.last_month()
    latest = request.memory.list(limit=_LATEST)["results"]
    return request.page("overview.html", stats=stats, span=span, latest=latest, **values)


def show_briefing(request: PageRequest) -> Response:
    with request.browse() as browser:
        values = _briefing(request, browser)
    return request.page("briefing.html", lines=_lines(values["briefing"]), **values)


def _briefing(request: PageRequest, browser: Browser) -> Json:
    composed = browser.briefing()
    limit = None if request["count"] == "all" else QUICK_COUNT
    behind = browser.notes_behind([each.memory.id for each in composed.lines], limit)
    return {"briefing": composed, "behind": behind, "pins_left_out": browser.pins_not_in(composed)}


def _lines(composed: Injection) -> list[tuple[str, str | None]]:
    """Return each row of the briefing, with the id of the memory that it tells."""
    ids = {each.text: each.memory.id for each in composed.lines}
    return [(row, ids.get(row)) for row in composed.text.split("\n")]


def _fullest(browser: Browser) -> dict[int, Count]:
    """Return each layer's project with the most pending, which is what a threshold counts."""
    ranked = sorted(browser.counts(), key=lambda count: count.pending)
    return {count.layer: count for count in ranked}


# What the worker is doing. These pages poll themselves for progress.


def list_jobs(request: PageRequest) -> Response:
    """Show the unfinished and failed jobs, however old, and then the newest."""
    with request.browse() as browser:
        ledger = browser.ledger()
        ledger.sort(key=lambda job: (job["status"] != "running", job["status"] == "done"))
        jobs = [(job, _why_nothing(job, browser.job_counts(job))) for job in ledger[:PAGE_SIZE]]
    return request.page("jobs.html", jobs=jobs, stats=request.memory.stats())


def show_job(request: PageRequest) -> Response:
    job = request.memory.compress_status(request["id"])
    with request.browse() as browser:
        made = browser.existing(job["new_memory_ids"][-PAGE_SIZE:])
    return request.page("job.html", job=job, made=made, note=_why_nothing(job, job) or job["hint"])


def compress(request: PageRequest) -> Response:
    job = request.memory.compress(layer=request["layer"] or 1)
    return request.redirect("/job", id=job["job_id"])


def _why_nothing(job: JobJson, counts: JobCounts) -> str:
    """Explain a compress job that ended with no new memory. Return nothing for any other."""
    if (job["kind"], job["status"]) != ("compress", "done") or counts.get("created"):
        return ""
    if job["progress"]["total"]:
        cause = "What it read was known already, or held nothing lasting."
    else:
        cause = "It found nothing pending that it could distill."
    return f"No new memory. {cause} {job['hint'] or ''}".strip()
