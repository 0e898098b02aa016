"""The overview, and the briefing."""

from collections.abc import Iterator

from starlette.responses import Response

from nested_memory.api.browsing import Briefing, Browser, Count
from nested_memory.model import Json, short_id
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
            **_briefing(request, browser),
        }
    latest = request.memory.list(limit=_LATEST)["results"]
    return request.page("overview.html", stats=stats, span=span, latest=latest, **values)


def show_briefing(request: PageRequest) -> Response:
    with request.browse() as browser:
        values = _briefing(request, browser)
    return request.page("briefing.html", lines=list(_lines(values["briefing"])), **values)


def _briefing(request: PageRequest, browser: Browser) -> Json:
    composed = browser.briefing()
    limit = None if request["count"] == "all" else QUICK_COUNT
    behind = browser.notes_behind(composed.memory_ids, limit)
    return {"briefing": composed, "behind": behind, "pins_left_out": browser.pins_not_in(composed)}


def _lines(composed: Briefing) -> Iterator[tuple[str, str | None]]:
    """Yield each line of the briefing, with the id of the memory that it tells."""
    untold = list(composed.memory_ids)
    for line in composed.text.split("\n"):
        told = next((each for each in untold if line.startswith(f"- [{short_id(each)}")), None)
        if told:
            untold.remove(told)
        yield line, told


def _fullest(browser: Browser) -> dict[int, Count]:
    """Return each layer's project with the most pending, which is what a threshold counts."""
    ranked = sorted(browser.counts(), key=lambda count: count.pending)
    return {count.layer: count for count in ranked}
