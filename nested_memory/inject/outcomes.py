"""Tell how earlier work ended, when a prompt returns to it, and not what was tried on the way."""

import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from datetime import datetime
from typing import NamedTuple

from nested_memory.context import Context
from nested_memory.inject import handoff
from nested_memory.inject.selection import Audience, Line, Section, describe
from nested_memory.memories import journal
from nested_memory.memories.journal import Entry
from nested_memory.memories.visibility import Seen, visible
from nested_memory.model import Memory
from nested_memory.repository.projects import last_part
from nested_memory.search import outcomes
from nested_memory.search.outcomes import Match, Ranking, Weights
from nested_memory.store import conversations, index
from nested_memory.text import comparing, terms
from nested_memory.text.display import one_line, trimmed, without_layout

_REASON = "earlier work on the prompt's subject"
_SUBJECT_TERMS = 12
_SHORT_EXCHANGE = 600
_DISTINCTIVE = 0.5
_QUOTATION, _FRAGMENT = 12, 45
_RECENT = (1.6, 1.3, 1.2, 1.15)
"""People often go on with one of their last conversations, so those count for more."""
_LONGEST_OUTCOME, _LONGEST_PLAN, _LONGEST_COMMIT = 1_000, 900, 2_800
_USERS_WORDS, _LONGEST_PROMPT, _ON_THE_WAY = 600, 350, 560


class _Threshold(NamedTuple):
    """What a match needs. docs/benchmarks.md says what these were chosen on."""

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
_GOING_ON = _Threshold(2.0, 0.3, 1.55)
_SHORT_OPENING = _Threshold(0, 0.4, 2.5)
_SHORT_PROMPT = _Threshold(0, 0.6, 4)


def earlier_outcome(
    ctx: Context, audience: Audience, prompt: str, known: Collection[str]
) -> list[Section]:
    """Return how the conversation or commit ended that the prompt is plainly about."""
    weights = outcomes.weigh(ctx, prompt)
    best = _referred_to(ctx, audience, prompt) or _matching(ctx, audience, prompt, weights)
    lines = list(_up_to_date(ctx, best, weights)) if best else []
    retold = index.retold(ctx.db, known)

    def is_news(line: Line) -> bool:
        memory = line.memory
        said_by_a_fact = memory.id in retold and len(memory.content) < _SHORT_EXCHANGE
        return not (audience.knows(memory) or said_by_a_fact or memory.id in audience.recalled)

    # An earlier word is nothing without the last.
    news = list(filter(is_news, lines)) if lines and is_news(lines[-1]) else []
    return [
        Section(
            "## Earlier work on this, as it stood then" + ", the latest last" * bool(news[1:]), news
        )
    ]


def about(ctx: Context, memory: Memory, weights: Weights, reason: str) -> list[Line]:
    """Return how the work ended of which a memory is a part."""
    seqs = conversations.seqs(ctx.db, memory.conversation) or [memory.seq]
    match = Match(0, memory.conversation, seqs[seqs.index(memory.seq) :], 1, list(weights))
    return [each._replace(reason=reason) for each in _up_to_date(ctx, match, weights)]


# Find the work that a prompt returns to.


def _referred_to(ctx: Context, audience: Audience, prompt: str) -> Match | None:
    """Return the last conversation that opened, or was asked about, a pull request or a ticket."""
    for reference in _references(ctx, prompt)[:3]:
        holders = outcomes.referring_to(ctx, reference)
        if any(each.conversation == audience.conversation for each in holders):
            continue
        for each in holders:
            said = each.content if each.kind == "entry" else each.prompt + each.reply[:200]
            said *= len(reference) > len("#1")  # "Issue 1" is mostly the first of a list.
            if each.conversation and reference in _references(ctx, " ".join([said, *each.made])):
                seqs = conversations.seqs(ctx.db, each.conversation)
                first = min(
                    seqs.index(e.seq) for e in holders if e.conversation == each.conversation
                )
                return Match(0, each.conversation, seqs[first:], 1, [])
    return None


