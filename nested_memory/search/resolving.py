"""Decide what to show for a match: the memory itself, its current version, or its fact."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from nested_memory.model import Memory
from nested_memory.search import scoring
from nested_memory.search.query import Hit, Query
from nested_memory.search.query_terms import QueryTerms
from nested_memory.search.scoring import Evidence
from nested_memory.store import lineage, overrides, repeats
from nested_memory.store import memories as memory_store
from nested_memory.store.connection import Database
from nested_memory.store.index import Filter
from nested_memory.text import english

SUPERSEDED = -0.3

_CROWD = 5
"""With this many matches that resolve to one memory, the rest of them are not read."""


class Resolver:
    """Resolves the matches of one search, and keeps what it has read for the next round."""

    def __init__(self, db: Database, query: Query, within: Filter, terms: QueryTerms) -> None:
        self._db, self._history, self._within, self._terms = db, query.history, within, terms
        self._overridden = {} if query.history else overrides.hidden(db, query.scope)
        self._latest: dict[str, str] = {}
        self._scores: dict[frozenset[int], Mapping[int, Evidence]] = {}
        self._matches: dict[str, list[int]] = {}
        self._successors: dict[str, Memory] = {}

    def resolve(self, hits: Sequence[Hit], evidence: Mapping[int, Evidence]) -> list[Hit]:
        """Return each memory once, at the best place that any of its matches has earned."""
        if history := [] if self._history else [h.memory.id for h in hits if not h.memory.current]:
            self._latest |= lineage.latest_ids(self._db, history)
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
        if memory.current and memory.layer == 1 and (memory.digested_at or memory.stale):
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
            facts += filter(None, (each.original for each in repeats.of(self._db, note.id)))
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
            common = all(english.common_stems().intersection(term.forms) for term in lacking)
            if fact.score() and common and len(lacking) <= len(held):
                return by_seq[seq]
        return None


def best_first(hit: Hit) -> tuple[float, float, int]:
    """Return a sort key: by score, and among equals the newest first."""
    created_at, seq = memory_store.position(hit.memory)
    return -hit.score, -created_at.timestamp(), -seq
