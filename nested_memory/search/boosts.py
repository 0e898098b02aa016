"""The last look at the best candidates, with the whole memory in hand."""

import re
from collections.abc import Iterator
from datetime import datetime
from itertools import pairwise

from nested_memory.model import Memory
from nested_memory.search import text

# Each is a share of the score so far.
PHRASE = 0.1
EXACT = 0.5
TELLS_WHEN = 0.5
TELLS_OF_EVENT = 0.25
QUESTION = -0.12
STALE = -0.2
IMPORTANCE = 0.08
LAYER = 0.01
RECENCY = 0.02

_RECENCY_HALVED_IN_DAYS = 30
_MAX_PHRASES = 24
_ASKS_WHEN = r"\s*(when|how long|(in |on )?(what|which) (year|month|day|date|time))\b"
_ASKS_OF_PAST = r"\b(did|has|have|had|was|were)\b"
_TELLS_WHEN = (
    r"\b(ago|since|recently|tomorrow|tonight|weekend|(week|month|year)s?|last night|20\d\d|\d:\d\d"
    r"|(yester|to|mon|tues|wednes|thurs|fri|satur|sun)days?|daily|nightly|weekly|monthly)\b"
)
_CODE = r"\w[_./:@=]\w|[a-z][A-Z]|\w[+#]|^[-.$/~]+\w"


class Boosts:
    """What one query rewards."""

    def __init__(self, query: str, now: datetime) -> None:
        self._now = now
        terms = [term for term in text.terms(query) if not text.is_function(term)]
        self._pairs = list(dict.fromkeys(f" {a} {b} " for a, b in pairwise(terms)))[:_MAX_PHRASES]
        chunks = [chunk.strip("\"'`()[],;:?!").rstrip(".") for chunk in query.split()]
        self._code = [chunk for chunk in chunks if re.search(_CODE, chunk)][:_MAX_PHRASES]
        self._whole = " ".join(chunks).casefold()
        self._asks_when = bool(re.match(_ASKS_WHEN, query.lower()))
        self._asks_of_past = bool(re.search(_ASKS_OF_PAST, query.lower()))

    def shares(self, memory: Memory, terms: str) -> Iterator[tuple[str, float]]:
        content = memory.content
        lower = content.casefold()
        if pairs := sum(pair in terms for pair in self._pairs):
            yield "phrase", PHRASE * min(pairs, 2)
        spelt = sum(code in content for code in self._code) / (len(self._code) or 1)
        yield "exact", EXACT * spelt + PHRASE * (self._whole in lower)
        if (self._asks_when or self._asks_of_past) and re.search(_TELLS_WHEN, lower):
            yield "tells when", TELLS_WHEN if self._asks_when else TELLS_OF_EVENT
        if content.endswith("?"):
            yield "question", QUESTION
        if memory.stale:
            yield "stale", STALE
        yield "importance", IMPORTANCE * ((1 if memory.pinned else memory.importance) - 0.5)
        yield "layer", LAYER * (memory.layer - 1)
        days = max((self._now - memory.created_at).total_seconds() / 86_400, 0)
        yield "recency", RECENCY / (1 + days / _RECENCY_HALVED_IN_DAYS)
