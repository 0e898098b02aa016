"""The pages on which memories are found, read and changed."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from statistics import fmean
from typing import Generic, NamedTuple, TypeVar

from starlette.responses import RedirectResponse, Response

from nested_memory import validate
from nested_memory.api.browsing import MOST_RANKED, Browser, Side, position
from nested_memory.errors import InvalidInput, NestedMemoryError
from nested_memory.model import TOP_LAYER, Json, Memory
from nested_memory.web.pages import PAGE_SIZE, PageRequest

# Lay out a memory's lineage: what was distilled from it on the left, its sources on the right.
#
# A drawing of hundreds of sources says nothing. So each memory shows as many of its links as keep
# the whole within `_MAX_ROWS`, though at least two, and one box that leads to a list of the rest.


_PAGE_WIDTH = 1_048
_NARROWEST, _WIDEST = 220, 260  # The widest still fits a phone.
_GAP, _ROW = 52, 80
_MAX_ROWS = 12
_FANOUTS = (6, 4, 3, 2)
_STEP: dict[Side, int] = {"derived": -1, "sources": 1}


@dataclass
class Box:
    memory: Memory
    column: int = 0
    row: float = 0
    side: Side = "sources"
    more: int = 0
    """If not 0, this box stands for so many further links of `memory`."""


class Edge(NamedTuple):
    start: Box
    end: Box
    replaces: bool = False


class Graph:
    """Boxes and edges, in pixels. The fewer the columns, the wider the boxes."""

    box_height = 70

    def __init__(self, boxes: list[Box], edges: list[Edge]) -> None:
        self.boxes, self.edges = boxes, edges
        self._left = min(box.column for box in boxes)
        self._top = min(box.row for box in boxes)
        columns = max(box.column for box in boxes) - self._left + 1
        self.box_width = max(_NARROWEST, min((_PAGE_WIDTH + _GAP) // columns - _GAP, _WIDEST))
        self.width = max(map(self.x, boxes)) + self.box_width
        self.height = max(map(self.y, boxes)) + self.box_height

    def x(self, box: Box) -> int:
        return (box.column - self._left) * (self.box_width + _GAP)

    def y(self, box: Box) -> int:
        return round((box.row - self._top) * _ROW)

    def curve(self, edge: Edge) -> str:
        """Return an SVG path between the facing sides of two boxes."""
        left, right = sorted((edge.start, edge.end), key=self.x)
        x1, x2 = self.x(left) + self.box_width, self.x(right)
        y1, y2 = (self.y(box) + self.box_height // 2 for box in (left, right))
        middle = (x1 + x2) // 2
        return f"M{x1} {y1}C{middle} {y1} {middle} {y2} {x2} {y2}"


@dataclass
class _Tree:
    """One side of the graph. Each end takes the next row, and a box sits level with its links."""

    browser: Browser
    side: Side
    fanout: int
    boxes: list[Box] = field(default_factory=list)
    edges: list[Edge] = field(default_factory=list)
    rows: int = 0

    @property
    def crowded(self) -> bool:
        return self.rows > _MAX_ROWS and self.fanout != _FANOUTS[-1]

    def grow(self, box: Box) -> None:
        self.boxes.append(box)
        placed = []
        for child in self._children(box):
            drawn = self._already_drawn(child)  # Two facts may share a note.
            self.edges.append(Edge(box, drawn or child))
            if not drawn:
                self.grow(child)
                placed.append(child.row)
        if placed:
            box.row = fmean((placed[0], placed[-1]))
        else:
            box.row = self.rows
            self.rows += 1

    def _children(self, box: Box) -> list[Box]:
        if box.more or self.crowded or abs(box.column) >= TOP_LAYER:
            return []
        total = self.browser.count_linked(box.memory, self.side)
        shown = total if total <= self.fanout + 1 else self.fanout
        column = box.column + _STEP[self.side]
        linked = self.browser.linked(box.memory, self.side, shown)
        rest = [Box(box.memory, column, side=self.side, more=total - shown)] * (total > shown)
        return [Box(memory, column, side=self.side) for memory in linked] + rest

    def _already_drawn(self, child: Box) -> Box | None:
        same = (box for box in self.boxes if not box.more and box.memory.id == child.memory.id)
        return None if child.more else next(same, None)


def draw(browser: Browser, memory: Memory, versions: list[Memory]) -> Graph:
    """Lay out the graph around `memory`, whose own box comes first."""
    focus = Box(memory)
    boxes, edges = [focus], []
    earlier = _version_with_sources(browser, memory, versions)
    origin = Box(earlier, column=1) if earlier else focus
    if earlier:
        boxes.append(origin)
        edges.append(Edge(focus, origin, replaces=True))
    for tree in (_fit(browser, origin, "sources"), _fit(browser, focus, "derived")):
        boxes += tree.boxes[1:]
        edges += tree.edges
    return Graph(boxes, edges)


def _fit(browser: Browser, root: Box, side: Side) -> _Tree:
    """Return the fullest tree that is not crowded, with its root on row 0."""
    for fanout in _FANOUTS:
        tree = _Tree(browser, side, fanout)
        tree.grow(root)
        if not tree.crowded:
            break
    shift = root.row
    for box in tree.boxes:
        box.row -= shift
    return tree


def _version_with_sources(
    browser: Browser, memory: Memory, versions: list[Memory]
) -> Memory | None:
    """Return the earlier version through which an edit, having no sources, is traced."""
    if browser.count_linked(memory, "sources"):
        return None
    earlier = (each for each in versions if position(each) < position(memory))
    return next((each for each in earlier if browser.count_linked(each, "sources")), None)


# Find memories, by words or by entity, and look at one.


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
            "graph": draw(browser, memory, versions),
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
        # What is stored between two pages would push a result from the first onto the second.
        newest = request.offset("newest") if offset else 0
        ranked = [each for each in ranked if not newest or each.seq <= newest]
        shown = browser.as_seen(ranked[offset : offset + size])
    return {
        "results": shown,
        "part": Part(shown, offset, len(ranked), size),
        "newest": newest or max((each.seq for each in ranked), default=0),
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
    linked = browser.as_seen(browser.linked(memory, side, PAGE_SIZE, offset))
    return Part(linked, offset, browser.count_linked(memory, side))


# Add, edit and pin one memory.


_NEW = {"content": "", "tags": "", "importance": "0.5", "layer": "2", "into": ""}


def offer_add(request: PageRequest) -> Response:
    return request.page("add.html", form=_NEW)


def add(request: PageRequest) -> Response:
    form = {name: _as_typed(request.given.get(name, value)) for name, value in _NEW.items()}
    try:
        saved = request.memory.in_project(form["into"]).add(
            form["content"],
            layer=form["layer"],
            tags=_tags(form["tags"]),
            importance=validate.importance(form["importance"]),
        )
    except NestedMemoryError as error:  # The form comes back, so that nothing typed is lost.
        render = request.page if isinstance(error, InvalidInput) else request.bare_page
        return render("add.html", _status(error), form=form, problem=str(error))
    did = "redact" if "redacted" in saved else "save"
    return request.redirect("/memory", id=saved["id"], did=did)


def offer_edit(request: PageRequest) -> Response:
    with request.browse() as browser:
        memory = browser.latest(request["id"])
    return request.page("edit.html", memory=memory, form=_as_form(memory), was=_as_form(memory))


def edit(request: PageRequest) -> Response:
    """Apply only what was changed: a form cannot carry every text back exactly as it was."""
    with request.browse() as browser:
        opened, latest = browser.find(request["id"]), browser.latest(request["id"])
    now = _as_form(latest)
    # Tags and importance change in place, so only the form knows what it first showed.
    was = _typed(request, _as_form(opened), prefix="was_")
    changes: Json = {
        name: value for name, value in _typed(request, was).items() if value != was[name]
    }
    if not changes:
        return RedirectResponse(request.back(latest.id), 303)
    again = {"memory": latest, "form": now | changes, "was": now}
    if latest.id != opened.id or any(was[name] != now[name] for name in changes):
        return request.bare_page("edit.html", 409, conflict=True, **again)
    try:
        if "tags" in changes:
            changes["tags"] = _tags(changes["tags"], kept=latest.tags)
        saved = request.memory.update(latest.id, **changes)
    except NestedMemoryError as error:  # The form comes back, so that nothing typed is lost.
        return request.bare_page("edit.html", _status(error), problem=str(error), **again)
    if "redacted" in saved:
        return request.redirect("/memory", id=saved["id"], did="redact")
    return RedirectResponse(request.back(saved["id"], "save"), 303)


def pin(request: PageRequest) -> Response:
    pinned = validate.boolean(request["pinned"], "pinned")
    with request.browse() as browser:
        opened, latest = browser.find(request["id"]), browser.latest(request["id"])
    if latest.id != opened.id:
        return request.page("overtaken.html", 409, memory=latest, pinned=pinned)
    request.memory.update(latest.id, pinned=pinned)
    return request.redirect("/memory", id=latest.id, did="pin" if pinned else "unpin")


def _status(error: NestedMemoryError) -> int:
    return 400 if isinstance(error, InvalidInput) else 503


def _tags(typed: str, kept: tuple[str, ...] = ()) -> list[str]:
    """Read tags, without the # that they are shown with. Those `kept` stay as they are."""
    return [
        plain
        for tag in validate.tags(typed)
        for plain in ([tag] if tag in kept else validate.without_hashes(tag))
    ]


