"""What an agent is told before the user types: rules, procedures, facts and the handoff."""

from collections.abc import Iterable, Iterator, Sequence
from datetime import timedelta
from itertools import chain, islice, zip_longest
from typing import NamedTuple

from nested_memory.context import Context
from nested_memory.inject import handoff, selection
from nested_memory.inject.selection import Audience, Injection, Offer, choose, cost, framed
from nested_memory.memories.visibility import visible
from nested_memory.model import DETAIL, Memory, short_id
from nested_memory.repository import projects
from nested_memory.store import conversations, lineage, review
from nested_memory.store import memories as memory_store
from nested_memory.text.comparing import is_lasting
from nested_memory.text.display import one_line

MAX_CHARS = 9_500
"""Past 10,000 characters, Claude Code gives the model a file's path in place of the text."""
SUBAGENT_CHARS = 1_900
OVERVIEW_TAG = "overview"
"""Marks the fact that says what the project is."""

_IMPORTANT = 0.7
_CHARS_FOR_A_LINE = 500
"""At the default `briefing_chars`, that gives a dozen lines beside the pins."""
_FEWEST_LINES = 6
_LESSONS = 4
"""Lessons from commands beyond these are told only when the command fails."""
_FREQUENT, _QUIET_CONVERSATIONS = 3, 25
"""Drop a failure seen in under 3 conversations from the briefing after 25 without it."""
_RECENT_NOTES = 50
_WARNING_CHARS, _QUOTED_CHARS = 500, 100
_ANNOUNCED, _NEW_FOR = 10, timedelta(days=7)
_FACT_REASON = "an important or recent fact"
_CLOSING = "More is stored than fits here. memory_search finds it."
_PINS_LEFT_OUT = "Not every pinned memory fits here. memory_search finds the rest."


class Briefing(NamedTuple):
    text: str
    """Empty if there is nothing to tell."""
    memory_ids: tuple[str, ...]
    warnings: tuple[str, ...]
    """What the user, and not only the agent, should be told."""


class _Candidates(NamedTuple):
    pins: Offer
    agents_pins: Offer
    about: Offer
    rules: Offer
    habits: Offer
    profile: Offer
    procedures: Offer
    facts: Offer


def compose(ctx: Context) -> Briefing:
    """Return what any agent would be told at the start of a new conversation here."""
    told = at_start(ctx, Audience())
    return Briefing(told.text, tuple(each.memory.id for each in told.lines), warnings(ctx))


def warnings(ctx: Context) -> tuple[str, ...]:
    return (*ctx.notices, *review.warning_messages(ctx.db, ctx.scope()))


def lasting_warnings(ctx: Context) -> list[str]:
    """Return the warnings to give at every start. One about two memories is given once."""
    pairs = review.warned_pairs(ctx.db, ctx.scope())
    found = review.warnings_by_key(ctx.db, ctx.scope())
    return [*ctx.notices, *(message for key, message in found.items() if key not in pairs)]


def news(ctx: Context) -> Iterator[tuple[str, str]]:
    """Yield the new rules and changes of course to tell the user of once, each with a key."""
    for older, newer in review.warned_pairs(ctx.db, ctx.scope()).values():
        old, new = (memory_store.find(ctx.db, each) for each in (older, newer))
        verb = "conflicts with your pin" if old.current else "has replaced"
        yield older + newer, f"{_quoted(new)} {verb} {_quoted(old)}. See: nmem review"
    for each in review.ended_rules(ctx.db, ctx.scope()):
        rule = memory_store.find(ctx.db, each)
        yield (
            f"ended {each}",
            f"No longer told: {_quoted(rule)}. To keep it: nmem undo {short_id(each)}",
        )
    for rule in memory_store.rules(ctx.db, ctx.scope(), newest=_ANNOUNCED):
        if rule.quote_found and ctx.now() - rule.created_at < _NEW_FOR:
            yield rule.id, f"New rule: {_quoted(rule)}. To end it: nmem wrong {short_id(rule.id)}"


def _quoted(memory: Memory) -> str:
    return f'"{one_line(memory.content, _QUOTED_CHARS)}"'


