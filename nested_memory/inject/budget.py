"""Share a briefing's characters among the kinds of memory, and say nothing twice."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from nested_memory.context import Context
from nested_memory.inject.audience import Audience, believed, describe
from nested_memory.inject.frame import Line, Section, cost
from nested_memory.model import Memory
from nested_memory.store import lineage

_LABEL_CHARS = len("- [12345678 2026-03-02] \n")
_SHORTEST_CUT = 60
_RETOLD = 0.5
"""A procedure that has this share of its source's words tells that fact too."""


class Kind(NamedTuple):
    heading: str
    reason: str
    share: float
    """The part of the budget that no other kind can take from it."""
    longest: int
    """The characters of one memory past which it is cut."""
    standing: bool = False


class _Said:
    """What the briefing says so far."""

    def __init__(self, ctx: Context) -> None:
        self._db = ctx.db
        self._texts: set[tuple[str, ...]] = set()
        self._by_source: dict[str, set[str]] = {}

    def add(self, line: Line) -> None:
        self._texts.add(_words(line.memory.content))
        if line.memory.layer == 3:
            for source in lineage.source_ids(self._db, line.memory.id):
                self._by_source.setdefault(source, set()).update(_words(line.text))

    def repeats(self, memory: Memory) -> bool:
        return _words(memory.content) in self._texts or self.retells(memory)

    def retells(self, fact: Memory) -> bool:
        if fact.id not in self._by_source or fact.has_authority:
            return False
        own = {word for word in _words(fact.content) if len(word) > 3 or not word.isalpha()}
        missing = own - self._by_source[fact.id]
        return len(missing) <= (1 - _RETOLD) * len(own) and all(map(str.isalpha, missing))


class Column:
    """The memories of one kind, best first, and the lines of those that have found room."""

    def __init__(
        self, ctx: Context, kind: Kind, ranked: Iterator[Memory], room: int, said: _Said
    ) -> None:
        self.reserved = int(room * kind.share)
        self._ctx, self._kind, self._ranked, self._said = ctx, kind, believed(ctx, ranked), said
        fits = self.reserved - cost(kind.heading) - _LABEL_CHARS
        self._longest = max(_SHORTEST_CUT, min(kind.longest, max(fits, room // 4)))
        self._lines: list[Line] = []
        self._next = self._take()

    @property
    def has_more(self) -> bool:
        return self._next is not None

    def grow(self, room: int) -> int:
        """Show the next memory if it fits, and return the room that it took."""
        while self._next and self._said.repeats(self._next.memory):
            self._next = self._take()
        if self._next is None:
            return 0
        needed = cost(self._next.text) + (0 if self._lines else cost(self._kind.heading))
        if needed > room:
            return 0
        self._lines.append(self._next)
        self._said.add(self._next)
        self._next = self._take()
        return needed

    def section(self, audience: Audience) -> Section:
        """Leave out what is known only now, or each resume would bring the next best."""
        news = [
            each
            for each in self._lines
            if each.memory.id not in audience.told
            and not (audience.knows(each.memory) or self._said.retells(each.memory))
        ]
        return Section(self._kind.heading, news, self._kind.standing)

    def _take(self) -> Line | None:
        memory = next(self._ranked, None)
        return describe(self._ctx, memory, self._longest, self._kind.reason) if memory else None


def filled(ctx: Context, found: dict[Kind, Iterator[Memory]], room: int) -> list[Column]:
    """Let each kind fill its share. What is left goes to the first, and then round the rest."""
    said = _Said(ctx)
    columns = [Column(ctx, kind, each, room, said) for kind, each in found.items()]
    for column in columns:
        room -= _fill([column], column.reserved)
    room -= _fill(columns[:1], room)
    _fill(columns[1:], room)
    return columns


def _fill(columns: Sequence[Column], room: int) -> int:
    """Let the columns take turns to grow until none can, and return the room that they took."""
    taken = 0
    while True:
        before = taken
        for column in columns:
            taken += column.grow(room - taken)
        if taken == before:
            return taken


def _words(text: str) -> tuple[str, ...]:
    return tuple(re.findall(r"\w+", text[:2_000].casefold()))
