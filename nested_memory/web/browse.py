"""Find memories, by words or by entity, and look at one."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

from starlette.responses import Response

from nested_memory import validate
from nested_memory.api.browsing import MOST_RANKED, Browser, Side, position
from nested_memory.errors import InvalidInput
from nested_memory.model import Json, Memory
from nested_memory.web import graph
from nested_memory.web.page_request import PAGE_SIZE, PageRequest

T = TypeVar("T")


@dataclass(frozen=True)
class Part(Generic[T]):
    """One page of a longer list."""

    items: Sequence[T]
    offset: int
    total: int
    """The length of the list, or of as much of it as was read."""
    size: int = PAGE_SIZE

    @property
    def previous(self) -> int | None:
        return max(self.offset - self.size, 0) if self.offset else None

    @property
    def next(self) -> int | None:
        return self.offset + self.size if self.offset + self.size < self.total else None


def search(request: PageRequest) -> Response:
    """Show the best matches for a query, or with none the newest memories."""
    try:
        size = validate.limit(request["limit"] or PAGE_SIZE)
        found = _matches(request, size) if request["q"].strip() else _newest(request, size)
    except InvalidInput as error:
        return request.page("memories.html", 400, problem=str(error))
    return request.page("memories.html", **found)


def show_memory(request: PageRequest) -> Response:
    with request.browse() as browser:
        memory = browser.find(request["id"])
        versions = browser.versions(memory)
        timeline = sorted([memory, *versions], key=position, reverse=True)
        offset = request.offset("history")
        values: Json = {
            "successor": browser.latest(memory.id),
            "last_step": browser.last_step(memory),
            "entities": browser.entities_of(memory),
            "graph": graph.draw(browser, memory, versions),
            "sources": _links(browser, memory, "sources", request.offset("sources")),
            "derived": _links(browser, memory, "derived", request.offset("derived")),
            "history": Part(timeline[offset : offset + PAGE_SIZE], offset, len(timeline)),
        }
    return request.page("memory.html", memory=memory, **values)


def list_entities(request: PageRequest) -> Response:
    offset, size = request.offset(), validate.MAX_LIMIT
    with request.browse() as browser:
        found = browser.entities(request["type"], size + 1, offset)
        types = browser.entity_types()
    part = Part(found[:size], offset, offset + len(found), size)
    return request.page("entities.html", part=part, types=types)


def show_entity(request: PageRequest) -> Response:
    name, offset = validate.name(request["name"], "name"), request.offset()
    with request.browse() as browser:
        found = browser.mentioning(name, PAGE_SIZE + 1, offset)
    part = Part(found[:PAGE_SIZE], offset, offset + len(found))
    return request.page("entity.html", name=name, part=part)


def _matches(request: PageRequest, size: int) -> Json:
    offset = request.offset()
    with request.browse() as browser:
        ranked, elsewhere = browser.rank(
            request["q"], request["layer"], request["tags"], history=bool(request["history"])
        )
        shown = browser.standing(ranked[offset : offset + size])
    return {
        "results": shown,
        "part": Part(shown, offset, len(ranked), size),
        "cut": len(ranked) >= MOST_RANKED,
        "other_projects": elsewhere,
    }


def _newest(request: PageRequest, size: int) -> Json:
    if not request["history"]:
        filters: Json = {"layer": request["layer"], "tags": request["tags"], "limit": size}
        return {**request.memory.list(cursor=request["cursor"], **filters)}
    offset = request.offset()
    with request.browse() as browser:
        found = browser.newest_with_history(request["layer"], request["tags"], size + 1, offset)
    return {"results": found[:size], "part": Part(found[:size], offset, offset + len(found), size)}


def _links(browser: Browser, memory: Memory, side: Side, offset: int) -> Part[Memory]:
    linked = browser.standing(browser.linked(memory, side, PAGE_SIZE, offset))
    return Part(linked, offset, browser.count_linked(memory, side))
