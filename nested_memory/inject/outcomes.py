"""Tell how the subject of a prompt ended before: rarely, whole, and with any later word on it."""

import re
from collections.abc import Collection, Sequence
from datetime import datetime

from nested_memory.context import Context
from nested_memory.inject import excerpts
from nested_memory.inject.audience import Audience, believed, describe
from nested_memory.inject.frame import Line, Section
from nested_memory.model import Memory
from nested_memory.search import outcomes
from nested_memory.search.outcomes import Match, Ranking, Weights
from nested_memory.store import conversations, index
from nested_memory.store.memories import position

LONGEST = 2_800
"""An outcome is told whole up to so many characters."""
CONVERSATION_CHARS = 3_600
"""What led to an outcome is told only while the conversation has been told less than this."""

_REASON = "an earlier word on the prompt's subject"
_FOLLOWED = 12
"""A subject is followed over at most so many exchanges."""
_ON_SUBJECT = 0.25
_SUBJECT_TERMS = 12
_CAVEAT_CHARS = 300
_SHORT_EXCHANGE = 600
_TURNS_BACK = (
    r"(?i)\b(?:revert\w*|undo|roll(?:ed)? ?back|go back|instead|worse|slower|broke\w*|fail\w*"
    r"|(?:did|does|do)(?:n't| not) (?:work|help)|still|wrong|actually|scrap|drop (?:it|that))\b"
    r"|^User: no\b"
)