def at_start(ctx: Context, audience: Audience) -> Injection:
    """Return the briefing, less what the audience has been told before."""
    room = min(ctx.settings.briefing_chars, MAX_CHARS) - selection.OVERHEAD - cost(_PINS_LEFT_OUT)
    with ctx.db.snapshot():
        opening = _warning_lines(lasting_warnings(ctx), room // 4)
        resumed = (audience.prompts or audience.told) and not audience.thread
        opening += () if resumed or room < _CHARS_FOR_A_LINE else _repository(ctx)
        room -= sum(map(cost, opening))
        work = handoff.sections(ctx, audience)
        needed = sum(
            cost(text) for e in work for text in (e.heading, *(n.text for n in e.lines)) if e.lines
        )
        work, room = (work, room - needed) if needed <= room * 0.8 else ([], room)
        found, is_all = _candidates(ctx, audience)
        sections, left_out = choose(ctx, audience, *found, room=room)
    closing = [_PINS_LEFT_OUT if left_out[0] else _CLOSING]
    is_cut = (any(left_out) or not is_all) and not resumed
    return framed([*sections, *work], opening=opening, closing=closing if is_cut else ())


def _repository(ctx: Context) -> list[str]:
    """Name the repository, whose owner agents often guess, once the project is in use."""
    host, _, name = ctx.project.partition("/")
    is_known = (
        ctx.checkout
        and "." in host
        and "/" in name
        and ctx.project == projects.detect(ctx.checkout.root).name
    )
    in_use = is_known and conversations.count_up_to(ctx.db, ctx.project, 1)
    return [selection.inert(f"This repository is {name} on {host}.", 200)] if in_use else []


def for_subagent(ctx: Context, audience: Audience) -> Injection:
    """Return the pins, rules, important facts and lessons. A subagent needs no history."""
    room = min(ctx.settings.briefing_chars, SUBAGENT_CHARS) - selection.OVERHEAD
    with ctx.db.snapshot():
        found, _ = _candidates(ctx, audience)
        facts = (each for each in found.facts.memories if each.importance >= _IMPORTANT)
        lessons = (each for each in found.procedures.memories if each.kind == "lesson")
        rest = found.facts._replace(memories=facts), found.procedures._replace(memories=lessons)
        return framed(choose(ctx, audience, found.pins, found.rules, *rest, room=room).sections)


def _candidates(ctx: Context, audience: Audience) -> tuple[_Candidates, bool]:
    """Return the pins and about a dozen more memories, and whether that is all that could be told.

    The sorts take turns for the lines, and rules and habits get the most turns.
    """
    db, scope = ctx.db, ctx.scope()
    lines = max(min(ctx.settings.briefing_chars, MAX_CHARS) // _CHARS_FOR_A_LINE, _FEWEST_LINES)

    def shown(memories: Iterable[Memory]) -> Iterator[Memory]:
        return visible(
            ctx, (each for each in memories if not (each.instruction_file or audience.loads(each)))
        )

    def background(layer: int) -> list[Memory]:
        return [each for each in _ranked(ctx, layer, 4 * lines) if not each.has_authority]

    rules = shown(memory_store.rules(db, scope))
    habits = shown(e for e in memory_store.habits(db, scope) if not (e.has_authority or e.pinned))
    above = background(3)
    lessons = islice(shown(e for e in above if e.kind == "lesson" and _may_recur(ctx, e)), _LESSONS)
    procedures = shown(e for e in above if e.kind == "procedure" and not _retells_rules(ctx, e))
    facts, profile = shown(_briefed_facts(ctx, background(2))), shown(background(4))
    turns = _in_turns(
        rules, rules, habits, lessons, rules, rules, habits, lessons, facts, profile, procedures
    )
    chosen = list(islice(turns, lines))
    pins = list(memory_store.pinned(db, scope))

    def offer(sort: str, reason: str, heading: str, longest: int, share: float) -> Offer:
        return Offer(
            [e for e in chosen if _sort_of(e) == sort], reason, heading, longest, share=share
        )

    found = _Candidates(
        Offer([e for e in pins if e.has_authority], "pinned", "## Pinned", 1_000, share=0.2),
        Offer(
            [e for e in pins if not e.has_authority],
            "pinned by an agent",
            "## Pinned by an agent",
            share=0.05,
        ),
        offer("overview", "says what the project is", "## The project", 400, 0.08),
        offer("rule", "the user's own rule", "## From the user", 600, 0.15),
        offer(
            "habit", "the user keeps asking for it", "## What the user keeps asking for", 400, 0.1
        ),
        offer("profile", "part of the profile", "## How this user works", 800, 0.1),
        offer("procedure", "a procedure", "## Procedures", 500, 0.12),
        offer("fact", _FACT_REASON, "## Facts and decisions", 400, 0.15),
    )
    return found, next(turns, None) is None


def _sort_of(memory: Memory) -> str:
    if memory.has_authority:
        return "rule"
    if memory.layer <= 2:
        return "overview" if OVERVIEW_TAG in memory.tags else "fact"
    return "procedure" if memory.kind == "lesson" else memory.kind


def _retells_rules(ctx: Context, procedure: Memory) -> bool:
    """Tell whether most of what it rests on are rules, which are told in the user's own words."""
    sources = lineage.sources(ctx.db, procedure.id)
    return 2 * sum(each.quote_found for each in sources) > len(sources)


def _briefed_facts(ctx: Context, facts: list[Memory]) -> list[Memory]:
    """Return what was stored on purpose. A conversation's detail waits for its subject."""
    # A decision that was just written as a note must not wait for the night to be told.
    notes = islice(memory_store.pending_notes(ctx.db, ctx.scope()), _RECENT_NOTES)
    decisions = [each for each in notes if is_lasting(each.content, each.importance, each.tags)]
    kept = [
        each
        for each in facts
        if each.times != 1 or each.importance > DETAIL or OVERVIEW_TAG in each.tags
    ]
    kept.sort(key=lambda each: OVERVIEW_TAG not in each.tags)
    return [*kept[:3], *decisions, *kept[3:]]


def _ranked(ctx: Context, layer: int, depth: int) -> list[Memory]:
    """Take two for their importance, then one for being new, so that yesterday's choice is told."""
    important = memory_store.most_important(ctx.db, ctx.scope(), layer)
    newest = memory_store.most_recent(ctx.db, ctx.scope(), layer)
    found = islice(_in_turns(important, important, newest), depth)
    return list({each.id: each for each in found}.values())


def _may_recur(ctx: Context, lesson: Memory) -> bool:
    """Tell whether a failure is frequent or recent enough to warn every conversation of it."""
    incidents = conversations.incidents_of(ctx.db, lesson)
    if not incidents or len({each.source for each in incidents}) >= _FREQUENT:
        return True
    quiet = conversations.count_since(ctx.db, lesson.project, incidents[-1].at)
    return quiet <= _QUIET_CONVERSATIONS


def _in_turns(*runs: Iterable[Memory]) -> Iterator[Memory]:
    return filter(None, chain.from_iterable(zip_longest(*runs)))


def _warning_lines(messages: Sequence[str], room: int) -> list[str]:
    lines = []
    for warning in messages:
        line = selection.inert(f"Warning: {warning}", _WARNING_CHARS)
        room -= cost(line)
        if room >= 0:
            lines.append(line)
    return lines
