"""Score documents with BM25, and boost a note for the words of its neighbours."""

from collections.abc import Collection, Iterable

from nested_memory.search.query_terms import NAMED, QueryTerms
from nested_memory.store import index
from nested_memory.store.connection import Database
from nested_memory.store.index import Document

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
