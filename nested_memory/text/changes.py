"""Tell by its words whether a text still holds a value that was corrected or forgotten."""

import re
from collections.abc import Iterable, Iterator, Set
from functools import lru_cache
from itertools import pairwise

from nested_memory.text import english
from nested_memory.text import terms as text
from nested_memory.text.comparing import wording

_NEGATED = "_not"
_NEGATION = r"(?i)\b(?:not|no|never|cannot|without)\b|[不没別别]"
_SENTENCE_END = r"(?<=[.!?])\s+|(?<=[。！？])|\n"
_CLAUSE_END = rf"{_SENTENCE_END}|[;,；，、(]\s*(?!\d)|\s(?:and|but|also|[-–—])\s"
_NAME = r"`?(\w[\w.+#-]*)`?"
_PROPER_NAME = r"(?<=[\w,] )[A-Z]\w+"
_UNIT = r"(?:m|\w*second|sec|minute|min|hour|hr|day|week|month|year|\w*byte)s\b"
"""These count nothing, since a repeat may shorten them."""
_ABANDONED = rf"""(?ix)
    {_NAME} \s (?:(?:is|are|was|were|has|have|been|got|now) \s)+
        (?:dropped|removed|replaced|retired|deprecated|abandoned|banned|gone|out\b|no\ longer)
    | \b(?:instead\ of | rather\ than | no\ more | (?:no\ longer|stopped|not|don't) \s us\w+
        | (?:dropp|ditch|replac|retir|abandon)(?:ed|es|ing) | away\ from | ,\ not
        | (?:switch|mov|migrat)\w+ \s (?:from|off)
        | (?:an)?statt | au\ lieu\ de | e[nm]\ (?:lugar|vez)\ de | вместо) \s (?:the\s)? {_NAME}
"""

_RESTATED, _RESTATED_WITH_NUMBER = 0.8, 0.6
"""The share of a statement's words that a restatement has. A number is evidence by itself."""
_CLOSE = 0.3
"""The least product of two shares: the subject's words in a sentence, and the sentence's in it."""
_MAX_STATEMENTS = 10
_OTHER_WORDS = 4
"""With this many words of its own, a note says something else, however it is punctuated."""


class Change:
    """The difference between what a memory said and what it says now: nothing, if forgotten."""

    def __init__(self, old: str, new: str | None) -> None:
        before, after = _terms(old), _terms(new or "")
        dropped: Set[str] = before - after
        added: Set[str] = after - before
        if _numbers(dropped) and _numbers(added):
            dropped, added = _numbers(dropped), _numbers(added)
        self._old, self._before = old, before
        self._old_value, self._new_value = _specific(dropped), _specific(added)
        self._names = _terms(" ".join(re.findall(_PROPER_NAME, old)))
        self._subject = before & after - {_NEGATED}
        self._replaces_value = bool(new and dropped)
        self._only_adds = new is not None and wording(old) in wording(new) and not dropped
        self._only_adds &= _NEGATED not in added

    def touches(self, said: str) -> bool:
        """Return whether the text has any word of the old memory."""
        return bool(self._before & _terms(said) - {_NEGATED})

    def outdated_notes(self, notes: Iterable[str]) -> set[str]:
        """Return which of the notes that the old memory was distilled from hold its value."""
        given = set() if self._only_adds else set(notes)
        literal = {each for each in given if self._old_value & _terms(each)}
        # A fact may have the value in other words, or in another language, than its notes.
        return literal or set(filter(self.touches, given)) or (given if len(given) == 1 else set())

    def is_repeated_in(self, said: str, *, related: bool = False) -> bool:
        """Return whether a text gives the old value, and not the new one.

        Less evidence is needed of a text that is known to be `related` to the old memory.
        """
        if self._only_adds or _most_of(self._new_value, _terms(said)):
            return False
        if self._replaces_value:
            return any(self._gives_old_value(each, related) for each in _passages(said))
        return any(
            _restates(passage, statement, related)
            for statement in self._statements()
            for passage in _passages(said)
        )

    def names_old_value(self, said: str) -> bool:
        """Return whether the text has the old value, whatever it says of it."""
        if self._replaces_value:
            return bool(self._old_value & _terms(said))
        return self.is_repeated_in(said, related=True)

    def spares(self, fact: str, new: str) -> bool:
        """Return whether a fact comes from a clause of the old note that the new one still has."""
        words = _terms(fact)
        clause = max(re.split(_CLAUSE_END, self._old), key=lambda each: len(words & _terms(each)))
        kept = wording(clause) in map(wording, re.split(_CLAUSE_END, new))
        return kept and len(words & _terms(clause)) >= 2 and not words & self._old_value

    def index_queries(self) -> list[list[Set[str]]]:
        """Return lists of term groups. An unrelated repeat has a term of each group of one list."""
        if self._replaces_value:
            queries = [[self._old_value - {_NEGATED} or self._subject, self._subject]]
        else:
            queries = [[{term} for term in _required(each)] for each in self._statements()]
        return [groups for groups in queries if groups and all(groups) and not self._only_adds]

    def _gives_old_value(self, passage: Set[str], related: bool) -> bool:
        numbers = _numbers(self._old_value) & passage if _numbers(self._new_value) else set()
        if not (numbers or _most_of(self._old_value, passage)):
            return False
        shared = len(self._subject & passage)
        if related and _NEGATED not in self._old_value and self._new_value:
            return shared > 0 or any(len(each) > 2 for each in numbers)
        if shared <= len(self._subject) / 2:
            return False
        if numbers:
            return any(self._counted(each) <= passage for each in numbers)
        if shared == len(self._subject) or self._old_value & self._names:
            return True
        # A long sentence has a plain word and half of a subject by chance.
        of_passage = len(self._before & passage) / len(passage)
        return of_passage * shared / len(self._subject) >= _CLOSE

    def _counted(self, number: str) -> Set[str]:
        """Return what a small number counts: "6 shards" is not repeated by "6 times"."""
        found = re.search(rf"(?<![\w.,]){re.escape(number)} (?!{_UNIT})([a-z]+s)\b", self._old)
        return _terms(found[1]) & self._subject if found and len(number) <= 2 else set()

    def _statements(self) -> list[frozenset[str]]:
        sentences = [_terms(each) for each in re.split(_SENTENCE_END, self._old)]
        return [each for each in sentences if len(each) > 2][:_MAX_STATEMENTS] or [self._before]


