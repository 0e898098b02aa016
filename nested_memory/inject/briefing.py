"""What an agent is told before the user types: rules, procedures, facts and the handoff."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice, zip_longest
from typing import NamedTuple

from nested_memory.context import Context
from nested_memory.inject import frame, handoff
from nested_memory.inject.audience import Audience, believed, describe
from nested_memory.inject.frame import Line, Section, Telling, cost
from nested_memory.model import Memory
from nested_memory.store import highlights
from nested_memory.store import warnings as warning_store
from nested_memory.text.decisions import is_lasting

MAX_CHARS = 9_500
"""Past 10,000 characters, Claude Code gives the model a file's path in place of the text."""
SUBAGENT_CHARS = 1_900
OVERVIEW_TAG = "overview"
"""Marks the fact that says what the project is."""

_IMPORTANT = 0.7
_MINOR_FACTS = 10
"""Lesser facts beyond these are left to recall, which tells each when it is needed."""
_LESSONS = 3
"""Lessons from commands beyond these are told only when the command fails."""
_RECENT_NOTES = 50
_LABEL_CHARS = len("- [12345678 2026-03-02] \n")
_SHORTEST_CUT = 60
_WARNING_CHARS = 500
_CLOSING = "More is stored than fits here. memory_search finds it."
_PINS_LEFT_OUT = "Not every pinned memory fits here. memory_search finds the rest."
_OVERVIEW = r"(?i)(?:this|the|our) (?:project|repo|repository|codebase|product) is (?:an?|the) "


class Briefing(NamedTuple):
    text: str
    """Empty if there is nothing to tell."""
    memory_ids: tuple[str, ...]
    warnings: tuple[str, ...]
    """What the user, and not only the agent, should be told."""


class _Kind(NamedTuple):
    heading: str
    reason: str
    share: float
    """The part of the budget that no other kind can take from it."""
    longest: int
    """The characters of one memory past which it is cut."""
    standing: bool = False


_PINNED = _Kind("## Pinned", "pinned", 0.2, 1_000, standing=True)
_RULES = _Kind("## From the user", "the user's own rule", 0.15, 400, standing=True)
_ABOUT = _Kind("## The project", "says what the project is", 0.08, 400)
_PROFILE = _Kind("## How this user works", "part of the profile", 0.1, 800)
_PROCEDURES = _Kind("## Procedures", "a procedure", 0.15, 500)
_FACTS = _Kind("## Facts and decisions", "an important or recent fact", 0.22, 400)


def compose(ctx: Context) -> Briefing:
    """Return what any agent would be told at the start of a new conversation here."""
    told = at_start(ctx, Audience())
    return Briefing(told.text, tuple(each.memory.id for each in told.lines), warnings(ctx))


def warnings(ctx: Context) -> tuple[str, ...]:
    return (*ctx.notices, *warning_store.messages(ctx.db, ctx.scope()))


