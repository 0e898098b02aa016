"""The overview, and the briefing."""

from collections.abc import Iterator

from starlette.responses import Response

from nested_memory.context import Context
from nested_memory.inject import briefing
from nested_memory.model import Json, Scope, short_id
from nested_memory.store import browsing, counts
from nested_memory.web import charts
from nested_memory.web.page_request import PageRequest

QUICK_COUNT = 4_000
"""A briefing may rest on the whole database. Past so many memories, the count waits to be asked."""

_LATEST = 3


def show(visit: PageRequest) -> Response:
    span = visit["span"] or "month"
    stats = visit.memory.stats()
    with visit.memory.context() as ctx, ctx.db.snapshot():
        scope = visit.scope(ctx)
        periods = charts.periods(ctx.today(), span)
        values = {
            "fullest": _fullest(ctx, scope),
            "activity": charts.activity(ctx, scope, periods),
            "tokens": charts.tokens(ctx, periods),
            **_briefing(visit, ctx),
        }
    latest = visit.memory.list(limit=_LATEST)["results"]
    return visit.page("overview.html", stats=stats, span=span, latest=latest, **values)


def show_briefing(visit: PageRequest) -> Response:
    with visit.memory.context() as ctx:
        values = _briefing(visit, ctx)
    return visit.page("briefing.html", lines=list(_lines(values["briefing"])), **values)


def _briefing(visit: PageRequest, ctx: Context) -> Json:
    composed = briefing.compose(ctx)
    limit = None if visit["count"] == "all" else QUICK_COUNT
    behind = browsing.notes_behind(ctx.db, composed.memory_ids, limit)
    return {"briefing": composed, "behind": behind}


def _lines(composed: briefing.Briefing) -> Iterator[tuple[str, str | None]]:
    """Each line of the briefing, with the id of the memory that it tells."""
    untold = list(composed.memory_ids)
    for line in composed.text.split("\n"):
        told = next((each for each in untold if line.startswith(f"- [{short_id(each)}")), None)
        if told:
            untold.remove(told)
        yield line, told


def _fullest(ctx: Context, scope: Scope) -> dict[int, counts.Count]:
    """Each layer's project with the most pending, since a threshold counts one project."""
    ranked = sorted(counts.by_project(ctx.db, scope), key=lambda count: count.pending)
    return {count.layer: count for count in ranked}
