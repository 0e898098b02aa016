"""What an agent is told before the user types: rules, procedures, facts and the handoff."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice, zip_longest
from typing import NamedTuple

from nested_memory.context import Context
from nested_memory.inject import selection
from nested_memory.inject.selection import Audience, Injection, Offer, Section, choose, cost, framed
from nested_memory.memories.visibility import visible
from nested_memory.model import USER_LABEL, Memory
from nested_memory.store import conversations, review
from nested_memory.store import memories as memory_store
from nested_memory.store.conversations import Conversation
from nested_memory.text.comparing import is_lasting
from nested_memory.text.display import one_line, trimmed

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
_FREQUENT, _QUIET_CONVERSATIONS = 3, 25
"""Drop a failure seen in under 3 conversations from the briefing after 25 without it."""
_RECENT_NOTES = 50
_WARNING_CHARS = 500
_FACT_REASON = "an important or recent fact"
_CLOSING = "More is stored than fits here. memory_search finds it."
_PINS_LEFT_OUT = "Not every pinned memory fits here. memory_search finds the rest."
_OVERVIEW = r"(?i)(?:this|the|our) (?:project|repo|repository|codebase|product) is (?:an?|the) "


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
    profile: Offer
    procedures: Offer
    facts: Offer


def compose(ctx: Context) -> Briefing:
    """Return what any agent would be told at the start of a new conversation here."""
    told = at_start(ctx, Audience())
    return Briefing(told.text, tuple(each.memory.id for each in told.lines), warnings(ctx))


def warnings(ctx: Context) -> tuple[str, ...]:
    return (*ctx.notices, *review.warning_messages(ctx.db, ctx.scope()))


def at_start(ctx: Context, audience: Audience) -> Injection:
    """Return the briefing, less what the audience has been told before."""
    room = min(ctx.settings.briefing_chars, MAX_CHARS) - selection.OVERHEAD - cost(_PINS_LEFT_OUT)
    with ctx.db.snapshot():
        opening = _warning_lines(warnings(ctx), room // 4)
        room -= sum(map(cost, opening))
        resumed = audience.prompts or audience.told
        last = None if resumed else _handoff(ctx, audience)
        if last and (needed := cost(last.heading) + cost(last.lines[0].text)) <= room * 0.6:
            room -= needed
        else:
            last = None
        sections, left_out = choose(ctx, audience, *_candidates(ctx), room=room)
    closing = [_PINS_LEFT_OUT if left_out[0] else _CLOSING]
    is_cut = any(left_out) and not resumed
    return framed(
        [*sections, *filter(None, [last])], opening=opening, closing=closing if is_cut else ()
    )


def for_subagent(ctx: Context, audience: Audience) -> Injection:
    """Return the pins and the rules. A subagent has its task, and needs no history."""
    room = min(ctx.settings.briefing_chars, SUBAGENT_CHARS) - selection.OVERHEAD
    with ctx.db.snapshot():
        found = _candidates(ctx)
        facts = (each for each in found.facts.memories if each.importance >= _IMPORTANT)
        lessons = (each for each in found.procedures.memories if each.kind == "lesson")
        rest = found.facts._replace(memories=facts), found.procedures._replace(memories=lessons)
        return framed(choose(ctx, audience, found.pins, found.rules, *rest, room=room).sections)


def _candidates(ctx: Context) -> _Candidates:
    db, scope = ctx.db, ctx.scope()
    profile, procedures, facts = (_ranked(ctx, layer) for layer in (4, 3, 2))
    # A decision that was just written as a note must not wait for the night to be told.
    notes = islice(memory_store.pending_notes(db, scope), _RECENT_NOTES)
    decisions = [each for each in notes if is_lasting(each.content, each.importance, each.tags)]
    facts = [*facts[:3], *decisions, *facts[3:]]
    about = [each for each in facts if _is_overview(each)][:1]
    rest = [each for each in facts if not each.has_authority and each not in about]
    minor = [each for each in rest if each.importance < _IMPORTANT]
    # A detail in the user's raw words makes sense only beside a prompt on its subject.
    room = max(_FEWEST_MINOR, _LISTED_FACTS - (len(rest) - len(minor)))
    listed = [each for each in minor if each.origin != "conversation"][:room]
    left_to_recall = {each.id for each in minor} - {each.id for each in listed}
    lessons = [each for each in procedures if each.kind == "lesson"]
    live = list(islice((each for each in lessons if _may_recur(ctx, each)), _LESSONS))
    left_to_recall |= {each.id for each in lessons if each not in live}
    pins = list(memory_store.pinned(db, scope))
    rules = [each for each in chain(profile, _in_turns(procedures, facts)) if each.has_authority]

    def background(memories: list[Memory]) -> list[Memory]:
        return [each for each in memories if not (each.has_authority or each.id in left_to_recall)]

    users_pins = [each for each in pins if each.has_authority]
    return _Candidates(
        Offer(users_pins, "pinned", "## Pinned", 1_000, share=0.2),
        Offer(background(pins), "pinned by an agent", "## Pinned by an agent", share=0.05),
        Offer(about, "says what the project is", "## The project", share=0.08),
        Offer(rules, "the user's own rule", "## From the user", share=0.15),
        Offer(background(profile), "part of the profile", "## How this user works", 800, share=0.1),
        Offer(background(procedures), "a procedure", "## Procedures", 500, share=0.15),
        Offer(background(rest), _FACT_REASON, "## Facts and decisions", share=0.22),
    )


def _ranked(ctx: Context, layer: int) -> list[Memory]:
    """Take two for their importance, then one for being new, so that yesterday's choice is told."""
    important = memory_store.most_important(ctx.db, ctx.scope(), layer)
    newest = memory_store.most_recent(ctx.db, ctx.scope(), layer)
    depth = min(ctx.settings.briefing_chars, MAX_CHARS) // (30 if layer == 2 else 100)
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


