"""Find a clause that repeats one of its source's with the negation flipped.

A negation can be reworded in endless ways: "keep it out of the logs" is "never log it". So two
clauses are compared only if the positive one has no word of its own that could carry the negation.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from nested_memory.text import grammar
from nested_memory.text.grammar import NEGATIONS, Word

_NEGATING_PREFIXES = ("un", "non", "in", "im", "dis", "не")
_NEGATION_FOLLOWS = ("ja", "ko")
_CHOICE = re.compile(r"\b(\w+),? (rather than|instead of|over|not|(?:an)?statt) (\w+)")
_MIN_SHARED = 0.6
"""The share of each clause's words that the other must have."""
_WORDS_PER_EXTRA = 6
"""For so many shared words, the positive clause may have one of its own."""


@dataclass(frozen=True)
class _Statement:
    keys: frozenset[str]
    negation: str
    """The word that makes it negative. Empty if it is positive."""
    head: str
    """The key of the word that the negation applies to."""
    is_order: bool
    is_past: bool
    is_certain: bool
    """False if an earlier negation may reach it, as in "never log, print or mail it"."""


def flipped(text: str, source: str, *, only_orders: bool = False) -> str | None:
    """Return the negation that `text` adds to or drops from a clause of `source`, if any.

    With `only_orders`, look only for a prohibition that has lost its negation.
    """
    language = _common_language(text, source)
    if language is None:
        return None
    if reversed_choice := _reversed_choice(text, source):
        return reversed_choice
    our_words, their_words = grammar.words(text, language), grammar.words(source, language)
    vocabulary = {word.text for word in (*our_words, *their_words) if word.is_content}
    ours, theirs = (list(_statements(each, language, vocabulary)) for each in (text, source))
    for said in ours:
        agreement = max((_overlap(said, each) for each in theirs if _agree(said, each)), default=0)
        for meant in theirs:
            if _agree(said, meant) or _overlap(said, meant) <= agreement:
                continue
            if said.negation and not only_orders and _denies(said, meant, our_words):
                return said.negation
            # What went wrong ("it isn't pinned") may become a rule ("it must be pinned").
            binding = meant.is_order or not (only_orders or said.is_order)
            if meant.negation and binding and _denies(meant, said, their_words):
                return meant.negation
    return None


def _reversed_choice(text: str, source: str) -> str | None:
    """Return the words by which the text says "B rather than A" of a source's "A rather than B"."""
    ours, theirs = (re.findall(_CHOICE, each.lower()) for each in (text, source))
    meant = {(chosen, rejected) for chosen, _, rejected in theirs}
    for chosen, link, rejected in ours:
        if (rejected, chosen) in meant and (chosen, rejected) not in meant:
            return str(link)
    return None


def _common_language(text: str, source: str) -> str | None:
    return next(
        (each for each in grammar.languages(source) if each in grammar.languages(text)), None
    )


def _agree(one: _Statement, other: _Statement) -> bool:
    return bool(one.negation) == bool(other.negation)


def _overlap(one: _Statement, other: _Statement) -> float:
    return len(one.keys & other.keys) / len(one.keys | other.keys)


def _denies(negative: _Statement, positive: _Statement, around_negative: list[Word]) -> bool:
    """Return whether the two say the same but for the negation."""
    shared = negative.keys & positive.keys
    extra = positive.keys - shared - {word.key for word in around_negative}
    return (
        positive.is_certain
        and negative.is_past == positive.is_past
        and negative.head in shared
        and len(shared) >= _MIN_SHARED * max(len(negative.keys), len(positive.keys))
        and len(extra) <= len(shared) // _WORDS_PER_EXTRA
    )


def _statements(text: str, language: str, vocabulary: set[str]) -> Iterator[_Statement]:
    for sentence in grammar.sentences(text):
        if sentence.endswith(("?", "？")):
            continue
        after_negation = False
        for clause in grammar.clauses(sentence, language):
            words = [part for word in clause.words for part in _parts(word, language, vocabulary)]
            after_negation = after_negation and "contrast" not in clause.opener
            if "condition" not in clause.opener and any(word.is_content for word in words):
                statement = _statement(words, language, is_certain=not after_negation)
                after_negation = after_negation or bool(statement.negation)
                yield statement


def _parts(word: Word, language: str, vocabulary: set[str]) -> list[Word]:
    """Split "unsafe" into a negation and "safe", if either text has that word."""
    for prefix in _NEGATING_PREFIXES:
        base = word.text.removeprefix(prefix)
        if word.is_content and base != word.text and len(base) > 3 and base in vocabulary:
            negation = word._replace(roles=frozenset({"against"}))
            return [negation, Word(base, grammar.key(base, language), frozenset())]
    return [word]


def _statement(words: list[Word], language: str, *, is_certain: bool) -> _Statement:
    content = [n for n, word in enumerate(words) if word.is_content]
    negations = [n for n, word in enumerate(words) if word.roles & NEGATIONS]
    kinds = {role for n in negations for role in words[n].roles & NEGATIONS}
    negation = head = ""
    if len(kinds) % 2:
        position = negations[0]
        before, after = [n for n in content if n < position], [n for n in content if n > position]
        nearest = (
            before[-1] if before and (language in _NEGATION_FOLLOWS or not after) else after[0]
        )
        negation, head = words[position].text, words[nearest].key
    commands = bool(negations) and negations[0] < content[0]
    return _Statement(
        keys=frozenset(word.key for word in words if word.is_content or word.is_number),
        negation=negation,
        head=head,
        is_order=commands or any("order" in word.roles for word in words),
        is_past=any("past" in word.roles for word in words),
        is_certain=is_certain,
    )
