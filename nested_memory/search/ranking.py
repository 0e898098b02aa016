"""Run a search from end to end: terms, candidates, scores, boosts, and what to show for each."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime
from itertools import pairwise

from nested_memory.context import Context
from nested_memory.model import Memory
from nested_memory.search import scoring, semantic
from nested_memory.search.query import (
    Hit,
    Query,
    QueryTerms,
    Results,
    choosing,
    find_period,
    period_terms,
    read_terms,
    without_names,
)
from nested_memory.search.scoring import Evidence
from nested_memory.store import anchors, index, lineage
from nested_memory.store import memories as memory_store
from nested_memory.store.connection import Database
from nested_memory.store.index import Filter, Postings
from nested_memory.text import languages
from nested_memory.text import terms as text

# What moves a memory up or down once its words are scored.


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


# Decide what to show for a match: the memory itself, its current version, or its fact.


SUPERSEDED = -0.3

_CROWD = 5
"""With this many matches that resolve to one memory, the rest of them are not read."""


class Resolver:
    """Resolves the matches of one search, and keeps what it has read for the next round."""

    def __init__(self, db: Database, query: Query, within: Filter, terms: QueryTerms) -> None:
        self._db, self._history, self._within, self._terms = db, query.history, within, terms
        self._overridden = {} if query.history else lineage.overridden_in(db, query.scope)
        self._latest: dict[str, str] = {}
        self._distilled: set[str] = set()
        self._scores: dict[frozenset[int], Mapping[int, Evidence]] = {}
        self._matches: dict[str, list[int]] = {}
        self._successors: dict[str, Memory] = {}

    def resolve(self, hits: Sequence[Hit], evidence: Mapping[int, Evidence]) -> list[Hit]:
        """Return each memory once, at the best place that any of its matches has earned."""
        if history := [] if self._history else [h.memory.id for h in hits if not h.memory.current]:
            self._latest |= lineage.latest_ids(self._db, history)
        self._distilled = lineage.with_derived(self._db, [hit.memory.id for hit in hits])
        resolved = [
            (shown, hit.memory.seq)
            for hit in hits
            if (shown := self._resolved(hit, evidence[hit.memory.seq]))
        ]
        best: dict[str, Hit] = {}
        self._matches = defaultdict(list)
        for shown, seq in sorted(resolved, key=lambda pair: best_first(pair[0])):
            best.setdefault(shown.memory.id, shown)
            self._matches[shown.memory.id].append(seq)
        return list(best.values())

    def crowds(self) -> set[int]:
        """Return the versions and notes behind each hit that many matches resolved to."""
        found: set[int] = set()
        for memory_id, (best, *others) in self._matches.items():
            if len(others) + 1 >= _CROWD:
                found |= set(lineage.absorbed(self._db, memory_id)) - {best}
        return found

    def _resolved(self, hit: Hit, evidence: Evidence) -> Hit | None:
        memory, loss = hit.memory, SUPERSEDED * hit.score
        if self._history:
            reasons = {**hit.reasons, "superseded": loss}
            return hit if memory.current else Hit(memory, hit.score + loss, reasons)
        if memory.current and memory.layer == 1 and (memory.id in self._distilled or memory.stale):
            memory = self._fact_for(memory, evidence) or memory
        if not memory.current or memory.id in self._overridden:
            successor = self._successor(memory)
            score = hit.score + loss
            return Hit(successor, score, {"replaces a match": score}) if successor else None
        if memory is hit.memory:
            return hit
        return Hit(memory, hit.score, {"distils a match": hit.score})

    def _successor(self, memory: Memory) -> Memory | None:
        latest_id = self._latest.get(memory.id) or lineage.latest(self._db, memory.id).id
        latest_id = self._overridden.get(latest_id, latest_id)
        if latest_id not in self._successors:
            self._successors[latest_id] = memory_store.find(self._db, latest_id)
        latest = self._successors[latest_id]
        return latest if latest.current and self._within.admits(latest) else None

    def _fact_for(self, note: Memory, evidence: Evidence) -> Memory | None:
        """Return the fact that says what the note does, unless only the note has the query's words.

        For a stale note that may be a superseded fact, which then leads to its correction.
        """
        facts = lineage.derived(self._db, note.id)
        if note.stale:
            facts += filter(None, (each.original for each in lineage.repeats_of(self._db, note.id)))
        else:
            facts = [each for each in facts if each.current]
        by_seq = {each.seq: each for each in facts if self._within.admits(each)}
        if not by_seq:
            return None
        if (seqs := frozenset(by_seq)) not in self._scores:
            self._scores[seqs] = scoring.score(self._db, self._terms, seqs)
        matching = self._scores[seqs]
        in_any = {term for each in matching.values() for term in each.held}
        for seq, fact in sorted(matching.items(), key=lambda item: -item[1].score()):
            held = in_any if note.stale else fact.held.keys()
            lacking = [self._terms.each[term] for term in evidence.held.keys() - held]
            common = all(languages.common_stems().intersection(term.forms) for term in lacking)
            if fact.score() and common and len(lacking) <= len(held):
                return by_seq[seq]
        return None


def best_first(hit: Hit) -> tuple[float, float, int]:
    """Return a sort key: by score, and among equals the newest first."""
    created_at, seq = memory_store.position(hit.memory)
    return -hit.score, -created_at.timestamp(), -seq


# Run a search from end to end.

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
        period = find_period(query.text, ctx.now(), lambda: index.years(ctx.db))
        self.terms = read_terms(ctx.db, query.text, period_terms(period), period.wording)
        self.boosts = Boosts(query.text, ctx.now())
        self.closeness: dict[int, float] = {}
        if ctx.settings.semantic_model:
            subject = without_names(query.text, self.terms)
            self.closeness = semantic.closest(ctx, subject, within)

    def hits(self) -> list[Hit]:
        """Return the best hits, looking further down the candidates while too few are left."""
        resolver = Resolver(self.db, self.query, self.within, self.terms)
        if self.query.files:
            return self._tied_hits(resolver)
        if (self.within.since or self.within.until) and self.query.text.strip() in ("", "*"):
            within = self.within._replace(current=not self.query.history)
            return [Hit(each, 0, {}) for each in index.newest(self.db, within, self.query.limit)]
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
        seeds = {*scoring.find_candidates(postings, self.terms, wanted), *self.closeness}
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
        seqs = anchors.linked_under(self.db, self.within.scope, self.query.files, _MOST_TIED)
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
