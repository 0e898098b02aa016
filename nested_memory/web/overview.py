"""The overview, and the briefing."""

from starlette.responses import Response

from nested_memory.api.browsing import Browser, Count, Telling
from nested_memory.model import Json
from nested_memory.web import charts
from nested_memory.web.page_request import PageRequest

QUICK_COUNT = 4_000
"""A briefing may rest on the whole database. Past so many memories, the count waits to be asked."""

_LATEST = 3


def show(request: PageRequest) -> Response:
    span = request["span"] or "month"
    stats = request.memory.stats()
    with request.browse() as browser:
        periods = charts.periods(browser.ctx.today(), span)
        values = {
            "fullest": _fullest(browser),
            "activity": charts.activity(browser, periods),
            "tokens": charts.tokens(browser, periods),
            "to_review": browser.count_to_review(),
            **_briefing(request, browser),
        }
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


def _lines(composed: Telling) -> list[tuple[str, str | None]]:
    """Return each row of the briefing, with the id of the memory that it tells."""
    ids = {each.text: each.memory.id for each in composed.lines}
    return [(row, ids.get(row)) for row in composed.text.split("\n")]


def _fullest(browser: Browser) -> dict[int, Count]:
    """Return each layer's project with the most pending, which is what a threshold counts."""
    ranked = sorted(browser.counts(), key=lambda count: count.pending)
    return {count.layer: count for count in ranked}