def at_start(ctx: Context, audience: Audience) -> Telling:
    """Return the briefing, less what the audience has been told before."""
    room = min(ctx.settings.briefing_chars, MAX_CHARS) - frame.OVERHEAD - cost(_PINS_LEFT_OUT)
    with ctx.db.snapshot():
        opening = _warning_lines(warnings(ctx), room // 4)
        room -= sum(map(cost, opening))
        resumed = audience.prompts or audience.told
        last = None if resumed else handoff.compose(ctx, audience)
        if last and (needed := cost(last.heading) + cost(last.lines[0].text)) <= room * 0.6:
            room -= needed
        else:
            last = None
        columns = _filled(ctx, _candidates(ctx), room)
    sections = [column.section(audience) for column in columns]
    closing = [_PINS_LEFT_OUT if columns[0].has_more else _CLOSING]
    is_cut = any(column.has_more for column in columns) and not resumed
    return frame.telling(
        [*sections, *filter(None, [last])], opening=opening, closing=closing if is_cut else ()
    )


def for_subagent(ctx: Context, audience: Audience) -> Telling:
    """Return the pins and the rules. A subagent has its task, and needs no history."""
    room = min(ctx.settings.briefing_chars, SUBAGENT_CHARS) - frame.OVERHEAD
    with ctx.db.snapshot():
        found = _candidates(ctx)
        facts = (each for each in found[_FACTS] if each.importance >= _IMPORTANT)
        lessons = (each for each in found[_PROCEDURES] if each.origin == "commands")
        rules = {
            _PINNED: found[_PINNED],
            _RULES: found[_RULES],
            _FACTS: facts,
            _PROCEDURES: lessons,
        }
        columns = _filled(ctx, rules, room)
    return frame.telling(column.section(audience) for column in columns)


class _Column:
    """The memories of one kind, best first, and the lines of those that have found room."""

    def __init__(self, ctx: Context, kind: _Kind, ranked: Iterator[Memory], room: int) -> None:
        self.reserved = int(room * kind.share)
        self._ctx, self._kind, self._ranked = ctx, kind, ranked
        fits = self.reserved - cost(kind.heading) - _LABEL_CHARS
        self._longest = max(_SHORTEST_CUT, min(kind.longest, max(fits, room // 4)))
        self._lines: list[Line] = []
        self._next = self._take()

    @property
    def has_more(self) -> bool:
        return self._next is not None

    def grow(self, room: int) -> int:
        """Show the next memory if it fits, and return the room that it took."""
        if self._next is None:
            return 0
        needed = cost(self._next.text) + (0 if self._lines else cost(self._kind.heading))
        if needed > room:
            return 0
        self._lines.append(self._next)
        self._next = self._take()
        return needed

    def section(self, audience: Audience) -> Section:
        """Leave out what is known only now, or each resume would bring the next best."""
        news = [
            each
            for each in self._lines
            if each.memory.id not in audience.told and not audience.knows(each.memory)
        ]
        return Section(self._kind.heading, news, self._kind.standing)

    def _take(self) -> Line | None:
        memory = next(self._ranked, None)
        return describe(self._ctx, memory, self._longest, self._kind.reason) if memory else None


def _filled(ctx: Context, found: dict[_Kind, Iterator[Memory]], room: int) -> list[_Column]:
    """Let each kind fill its share. What is left goes to the pins, and then round the rest."""
    said: set[str] = set()
    columns = [_Column(ctx, kind, _unsaid(ctx, each, said), room) for kind, each in found.items()]
    for column in columns:
        room -= _fill([column], column.reserved)
    room -= _fill(columns[:1], room)
    _fill(columns[1:], room)
    return columns


def _fill(columns: Sequence[_Column], room: int) -> int:
    """Let the columns take turns to grow until none can, and return the room that they took."""
    taken = 0
    while True:
        before = taken
        for column in columns:
            taken += column.grow(room - taken)
        if taken == before:
            return taken


def _unsaid(ctx: Context, memories: Iterable[Memory], said: set[str]) -> Iterator[Memory]:
    for memory in believed(ctx, memories):
        words = " ".join(re.findall(r"\w+", memory.content[:2_000].casefold()))
        if words not in said:
            said.add(words)
            yield memory


def _candidates(ctx: Context) -> dict[_Kind, Iterator[Memory]]:
    db, scope = ctx.db, ctx.scope()
    profile, procedures, facts = (_ranked(ctx, layer) for layer in (4, 3, 2))
    # A decision that was just written as a note must not wait for the night to be told.
    notes = islice(highlights.pending_notes(db, scope), _RECENT_NOTES)
    decisions = [each for each in notes if is_lasting(each.content, each.importance, each.tags)]
    facts = [*facts[:3], *decisions, *facts[3:]]
    about = [each for each in facts if _is_overview(each)][:1]
    rest = [each for each in facts if not frame.is_standing(each) and each not in about]
    minor = [each for each in rest if each.importance < _IMPORTANT]
    # A detail in the user's raw words makes sense only beside a prompt on its subject.
    listed = [each for each in minor if each.origin != "conversation"][:_MINOR_FACTS]
    left_to_recall = {each.id for each in minor} - {each.id for each in listed}
    lessons = [each for each in procedures if each.origin == "commands"]
    left_to_recall |= {each.id for each in lessons[_LESSONS:]}
    return {
        _PINNED: highlights.pinned(db, scope),
        _ABOUT: iter(about),
        _RULES: filter(frame.is_standing, chain(profile, _in_turns(procedures, facts))),
        _PROFILE: (each for each in profile if not frame.is_standing(each)),
        _PROCEDURES: (
            e for e in procedures if not (frame.is_standing(e) or e.id in left_to_recall)
        ),
        _FACTS: (each for each in rest if each.id not in left_to_recall),
    }


def _ranked(ctx: Context, layer: int) -> list[Memory]:
    """Take two for their importance, then one for being new, so that yesterday's choice is told."""
    important = highlights.most_important(ctx.db, ctx.scope(), layer)
    newest = highlights.newest(ctx.db, ctx.scope(), layer)
    depth = min(ctx.settings.briefing_chars, MAX_CHARS) // (30 if layer == 2 else 100)
    found = islice(_in_turns(important, important, newest), depth)
    return list({each.id: each for each in found}.values())


def _in_turns(*runs: Iterable[Memory]) -> Iterator[Memory]:
    return filter(None, chain.from_iterable(zip_longest(*runs)))


def _is_overview(memory: Memory) -> bool:
    return OVERVIEW_TAG in memory.tags or bool(re.match(_OVERVIEW, memory.content))


def _warning_lines(messages: Sequence[str], room: int) -> list[str]:
    lines = []
    for warning in messages:
        line = frame.inert(f"Warning: {warning}", _WARNING_CHARS)
        room -= cost(line)
        if room >= 0:
            lines.append(line)
    return lines
