"""Tell how the subject of a prompt ended before: rarely, whole, and with any later word on it."""

import re
from collections.abc import Collection
from datetime import datetime
from typing import NamedTuple

from nested_memory.context import Context
from nested_memory.inject import endings, excerpts
from nested_memory.inject.audience import Audience
from nested_memory.inject.frame import Line, Section
from nested_memory.model import Memory
from nested_memory.search import outcomes
from nested_memory.search.outcomes import Match, Ranking, Weights
from nested_memory.store import index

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


def for_prompt(
    ctx: Context, audience: Audience, prompt: str, known: Collection[str]
) -> list[Section]:
    """Return the ending of the conversation or commit that the prompt is plainly about."""
    ranking = outcomes.rank(ctx, outcomes.weigh(ctx, prompt))
    if not (ranking.matches and _stands_out(ctx, ranking, opening=not audience.prompts)):
        return []
    best, weights = ranking.matches[0], ranking.weights
    subject = outcomes.subject(ctx, best.seqs[: best.passage], _SUBJECT_TERMS)
    if not (first := endings.of_match(ctx, best, {**weights, **subject})):
        return []
    room = max(CONVERSATION_CHARS - audience.spent, _SHORT_EXCHANGE)
    if later := _later_word(ctx, ranking, subject, first[-1].created_at):
        newer = excerpts.lines(ctx, later, weights, _REASON, room=room * 2 // 3)
        older = excerpts.lines(ctx, first, weights, _REASON, longest=excerpts.LONGEST // 3)
    else:
        newer, older = [], excerpts.lines(ctx, first, weights, _REASON, room=room)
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
    return sum(excerpts.start_of(term) in raised for term in rare)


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

    found = [endings.of_match(ctx, m, about) for m in others[:2] if subject and returns_to_it(m)]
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
