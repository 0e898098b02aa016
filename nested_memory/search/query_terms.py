"""Read a query as weighted terms: the words, names and dates to look for."""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Literal, NamedTuple

from nested_memory.search.indexing import LABEL_MARK
from nested_memory.store import index
from nested_memory.store.connection import Database
from nested_memory.text import english
from nested_memory.text import terms as text

# What each is worth, where an ordinary word of the query is worth 1.
LIGHT_WORD = 0.4
IDENTIFIER_PART = 0.6
SPELLING = 0.3
SINGLE_CHARACTER = 0.8
SYNONYM = 0.8
KIN = 0.4
IN_COMPOUND = 0.7
MISSPELT = 0.7
NAME_IN_TEXT = 0.3
DATE = 2.2
DATE_WORD = 0.4
CHOOSING = 0.1

NAMED = 0.75
"""What a memory gains for opening with a name in the query, as a share of what else it earns."""

_MAX_TERMS = 48
_MAX_KIN = 4
_SHORTEST_ROOT = 5  # "Care" is no kin of "career", nor "post" of "postgres".
_LONG_PARTICLES = ("에서", "으로", "에는", "에도", "까지", "부터", "이랑")  # Korean
_WHAT_HAPPENED = "做干发生事决定決何起あっした뭐뭘무슨일했었결정"
_SHORT_HASH = range(7, 13)
_HEX = "0123456789abcdef"
_ASKS_WHY_CHOSEN = (
    r"(?i)\bwhy (?:did |do |have )?(?:we|i) (cho+sen?|pick(?:ed)?|decided?|select(?:ed)?)\b"
)


class QueryTerm(NamedTuple):
    kind: Literal["word", "name", "date"]
    forms: dict[str, float]
    """The terms that satisfy it, and how fully."""
    weight: float


class QueryTerms(NamedTuple):
    each: list[QueryTerm]
    counts: Mapping[str, int]
    """How many memories hold each form."""
    mean_length: float


def idf(count: int, total: int) -> float:
    """Return BM25's inverse document frequency, in the form that stays positive."""
    return math.log(1 + (max(total - count, 0) + 0.5) / (count + 0.5))


def emphasis(query: str) -> dict[str, float]:
    """Return the query's terms with their emphasis. Function words count only on their own."""
    shares: dict[str, float] = {}
    for word, terms in text.terms_by_word(query):
        for term, share in _shares(word, terms):
            shares[term] = max(share, shares.get(term, 0))
    return {term: s for term, s in shares.items() if not text.is_function(term)} or shares


def choosing(query: str) -> str:
    """Return the verb of "why did we choose…?". The decision itself may be in any words."""
    found = re.search(_ASKS_WHY_CHOSEN, query)
    return found[1] if found else ""


def read(db: Database, query: str, days: Mapping[str, float], date_words: str) -> QueryTerms:
    """Return each query term that some memory holds, heaviest first. `periods` explains `days`."""
    shares = emphasis(query) | dict.fromkeys(text.spellings(query), SPELLING)
    for term in shares.keys() & text.terms(date_words):
        shares[term] *= DATE_WORD
    for term in shares.keys() & text.terms(choosing(query)):
        shares[term] *= CHOOSING
    labels = [LABEL_MARK + term for term in _names(query)]
    wanted = [index.DOCUMENTS, index.TOTAL_LENGTH, index.NOTABLE, *shares, *labels, *days]
    counts = index.document_counts(db, wanted)
    total = counts.get(index.DOCUMENTS, 0)

    found: list[QueryTerm] = []
    for term in sorted(shares, key=lambda term: term not in counts)[: 10 * _MAX_TERMS]:
        forms = {term: 1.0} if term in counts else {}
        if len(shares) <= _MAX_TERMS:  # A long query has words enough without guesses.
            forms |= _other_forms(db, term, counts)
        found += _word_terms(term, shares[term], forms, counts)
    busy = {day: strength for day, strength in days.items() if day in counts}
    if busy and (found or not _has_subject(shares)):  # Else all that happened then is beside it.
        found.append(QueryTerm("date", busy, DATE * idf(sum(counts[day] for day in busy), total)))
    found.sort(key=lambda each: each.weight, reverse=True)
    mean_length = counts.get(index.TOTAL_LENGTH, 0) / (total or 1)
    return QueryTerms(found[:_MAX_TERMS], counts, mean_length or 1)


def without_names(query: str, found: QueryTerms) -> str:
    """Strip names from the query, since they make all that a person said seem close to it."""
    names = {form for each in found.each if each.kind == "name" for form in each.forms}
    return " ".join(
        word
        for word in query.split()
        if names.isdisjoint(LABEL_MARK + term for term in text.terms(word))
    )


