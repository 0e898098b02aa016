"""Find the earlier conversation or commit that a prompt is plainly about.

A subject spreads over several exchanges, so BM25 ranks passages: runs of exchanges of about one
length. The best counts only if it stands well above what the same prompt finds by coincidence.
"""

import math
import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from datetime import datetime
from typing import NamedTuple

from nested_memory.context import Context
from nested_memory.model import Memory
from nested_memory.search import scoring
from nested_memory.search.query import QueryTerm, QueryTerms, idf
from nested_memory.store import conversations, index
from nested_memory.store.index import Filter, Postings
from nested_memory.store.memories import position
from nested_memory.text import languages, terms

_COMMON_WORD = 0.3
_RARE_SPELLING = 0.3
_SATURATION, _LENGTH_PENALTY = 0.8, 0.6  # BM25's k1 and b
_SHORTEST, _USUAL, _LONGEST = 150, 250, 400  # A passage's length, in terms
_SMALL_DATABASE = 200
_MAX_TERMS = 48
_CANDIDATES = 40
_COMPARED = 8
_ON_ONE_SUBJECT = 3
"""So many conversations may share a subject. The next best shows what coincidence scores."""
_URL_PREFIX = r"https?://\S+?/(?=[\w#-]+/?(?:\s|$))"

Weights = Mapping[str, float]
"""What each term says about a subject: 1 for a word that only one memory has."""


class Match(NamedTuple):
    """A conversation, or a commit, and how well it answers."""

    score: float
    conversation: str
    seqs: Sequence[int]
    """Its memories, from the first of its best passage to its end."""
    passage: int
    """How many of those make up the passage."""
    shared: Sequence[str]
    """The terms that its best passage shares with the question, weightiest first."""


class Ranking(NamedTuple):
    matches: list[Match]
    weights: Weights

    @property
    def background(self) -> float:
        others = self.matches[_ON_ONE_SUBJECT:]
        return others[0].score if others else 0.0

    def names_code(self, match: Match) -> bool:
        """Tell whether a match has a rare identifier of the question, spelt just so."""
        spelt = (term for term in match.shared if term.startswith(terms.SPELLING_MARK))
        return any(self.weights[term] >= _RARE_SPELLING for term in spelt)

    def coverage(self, match: Match) -> float:
        """Return the share of the question that a match has words for."""
        return sum(self.weights[term] for term in match.shared) / sum(self.weights.values())


def weigh(ctx: Context, question: str) -> dict[str, float]:
    """Weigh the content words of a text by their idf."""
    words = re.sub(_URL_PREFIX, " ", question) if "://" in question else question
    return _by_idf(ctx, {*terms.key_terms(words), *terms.spellings(words)})


def subject(ctx: Context, seqs: Sequence[int], size: int) -> dict[str, float]:
    """Return the terms that best tell these memories from all others."""
    documents = index.read(ctx.db, seqs)
    times = Counter(term for _, _, length, held, _ in documents for term in held.split()[:length])
    weights = _by_idf(ctx, times)
    best = sorted(weights, key=lambda term: -(weights[term] ** 2) * math.sqrt(times[term]))
    return {term: weights[term] for term in best[:size]}


def score_each(ctx: Context, weights: Weights, seqs: Sequence[int]) -> list[float]:
    documents = _read(ctx, weights, seqs)
    return [_bm25(weights, [documents[seq]]) for seq in seqs]


def referring_to(ctx: Context, reference: str) -> list[Memory]:
    """Return the latest exchanges, entries and commits that name a pull request or a ticket."""
    postings = Postings(ctx.db, Filter(ctx.scope(), narrative=True, current=True))
    seqs = postings.matching([index.reference_term(reference)], limit=_CANDIDATES)
    return sorted(index.memories(ctx.db, seqs).values(), key=position, reverse=True)