def _references(ctx: Context, text: str) -> list[str]:
    """Return what a text refers to, but for the pages of other repositories."""
    own = f"/{last_part(ctx.project)}/"
    return terms.references(
        re.sub(r"https?://\S+", lambda url: url[0] * (own in url[0].lower()), text)
    )


def _matching(ctx: Context, audience: Audience, prompt: str, weights: Weights) -> Match | None:
    ranking = outcomes.rank(ctx, weights)
    opening = not audience.prompts
    if opening and (match := _going_on(ctx, ranking)):
        return match
    stands_out = ranking.matches and _stands_out(ctx, ranking, opening=opening)
    return ranking.matches[0] if stands_out else None


def _going_on(ctx: Context, ranking: Ranking) -> Match | None:
    """Return one of the last conversations, if a new one opens with its subject."""
    people = (e.id for e in conversations.latest(ctx.db, (ctx.project,)) if not e.scripted)
    favour = dict(zip(people, _RECENT, strict=False))
    best = max(ranking.matches, key=lambda e: e.score * favour.get(e.conversation, 1), default=None)
    if not (best and best.conversation in favour and ranking.background):
        return None
    score, coverage = best.score * favour[best.conversation], ranking.coverage(best)
    if _words_raised(ctx, ranking, best) >= 2:  # A pasted log leaves little of a prompt covered.
        coverage = 1
    return best if _GOING_ON.passes(score, coverage, ranking.background) else None


def _stands_out(ctx: Context, ranking: Ranking, *, opening: bool) -> bool:
    """Judge the best match. Later prompts mostly go on from the turn before, so they need more."""
    best, background = ranking.matches[0], ranking.background
    coverage = ranking.coverage(best)
    is_long = len(ranking.weights) >= _QUOTATION
    if coverage > 0.95 and is_long and not _words_raised(ctx, ranking, best):
        return False  # The prompt was pasted from that reply, so the user has it already.
    bars = [_ANY_PROMPT, _NAMING_CODE if ranking.names_code(best) else _OPENING][: 1 + opening]
    if background and any(bar.passes(best.score, coverage, background) for bar in bars):
        return True
    # With a short prompt or few conversations, scores say little. Then the user must have raised
    # the same subject, which a long reply may only have brushed.
    short = _SHORT_OPENING if opening or not background else _SHORT_PROMPT
    if not any(bar.passes(best.score, coverage, background) for bar in (*bars, short)):
        return False
    words = _words_raised(ctx, ranking, best)
    is_all_of_it = len(ranking.weights) == 1 and not ranking.names_code(best)  # As in "commit".
    return words >= 2 or (words == 1 and coverage >= 0.5 and not (background or is_all_of_it))


def _words_raised(ctx: Context, ranking: Ranking, match: Match) -> int:
    """Count the prompt's rare words that the user, or a reply that is to the point, also used."""
    passage = index.memories(ctx.db, match.seqs[: match.passage]).values()
    parts = (each.content if len(each.reply) < _SHORT_EXCHANGE else each.prompt for each in passage)
    raised = "\n".join(parts).strip() or "".join(e.content[:_SHORT_EXCHANGE] for e in passage)
    rare = [t for t in match.shared if ranking.weights[t] >= _DISTINCTIVE and not t.isdigit()]
    return sum(_start_of(term) in raised.casefold() for term in rare)


# Follow the subject to where it was settled: through its conversation, and through later ones.


SHORT_CONVERSATION = 12
"""One of up to so many exchanges tends to keep to its subject."""
_ON_SUBJECT, _NEAR_SUBJECT = 0.5, 0.15
"""Shares of the best exchange's score: to be on the subject, and to be a result on it."""
_ASKED_AGAIN, _SAME_SUBJECT = 0.65, 0.45
"""What a later conversation must share of the prompt's words, or of the subject's."""


