"""Choose the memories that are worth scoring, without reading every match.

Rare terms are read in full, as far as a budget goes. A common term is only looked up among the
memories that a rare one found, or together with the other common ones.
"""

import math
from collections.abc import Iterable
from typing import NamedTuple

from nested_memory.search.clues import Clues
from nested_memory.store.index import Postings

BUDGET = 8_000
"""Postings read in full in a database of up to 100,000 memories. It grows with the square root."""

_COMMON_PROBES = 5
_ENOUGH = 200


class _Probe(NamedTuple):
    cost: int
    weight: float
    terms: list[str]


def find(postings: Postings, clues: Clues, budget: float | None = None) -> list[int]:
    """Memories that satisfy a clue, the most promising first, and among equals the last stored."""
    rare, common = _divide(_probes(clues), postings.size, budget or BUDGET)
    promise: dict[int, float] = {}
    for probe in rare:
        _credit(promise, postings.matching(probe.terms), probe.weight)
    leading = common[:_COMMON_PROBES]
    if promise:
        rare_terms = [term for probe in rare for term in probe.terms]
        for probe in leading:
            _credit(promise, postings.matching(probe.terms, rare_terms), probe.weight)
    promise = _with_common_terms(postings, leading, promise) | promise
    if len(promise) < _ENOUGH and len(common) > 1:
        any_common = [term for probe in common for term in probe.terms]
        promise = dict.fromkeys(postings.matching(any_common, limit=_ENOUGH), 0.0) | promise
    return sorted(sorted(promise, reverse=True), key=promise.__getitem__, reverse=True)


def _probes(clues: Clues) -> list[_Probe]:
    """One for each clue's own terms, and one for its stand-ins."""
    probes = []
    for clue in clues.each:
        own = [form for form, strength in clue.forms.items() if strength == 1]
        others = [form for form, strength in clue.forms.items() if strength < 1]
        for terms in filter(None, (own, others)):
            count = sum(clues.counts[term] for term in terms)
            probes.append(_Probe(count, clue.weight * max(clue.forms[t] for t in terms), terms))
    return probes


def _divide(probes: list[_Probe], size: int, budget: float) -> tuple[list[_Probe], list[_Probe]]:
    """Those to read in full and the rest, each with the weightiest first."""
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
    postings: Postings, common: list[_Probe], rivals: dict[int, float]
) -> dict[int, float]:
    """Memories that hold all the common terms, then all but the least, and so on."""
    found: dict[int, float] = {}
    for kept in range(len(common), 0, -1):
        weight = sum(probe.weight for probe in common[:kept])
        if len(found) + sum(rival >= weight for rival in rivals.values()) >= _ENOUGH:
            break
        seqs = postings.matching(*(probe.terms for probe in common[:kept]), limit=_ENOUGH)
        found = dict.fromkeys(seqs, weight) | found
    return found


def _credit(promise: dict[int, float], seqs: Iterable[int], weight: float) -> None:
    credited = dict.fromkeys(seqs, weight)
    for seq in credited.keys() & promise.keys():
        credited[seq] += promise[seq]
    promise.update(credited)
