"""Cut what was forgotten out of a text that also says other things."""

import re
from collections.abc import Sequence, Set

from nested_memory.text import english
from nested_memory.text.comparing import wording
from nested_memory.text.terms import key_terms

MARK = "[forgotten]"

_BREAK = r"((?:\n|^)(?:User|Script|Assistant): |(?<=[.!?;])[ \t]+|(?<=[。！？；])|\n)"
_FEWEST_WORDS = 2
"""A shorter text is found in many that never copied it."""


def from_source(source: str, forgotten: Sequence[str]) -> str:
    """Cut what was distilled from this text: the sentences that say it, and its rare words.

    A model rewords, so a sentence need not match. With no word in common, as after a translation,
    there is no telling which part to cut, and all of it goes.
    """
    parts = re.split(_BREAK, source)
    sentences = parts[::2]
    for text in forgotten:
        shared = key_terms(text) & key_terms(source)
        held = [len(shared & key_terms(each)) for each in sentences]
        enough = min(max(held), max(2, len(shared) / 2))
        rare = shared - english.common_stems()
        sentences = [
            MARK if each.strip() and n >= enough else _without_words(each, rare)
            for each, n in zip(sentences, held, strict=True)
        ]
    parts[::2] = sentences
    return "".join(parts)


def from_copy(copy: str, forgotten: Sequence[str]) -> str:
    """Cut the forgotten texts where they stand word for word."""
    for text in forgotten:
        if len(key_terms(text)) >= _FEWEST_WORDS and wording(text) in wording(copy):
            words = text.rstrip(".!。 ").split()
            copy = re.sub(r"\s+".join(map(re.escape, words)), MARK, copy, flags=re.IGNORECASE)
    return copy


def is_empty(text: str) -> bool:
    """Tell whether nothing is left of a text but its speakers and the marks."""
    return not re.search(r"\w", "".join(re.split(_BREAK, text)[::2]).replace(MARK, ""))


def _without_words(sentence: str, rare: Set[str]) -> str:
    if not key_terms(sentence) & rare:
        return sentence
    return re.sub(r"\w+", lambda word: MARK if key_terms(word[0]) & rare else word[0], sentence)
