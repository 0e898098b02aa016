"""Tell how the subject of a prompt ended before: rarely, whole, and with any later word on it."""

import re
from collections.abc import Collection, Mapping
from dataclasses import replace
from datetime import datetime
from typing import NamedTuple

from nested_memory.context import Context
from nested_memory.inject.selection import Audience, Line, Section, describe
from nested_memory.memories.visibility import visible
from nested_memory.model import REPLY_LABEL, Memory
from nested_memory.search import outcomes
from nested_memory.search.outcomes import Match, Ranking, Weights
from nested_memory.store import conversations, index
from nested_memory.store.memories import position
from nested_memory.text.display import trimmed

CONVERSATION_CHARS = 3_600
"""What led to an outcome is told only while the conversation has been told less than this."""

_REASON = "an earlier memory on the prompt's subject"
_SUBJECT_TERMS = 12
_SHORT_EXCHANGE = 600
_DISTINCTIVE = 0.5
_QUOTATION = 12
_CHANGE = (
    r"(?i)\b(?:instead|switch\w*|amend\w*|supersed\w+|no longer|go(?:ing)? with|replac\w+|revert\w*"
    r"|drop\w*|mov(?:e|ed|ing) (?:to|off|away)|from now on|updates? to|correction)\b"
)


class _Threshold(NamedTuple):
    """What a match needs. docs/benchmarks/conversations.md says what these were chosen on."""

    score: float
    coverage: float
    """The share of the prompt that it has words for."""
    margin: float
    """Its score over that of a coincidence."""

    def passes(self, score: float, coverage: float, background: float) -> bool:
        return coverage >= self.coverage and score >= max(self.score, self.margin * background)


_ANY_PROMPT = _Threshold(7, 0.5, 2.5)
_OPENING = _Threshold(3.2, 0.22, 2.2)
_NAMING_CODE = _Threshold(3.2, 0.15, 1.55)
_SHORT_OPENING = _Threshold(0, 0.4, 2.5)
_SHORT_PROMPT = _Threshold(0, 0.6, 4)