def _up_to_date(ctx: Context, match: Match, weights: Weights) -> Iterator[Line]:
    """Yield how the match ended, and then how the last conversation to return to it did."""
    subject = outcomes.subject(ctx, match.seqs[: match.passage], _SUBJECT_TERMS)
    both, entry = {**weights, **subject}, _entry_of(ctx, match)
    first = _ending(ctx, match, entry, both)
    if not first:
        return
    later = _returning(ctx, match, both, subject, first.memory.created_at)
    last = later and _ending(ctx, later, _entry_of(ctx, later), both)
    # Where unfinished work was taken up again, how it stood before is a dead end.
    if not (last and entry and entry.left_work and entry.conversation.acted):
        yield first
    yield from filter(None, [last])


def _returning(
    ctx: Context, match: Match, both: Weights, subject: Weights, after: datetime
) -> Match | None:
    found = outcomes.rank(ctx, both, after=after).matches
    others = [e for e in found if not e.conversation or e.conversation != match.conversation]
    background = others[2].score if len(others) > 2 else 0

    def share(other: Match, wanted: Collection[str]) -> float:
        return sum(both[t] for t in wanted if t in other.shared) / (
            sum(both[t] for t in wanted) or 1
        )

    def returns(other: Match) -> bool:
        again = share(other, match.shared)
        if again >= _ASKED_AGAIN or share(other, subject) >= _SAME_SUBJECT:
            return other.score >= 1.5 * background
        # A choice is reversed in few of its words, but it is the user who says them.
        raised = other._replace(shared=[each for each in match.shared if each in other.shared])
        is_alone = other.score >= 3 * background and again >= _ASKED_AGAIN / 2
        return is_alone and _words_raised(ctx, Ranking([], both), raised) > 0

    same = filter(returns, others[:2])
    return max(same, key=lambda each: each.seqs[0], default=None)


def _entry_of(ctx: Context, match: Match) -> Entry | None:
    [first] = index.memories(ctx.db, match.seqs[:1]).values()
    conversation = conversations.get(ctx.db, match.conversation, first.project)
    return journal.read(ctx, conversation) if conversation else None


