"""Find the stored memories that a batch may repeat, outdate or draw on."""

import re
from collections.abc import Collection, Iterator, Sequence
from itertools import chain, zip_longest

from nested_memory.context import Context
from nested_memory.model import GLOBAL, Memory
from nested_memory.search import similar
from nested_memory.store import memories as memory_store
from nested_memory.text import grammar, terms

MAX_PREFERENCES = 20

_CANDIDATES = 15
_MATCHES = 5
_MAX_SENTENCES = 6
"""A note of up to so many sentences may hold a fact in each."""
_NEWEST = 20
_WEAK = 0.5
"""A match with less than this share of the best one's overlap is not worth its tokens."""
_CLOSE = 0.4
"""From this overlap on, a fact that the model did not see is worth another request."""
_FACTS_READ = 2_000
_PREFERENCE = re.compile(
    r"\b(?:prefer\w*|(?:dis)?likes?|hates?|wants?|values|insists?|always|never|bevorzug\w+|préf[eè]r\w+"
    r"|prefier\w+|предпочит\w+)\b|喜欢|偏好|希望|好む|好み|선호",
    re.IGNORECASE,
)


def candidates(ctx: Context, inputs: Sequence[Memory], layer: int) -> Iterator[Memory]:
    """Yield the best match of each statement in the inputs, then each one's second best, and so on.

    The newest memories follow, since a decision may be overturned in words that it does not share.
    """
    project = inputs[0].project
    statements = chain.from_iterable(_statements(each.content) for each in inputs)
    matches = [_matches(ctx, each, project, layer) for each in dict.fromkeys(statements)]
    yield from filter(None, chain.from_iterable(zip_longest(*matches)))
    yield from memory_store.newest(ctx.db, (project,), layer=layer, limit=_NEWEST)


def has_unseen_match(
    ctx: Context, fact: Memory, seen: Collection[str], new: Collection[str]
) -> bool:
    """Return whether the older fact closest to a new one was missing from the model's request."""
    matches = _matches(ctx, fact.content, fact.project, fact.layer, excluded=new)
    closest = next((each for each in matches if not (each.stale or each.guess)), None)
    if closest is None or closest.id in seen:
        return False
    return _overlap(fact.content, closest.content) >= _CLOSE


def preferences(ctx: Context, project: str) -> list[Memory]:
    """Return the facts that say what the user wants, the pinned and important ones first."""
    facts = memory_store.newest(ctx.db, (project, GLOBAL), layer=2, limit=_FACTS_READ)
    wanted = [
        fact
        for fact in facts
        if not (fact.stale or fact.guess)
        if _PREFERENCE.search(" ".join((fact.content, *fact.tags)))
    ]
    wanted.sort(key=lambda fact: (fact.pinned, fact.importance), reverse=True)
    return wanted[:MAX_PREFERENCES]


def _statements(text: str) -> list[str]:
    sentences = grammar.sentences(text)
    return [text, *sentences] if 1 < len(sentences) <= _MAX_SENTENCES else [text]


def _matches(
    ctx: Context, text: str, project: str, layer: int, excluded: Collection[str] = ()
) -> list[Memory]:
    """Return the closest memories, by turns in the order of word overlap and of search.

    Search alone is drawn to a rare word, which in a change is often the new value.
    """
    found = similar(ctx, text, project=project, layer=layer, limit=_CANDIDATES)
    overlaps = {each: _overlap(text, each.content) for each in found if each.id not in excluded}
    by_overlap = sorted(overlaps, key=overlaps.__getitem__, reverse=True)
    ranked = list(dict.fromkeys(chain.from_iterable(zip(by_overlap, overlaps, strict=True))))
    strong = [each for each in ranked[2:] if overlaps[each] >= _WEAK * overlaps[ranked[0]]]
    return [*ranked[:2], *strong][:_MATCHES]


def _overlap(one: str, other: str) -> float:
    """Return the Dice coefficient of the content words. Numbers are what a change changes."""
    ours, theirs = (
        {term for term in terms.key_terms(each) if not term[0].isdigit()} for each in (one, other)
    )
    return 2 * len(ours & theirs) / (len(ours) + len(theirs) or 1)