def earlier_outcome(
    ctx: Context, audience: Audience, prompt: str, known: Collection[str]
) -> list[Section]:
    """Return the ending of the conversation or commit that the prompt is plainly about."""
    ranking = outcomes.rank(ctx, outcomes.weigh(ctx, prompt))
    if not (ranking.matches and _stands_out(ctx, ranking, opening=not audience.prompts)):
        return []
    best, weights = ranking.matches[0], ranking.weights
    subject = outcomes.subject(ctx, best.seqs[: best.passage], _SUBJECT_TERMS)
    if not (first := _ending_of_match(ctx, best, {**weights, **subject})):
        return []
    room = max(CONVERSATION_CHARS - audience.spent, _SHORT_EXCHANGE)
    if later := _later_word(ctx, ranking, subject, first[-1].created_at):
        newer = excerpts(ctx, later, weights, _REASON, room=room * 2 // 3)
        older = excerpts(ctx, first, weights, _REASON, longest=_LONGEST_OUTCOME // 3)
    else:
        newer, older = [], excerpts(ctx, first, weights, _REASON, room=room)
    retold = index.retold(ctx.db, known)

    def is_news(line: Line) -> bool:
        memory = line.memory
        said_by_a_fact = memory.id in retold and len(memory.content) < _SHORT_EXCHANGE
        # The handoff keeps a long reply's ends, and an excerpt what bears on the prompt.
        again = memory.id in audience.recalled and not line.whole
        return not (audience.knows(memory) or said_by_a_fact or again)

    if not is_news((newer or older)[-1]):
        return []  # What led up to an outcome is nothing without it.
    return [
        Section("## Earlier, on this subject", list(filter(is_news, older))),
        Section("## Later, and so more current", list(filter(is_news, newer))),
    ]


def _stands_out(ctx: Context, ranking: Ranking, *, opening: bool) -> bool:
    """Judge the best match. Later prompts mostly go on from the turn before, so they need more."""
    best, background = ranking.matches[0], ranking.background
    coverage = ranking.coverage(best)
    if coverage > 0.95 and len(ranking.weights) >= _QUOTATION and not _words_raised(ctx, ranking):
        return False  # The prompt was pasted from that reply, so the user has it already.
    bars = [_ANY_PROMPT, _NAMING_CODE if ranking.names_code(best) else _OPENING][: 1 + opening]
    if background and any(bar.passes(best.score, coverage, background) for bar in bars):
        return True
    # With a short prompt or few conversations, scores say little. Then the user must have raised
    # the same subject, which a long reply may only have brushed.
    short = _SHORT_OPENING if opening or not background else _SHORT_PROMPT
    if not any(bar.passes(best.score, coverage, background) for bar in (*bars, short)):
        return False
    words = _words_raised(ctx, ranking)
    return words >= 2 or (words == 1 and coverage >= 0.5 and not background)


def _words_raised(ctx: Context, ranking: Ranking) -> int:
    """Count the prompt's rare words that the user also used in the best match."""
    best = ranking.matches[0]
    raised = _raised(_passage(ctx, best))
    rare = [t for t in best.shared if ranking.weights[t] >= _DISTINCTIVE and not t.isdigit()]
    return sum(_start_of(term) in raised for term in rare)


def _later_word(ctx: Context, ranking: Ranking, subject: Weights, after: datetime) -> list[Memory]:
    """Return the ending of the latest conversation that came back to the same subject."""
    best, about = ranking.matches[0], {**ranking.weights, **subject}
    later = outcomes.rank(ctx, about, after=after).matches
    others = [m for m in later if not m.conversation or m.conversation != best.conversation]
    background = others[2].score if len(others) > 2 else 0
    asked = sum(about[term] for term in best.shared)

    def returns_to_it(match: Match) -> bool:
        again = sum(about[term] for term in best.shared if term in match.shared) / asked
        same = sum(about[term] for term in match.shared if term in subject) / sum(subject.values())
        changes_course = re.search(_CHANGE, _raised(_passage(ctx, match)))
        needed = 0.6 if changes_course else 1.6
        return match.score >= 1.5 * background and max(again / 0.55, same / 0.35) >= needed

    found = [_ending_of_match(ctx, m, about) for m in others[:2] if subject and returns_to_it(m)]
    return max(filter(None, found), key=lambda run: run[-1].created_at, default=[])


def _passage(ctx: Context, match: Match) -> Collection[Memory]:
    return index.memories(ctx.db, match.seqs[: match.passage]).values()


def _raised(passage: Collection[Memory]) -> str:
    """Return what a passage is about: the user's words, with any reply that is to the point."""
    parts = (each.content if len(each.reply) < _SHORT_EXCHANGE else each.prompt for each in passage)
    return (
        "\n".join(parts).casefold()
        or "".join(e.content[:_SHORT_EXCHANGE] for e in passage).casefold()
    )


# Follow a subject through a conversation to where it was settled.


_FOLLOWED = 12
"""A subject is followed over at most so many exchanges."""
_ON_SUBJECT, _NEAR_SUBJECT = 0.4, 0.12
"""Shares of the best exchange's score: to be the outcome, and to be told on the way to it."""
_LAST_WORDS = 900
_TURNS_BACK = (
    r"(?i)\b(?:revert\w*|undo|roll(?:ed)? ?back|go back|worse|slower|broke|scrap|leave it"
    r"|(?:did|does|do)(?:n't| not) (?:work|help)|still (?:fail|break|crash|hang)\w*"
    r"|drop (?:it|that))\b|^User: no\b"
)


def _ending_of_match(ctx: Context, match: Match, about: Weights) -> list[Memory]:
    """Return the exchanges on a subject, up to its outcome. There are none without an outcome."""
    seqs = match.seqs[:_FOLLOWED]
    found, scores = index.memories(ctx.db, seqs), outcomes.score_each(ctx, about, seqs)
    run, best = [found[seq] for seq in seqs], max(scores)
    last = max(at for at, score in enumerate(scores) if score >= _ON_SUBJECT * best)
    near = [at for at, score in enumerate(scores) if score >= _NEAR_SUBJECT * best]
    if sum(len(each.content) for each in run[last + 1 : near[-1] + 1]) < _LAST_WORDS:
        last = near[-1]
    return _settled(ctx, [run[at] for at in near if at <= last], run[last + 1 :])


def ending_of(ctx: Context, memory: Memory) -> list[Memory]:
    """Return an exchange with those after it that bear on its outcome, or a commit alone."""
    whole = conversations.exchanges(ctx.db, memory.conversation) if memory.conversation else []
    later = [each for each in whole if position(each) > position(memory)]
    return _settled(ctx, [memory], later[:_FOLLOWED])


def _settled(ctx: Context, run: list[Memory], rest: list[Memory]) -> list[Memory]:
    """Extend a run while it is undecided or taken back, and cut off requests that got no reply."""
    for following in rest:
        if not (_is_open(run[-1]) or _turns_back(following)):
            break
        run.append(following)
    while run and not run[-1].reply and not (len(run) > 1 and _turns_back(run[-1])):
        run.pop()
    standing: list[Memory] = list(visible(ctx, run))
    return standing if standing and standing[-1].id == run[-1].id else []


def _is_open(exchange: Memory) -> bool:
    """Tell whether it lacks a reply, or only proposes: it asks, and has changed nothing."""
    return not exchange.reply or ("?" in exchange.reply[-200:] and not exchange.files)


def _turns_back(exchange: Memory) -> bool:
    return bool(re.search(_TURNS_BACK, f"{exchange.prompt[:300]}\n{exchange.reply[:80]}"))


# Fit exchanges and commits into the room there is: whole, or else the paragraphs that matter.


_LONGEST_OUTCOME = 2_800
"""An outcome is told whole up to so many characters."""

_SHORTEST = 600
_CAVEAT_CHARS = 300
_MORE = " (Shortened: memory_get has it all.)"
_CONCLUDES = (
    r"\b(?:conclusion|root cause|the cause|bottom line|in short|verdict|decision|i recommend)\b"
)
"""The answer to a question seldom repeats its words."""


def excerpts(
    ctx: Context,
    run: list[Memory],
    weights: Mapping[str, float],
    reason: str,
    *,
    room: int = 0,
    longest: int = _LONGEST_OUTCOME,
) -> list[Line]:
    """Tell a run's outcome, and then within `room` its opening and the rest from the end."""
    outcome = [*[each for each in run if each.reply][-1:], *run[-1:]]
    shown: dict[str, Line] = {}
    for memory in [*outcome, *run[:1], *reversed(run)]:
        limit = max(room, _SHORTEST if shown else longest) if memory in outcome else room
        too_long = len(memory.content) > limit
        may_shorten = memory in outcome or (memory is run[0] and room >= _SHORTEST)
        if memory.id not in shown and (may_shorten or not too_long):
            told = _fitted(memory, weights, limit) if too_long else memory
            line = describe(ctx, told, limit + _CAVEAT_CHARS, reason)
            shown[memory.id] = line._replace(memory=memory, whole=line.whole and not too_long)
            room -= len(line.text)
    return [shown[each.id] for each in run if each.id in shown]


def _start_of(term: str) -> str:
    """Return what the words with this stem start with. Stemming a long text would slow the hook."""
    return term[: max(4, len(term) - 1)]


def _fitted(memory: Memory, weights: Mapping[str, float], room: int) -> Memory:
    """Return the memory with at most `room` characters. Its reply's start and end come first."""
    prompt = trimmed(memory.prompt, room // 4)
    room -= len(prompt) + len(REPLY_LABEL) + len(_MORE)
    paragraphs = [
        trimmed(each, room // 2)
        for each in re.split(r"\n\s*\n|(?<=[.!?]) (?=[A-Z].{600})", memory.reply)
    ]
    starts = {_start_of(term): weight for term, weight in weights.items()}
    lower = [each.casefold() for each in paragraphs]
    worth = [sum(weight for start, weight in starts.items() if start in each) for each in lower]
    most = max(worth) or 1
    worth = [n + most * bool(re.search(_CONCLUDES, e)) for n, e in zip(worth, lower, strict=True)]
    last = len(paragraphs) - 1
    best = sorted(range(last + 1), key=lambda at: (-worth[at], -at))
    kept: set[int] = set()
    for at in (best[0], last, 0, *(each for each in best if worth[each])):
        if at not in kept and len(paragraphs[at]) + len(" … ") <= room:
            kept.add(at)
            room -= len(paragraphs[at]) + len(" … ")
    reply = "".join(
        ("\n" if at - 1 in kept or not at else " … ") + paragraphs[at] for at in sorted(kept)
    )
    label = REPLY_LABEL if memory.content.startswith(REPLY_LABEL, memory.reply_start) else ""
    return replace(memory, content=f"{prompt}\n{label}{reply.lstrip()}{_MORE}".lstrip())