def for_prompt(
    ctx: Context, audience: Audience, prompt: str, known: Collection[str]
) -> list[Section]:
    """Return the ending of the conversation or commit that the prompt is plainly about."""
    ranking = outcomes.rank(ctx, outcomes.weigh(ctx, prompt))
    if not (ranking.matches and _stands_out(ranking, opening=not audience.prompts)):
        return []
    best = ranking.matches[0]
    subject = outcomes.subject(ctx, best.seqs[: best.passage], _SUBJECT_TERMS)
    if not (first := _ending(ctx, best, {**ranking.weights, **subject})):
        return []
    room = max(CONVERSATION_CHARS - audience.spent, LONGEST // 3)
    if later := _later_word(ctx, ranking, subject, first[-1].created_at):
        newer = lines(ctx, later, ranking.weights, room * 2 // 3, _REASON)
        older = lines(ctx, first, ranking.weights, 0, _REASON, longest=LONGEST // 3)
    else:
        newer, older = [], lines(ctx, first, ranking.weights, room, _REASON)
    retold = index.retold(ctx.db, known)

    def is_news(line: Line) -> bool:
        memory = line.memory
        said_by_a_fact = memory.id in retold and len(memory.content) < _SHORT_EXCHANGE
        again = memory.id in audience.told and not line.whole
        return not (audience.knows(memory) or said_by_a_fact or again)

    if not is_news((newer or older)[-1]):
        return []  # What led up to an outcome is nothing without it.
    return [
        Section("## Earlier, on this subject", list(filter(is_news, older))),
        Section("## Later, and so more current", list(filter(is_news, newer))),
    ]


def with_sequel(ctx: Context, memory: Memory) -> list[Memory]:
    """Return an exchange with those after it that bear on its outcome, or a commit alone."""
    whole = conversations.exchanges(ctx.db, memory.conversation) if memory.conversation else []
    later = [each for each in whole if position(each) > position(memory)]
    return _to_outcome(ctx, [memory, *later[:_FOLLOWED]], 0)


def lines(
    ctx: Context,
    run: list[Memory],
    weights: Weights,
    room: int,
    reason: str,
    longest: int = LONGEST,
) -> list[Line]:
    """Tell a run's outcome, and then within `room` its opening and the rest from the end."""
    outcome = [*[each for each in run if each.reply][-1:], *run[-1:]]
    shown: dict[str, Line] = {}
    for memory in [*outcome, *run[:1], *reversed(run)]:
        limit = max(room, _SHORT_EXCHANGE if shown else longest) if memory in outcome else room
        too_long = len(memory.content) > limit
        may_shorten = memory in outcome or (memory is run[0] and room >= _SHORT_EXCHANGE)
        if memory.id not in shown and (may_shorten or not too_long):
            told = excerpts.fitted(memory, weights, limit) if too_long else memory
            line = describe(ctx, told, limit + _CAVEAT_CHARS, reason)
            shown[memory.id] = line._replace(memory=memory, whole=line.whole and not too_long)
            room -= len(line.text)
    return [shown[each.id] for each in run if each.id in shown]


def _stands_out(ranking: Ranking, *, opening: bool) -> bool:
    """Judge the best match. Later prompts mostly go on from the turn before, so they need more."""
    best, background = ranking.matches[0], ranking.background
    coverage = ranking.coverage(best)
    distinctive = sum(ranking.weights[term] >= 0.5 for term in best.shared)
    enough = 0.15 if ranking.names_code(best) else 0.24
    if opening and best.score >= 3.2 and coverage >= enough and best.score >= 1.55 * background:
        return True
    if best.score >= 7 and coverage >= 0.5 and best.score >= 2.5 * background:
        return True
    # A short prompt has no score to show, but nothing else may have its words.
    alone = best.score >= (2.5 if opening else 5) * background
    return alone and coverage >= (0.4 if distinctive >= 2 else 0.5) and bool(distinctive)


def _ending(ctx: Context, match: Match, about: Weights) -> list[Memory]:
    """Return the exchanges from where the subject came up to its outcome, or none without one."""
    seqs = match.seqs[:_FOLLOWED]
    found, scores = index.memories(ctx.db, seqs), outcomes.score_each(ctx, about, seqs)
    last = max(at for at, score in enumerate(scores) if score >= _ON_SUBJECT * max(scores))
    return _to_outcome(ctx, [found[seq] for seq in seqs], last)


def _to_outcome(ctx: Context, run: list[Memory], last: int) -> list[Memory]:
    """Cut a run of exchanges where its subject, last named at `last`, is settled."""
    while last + 1 < len(run) and _goes_on(run[last], run[last + 1 :]):
        last += 1
    while last >= 0 and not run[last].reply and not _is_a_verdict(run, last):
        last -= 1
    standing = list(believed(ctx, run[: last + 1]))
    return standing if standing and standing[-1].id == run[last].id else []


def _goes_on(exchange: Memory, rest: Sequence[Memory]) -> bool:
    """Tell whether what follows an exchange may change its outcome."""
    undecided = not exchange.reply or "?" in exchange.reply[-200:]
    nearly_over = sum(len(each.content) for each in rest) < LONGEST // 3
    return undecided or nearly_over or bool(re.search(_TURNS_BACK, rest[0].prompt[:300]))


def _is_a_verdict(run: Sequence[Memory], at: int) -> bool:
    """Tell whether unanswered words judge the reply before them, and are no mere request."""
    return at > 0 and bool(run[at - 1].reply)


def _later_word(ctx: Context, ranking: Ranking, subject: Weights, after: datetime) -> list[Memory]:
    """Return the ending of the latest conversation that came back to the same subject."""
    best, about = ranking.matches[0], {**ranking.weights, **subject}
    later = outcomes.rank(ctx, about, after=after).matches
    others = [
        each for each in later if not each.conversation or each.conversation != best.conversation
    ]
    background = others[2].score if len(others) > 2 else 0
    asked = sum(about[term] for term in best.shared)

    def returns_to_it(match: Match) -> bool:
        again = sum(about[term] for term in best.shared if term in match.shared)
        same = sum(about[term] for term in match.shared if term in subject) / sum(subject.values())
        return match.score >= 1.5 * background and (again >= 0.5 * asked or same >= 0.3)

    endings = [
        _ending(ctx, match, about) for match in others[:2] if subject and returns_to_it(match)
    ]
    return max(filter(None, endings), key=lambda run: run[-1].created_at, default=[])
