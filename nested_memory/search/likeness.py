"""Find the memories that resemble a text, for distillation and for `memory_add`."""

from collections import Counter
from collections.abc import Iterable

from nested_memory.context import Context
from nested_memory.model import Memory
from nested_memory.search import candidates, query_terms, scoring
from nested_memory.search.query_terms import QueryTerm, QueryTerms
from nested_memory.store import index
from nested_memory.store.index import Filter, Postings
from nested_memory.text import changes, english
from nested_memory.text import terms as text

OUTDATES_FROM = 0.55
"""The share of their words that two memories have in common if they speak of the same thing."""

_MAX_TERMS = 200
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
        shares = query_terms.emphasis(text)
        counts = index.document_counts(ctx.db, [index.DOCUMENTS, index.TOTAL_LENGTH, *shares])
        total = counts[index.DOCUMENTS]
        each = [
            QueryTerm("word", {term: 1.0}, share * query_terms.idf(counts[term], total))
            for term, share in shares.items()
            if counts.get(term, 0) and postings.matching([term], limit=1)
        ]
        each.sort(key=lambda term: term.weight, reverse=True)
        wanted = QueryTerms(
            each[:_MAX_TERMS], counts, counts.get(index.TOTAL_LENGTH, 0) / total or 1
        )
        found = candidates.find(postings, wanted, limit * 5, budget=50_000)
        evidence = scoring.score(ctx.db, wanted, found)
        best = sorted(found, key=lambda seq: evidence[seq].words, reverse=True)[:limit]
        memories = index.memories(ctx.db, best)
        return [memories[seq] for seq in best]


def outdated_by(ctx: Context, memory: Memory) -> list[Memory]:
    """Return the current memories of the same project that this one may outdate, closest first."""
    found = dict.fromkeys([*_near_copies(ctx, memory), *_naming_what_it_drops(ctx, memory)])
    return list(found)[:_MAX_OUTDATED]


def _naming_what_it_drops(ctx: Context, memory: Memory) -> list[Memory]:
    """Return the facts about what the memory says was given up, unless they say so too."""
    dropped = changes.abandoned(memory.content)
    if not dropped:
        return []
    with ctx.db.snapshot():
        postings = Postings(ctx.db, Filter((memory.project,), layer=2, current=True))
        facts = index.memories(ctx.db, postings.matching(dropped, limit=_POSTINGS_EACH)).values()
    own = _subject(text.terms(memory.content))
    return sorted(
        (each for each in facts if not dropped & changes.abandoned(each.content)),
        key=lambda each: (_overlap(own, _subject(text.terms(each.content))), each.seq),
        reverse=True,
    )


def _near_copies(ctx: Context, memory: Memory) -> list[Memory]:
    """Return the memories that say nearly the same.

    It runs on every add, so it reads a fixed number of postings: the latest of the rarest terms.
    """
    own = _subject(text.terms(memory.content))
    with ctx.db.snapshot():
        counts = index.document_counts(ctx.db, own)
        shared = [term for term in counts if counts[term] > bool(memory.seq)]
        rarest = sorted(shared, key=counts.__getitem__)[:_RAREST_TERMS]
        postings = Postings(ctx.db, Filter((memory.project,), current=True))
        votes = Counter(
            seq for term in rarest for seq in postings.matching([term], limit=_POSTINGS_EACH)
        )
        del votes[memory.seq]
        likely = index.memories(ctx.db, [seq for seq, _ in votes.most_common(_COMPARED)])
    overlaps = {
        seq: _overlap(own, _subject(text.terms(other.content)))
        for seq, other in likely.items()
        if 1 / 4 < len(other.content) / len(memory.content) < 4
    }
    closest = sorted(overlaps, key=lambda seq: (overlaps[seq], seq), reverse=True)
    return [likely[seq] for seq in closest if overlaps[seq] >= OUTDATES_FROM]


def _subject(terms: Iterable[str]) -> set[str]:
    """Return the terms that say what a memory is about, without the numbers that may change."""
    return {
        term
        for term in terms
        if not (text.is_function(term) or term[0].isdigit() or term in english.LIGHT)
    }


def _overlap(a: set[str], b: set[str]) -> float:
    return 2 * len(a & b) / (len(a) + len(b))