def abandoned(said: str) -> set[str]:
    """Return the terms of what a text says was given up, as in "Prisma was dropped"."""
    names = (name for match in re.finditer(_ABANDONED, said) for name in match.groups() if name)
    return {term for name in names for term in _terms(name)} - english.common_stems() - {_NEGATED}


def says_more(note: str, facts: Iterable[str]) -> bool:
    """Return whether a note says something that none of these facts does."""
    covered = {term for fact in facts for term in _terms(fact)} | {_NEGATED}
    clauses = (_terms(each) - {_NEGATED} for each in re.split(_CLAUSE_END, note))
    return len(_terms(note) - covered) >= _OTHER_WORDS or any(
        len(words - covered) >= 2 and len(words - covered) > len(words & covered)
        for words in clauses
    )


def _restates(passage: Set[str], statement: Set[str], related: bool) -> bool:
    shared, required = len(statement & passage), _required(statement)
    if related:
        return shared >= 2 and _most_of(required, passage)
    share = _RESTATED_WITH_NUMBER if _numbers(statement) else _RESTATED
    return shared >= max(2, share * len(statement)) and required <= passage


def _required(statement: Set[str]) -> Set[str]:
    return _numbers(statement) or _specific(statement - {_NEGATED})


def _most_of(wanted: Set[str], words: Set[str]) -> bool:
    return len(wanted & words) > len(wanted) / 2


def _numbers(words: Set[str]) -> Set[str]:
    return set(filter(text.is_number, words))


def _specific(words: Set[str]) -> Set[str]:
    return words - english.common_stems() or words


def _passages(said: str) -> Iterator[Set[str]]:
    """Yield the terms of each sentence, with those of the question before it if there is one."""
    sentences = [each for each in re.split(_SENTENCE_END, said) if each.strip()]
    for before, sentence in pairwise(["", *sentences]):
        is_answer = before.rstrip().endswith(("?", "？"))
        yield _terms(sentence) | _terms(before) if is_answer else _terms(sentence)


@lru_cache(maxsize=2_000)
def _terms(said: str) -> frozenset[str]:
    """Return the content words, with one term for every kind of negation."""
    affirmed, negations = re.subn(_NEGATION, " ", re.sub(r"\w+n['’]t\b", "not", said))
    return frozenset(
        text.key_terms(affirmed) - english.LIGHT | ({_NEGATED} if negations else set())
    )
