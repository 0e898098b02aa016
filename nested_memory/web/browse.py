"""Find memories, by words or by entity, and look at one."""

from typing import Any

from starlette.responses import Response

from nested_memory import ListReply, SearchReply, validate
from nested_memory.errors import InvalidInput
from nested_memory.model import Json, Memory
from nested_memory.store import browsing, entities, lineage
from nested_memory.store import memories as memory_store
from nested_memory.store.connection import Database
from nested_memory.web import graph
from nested_memory.web.page_request import PAGE_SIZE, PageRequest


def search(visit: PageRequest) -> Response:
    """The best matches for a query, or with none the newest memories."""
    filters: dict[str, Any] = {
        "layer": visit["layer"] or None,
        "tags": visit["tags"],
        "limit": visit["limit"] or PAGE_SIZE,
    }
    found: SearchReply | ListReply
    try:
        if visit["q"].strip():
            found = visit.memory.search(visit["q"], history=bool(visit["history"]), **filters)
        else:
            found = visit.memory.list(cursor=visit["cursor"], **filters)
    except InvalidInput as error:
        return visit.page("memories.html", 400, problem=str(error))
    full = len(found["results"]) == validate.limit(filters["limit"]) < validate.MAX_LIMIT
    return visit.page("memories.html", longer=full and validate.MAX_LIMIT, **found)


def show_memory(visit: PageRequest) -> Response:
    with visit.memory.context() as ctx, ctx.db.snapshot():
        db = ctx.db
        memory = memory_store.find(db, validate.name(visit["id"], "id"))
        versions = lineage.versions(db, memory)
        timeline = sorted([memory, *versions], key=memory_store.position, reverse=True)
        offset = visit.offset("history")
        values: Json = {
            "successor": lineage.latest(db, memory.id),
            "entities": entities.of(db, memory.seq),
            "graph": graph.draw(db, memory, versions),
            "sources": _links(db, memory, "sources", visit.offset("sources")),
            "derived": _links(db, memory, "derived", visit.offset("derived")),
            "history": _part(timeline[offset : offset + PAGE_SIZE], offset, len(timeline)),
        }
    return visit.page("memory.html", memory=memory, **values)


def list_entities(visit: PageRequest) -> Response:
    found = visit.memory.entities(type=visit["type"], limit=validate.MAX_LIMIT)["entities"]
    with visit.memory.context() as ctx:
        types = browsing.entity_types(ctx.db)
    return visit.page(
        "entities.html", entities=found, types=types, cut=len(found) == validate.MAX_LIMIT
    )


def show_entity(visit: PageRequest) -> Response:
    name, offset = validate.name(visit["name"], "name"), visit.offset()
    with visit.memory.context() as ctx:
        found = browsing.mentioning(ctx.db, visit.scope(ctx), name, PAGE_SIZE + 1, offset)
    part = _part(found[:PAGE_SIZE], offset, offset + len(found))
    return visit.page("entity.html", name=name, part=part)


def _links(db: Database, memory: Memory, side: browsing.Side, offset: int) -> Json:
    linked = browsing.linked(db, memory.id, side, PAGE_SIZE, offset)
    return _part(linked, offset, browsing.count_linked(db, memory.id, side))


def _part(memories: list[Memory], offset: int, total: int) -> Json:
    """A page of a longer list, with the offsets of its neighbours."""
    return {
        "memories": memories,
        "total": total,
        "previous": max(offset - PAGE_SIZE, 0) if offset else None,
        "next": offset + PAGE_SIZE if offset + PAGE_SIZE < total else None,
    }