def rank(ctx: Context, weights: Weights, *, after: datetime | None = None) -> Ranking:
    """Rank this project's conversations and commits, or only those later than `after`."""
    counts = index.document_counts(ctx.db, weights)
    known = {t: weights[t] for t in sorted(counts, key=lambda t: -weights[t])[:_MAX_TERMS]}
    postings = Postings(ctx.db, Filter(ctx.scope(), narrative=True))
    if not (known and postings.size):
        return Ranking([], weights)
    wanted = QueryTerms([QueryTerm("word", {t: 1.0}, w) for t, w in known.items()], counts, 1)
    found = conversations.holding(
        ctx.db, scoring.find_candidates(postings, wanted, _CANDIDATES), after
    )
    documents = _read(ctx, known, list(found))
    best_first = sorted(documents, key=lambda seq: -_bm25(known, [documents[seq]]))
    threads = list(dict.fromkeys(found[seq] or seq for seq in best_first))[:_COMPARED]
    members = {
        key: conversations.seqs(ctx.db, key) if isinstance(key, str) else [key] for key in threads
    }
    unread = [seq for seqs in members.values() for seq in seqs if seq not in documents]
    documents |= _read(ctx, known, unread)
    matches = [
        _best_passage(known, key if isinstance(key, str) else "", {s: documents[s] for s in seqs})
        for key, seqs in members.items()
        if seqs
    ]
    return Ranking(sorted(matches, key=lambda match: (-match.score, -match.seqs[0])), weights)


class _Document(NamedTuple):
    length: int
    times: dict[str, int]


def _read(ctx: Context, terms: Weights, seqs: Sequence[int]) -> dict[int, _Document]:
    spaced = [(term, f" {term} ") for term in terms]
    return {
        seq: _Document(length, {term: held.count(form) for term, form in spaced if form in held})
        for seq, _, length, held, _ in index.read(ctx.db, seqs)
    }


def _best_passage(weights: Weights, conversation: str, documents: dict[int, _Document]) -> Match:
    in_order = list(documents.values())
    passages = {at: _passage(in_order, at) for at, each in enumerate(in_order) if each.times}
    start = max(passages, key=lambda at: _bm25(weights, passages[at]), default=0)
    best = passages.get(start, [])
    held = {term for each in best for term in each.times}
    shared = [term for term in weights if term in held]
    return Match(_bm25(weights, best), conversation, list(documents)[start:], len(best), shared)


def _passage(documents: list[_Document], start: int) -> list[_Document]:
    end, length = start + 1, documents[start].length
    while end < len(documents) and (length := length + documents[end].length) <= _LONGEST:
        end += 1
    return documents[start:end]


def _bm25(weights: Weights, passage: list[_Document]) -> float:
    """Score a passage. This is the hot loop, so it keeps clear of generators."""
    length, times = passage[0] if passage else (0, {})
    for document in passage[1:]:
        length, times = length + document.length, times.copy()
        for term, n in document.times.items():
            times[term] = times.get(term, 0) + n
    penalty = _LENGTH_PENALTY * max(length, _SHORTEST) / _USUAL
    damping = _SATURATION * (1 - _LENGTH_PENALTY + penalty)
    return sum([weights[t] * n * (_SATURATION + 1) / (n + damping) for t, n in times.items()])


def _by_idf(ctx: Context, terms: Collection[str]) -> dict[str, float]:
    counts = index.document_counts(ctx.db, [index.DOCUMENTS, *terms])
    total = max(counts.get(index.DOCUMENTS, 0), _SMALL_DATABASE)
    return {
        term: idf(counts.get(term, 1), total) / math.log(total) * _informative(term)
        for term in sorted(terms)
    }


def _informative(term: str) -> float:
    if term.startswith(terms.SPELLING_MARK):  # Its parts, and their whole, count already.
        return 0.5
    if terms.is_cjk(term):  # Each character is in up to three terms.
        return 0.1 if len(term) == 1 else 0.5
    small = len(term) < 2 or (term.isdigit() and len(term) < 3)
    return _COMMON_WORD if small or term in languages.common_stems() else 1
