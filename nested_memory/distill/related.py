"""Find the stored memories that a batch may repeat, outdate or draw on."""

import re
from collections.abc import Collection, Iterator, Sequence
from functools import lru_cache
from itertools import chain, pairwise, zip_longest

from nested_memory.context import Context
from nested_memory.distill.batch import KNOWN_LENGTH
from nested_memory.model import GLOBAL, Memory
from nested_memory.search import similar
from nested_memory.store import memories as memory_store
from nested_memory.text import grammar, terms

MAX_PREFERENCES = 20

_CANDIDATES = 30
_SHORTEST_SUBJECT = 3
_MATCHES = 5
_MAX_SENTENCES = 6
"""A note of up to so many sentences may hold a fact in each."""
_NEWEST = 20
_WEAK = 0.7
"""A match with less than this share of the best one's coverage is not worth its tokens."""
_CLOSE = 0.6
"""From this coverage on, a fact that the model did not see is worth another request."""
_NUMBER = re.compile(r"(?<![\w.-])\d[\d.,]*[a-z]{0,3}\b")
_NEARLY_BEST = 0.9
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
    """Return whether one of the older facts closest to a new one was missing from the request."""
    matches = _matches(ctx, fact.content, fact.project, fact.layer, excluded=new)
    subject = _without_value(fact.content)
    scores = {m.id: _coverage(subject, m.content) for m in matches if not (m.stale or m.guess)}
    threshold = max(_CLOSE, _NEARLY_BEST * max(scores.values(), default=0))
    return any(score >= threshold and each not in seen for each, score in scores.items())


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
    """Return the memories closest to the text's subject, and the closest to its whole wording."""
    subject = _without_value(text)
    found = similar(ctx, subject, project=project, layer=layer, limit=_CANDIDATES)
    scores = {
        each: _coverage(subject, " ".join((each.content[:KNOWN_LENGTH], *each.cues)))
        for each in found
    }
    ranked = sorted(
        (m for m in found if m.id not in excluded), key=scores.__getitem__, reverse=True
    )
    strong = [each for each in ranked if scores[each] >= _WEAK * scores[ranked[0]]]
    whole = similar(ctx, text, project=project, layer=layer, limit=1) if subject != text else found
    alike = [each for each in whole[:1] if each.id not in excluded]
    return list(dict.fromkeys([*strong[:2], *alike, *strong[2:]]))[:_MATCHES]


def _without_value(text: str) -> str:
    """Return the text without what a change most likely changed: its numbers, or its last word.

    The new value is not in the outdated fact, and would draw a search to others that have it.
    """
    if _NUMBER.search(text):
        return _NUMBER.sub(" ", text)
    words = [each for each in terms.words(text) if terms.key_terms(each)]
    return " ".join(words[:-1]) if len(words) > _SHORTEST_SUBJECT else text


def _coverage(text: str, other: str) -> float:
    """Return the share of the text's content words, and pairs of them, that the other has."""
    ours = _features(text[:KNOWN_LENGTH])
    return len(ours & _features(other)) / (len(ours) or 1)


@lru_cache(maxsize=2_000)
def _features(text: str) -> frozenset[str | tuple[str, str]]:
    """Return the text's stems, cut so that "timeout" meets "times out", and their pairs.

    A subject is mostly a phrase, so pairs tell it from the same words elsewhere.
    """
    stems = [each for each in terms.terms(text) if not terms.is_function(each)]
    return frozenset((*stems, *(each[:4] for each in stems), *pairwise(stems)))
