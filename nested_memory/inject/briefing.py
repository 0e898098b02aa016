"""What an agent is told before the user types: rules, procedures, facts and the handoff."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice, zip_longest
from typing import NamedTuple

from nested_memory.context import Context
from nested_memory.inject import budget, frame, handoff
from nested_memory.inject.audience import Audience
from nested_memory.inject.budget import Kind
from nested_memory.inject.frame import Telling, cost
from nested_memory.model import Memory
from nested_memory.store import commands as command_store
from nested_memory.store import conversations, highlights
from nested_memory.store import warnings as warning_store
from nested_memory.text.decisions import is_lasting

MAX_CHARS = 9_500
"""Past 10,000 characters, Claude Code gives the model a file's path in place of the text."""
SUBAGENT_CHARS = 1_900
OVERVIEW_TAG = "overview"
"""Marks the fact that says what the project is."""

_IMPORTANT = 0.7
_LISTED_FACTS, _FEWEST_MINOR = 15, 3
"""Lesser facts only fill the list up. The others are left to recall, which tells each in time."""
_LESSONS = 3
"""Lessons from commands beyond these are told only when the command fails."""
_HABIT, _QUIET_CONVERSATIONS = 3, 25
"""A failure of fewer conversations than a habit's is briefed until so many have gone without it."""
_RECENT_NOTES = 50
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


_PINNED = Kind("## Pinned", "pinned", 0.2, 1_000, standing=True)

_AGENTS_PINS = Kind("## Pinned by an agent", "pinned by an agent", 0.05, 400)
_RULES = Kind("## From the user", "the user's own rule", 0.15, 400, standing=True)
_ABOUT = Kind("## The project", "says what the project is", 0.08, 400)
_PROFILE = Kind("## How this user works", "part of the profile", 0.1, 800)
_PROCEDURES = Kind("## Procedures", "a procedure", 0.15, 500)
_FACTS = Kind("## Facts and decisions", "an important or recent fact", 0.22, 400)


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
        columns = budget.filled(ctx, _candidates(ctx), room)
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
        columns = budget.filled(ctx, rules, room)
    return frame.telling(column.section(audience) for column in columns)


def _candidates(ctx: Context) -> dict[Kind, Iterator[Memory]]:
    db, scope = ctx.db, ctx.scope()
    profile, procedures, facts = (_ranked(ctx, layer) for layer in (4, 3, 2))
    # A decision that was just written as a note must not wait for the night to be told.
    notes = islice(highlights.pending_notes(db, scope), _RECENT_NOTES)
    decisions = [each for each in notes if is_lasting(each.content, each.importance, each.tags)]
    facts = [*facts[:3], *decisions, *facts[3:]]
    about = [each for each in facts if _is_overview(each)][:1]
    rest = [each for each in facts if not each.has_authority and each not in about]
    minor = [each for each in rest if each.importance < _IMPORTANT]
    # A detail in the user's raw words makes sense only beside a prompt on its subject.
    room = max(_FEWEST_MINOR, _LISTED_FACTS - (len(rest) - len(minor)))
    listed = [each for each in minor if each.origin != "conversation"][:room]
    left_to_recall = {each.id for each in minor} - {each.id for each in listed}
    lessons = [each for each in procedures if each.origin == "commands"]
    live = list(islice((each for each in lessons if _may_recur(ctx, each)), _LESSONS))
    left_to_recall |= {each.id for each in lessons if each not in live}
    pins = list(highlights.pinned(db, scope))
    return {
        _PINNED: (each for each in pins if each.has_authority),
        _AGENTS_PINS: (each for each in pins if not each.has_authority),
        _ABOUT: iter(about),
        _RULES: (e for e in chain(profile, _in_turns(procedures, facts)) if e.has_authority),
        _PROFILE: (each for each in profile if not each.has_authority),
        _PROCEDURES: (e for e in procedures if not (e.has_authority or e.id in left_to_recall)),
        _FACTS: (each for each in rest if each.id not in left_to_recall),
    }


def _ranked(ctx: Context, layer: int) -> list[Memory]:
    """Take two for their importance, then one for being new, so that yesterday's choice is told."""
    important = highlights.most_important(ctx.db, ctx.scope(), layer)
    newest = highlights.newest(ctx.db, ctx.scope(), layer)
    depth = min(ctx.settings.briefing_chars, MAX_CHARS) // (30 if layer == 2 else 100)
    found = islice(_in_turns(important, important, newest), depth)
    return list({each.id: each for each in found}.values())


def _may_recur(ctx: Context, lesson: Memory) -> bool:
    """Tell whether a failure is frequent or recent enough to warn every conversation of it."""
    incidents = command_store.incidents_of(ctx.db, lesson)
    if not incidents or len({each.source for each in incidents}) >= _HABIT:
        return True
    quiet = conversations.count_since(ctx.db, lesson.project, incidents[-1].at)
    return quiet <= _QUIET_CONVERSATIONS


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
