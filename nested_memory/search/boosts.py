"""What moves a memory up or down once its words are scored."""

import re
from collections.abc import Iterator
from datetime import datetime
from itertools import pairwise

from nested_memory.model import Memory
from nested_memory.search.query_terms import choosing
from nested_memory.store import index
from nested_memory.text import terms as text

# Each is a share of the score so far.
PHRASE = 0.1
EXACT = 0.4
VERBATIM = 0.15
TELLS_WHEN = 0.5
NAMES_SOMETHING = 0.2
QUESTION = -0.12
STALE = -0.2
IMPORTANCE = 0.2
IMPORTANCE_OF_A_DECISION = 1.0
LAYER = 0.01
RECENCY = 0.02

_RECENCY_HALVED_IN_DAYS = 30
_MAX_PHRASES = 24
_ASKS_WHEN = r"\s*(when|how long|(in |on )?(what|which) (year|month|day|date|time))\b"
_ASKS_WHICH = r"\b(what|which|who|where)\b"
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
        self._asks_which = bool(re.search(_ASKS_WHICH, query.lower()))
        self._asks_when = bool(re.match(_ASKS_WHEN, query.lower()))
        self._importance = IMPORTANCE_OF_A_DECISION if choosing(query) else IMPORTANCE

    def of_terms(self, terms: str) -> dict[str, float]:
        """Return the boosts that a document's terms alone can tell."""
        shares = {}
        if pairs := [pair for pair in self._pairs if pair in terms]:
            shares["phrase"] = PHRASE * min(len(pairs), 2)
        if self._asks_when and f" {index.TELLS_WHEN} " in terms:
            shares["tells when"] = TELLS_WHEN
        if self._asks_which and f" {index.NAMES_SOMETHING} " in terms:
            shares["names something"] = NAMES_SOMETHING
        if f" {index.QUESTION} " in terms:
            shares["question"] = QUESTION
        return shares

    def of_memory(self, memory: Memory) -> Iterator[tuple[str, float]]:
        spelt = sum(code in memory.content for code in self._code) / (len(self._code) or 1)
        yield "exact", EXACT * spelt + VERBATIM * (self._whole in memory.content.casefold())
        if memory.stale:
            yield "stale", STALE
        yield "importance", self._importance * ((1 if memory.pinned else memory.importance) - 0.5)
        yield "layer", LAYER * (memory.layer - 1)
        days = max((self._now - memory.created_at).total_seconds() / 86_400, 0)
        yield "recency", RECENCY / (1 + days / _RECENCY_HALVED_IN_DAYS)