def _as_form(memory: Memory) -> dict[str, str]:
    return {
        "content": _as_typed(memory.content),
        "tags": ", ".join(memory.tags),
        "importance": f"{memory.importance:g}",
    }


def _typed(request: PageRequest, defaults: dict[str, str], prefix: str = "") -> dict[str, str]:
    return {
        name: _as_typed(request.given.get(prefix + name, value)) for name, value in defaults.items()
    }


def _as_typed(text: str) -> str:
    """Return `text` as a browser would send it back, with its line ends and no NUL."""
    return re.sub("\r\n?", "\n", text).replace("\0", "\ufffd")


# Forget or move the selected memories, be they one or many.


_MOST_LISTED = 200


def offer_forget(request: PageRequest, status: int = 200) -> Response:
    if not (selected := _selected(request)):
        return request.page("forgotten.html")
    plan = request.memory.forget_many([each.id for each in selected], dry_run=True)
    derived = plan["derived"]
    with request.browse() as browser:
        listed = browser.existing(derived[:_MOST_LISTED])
        trimmed = browser.existing(plan["trimmed"][:_MOST_LISTED])
    return request.page(
        "forget.html",
        status,
        selected=selected,
        derived=listed,
        count=len(selected) + len(derived),
        trimmed=trimmed,
        shared_files=plan["shared_files"],
        damaged_copies=plan["damaged_copies"],
        grew=status == 409,
    )


