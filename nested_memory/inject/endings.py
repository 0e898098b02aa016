"""Follow a subject through a conversation to where it was settled."""

import re

from nested_memory.context import Context
from nested_memory.inject.audience import believed
from nested_memory.model import Memory
from nested_memory.search import outcomes
from nested_memory.search.outcomes import Match, Weights
from nested_memory.store import conversations, index
from nested_memory.store.memories import position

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


def of_match(ctx: Context, match: Match, about: Weights) -> list[Memory]:
    """Return the exchanges on a subject, up to its outcome. There are none without an outcome."""
    seqs = match.seqs[:_FOLLOWED]
    found, scores = index.memories(ctx.db, seqs), outcomes.score_each(ctx, about, seqs)
    run, best = [found[seq] for seq in seqs], max(scores)
    last = max(at for at, score in enumerate(scores) if score >= _ON_SUBJECT * best)
    near = [at for at, score in enumerate(scores) if score >= _NEAR_SUBJECT * best]
    if sum(len(each.content) for each in run[last + 1 : near[-1] + 1]) < _LAST_WORDS:
        last = near[-1]
    return _settled(ctx, [run[at] for at in near if at <= last], run[last + 1 :])


def of_exchange(ctx: Context, memory: Memory) -> list[Memory]:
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
    standing = list(believed(ctx, run))
    return standing if standing and standing[-1].id == run[-1].id else []


def _is_open(exchange: Memory) -> bool:
    """Tell whether it lacks a reply, or only proposes: it asks, and has changed nothing."""
    return not exchange.reply or ("?" in exchange.reply[-200:] and not exchange.files)


def _turns_back(exchange: Memory) -> bool:
    return bool(re.search(_TURNS_BACK, f"{exchange.prompt[:300]}\n{exchange.reply[:80]}"))
