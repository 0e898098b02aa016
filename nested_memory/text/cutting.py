"""Cut what was forgotten out of a text that also says other things."""

import re
from collections.abc import Callable, Sequence

from nested_memory.text import english
from nested_memory.text.comparing import wording
from nested_memory.text.terms import key_terms

MARK = "[forgotten]"

_BREAK = r"((?:\n|^)(?:User|Script|Assistant): |(?<=[.!?;])[ \t]+|(?<=[。！？；])|\n)"
_FEWEST_WORDS = 2
"""A shorter text is found in many that never copied it."""


def from_source(source: str, forgotten: Sequence[str]) -> str:
    """Cut each sentence that has a telling word of what was distilled from this text.

    A model rewords, so the sentence need not match. With no word in common, as after a translation,
    there is no telling which part to cut, and all of it goes.
    """
    doomed: set[str] = set()
    for text in forgotten:
        shared = key_terms(text) & key_terms(source)
        if not shared:
            return _cut(source, lambda _: True)
        doomed |= shared - english.common_stems() or shared
    exact = [wording(each) for each in forgotten]
    return _cut(source, lambda each: bool(key_terms(each) & doomed) or wording(each) in exact)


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


def _cut(text: str, is_doomed: Callable[[str], bool]) -> str:
    parts = re.split(_BREAK, text)
    parts[::2] = [MARK if each.strip() and is_doomed(each) else each for each in parts[::2]]
    return "".join(parts)
