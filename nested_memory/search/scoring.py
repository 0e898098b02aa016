"""Score documents against clues: BM25, in which a note may borrow a word from its neighbours."""

from collections.abc import Collection, Iterable
from typing import NamedTuple

from nested_memory.search.clues import Clues
from nested_memory.store import index
from nested_memory.store.connection import Database
from nested_memory.store.index import Document

SATURATION = 0.8  # BM25's k1
LENGTH_PENALTY = 0.4  # BM25's b
ONLY_ASKED = 0.7
"""What a word is worth to a memory that only asks about it."""
ANSWERED = 0.9
"""And what it is worth to the next one, which probably answers."""
NEIGHBOURS = {-1: 0.55, -2: 0.55, 1: 0.5, 2: 0.3}
"""What a word is worth to a note, by where in the conversation it stands from there."""
ECHO = 0.1
"""The share of that which a note gets if it has the word itself."""
NAMED = 0.75
"""What a memory gains for opening with a name in the query, as a share of what its words earned."""


class Evidence(NamedTuple):
    score: float
    words: float
    neighbours: float
    date: float
    name: float
    held: dict[int, float]
    """For each word clue that the memory itself satisfies, by position: how fully."""
    document: Document

    def reasons(self) -> dict[str, float]:
        return {part: getattr(self, part) for part in ("words", "neighbours", "date", "name")}


class _Match(NamedTuple):
    document: Document
    held: dict[int, float]
    asked: list[int]
    words: float
    date: float
    name: float


def score(db: Database, clues: Clues, seqs: Collection[int], leads: int = 0) -> dict[int, Evidence]:
    """Evidence for these memories, and for the notes around the best `leads` of them."""
    matches = _match(clues, index.read(db, seqs))
    if len(clues.each) > 1:  # Who asks for one word wants the memories that hold it.
        best = sorted(matches.values(), key=_own_score, reverse=True)[:leads]
        around = {m.document.seq + step for m in best if m.document.thread for step in NEIGHBOURS}
        matches |= _match(clues, index.read(db, around - matches.keys()))
    weights = [clue.weight for clue in clues.each]
    found = {}
    for seq, (document, held, _, words, date, name) in matches.items():
        borrowed = 0.0
        if document.thread:
            for clue, strength in _around(document, matches).items():
                lacking = max(strength - held.get(clue, 0), ECHO * strength)
                borrowed += weights[clue] * lacking
        if name:
            name += NAMED * (words + borrowed + date)
        if total := words + borrowed + date + name:
            found[seq] = Evidence(total, words, borrowed, date, name, held, document)
    return found


def _match(clues: Clues, documents: Iterable[Document]) -> dict[int, _Match]:
    """The hot loop of a search. `in` on a string is several times faster than splitting it."""
    forms = [
        (f" {form} ", position, strength, clue.kind, clue.weight)
        for position, clue in enumerate(clues.each)
        for form, strength in sorted(clue.forms.items(), key=lambda form: -form[1])
    ]
    matches = {}
    for document in documents:
        seq, _, length, terms, questions = document
        damping = SATURATION * (1 + LENGTH_PENALTY * (length / clues.mean_length - 1))
        held: dict[int, float] = {}
        asked = []
        words = date = name = 0.0
        for form, clue, strength, kind, weight in [each for each in forms if each[0] in terms]:
            if kind == "date":
                date = max(date, weight * strength)
            elif kind == "name":
                name += weight
            elif clue not in held:
                held[clue] = strength
                times = terms.count(form)
                if form in questions:
                    asked.append(clue)
                    strength *= ONLY_ASKED
                words += weight * strength * times * (SATURATION + 1) / (times + damping)
        matches[seq] = _Match(document, held, asked, words, date, name)
    return matches


def _own_score(match: _Match) -> float:
    return (match.words + match.date) * (1 + NAMED if match.name else 1)


def _around(document: Document, matches: dict[int, _Match]) -> dict[int, float]:
    """For each clue, the most that a neighbour offers."""
    offered: dict[int, float] = {}
    for offset, share in NEIGHBOURS.items():
        other = matches.get(document.seq + offset)
        if other and other.held and other.document.thread == document.thread:
            for clue, strength in other.held.items():
                worth = strength * (ANSWERED if offset == -1 and clue in other.asked else share)
                if worth > offered.get(clue, 0):
                    offered[clue] = worth
    return offered
