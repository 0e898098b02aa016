"""Automatic recall: the facts and notes that a prompt is plainly about, or none.

A search may return the least bad match, because somebody asked. Here nobody did, so a memory has
to clear a threshold, which counts words, since BM25 means little in a database of a few memories.
"""

import math
import re
from collections.abc import Collection, Iterable, Mapping
from itertools import pairwise

from nested_memory.context import Context
from nested_memory.model import Memory
from nested_memory.search import candidates, query_terms
from nested_memory.search.query_terms import QueryTerm, QueryTerms
from nested_memory.store import index
from nested_memory.store.index import Filter, Postings
from nested_memory.text import english
from nested_memory.text import terms as text

# What a prompt and a memory have in common is measured in content words.
COMMON_WORD = 0.25
"""An everyday word, or a number."""
NAME = 0.7
"""Added, once, if the memory writes a shared word as a name or has it as a tag."""
ADJACENT = 0.35
"""Added for two words that stand together in both."""
ENOUGH = 1.8
"""The threshold in a small database, whatever else the prompt says."""
MOST_OF_PROMPT = 0.5
"""For a short prompt, the threshold is only this share of what it says."""
ONE_WORD = 0.85
"""But never less than this."""
PER_TENFOLD = 0.3
"""Coincidences grow with the database and with the prompt, and so does the threshold."""
NEAR_BEST = 0.55
"""A memory must also reach this share of the best one."""

_NAMES_READ = 1_500
_MAX_TERMS = 24
_CANDIDATES = 30
_LOOKED_AT = 12
_SAMPLE = 30
_SMALL_DATABASE = 100
_LONGEST_HISTORY = 5_000  # No one fact has more versions and notes.
_USUAL_PROMPT = 10
_USUAL_MEMORY = 25
_NAMES = r"(?<=[a-z,] )[A-Z]\w+|\b\w+[A-Z_\d]\w*"


def relevant(ctx: Context, prompt: str, *, exclude: Collection[str], limit: int) -> list[Memory]:
    """Return this scope's facts and notes that clear the threshold, best first."""
    with ctx.db.snapshot():
        scored = _above_threshold(ctx, prompt)
        scored.sort(key=lambda each: (each[0], each[1].importance, each[1].seq), reverse=True)
        # `exclude` applies later: that the best was shown before makes the rest no more relevant.
        best = [memory for score, memory in scored if score >= NEAR_BEST * scored[0][0]]
        told = {*exclude, *index.retold(ctx.db, [*exclude, *(m.id for m in best if m.layer == 2)])}
    return [memory for memory in best if memory.id not in told][:limit]


def _above_threshold(ctx: Context, prompt: str) -> list[tuple[float, Memory]]:
    worth = _worth(prompt)
    counts = index.document_counts(ctx.db, [index.DOCUMENTS, index.NOTABLE, *worth])
    within = Filter(ctx.scope(), narrative=False)
    postings = Postings(ctx.db, within)
    worth = _in_this_database(worth, counts | _without_history(ctx, postings, worth, counts))
    ranked = sorted(worth.keys() & counts, key=lambda term: (-worth[term], term))[:_MAX_TERMS]
    known = {term: worth[term] for term in ranked}
    threshold = _threshold(sum(worth.values()), postings.size)
    if sum(known.values()) * (1 + ADJACENT) + NAME < threshold:
        return []

    in_order = [term for term in text.terms(prompt) if not text.is_function(term)]
    pairs = {f" {a} {b} " for a, b in pairwise(in_order) if a in known and b in known}
    wanted = QueryTerms([QueryTerm("word", {term: 1.0}, known[term]) for term in known], counts, 1)
    seqs = candidates.find(postings, wanted, _CANDIDATES)
    if len(seqs) >= _CANDIDATES and not index.first_standing(ctx.db, seqs, 1):
        # Old versions have taken every place. Leaving them out costs a visit to each match.
        seqs = candidates.find(Postings(ctx.db, within._replace(current=True)), wanted, _CANDIDATES)
    documents = index.read(ctx.db, seqs)
    shared = {
        seq: _in_common(known, pairs, terms, length) for seq, _, length, terms, _ in documents
    }
    notable = {seq for seq, _, _, terms, _ in documents if f" {index.NOTABLE} " in terms}
    near = [seq for seq in shared if shared[seq] + NAME >= threshold]
    near.sort(key=lambda seq: (shared[seq], seq in notable, seq), reverse=True)
    scored = [
        (shared[memory.seq] + NAME * _names_any(memory, known), memory)
        for memory in index.first_standing(ctx.db, near, _LOOKED_AT)
    ]
    return [(score, memory) for score, memory in scored if score >= threshold]


