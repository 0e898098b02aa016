"""What an agent is told before the user types: the essentials of every layer, within a budget."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import chain, islice, zip_longest
from typing import NamedTuple

from nested_memory.context import Context
from nested_memory.inject import frame
from nested_memory.inject.frame import cost
from nested_memory.model import Memory
from nested_memory.store import counts, highlights
from nested_memory.store import memories as memory_store
from nested_memory.store import warnings as warning_store

MAX_CHARS = 9_500
"""Past 10,000 characters, Claude Code gives the model a file's path in place of the text."""

_RECENT_NOTES = 50
_LABEL_CHARS = len("- [12345678 2026-03-02] \n")
_SHORTEST_CUT = 60
_WARNING_CHARS = 300
_CLOSING_CHARS = 200
_TOPIC_CHARS = 30
_TOPIC_SAMPLE = 80
_NAME = r"(?<=[a-z,] )[A-Z]\w{2,}"  # A capital inside a sentence


class Briefing(NamedTuple):
    text: str
    """Empty if there is nothing to tell."""
    memory_ids: tuple[str, ...]
    warnings: tuple[str, ...]
    """What the user, and not only the agent, should be told."""


class _Kind(NamedTuple):
    heading: str
    share: float
    """The part of the budget that no other kind can take from it."""
    longest: int
    """The characters of one memory past which it is cut."""
    by_time: bool = False
    """Notes may contradict each other, and a date does not tell which of one day's came last."""


_PINNED = _Kind("## Pinned", 0.20, 1_000)
_PROFILE = _Kind("## How this user and project work (L4)", 0.12, 800)
_PROCEDURES = _Kind("## Procedures (L3)", 0.12, 500)
_FACTS = _Kind("## Facts and decisions (L2)", 0.26, 300)
_NOTES = _Kind("## Recent notes (L1), newest first", 0.12, 240, by_time=True)


class _Section:
    """The memories of one kind, best first, and the lines of those that have found room."""

    def __init__(
        self, kind: _Kind, ranked: Iterator[Memory], room: int, with_project: bool
    ) -> None:
        self.reserved = int(room * kind.share)
        self.shown: list[tuple[Memory, str]] = []
        self._kind = kind
        self._ranked = ranked
        self._next = next(ranked, None)
        self._with_project = with_project
        fits = self.reserved - cost(kind.heading) - _LABEL_CHARS
        self._longest = max(_SHORTEST_CUT, min(kind.longest, fits))

    def grow(self, room: int) -> int:
        """Show the next memory if it fits, and return the room that it took."""
        if self._next is None:
            return 0
        line = frame.line(self._next, self._longest, with_project=self._with_project)
        needed = cost(line) + (0 if self.shown else cost(self._kind.heading))
        if needed > room:
            return 0
        self.shown.append((self._next, line))
        self._next = next(self._ranked, None)
        return needed

    def lines(self) -> list[str]:
        shown = self.shown
        if self._kind.by_time:
            shown = sorted(shown, key=lambda each: memory_store.position(each[0]), reverse=True)
        return [self._kind.heading, *(line for _, line in shown)] if shown else []


def compose(ctx: Context) -> Briefing:
    room = min(ctx.settings.briefing_chars, MAX_CHARS) - cost(frame.framed([]))
    with ctx.db.snapshot():
        warnings = tuple(warning_store.messages(ctx.db, ctx.scope()))
        lines = _warning_lines(warnings, room // 4)
        closing_room = min(_CLOSING_CHARS, room // 4)
        sections = _filled(ctx, room - sum(map(cost, lines)) - closing_room)
        shown = tuple(memory.id for section in sections for memory, _ in section.shown)
        lines += [line for section in sections for line in section.lines()]
        lines += _closing(ctx, shown, closing_room)
    return Briefing(frame.framed(lines) if lines else "", shown, warnings)


def _filled(ctx: Context, room: int) -> list[_Section]:
    """Each section fills its share. What is left goes to the pins, and then round the rest."""
    sections = [_Section(*each, room, ctx.scope() is None) for each in _candidates(ctx)]
    pinned, profile, procedures, facts, notes = sections
    for section in sections:
        room -= _fill([section], section.reserved)
    room -= _fill([pinned], room)
    _fill([profile, facts, procedures, notes], room)
    return sections


def _fill(sections: Sequence[_Section], room: int) -> int:
    """Let the sections take turns to grow until none can, and return the room that they took."""
    taken = 0
    while True:
        before = taken
        for section in sections:
            taken += section.grow(room - taken)
        if taken == before:
            return taken


def _candidates(ctx: Context) -> list[tuple[_Kind, Iterator[Memory]]]:
    db, scope = ctx.db, ctx.scope()

    def of_layer(layer: int) -> Iterator[Memory]:
        important = highlights.most_important(db, scope, layer)
        return _ranked(important, highlights.newest(db, scope, layer))

    notes = list(islice(highlights.pending_notes(db, scope), _RECENT_NOTES))
    return [
        (_PINNED, highlights.pinned(db, scope)),
        (_PROFILE, of_layer(4)),
        (_PROCEDURES, of_layer(3)),
        (_FACTS, of_layer(2)),
        (_NOTES, _ranked(iter(sorted(notes, key=lambda note: -note.importance)), iter(notes))),
    ]


def _ranked(important: Iterator[Memory], newest: Iterator[Memory]) -> Iterator[Memory]:
    """Two for their importance, then one for being new, so that yesterday's decision is told."""
    told = set()
    for memory in chain.from_iterable(zip_longest(important, important, newest)):
        if memory and memory.content not in told:
            told.add(memory.content)
            yield memory


def _warning_lines(warnings: Sequence[str], room: int) -> list[str]:
    lines = []
    for warning in warnings:
        line = frame.inert(f"Warning: {warning}", _WARNING_CHARS)
        room -= cost(line)
        if room >= 0:
            lines.append(line)
    return lines


def _closing(ctx: Context, shown: Sequence[str], room: int) -> list[str]:
    """A line on what was left out, so that the agent knows what it can search for."""
    left_out = sum(counts.current(ctx.db, ctx.scope()).values()) - len(shown)
    line = f"Not shown: {left_out:,} more, which memory_search finds."
    if not left_out or cost(line) > room:
        return []
    joint = " Topics: "
    for topic, _ in Counter(_topics(ctx, set(shown))).most_common():
        longer = line + joint + frame.inert(topic, _TOPIC_CHARS)
        if cost(longer) > room:
            break
        line, joint = longer, ", "
    return [line]


def _topics(ctx: Context, shown: set[str]) -> list[str]:
    """The tags and entities of recent memories that are not shown, or else the names in them."""
    labels = highlights.topics(ctx.db, ctx.scope(), _TOPIC_SAMPLE)
    if topics := [topic for memory_id, topic in labels if memory_id not in shown]:
        return topics
    runs = (highlights.newest(ctx.db, ctx.scope(), layer) for layer in (2, 1))
    hidden = islice((each for each in chain(*runs) if each.id not in shown), _TOPIC_SAMPLE)
    return [name for each in hidden for name in re.findall(_NAME, each.content[: _FACTS.longest])]