def _names(query: str) -> set[str]:
    """Return the terms that may name a speaker. In "Fix: a typo", Fix is nobody."""
    capitalised = (terms for word, terms in text.terms_by_word(query) if word[0].isupper())
    return {term for terms in capitalised for term in terms} - english.common_stems()


def _shares(word: str, terms: Sequence[str]) -> Iterator[tuple[str, float]]:
    if text.is_cjk(word):
        for term in terms:
            if len(term) > 1:
                yield term, 1.0
            elif _may_be_a_word(term, word):
                yield term, SINGLE_CHARACTER
        return
    for position, term in enumerate(terms, start=1):
        share = 1.0 if position == len(terms) else IDENTIFIER_PART
        yield term, share * LIGHT_WORD if term in english.LIGHT else share


def _may_be_a_word(sign: str, run: str) -> bool:
    """Return whether the term has a meaning, as Han does. Kana and Hangul only spell sounds."""
    if sign == run:
        return True
    if "가" <= sign <= "힣":
        return sign == run[0] and (len(run) == 2 or run[1:] in _LONG_PARTICLES)
    return len(run) > 2 and not "ぁ" <= sign <= "ー"


def _has_subject(shares: Mapping[str, float]) -> bool:
    """Return whether the query asks for more than what happened."""
    return any(
        share == 1 and not text.is_function(term) and _is_subject(term)
        for term, share in shares.items()
    )


def _is_subject(term: str) -> bool:
    if text.is_cjk(term):  # Any pair with a particle in it may straddle two words.
        return not any(sign in _WHAT_HAPPENED or text.is_particle(sign) for sign in term)
    return term.isascii() and term not in english.common_stems()


def _word_terms(
    term: str, share: float, forms: dict[str, float], counts: Mapping[str, int]
) -> Iterator[QueryTerm]:
    if not forms:
        return
    total = counts[index.DOCUMENTS]
    own = idf(counts.get(term) or max(counts[form] for form in forms), total)
    # A fallback form that is commoner than the word itself proves less.
    forms = {form: s * min(1, idf(counts[form], total) / own) for form, s in forms.items()}
    weight = share * own
    label = LABEL_MARK + term
    if label in counts and counts[label] * 3 >= counts.get(term, 0):
        yield QueryTerm("name", {label: 1.0}, weight * (1 - NAME_IN_TEXT))
        weight *= NAME_IN_TEXT
    yield QueryTerm("word", forms, weight)


def _other_forms(db: Database, term: str, counts: dict[str, int]) -> dict[str, float]:
    """Return stored terms that may mean the same, with how surely, and add to `counts`."""
    guesses: dict[str, float] = {}
    if len(term) >= 4 and term.isalpha() and term not in english.LIGHT:
        longer = index.extensions(db, term, limit=20)
        kin = sorted(filter(str.isalpha, longer), key=longer.__getitem__, reverse=True)[:_MAX_KIN]
        shorter = [term[:end] for end in range(max(_SHORTEST_ROOT, len(term) - 4), len(term))]
        guesses = dict.fromkeys(kin + shorter, KIN) | {text.TAIL_MARK + term: IN_COMPOUND}
        if term not in counts and 5 <= len(term) <= 14 and term.isascii():
            guesses = dict.fromkeys(_respellings(term), MISSPELT) | guesses
    elif "." in term and text.is_number(term):  # 3.11 finds 3.11.7.
        guesses = dict.fromkeys(index.extensions(db, f"{term}.", limit=20), SYNONYM)
    elif _is_hash(term):  # Either side may have cut it short.
        shorter = [term[:end] for end in _SHORT_HASH if end < len(term)]
        guesses = dict.fromkeys([*index.extensions(db, term, _MAX_KIN), *shorter], SYNONYM)
    guesses |= dict.fromkeys(english.SYNONYMS.get(term, ()), SYNONYM)
    found = index.document_counts(db, guesses) if guesses else {}
    counts.update(found)
    return {form: guesses[form] for form in found}


def _is_hash(term: str) -> bool:
    return len(term) >= _SHORT_HASH.start and not term.isdigit() and not term.strip(_HEX)


def _respellings(term: str) -> Iterator[str]:
    """Yield the usual typos: a letter swapped, added or dropped, or the wrong vowel."""
    for at in range(1, len(term) - 1):
        head, letter, tail = term[:at], term[at], term[at + 1 :]
        yield head + tail[0] + letter + tail[1:]
        if len(term) <= 5:  # One letter turns a short word into another: black, block.
            continue
        yield head + tail
        yield from (head + added + letter + tail for added in "aeiouchlnrst" + letter)
        if letter in "aeiou":
            yield from (head + vowel + tail for vowel in "aeiou")