def _is_overview(memory: Memory) -> bool:
    return OVERVIEW_TAG in memory.tags or bool(re.match(_OVERVIEW, memory.content))


def _warning_lines(messages: Sequence[str], room: int) -> list[str]:
    lines = []
    for warning in messages:
        line = selection.inert(f"Warning: {warning}", _WARNING_CHARS)
        room -= cost(line)
        if room >= 0:
            lines.append(line)
    return lines


# How the last conversation on this branch ended, for the one that takes over from it.


LONGEST_REPLY = 1_200

_LONGEST_REQUEST = 160
_MAX_TODOS, _LONGEST_TODO = 8, 100
_MAX_FILES = 6
_LONGEST_HANDOFF = 3_200
_LOOKED_AT = 3
_TRUNKS = ("main", "master", "trunk", "develop")
_THANKS = re.compile(r"(?i)(?:\w+[,.!]* )?(?:thanks|thank you|thx|cheers|bye)\W*")
_LONGEST_FAREWELL = 120


def _handoff(ctx: Context, audience: Audience) -> Section | None:
    branch, head = (ctx.checkout.branch, ctx.checkout.head) if ctx.checkout else ("", "")
    for last in conversations.latest(ctx.db, ctx.project, branch, _LOOKED_AT):
        exchanges = _without_farewell(conversations.exchanges(ctx.db, last.id))
        files = list(dict.fromkeys(path for each in reversed(exchanges) for path in each.files))
        # A script that only asked something, as for a commit message, left no work to take over.
        if not exchanges or (last.scripted and not (files or last.todos)):
            continue
        moved = bool(last.head and head) and last.head != head
        if audience.knows(exchanges[-1]) or (moved and _is_left_behind(ctx, last)):
            return None
        return _section(ctx, last, exchanges, files, _commits_since(last.head, head))
    return None


def _without_farewell(exchanges: list[Memory]) -> list[Memory]:
    """Leave out a closing "thanks" and its answer, which say nothing of how the work ended."""
    for last in exchanges[-1:]:
        said = last.prompt.removeprefix(USER_LABEL)
        if _THANKS.fullmatch(said) and len(last.reply) <= _LONGEST_FAREWELL:
            return exchanges[:-1]
    return exchanges


def _is_left_behind(ctx: Context, last: Conversation) -> bool:
    """Tell whether work has gone on elsewhere since. All new work starts from the trunk."""
    finished = last.branch in _TRUNKS and not last.todos
    return finished and conversations.count_since(ctx.db, last.project, last.ended_at) >= _LOOKED_AT


def _commits_since(then: str, now: str) -> str:
    if not (then and now):
        return ""
    return "No commits have landed since." if then == now else "Commits have landed since."


def _section(
    ctx: Context, last: Conversation, exchanges: list[Memory], files: list[str], commits: str
) -> Section | None:
    ending = next((each for each in reversed(exchanges) if each.reply), exchanges[-1])
    shown = {each.id for each in visible(ctx, [exchanges[0], ending, exchanges[-1]])}
    if ending.id not in shown:
        return None
    requests = {
        "It began with": exchanges[0],
        "Then the user said": ending,
        "Left unanswered": exchanges[-1],
    }
    said: dict[str, str] = {}
    for label, exchange in requests.items():
        if exchange.id in shown and exchange.prompt and exchange.id not in said:
            request = one_line(exchange.prompt.replace(USER_LABEL, ""), _LONGEST_REQUEST)
            said[exchange.id] = f'{label}: "{request}"'
    unanswered = "" if exchanges[-1] is ending else said.pop(exchanges[-1].id, "")
    todos = [one_line(each, _LONGEST_TODO) for each in last.todos.values()]
    reply = trimmed(" ".join(ending.reply.split()), LONGEST_REPLY)
    parts = [
        *said.values(),
        f"Its last reply: {reply}" if reply else "It got no reply.",
        unanswered,
        _listed("Open to-dos", todos, _MAX_TODOS, "; "),
        _listed("Files changed", files, _MAX_FILES, ", "),
        commits,
    ]
    place = f" on branch {selection.inert(last.branch, 100)}" if last.branch else " here"
    line = selection.line_of(
        ending,
        _LONGEST_HANDOFF,
        f"the last conversation{place}",
        text=" | ".join(filter(None, parts)),
    )
    whole = len(ending.reply) <= LONGEST_REPLY and len(ending.prompt) <= _LONGEST_REQUEST
    return Section(f"## How the last conversation{place} ended", [line._replace(whole=whole)])


def _listed(label: str, items: list[str], most: int, joint: str) -> str:
    more = f" and {len(items) - most} more" if len(items) > most else ""
    return f"{label}: {joint.join(items[:most])}{more}" if items else ""
