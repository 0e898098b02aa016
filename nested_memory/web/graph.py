"""Lay out a memory's lineage: what was distilled from it on the left, its sources on the right.

A drawing of hundreds of sources says nothing. So each memory shows as many of its links as keep
the whole within `_MAX_ROWS`, though at least two, and one box that leads to a list of the rest.
"""

from dataclasses import dataclass, field
from statistics import fmean
from typing import NamedTuple

from nested_memory.api.browsing import Browser, Side, position
from nested_memory.model import TOP_LAYER, Memory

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
