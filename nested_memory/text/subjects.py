"""Tell whether two texts can be about the same thing."""

import re
from functools import cache
from itertools import pairwise
from pathlib import Path

from nested_memory.text import english, grammar, quantities, terms


def shared(one: str, other: str) -> bool:
    """Return whether the texts share a content word, or name options of one technical choice."""
    return bool(_keys(one) & _keys(other) or _topics(one) & _topics(other))


def comparable(one: str, other: str) -> bool:
    """Return whether the texts are in one language. If not, their words prove nothing."""
    return bool(set(grammar.languages(one)) & set(grammar.languages(other)))


def _keys(text: str) -> set[str]:
    words = grammar.words(text, grammar.languages(text)[0])
    keys = set()
    for word in words:
        if word.is_content and len(word.text) > 1 and not _is_vague(word):
            keys |= {word.key, word.text}
    # One Chinese character says too little.
    return keys | {
        first.text + second.text
        for first, second in pairwise(words)
        if all(each.is_content and terms.is_cjk(each.text) for each in (first, second))
    }


def _is_vague(word: grammar.Word) -> bool:
    return word.text in english.FUNCTION_WORDS or bool(quantities.units(word))


def _topics(text: str) -> set[int]:
    stems = _stems(text)
    phrases = {*stems, *map(" ".join, pairwise(stems))}
    return {n for n, topic in enumerate(_topic_list()) if topic & phrases}


def _stems(text: str) -> list[str]:
    return [english.stem(word) for word in re.findall("[a-z0-9]+", text.lower())]


@cache
def _topic_list() -> list[set[str]]:
    lines = Path(__file__).with_name("topics.txt").read_text("utf-8").splitlines()
    return [
        {" ".join(_stems(phrase)) for phrase in line.split()}
        for line in lines
        if not line.startswith("#")
    ]