def _ending(ctx: Context, match: Match, entry: Entry | None, weights: Weights) -> Line | None:
    """Return the line for a match, or None if it has no outcome that may be told."""
    if not entry:
        found = visible(ctx, index.memories(ctx.db, match.seqs[:1]).values())
        return next((describe(ctx, each, _LONGEST_COMMIT, _REASON) for each in found), None)
    run = _on_subject(ctx, [e for e in entry.exchanges if e.seq in match.seqs], weights)
    plan = _excerpt(entry.plan, weights, _LONGEST_PLAN)
    if entry.summary and (not run or _worth(entry.outcome, weights)):
        line = handoff.line_of(entry, _REASON, plan=plan if entry.next else "")
        return None if entry.source.hidden else line
    ending = journal.ending_of(run) if run else []
    if not (ending and ending[0].reply) or any(each.hidden for each in ending):
        return None
    shown = [each for each in run if not each.hidden and each.seq <= ending[0].seq]
    earlier = [e for e in entry.exchanges if e.seq < ending[0].seq and not e.hidden]
    paragraphs = _paragraphs(
        "\n\n".join(e.reply for e in earlier if _stood(e, entry)), _ON_THE_WAY // 2
    )
    settled = [
        each for each in paragraphs if len(each) > _FRAGMENT and not each.endswith(("?", ":"))
    ]
    parts = {
        "Goal": ""
        if not shown or entry.goal[:50] in shown[0].typed
        else one_line(entry.goal, _LONGEST_PROMPT // 2),
        "The user said": _users_words(shown, weights),
        "Plan that was approved": plan if _worth(plan, weights) else "",
        "On the way": _joined(settled, _best_first(settled, weights), _ON_THE_WAY),
        "Outcome": _excerpt(journal.retold(ending), weights, _LONGEST_OUTCOME),
    }
    if ending[0] is not entry.ending[0]:
        parts["The conversation ended with"] = one_line(
            without_layout(entry.outcome), _LONGEST_PROMPT // 2
        )
    if journal.is_unfinished(ctx, entry):
        parts |= handoff.progress(entry)
    files = sorted(entry.files, key=lambda path: -_worth(path, weights))
    return handoff.labelled(ending[0], _REASON, parts | handoff.pointers(entry, files))


def _stood(exchange: Seen, entry: Entry) -> bool:
    """Tell whether a reply was no mere attempt: it was committed, or is a report amid the work."""
    is_report = (
        len(exchange.reply) > _SHORT_EXCHANGE and not exchange.changed and entry.conversation.acted
    )
    return bool(exchange.commits or is_report)


def _on_subject(ctx: Context, exchanges: Sequence[Seen], weights: Weights) -> Sequence[Seen]:
    """Return the exchanges from the first up to the last result on its subject."""
    scores = outcomes.score_each(ctx, weights, [each.seq for each in exchanges])
    best = max(scores, default=0)
    last = max((at for at, score in enumerate(scores) if score >= _ON_SUBJECT * best), default=0)
    is_short = len(exchanges) <= SHORT_CONVERSATION
    for at in range(last + 1, len(exchanges)):
        following = exchanges[at]
        is_rework = any({*following.changed} & {*e.changed} for e in exchanges[: last + 1])
        is_near = scores[at] >= _NEAR_SUBJECT * best
        if (is_rework and at <= last + 2) or (
            is_short and (is_near or (at == last + 1 and _goes_on(following, exchanges[:at])))
        ):
            last = at
    return exchanges[: last + 1]


def _goes_on(exchange: Seen, before: Sequence[Seen]) -> bool:
    """Tell whether the user brings up little that is new, and not only to commit the result."""
    if exchange.commands and not exchange.changed:
        return False
    rare = comparing.rare_words(exchange.typed[:_SHORT_EXCHANGE])
    said = " ".join(each.content for each in before).casefold()
    known = sum(_start_of(term) in said for term in rare)
    return len(rare) - known <= 2 + 3 * known


# Fit a long text into a line.


def _users_words(run: Sequence[Memory], weights: Weights) -> str:
    """Quote the request, and the user's last words on it, in which a decision often stands."""
    prompts = [one_line(e.typed, _LONGEST_PROMPT) for e in run if not journal.is_aside(e)]
    quoted = [f'"{each}"' for each in prompts if _worth(each, weights)]
    while sum(map(len, quoted)) > _USERS_WORDS and quoted[2:]:
        del quoted[1]
    return "; ".join(quoted)


def _excerpt(text: str, weights: Weights, room: int) -> str:
    """Return a text whole, or else its start, its end and what is most on the subject."""
    if len(whole := without_layout(text)) <= room:
        return whole
    paragraphs = _paragraphs(text, room // 2)
    best = _best_first(paragraphs, weights)
    wanted = [*best[:1], len(paragraphs) - 1, 0, *best]
    return f"{_joined(paragraphs, wanted, room)} (memory_get has it all)"


def _paragraphs(text: str, longest: int) -> list[str]:
    parts = re.split(r"\n\s*\n|\n(?=[#|*-]|\d+\. )|(?<=[.!?]) (?=[A-Z].{600})", text)
    return [trimmed(each, longest) for each in map(without_layout, parts) if each]


def _best_first(paragraphs: Sequence[str], weights: Weights) -> list[int]:
    """Return the positions of the paragraphs that have any of the subject's words."""
    worth = {at: _worth(each, weights) for at, each in enumerate(paragraphs)}
    return sorted(filter(worth.get, worth), key=lambda at: (-worth[at], -at))


def _joined(paragraphs: Sequence[str], wanted: Iterable[int], room: int) -> str:
    kept: set[int] = set()
    for at in wanted:
        if at not in kept and len(paragraphs[at]) < room:
            kept.add(at)
            room -= len(paragraphs[at]) + len(" … ")
    joined = "".join((" " if at - 1 in kept else " … ") + paragraphs[at] for at in sorted(kept))
    return joined.removeprefix(" … ")


def _worth(text: str, weights: Weights) -> float:
    lower = text.casefold()
    return sum(weight for term, weight in weights.items() if _start_of(term) in lower)


def _start_of(term: str) -> str:
    """Return what the words with this stem start with. Stemming a long text would slow the hook."""
    return term[: max(4, len(term) - 1)]
