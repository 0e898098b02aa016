"""The overview, and the briefing."""

from starlette.responses import Response

from nested_memory import briefing
from nested_memory.context import Context
from nested_memory.model import Json, Scope
from nested_memory.store import browsing, counts, rows
from nested_memory.web import charts
from nested_memory.web.visit import Visit

_LATEST = 5


def show(visit: Visit) -> Response:
    span = visit["span"] or "month"
    stats = visit.memory.stats()
    with visit.memory.context() as ctx, ctx.db.snapshot():
        scope = visit.scope(ctx)
        periods = charts.periods(ctx.now().astimezone().date(), span)
        values = {
            "fullest": _fullest(ctx, scope),
            "activity": charts.activity(ctx, scope, periods),
            "tokens": charts.tokens(ctx, periods),
            **_briefing(ctx),
        }
    latest = visit.memory.list(limit=_LATEST)["results"]
    return visit.page("overview.html", stats=stats, span=span, latest=latest, **values)


def show_briefing(visit: Visit) -> Response:
    with visit.memory.context() as ctx, ctx.db.snapshot():
        values = _briefing(ctx)
        told = [rows.find(ctx.db, each).to_json() for each in values["briefing"].memory_ids]
    return visit.page("briefing.html", told=told, **values)


def _briefing(ctx: Context) -> Json:
    composed = briefing.compose(ctx)
    return {"briefing": composed, "behind": browsing.notes_behind(ctx.db, composed.memory_ids)}


def _fullest(ctx: Context, scope: Scope) -> dict[int, counts.Count]:
    """Each layer's project with the most pending, since a threshold counts one project."""
    ranked = sorted(counts.by_project(ctx.db, scope), key=lambda count: count.pending)
    return {count.layer: count for count in ranked}
