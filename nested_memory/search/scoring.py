"""Choose the candidates for a query, and score them."""

import math
from collections.abc import Collection, Iterable
from typing import NamedTuple

from nested_memory.search.query import NAMED, QueryTerms
from nested_memory.store import index
from nested_memory.store.connection import Database
from nested_memory.store.index import NOTABLE, Document, Postings

# Choose the memories that are worth scoring, without reading every match.
#
# Rare terms are read in full, as far as a budget goes. A common term is only looked up among the
# memories that a rare one found, or together with the other common ones.


BUDGET = 3_000
"""Postings read in full in a database of up to 100,000 memories. It grows with the square root."""

COMMON_PROBES = 3
NEGLIGIBLE = 0.2
"""A term with less than this share of the top weight is read only for want of candidates."""

_TIES = 2
"""Up to this many times the places left are filled, if nothing tells them apart."""
_FEW = 1_000
"""So many postings are read faster than those of a filter are."""
_NUDGE = 0.01
_LONGEST_CONJUNCTION = 4


class _Probe(NamedTuple):
    cost: int
    weight: float
    terms: list[str]


def find_candidates(
    postings: Postings, wanted_terms: QueryTerms, wanted: int, budget: float | None = None
) -> list[int]:
    """Return the memories with the best candidate scores, and among equals the last stored."""
    rare, common = _divide(_probes(wanted_terms), postings.size, budget or BUDGET)
    scores: dict[int, float] = {}
    least = NEGLIGIBLE * rare[0].weight if rare else 0
    few = [at for at, each in enumerate(rare) if each.weight >= least and each.cost <= _FEW]
    read = dict(zip(few, postings.matching_each([rare[at].terms for at in few]), strict=True))
    for at, probe in enumerate(rare):
        if probe.weight >= least or len(scores) < wanted:
            _credit(
                scores, read[at] if at in read else postings.matching(probe.terms), probe.weight
            )
    # An old decision must not lose its place to a crowd of newer notes with the same words.
    tie_break = [_Probe(0, _NUDGE, [NOTABLE])] if NOTABLE in wanted_terms.counts else []
    if len(scores) > wanted:
        rare_terms = [term for probe in rare if probe.weight >= least for term in probe.terms]
        weighty = [probe for probe in common if probe.weight >= least]
        for probe in weighty[:COMMON_PROBES] + tie_break:
            _credit(scores, postings.among(scores, probe.terms, rare_terms), probe.weight)
    best = _best(scores, wanted)
    if common:
        best_scores = [scores[seq] for seq in best]
        others = _with_common_terms(postings, common, tie_break, best_scores, wanted)
        best += _best({seq: others[seq] for seq in others.keys() - best}, wanted)
    return best


def _probes(wanted_terms: QueryTerms) -> list[_Probe]:
    """Return one probe for each query term's exact forms, and one for its fallback forms."""
    probes = []
    for query_term in wanted_terms.each:
        # A name multiplies what the other query terms earn.
        weight = query_term.weight + (
            NAMED * wanted_terms.each[0].weight if query_term.kind == "name" else 0
        )
        own = [form for form, strength in query_term.forms.items() if strength == 1]
        others = [form for form, strength in query_term.forms.items() if strength < 1]
        for terms in filter(None, (own, others)):
            cost = sum(wanted_terms.counts[term] for term in terms)
            probes.append(
                _Probe(cost, weight * max(query_term.forms[term] for term in terms), terms)
            )
    return probes


def _divide(probes: list[_Probe], size: int, budget: float) -> tuple[list[_Probe], list[_Probe]]:
    """Split the probes into those to read in full and the rest, each heaviest first."""
    budget *= math.sqrt(max(1, size / 100_000))
    rare, common = [], []
    for probe in sorted(probes, key=lambda probe: probe.weight, reverse=True):
        cost = min(probe.cost, size)
        if cost <= budget:
            budget -= cost
            rare.append(probe)
        else:
            common.append(probe)
    return rare, common


def _with_common_terms(
    postings: Postings,
    common: list[_Probe],
    tie_break: list[_Probe],
    best_scores: list[float],
    wanted: int,
) -> dict[int, float]:
    """Find memories that hold all the common terms, then all but the least, and at last any."""
    found: dict[int, float] = {}
    for kept in range(min(len(common), _LONGEST_CONJUNCTION), -1, -1):
        groups = [probe.terms for probe in common[:kept]]
        weight = sum(probe.weight for probe in common[:kept])
        as_good = len(found) + sum(score >= weight for score in best_scores)
        if as_good >= wanted // 2 and max(len(found), len(best_scores)) >= wanted:
            break
        groups = groups or [[term for probe in common for term in probe.terms]]
        seqs = postings.matching(*groups, limit=wanted * _TIES)
        for probe in tie_break if len(seqs) > wanted else []:
            notable = postings.matching(*groups, probe.terms, limit=wanted)
            found = dict.fromkeys(notable, weight + probe.weight) | found
        found = dict.fromkeys(seqs, weight) | found
    return found


