"""Find what a text is about without being asked: for a prompt, a new memory or distillation."""

import math
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping
from itertools import pairwise

from nested_memory.context import Context
from nested_memory.model import Memory
from nested_memory.search import query, scoring
from nested_memory.search.query import QueryTerm, QueryTerms
from nested_memory.store import index
from nested_memory.store.index import Filter, Postings
from nested_memory.text import comparing, languages
from nested_memory.text import terms as text
from nested_memory.text.display import trimmed

# Automatic recall: the facts and notes that a prompt is plainly about, or none.
#
# A search may return the least bad match, because somebody asked. Here nobody did, so a memory has
# to clear a threshold, which counts words, since BM25 means little in a database of a few memories.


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
MID_CONVERSATION = 3.2
"""What a model learned from conversations is all in the project's words, and later prompts mostly
go on from the turn before. So after the first prompt, such a memory needs this much."""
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
Sieve = Callable[[Iterable[Memory]], Iterable[Memory]]


def relevant(
    ctx: Context, prompt: str, visible: Sieve = iter, *, opening: bool = True
) -> list[Memory]:
    """Return this scope's facts and notes that clear the threshold, best first.

    What is not `visible` does not count as the best, which the others must come near.
    """
    with ctx.db.snapshot():
        scored = _above_threshold(ctx, prompt)
        scored = [e for e in scored if opening or not _is_learned(e[1]) or e[0] >= MID_CONVERSATION]
        scores = {memory.id: score for score, memory in scored}
        found = list(visible(memory for _, memory in scored))
        found.sort(key=lambda each: (scores[each.id], each.importance, each.seq), reverse=True)
        best = [each for each in found if scores[each.id] >= NEAR_BEST * scores[found[0].id]]
        retold = index.retold(ctx.db, [each.id for each in best if each.layer == 2])
    return [each for each in best if each.id not in retold]


def _is_learned(memory: Memory) -> bool:
    return memory.origin == "model" and (memory.times > 0 or memory.layer > 2)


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
    seqs = scoring.find_candidates(postings, wanted, _CANDIDATES)
    if len(seqs) >= _CANDIDATES and not index.first_visible(ctx.db, seqs, 1):
        # Old versions have taken every place. Leaving them out costs a visit to each match.
        seqs = scoring.find_candidates(
            Postings(ctx.db, within._replace(current=True)), wanted, _CANDIDATES
        )
    documents = index.read(ctx.db, seqs)
    shared = {
        seq: _in_common(known, pairs, terms, length) for seq, _, length, terms, _ in documents
    }
    notable = {seq for seq, _, _, terms, _ in documents if f" {index.NOTABLE} " in terms}
    near = [seq for seq in shared if shared[seq] + NAME >= threshold]
    near.sort(key=lambda seq: (shared[seq], seq in notable, seq), reverse=True)
    scored = [
        (shared[memory.seq] + NAME * _names_any(memory, known), memory)
        for memory in index.first_visible(ctx.db, near, _LOOKED_AT)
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
                value *= 1 if term == terms[-1] else query.IDENTIFIER_PART
            if not text.is_function(term):
                worth[term] = max(worth.get(term, 0), value)
    return worth


def _is_everyday(term: str) -> bool:
    return len(term) == 1 or term[0].isdigit() or term in languages.common_stems()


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
    usual = query.idf(total // 25, total)
    idfs = {term: query.idf(counts.get(term, 1), total) / usual for term in worth}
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


# Find the memories that resemble a text, for distillation and for `memory_add`.


_TEXT_READ, _MAX_TEXT_TERMS = 4_000, 200
_SIMILAR_BUDGET = 1_000
_RAREST_TERMS = 5
_POSTINGS_EACH = 50
_COMPARED = 10
_MAX_OUTDATED = 3


def similar(ctx: Context, text: str, *, project: str, layer: int, limit: int) -> list[Memory]:
    """Return this project's and layer's current memories that are most like `text`, best first."""
    with ctx.db.snapshot():
        postings = Postings(ctx.db, Filter((project,), layer, current=True))
        if not postings.size:
            return []
        shares = query.emphasis(trimmed(text, _TEXT_READ))
        counts = index.document_counts(ctx.db, [index.DOCUMENTS, index.TOTAL_LENGTH, *shares])
        total = counts[index.DOCUMENTS]
        each = [
            QueryTerm("word", {term: 1.0}, share * query.idf(counts[term], total))
            for term, share in shares.items()
            # A rare term may be in the text's own note alone, and would only crowd out others.
            if counts.get(term, 0) > _POSTINGS_EACH
            or (counts.get(term) and postings.matching([term], limit=1))
        ]
        each.sort(key=lambda term: term.weight, reverse=True)
        wanted = QueryTerms(
            each[:_MAX_TEXT_TERMS], counts, counts.get(index.TOTAL_LENGTH, 0) / total or 1
        )
        found = scoring.find_candidates(postings, wanted, limit * 5, budget=_SIMILAR_BUDGET)
        evidence = scoring.score(ctx.db, wanted, found)
        best = sorted(found, key=lambda seq: evidence[seq].words, reverse=True)[:limit]
        memories = index.memories(ctx.db, best)
        return [memories[seq] for seq in best]


def outdated_by(ctx: Context, memory: Memory) -> list[Memory]:
    """Return the current memories of the same project that this one may outdate, closest first."""
    found = dict.fromkeys([*near_copies(ctx, memory), *_naming_what_it_drops(ctx, memory)])
    return list(found)[:_MAX_OUTDATED]


def _naming_what_it_drops(ctx: Context, memory: Memory) -> list[Memory]:
    """Return the facts about what the memory says was given up, unless they say so too."""
    dropped = comparing.abandoned(memory.content)
    if not dropped:
        return []
    with ctx.db.snapshot():
        postings = Postings(ctx.db, Filter((memory.project,), layer=2, current=True))
        facts = index.memories(ctx.db, postings.matching(dropped, limit=_POSTINGS_EACH)).values()
    return sorted(
        (each for each in facts if not dropped & comparing.abandoned(each.content)),
        key=lambda each: (comparing.overlap(memory.content, each.content), each.seq),
        reverse=True,
    )


def near_copies(ctx: Context, memory: Memory, layer: int | None = None) -> list[Memory]:
    """Return the memories that say nearly the same.

    It runs on every add, so it reads a fixed number of postings: the latest of the rarest terms.
    """
    own = comparing.subject(trimmed(memory.content, _TEXT_READ))
    with ctx.db.snapshot():
        counts = index.document_counts(ctx.db, own)
        shared = [term for term in counts if counts[term] > bool(memory.seq)]
        rarest = sorted(shared, key=counts.__getitem__)[:_RAREST_TERMS]
        postings = Postings(ctx.db, Filter((memory.project,), layer, current=True))
        votes = Counter(
            seq for term in rarest for seq in postings.matching([term], limit=_POSTINGS_EACH)
        )
        del votes[memory.seq]
        likely = index.memories(ctx.db, [seq for seq, _ in votes.most_common(_COMPARED)])
    alike = [
        other
        for other in likely.values()
        if 1 / 4 < len(other.content) / len(memory.content) < 4
        if comparing.compare(memory.content, other.content) != "unrelated"
    ]
    return sorted(alike, key=lambda e: (-comparing.overlap(memory.content, e.content), -e.seq))
