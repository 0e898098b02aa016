"""Run a search from end to end: terms, candidates, scores, boosts, and what to show for each."""

from collections.abc import Mapping

from nested_memory.context import Context
from nested_memory.model import Memory
from nested_memory.search import candidates, periods, query_terms, scoring, semantic
from nested_memory.search.boosts import Boosts
from nested_memory.search.query import Hit, Query, Results
from nested_memory.search.resolving import Resolver, best_first
from nested_memory.search.scoring import Evidence
from nested_memory.store import index, ties
from nested_memory.store.index import Filter, Postings
from nested_memory.text import terms as text

SEEDS = 30
"""How many candidates are scored, beyond the number of hits asked for."""
LEADS = 10
"""And how many of those bring their neighbours along."""
MEANING = 0.3
"""What the closest memory by embedding gains, as a share of the best score by words."""

_FAINT = 0.1  # Below this share of the best score, a hit must have a word of the query.
_NOTABLE = 0.04  # About what importance and layer will add once the memory is read.
_LONGEST_CJK_WORD = 4
_WIDENINGS = (1, 5, 25)
_SPARE_FINALISTS = 5
_MOST_TIED = 2_000  # A search by file looks at this many of its memories, the newest.


def search(ctx: Context, query: Query) -> Results:
    """Return the memories that best answer the query, best first."""
    within = Filter(
        query.scope, query.layer, query.tags, query.min_importance, query.since, query.until
    )
    with ctx.db.snapshot():
        hits = _Search(ctx, query, within).hits()
        if hits or not index.has_others(ctx.db, query.scope):
            return Results(hits)
        others = _Search(ctx, query, within._replace(scope=None)).hits()
    projects = dict.fromkeys(hit.memory.project for hit in others)
    return Results([], tuple(name for name in projects if name not in (query.scope or ())))


class _Search:
    def __init__(self, ctx: Context, query: Query, within: Filter) -> None:
        self.db, self.query, self.within = ctx.db, query, within
        period = periods.find(query.text, ctx.now(), lambda: index.years(ctx.db))
        self.terms = query_terms.read(ctx.db, query.text, periods.terms(period), period.wording)
        self.boosts = Boosts(query.text, ctx.now())
        self.closeness: dict[int, float] = {}
        if ctx.settings.semantic_model:
            subject = query_terms.without_names(query.text, self.terms)
            self.closeness = semantic.closest(ctx, subject, within)

    def hits(self) -> list[Hit]:
        """Return the best hits, looking further down the candidates while too few are left."""
        resolver = Resolver(self.db, self.query, self.within, self.terms)
        if self.query.files:
            return self._tied_hits(resolver)
        postings = Postings(self.db, self.within)
        widenings = list(_WIDENINGS)
        while widenings:
            hits, exhausted = self._round(postings, resolver, widenings[0])
            if len(hits) >= self.query.limit or exhausted:
                break
            if crowds := resolver.crowds() - postings.skipped:
                postings.skipped |= crowds
            else:
                del widenings[0]
        return hits[: self.query.limit]

    def _round(
        self, postings: Postings, resolver: Resolver, widening: int
    ) -> tuple[list[Hit], bool]:
        """Return the hits among the first candidates, and whether there are no more to read."""
        limit = self.query.limit
        wanted, finalists = (limit + SEEDS) * widening, (limit + _SPARE_FINALISTS) * widening
        seeds = {*candidates.find(postings, self.terms, wanted), *self.closeness}
        leads = 0 if _is_one_word(self.query.text) else (limit + LEADS) * widening
        scored = scoring.score(self.db, self.terms, seeds, leads)
        evidence = {seq: each for seq, each in scored.items() if seq not in postings.skipped}
        self._add_meaning(evidence)
        best = self._finalists(evidence, finalists)
        memories = index.memories(self.db, best).values()
        admitted = filter(self.within.admits, memories)  # A neighbour has passed no filter yet.
        hits = [self._hit(each, evidence[each.seq]) for each in admitted]
        return resolver.resolve(hits, evidence), len(best) < finalists

    def _tied_hits(self, resolver: Resolver) -> list[Hit]:
        """Score the memories that are tied to the query's files, which need no candidates."""
        seqs = ties.under(self.db, self.within.scope, self.query.files, _MOST_TIED)
        tied = list(filter(self.within.admits, index.memories(self.db, seqs).values()))
        if not self.query.text.strip():
            hits = [Hit(each, 0, {}) for each in tied if each.current or self.query.history]
            return sorted(hits, key=best_first)[: self.query.limit]
        evidence = scoring.score(self.db, self.terms, set(seqs))
        self._add_meaning(evidence)
        hits = [self._hit(each, evidence[each.seq]) for each in tied if evidence[each.seq].score()]
        return resolver.resolve(hits, evidence)[: self.query.limit]

    def _add_meaning(self, evidence: Mapping[int, Evidence]) -> None:
        if self.closeness:
            best = max((each.words + each.neighbours for each in evidence.values()), default=0) or 1
            for seq in self.closeness.keys() & evidence.keys():
                evidence[seq].meaning = MEANING * best * self.closeness[seq]

    def _finalists(self, evidence: Mapping[int, Evidence], count: int) -> list[int]:
        """Return the memories worth reading whole, by all that the index can tell."""
        notable = f" {index.NOTABLE} "
        scores = [
            (score * (1 + _NOTABLE * (notable in each.terms)), seq)
            for seq, each in evidence.items()
            if (score := each.score())
        ]
        faint = _FAINT * max(scores, default=(0, 0))[0]
        boosted = [
            (score * (1 + sum(self.boosts.of_terms(evidence[seq].terms).values())), seq)
            for score, seq in sorted(scores, reverse=True)[: count * 3]
            if score >= faint or evidence[seq].words
        ]
        return [seq for _, seq in sorted(boosted, reverse=True)[:count]]

    def _hit(self, memory: Memory, evidence: Evidence) -> Hit:
        shares = self.boosts.of_terms(evidence.terms)
        reasons = evidence.reasons()
        base = sum(reasons.values())
        for reason, share in (*shares.items(), *self.boosts.of_memory(memory)):
            reasons[reason] = base * share
        reasons = {reason: part for reason, part in reasons.items() if part}
        return Hit(memory, sum(reasons.values()), reasons)


def _is_one_word(query: str) -> bool:
    """Return whether the query is one word, for which a memory's neighbours are not wanted."""
    first, *others = text.words(query) or ["-"]
    return not others and not (text.is_cjk(first) and len(first) > _LONGEST_CJK_WORD)