def _best(scores: dict[int, float], wanted: int) -> list[int]:
    if len(scores) <= wanted:
        return list(scores)
    cut = sorted(scores.values())[-wanted]
    in_reach = [seq for seq, score in scores.items() if score >= cut]
    above = [seq for seq in in_reach if scores[seq] > cut]
    tied = sorted(set(in_reach).difference(above), reverse=True)
    return above + tied[: (wanted - len(above)) * _TIES]


def _credit(scores: dict[int, float], seqs: Iterable[int], weight: float) -> None:
    """Add the weight to each memory's score. Most are new, and cost no step of Python."""
    gains = dict.fromkeys(seqs, weight)
    for seq in gains.keys() & scores.keys():
        gains[seq] += scores[seq]
    scores |= gains


# Score documents with BM25, and boost a note for the words of its neighbours.


SATURATION = 0.8  # BM25's k1
LENGTH_PENALTY = 0.4  # BM25's b
ONLY_ASKED = 0.7
"""What a word is worth to a memory that only asks about it."""
ANSWERED = 0.9
"""And what it is worth to the next one, which probably answers."""
NEIGHBOURS = {1: 0.55, 2: 0.55, -1: 0.5, -2: 0.3}
"""What a note's word is worth to the note so many places later in the same conversation."""
NEIGHBOUR_THRESHOLD = 0.1
"""A note whose words earn less than this share of the heaviest query term boosts no neighbour."""
ECHO = 0.2
"""The share of each such offer that counts even for a word that the note already has."""


class Evidence:
    """What one memory has earned."""

    def __init__(self, thread: int, terms: str) -> None:
        self.thread, self.terms = thread, terms
        self.words = self.neighbours = self.date = self.meaning = self.name = 0.0
        self.held: dict[int, float] = {}
        """For each word of the query that the memory itself satisfies, by position: how fully."""
        self.asked: tuple[int, ...] = ()
        """Those of them that occur only in its questions."""

    def score(self) -> float:
        earned = self.words + self.neighbours + self.date + self.meaning
        return earned * (1 + NAMED) + self.name if self.name else earned

    def reasons(self) -> dict[str, float]:
        earned = {part: getattr(self, part) for part in ("words", "neighbours", "date", "meaning")}
        return earned | {"name": self.name and self.score() - sum(earned.values())}


def score(
    db: Database, wanted_terms: QueryTerms, seqs: Collection[int], leads: int = 0
) -> dict[int, Evidence]:
    """Return the evidence for these memories, and for the notes around the best `leads` of them."""
    found = _match(wanted_terms, index.read(db, seqs))
    if leads:
        best = sorted(found, key=lambda seq: found[seq].score(), reverse=True)[:leads]
        around = {seq + step for seq in best if found[seq].thread for step in NEIGHBOURS}
        found |= _match(wanted_terms, index.read(db, around - found.keys()))
        _boost_neighbours(found, [term.weight for term in wanted_terms.each])
    return found


def _match(wanted_terms: QueryTerms, documents: Iterable[Document]) -> dict[int, Evidence]:
    """Score the documents. This is the hot loop: `in` is several times faster than `split`."""
    forms = [
        (f" {form} ", (position, strength, term.kind, term.weight * strength))
        for position, term in enumerate(wanted_terms.each)
        for form, strength in sorted(term.forms.items(), key=lambda form: -form[1])
    ]
    fixed, per_term = 1 - LENGTH_PENALTY, LENGTH_PENALTY / wanted_terms.mean_length
    found = {}
    for seq, thread, length, terms, questions in documents:
        found[seq] = evidence = Evidence(thread, terms)
        for form, meaning in forms:
            if form not in terms:
                continue
            position, strength, kind, worth = meaning
            if kind == "name":
                evidence.name += worth
            elif kind == "date":
                evidence.date = max(evidence.date, worth)
            elif position not in evidence.held:
                evidence.held[position] = strength
                if form in questions:
                    evidence.asked += (position,)
                    worth *= ONLY_ASKED
                times = terms.count(form)
                damping = SATURATION * (fixed + per_term * length)
                evidence.words += worth * times * (SATURATION + 1) / (times + damping)
    return found


def _boost_neighbours(found: dict[int, Evidence], weights: list[float]) -> None:
    """Boost each note, for each query term, by the best that a neighbour has beyond its own."""
    least = NEIGHBOUR_THRESHOLD * weights[0] if weights else 0
    reached: dict[int, dict[int, float]] = {}
    for seq, source in found.items():
        if not source.thread or source.words < least:
            continue
        for step, share in NEIGHBOURS.items():
            target = found.get(seq + step)
            if target is None or target.thread != source.thread:
                continue
            has = reached.get(seq + step) or reached.setdefault(seq + step, target.held.copy())
            for position, strength in source.held.items():
                offer = strength * (ANSWERED if step == 1 and position in source.asked else share)
                gain, echo = offer - has.get(position, 0), ECHO * offer
                if gain > 0:
                    has[position] = offer
                target.neighbours += weights[position] * (gain if gain > echo else echo)