def _worth(prompt: str) -> dict[str, float]:
    """Weigh each term by what it says of the prompt's subject, as far as the language tells."""
    worth: dict[str, float] = {}
    for word, terms in text.terms_by_word(prompt):
        for term in terms:
            if text.is_cjk(word):  # Each character is in up to three terms.
                value = 0.1 if len(term) == 1 else 0.5
            else:
                value = COMMON_WORD if _is_everyday(term) else 1
                value *= 1 if term == terms[-1] else query_terms.IDENTIFIER_PART
            if not text.is_function(term):
                worth[term] = max(worth.get(term, 0), value)
    return worth


def _is_everyday(term: str) -> bool:
    return len(term) == 1 or term[0].isdigit() or term in english.common_stems()


def _without_history(
    ctx: Context, postings: Postings, terms: Iterable[str], counts: Mapping[str, int]
) -> dict[str, int]:
    """Return lower counts for the terms that only one fact's versions and notes make common."""
    many = max(_SAMPLE, counts.get(index.DOCUMENTS, 0) / 10)
    lower = {}
    for term in (each for each in terms if many <= counts.get(each, 0) <= _LONGEST_HISTORY):
        sample = postings.matching([term], limit=_SAMPLE)
        distinct = index.count_distinct(ctx.db, sample)
        if len(sample) == _SAMPLE and distinct <= _SAMPLE / 4:
            lower[term] = max(1, counts[term] * distinct // _SAMPLE)
    return lower


def _in_this_database(worth: Mapping[str, float], counts: Mapping[str, int]) -> dict[str, float]:
    """Scale by idf: a word in one memory of 25 keeps its weight, and a rarer one gains."""
    total = max(counts.get(index.DOCUMENTS, 0), _SMALL_DATABASE)
    usual = query_terms.idf(total // 25, total)
    idfs = {term: query_terms.idf(counts.get(term, 1), total) / usual for term in worth}
    return {term: worth[term] * idf**0.4 for term, idf in idfs.items()}


def _threshold(said: float, memories: int) -> float:
    threshold = min(ENOUGH, max(ONE_WORD, MOST_OF_PROMPT * said))
    chances = max(memories / _SMALL_DATABASE, 1) * max(said / _USUAL_PROMPT, 1) ** 3
    return threshold * (1 + PER_TENFOLD * math.log10(chances))


def _in_common(
    known: Mapping[str, float], pairs: Collection[str], terms: str, length: int
) -> float:
    """Sum the shared words. A long memory shares some with any prompt, so each counts for less."""
    shared = sum(value for term, value in known.items() if f" {term} " in terms)
    shared += ADJACENT * sum(pair in terms for pair in pairs)
    return float(shared / max(length / _USUAL_MEMORY, 1) ** 0.2)


def _names_any(memory: Memory, known: Mapping[str, float]) -> bool:
    """Tell whether a shared word is a name. Stemming is slow, so only likely names are tried."""
    content_words = {term for term, value in known.items() if value >= ONE_WORD}
    starts = tuple(term[:2] for term in content_words)
    names = [*re.findall(_NAMES, memory.content[:_NAMES_READ], re.ASCII), *memory.tags]
    likely = (name for name in names if name.casefold().startswith(starts))
    return any(content_words.intersection(text.terms(name)[-1:]) for name in likely)