def forget(request: PageRequest) -> Response:
    if not (ids := [each.id for each in _selected(request)]):
        return request.page("forgotten.html")
    shown = validate.integer(request["shown"], "shown", 1, 10**9)
    if request.memory.forget_many(ids, dry_run=True)["count"] > shown:
        return offer_forget(request, 409)  # The worker has built on them since the user was asked.
    reply = request.memory.forget_many(ids)
    with request.browse() as browser:
        kept = browser.existing(reply.get("kept", [])[:PAGE_SIZE])
    return request.page("forgotten.html", reply=reply, kept=kept)


def offer_move(request: PageRequest) -> Response:
    return request.page("move.html", selected=_selected(request))


def move(request: PageRequest) -> Response:
    selected = _selected(request)
    try:
        reply = request.memory.move(
            [each.id for each in selected],
            project=request["into"] or None,
            layer=request["layer"] or None,
        )
    except InvalidInput as error:
        return request.page("move.html", 400, selected=selected, problem=str(error))
    return request.redirect("/memories", moved=len(reply["moved"]))


def _selected(request: PageRequest) -> list[Memory]:
    """Return the selected memories, but for those that have been forgotten meanwhile."""
    if not request.ids:
        raise InvalidInput("No memory is selected. Go back, and tick one or more.")
    with request.browse() as browser:
        found = [browser.find(each) for each in request.ids if not browser.is_forgotten(each)]
    return list(dict.fromkeys(found))


# Show a memory as a rule or skill, and write it to the repository once the user agrees.


def offer_share(request: PageRequest) -> Response:
    # The files go to the repository in which `nmem ui` runs, whichever project is being browsed.
    try:
        plan = request.root.share([request["id"]], dry_run=True)
    except InvalidInput as error:
        return request.page("share.html", plan=None, reason=str(error))
    return request.page("share.html", plan=plan, done=False)


def share(request: PageRequest) -> Response:
    return request.page("share.html", plan=request.root.share([request["id"]]), done=True)
