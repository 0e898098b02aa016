"""Split a text into clauses of words, each with its role. grammar.toml lists the roles' words.

This is no parser. It knows enough to compare two texts that are worded nearly alike.
"""

import re
import tomllib
import unicodedata
from collections import Counter
from collections.abc import Iterator
from fnmatch import translate
from functools import cache, lru_cache
from pathlib import Path
from typing import NamedTuple

from nested_memory.text import english, terms

NEGATIONS = frozenset({"not", "without", "against"})
CONJUNCTIONS = frozenset({"contrast", "condition", "and"})

_SCRIPTS = {
    "ja": "[\u3041-\u30fa]",
    "ko": "[\uac00-\ud7a3]",
    "zh": "[\u3400-\u9fff]",
    "ru": "[а-я]",
}
_LATIN = ("en", "de", "fr", "es", "pt", "it", "nl")
_HAN, _HIRAGANA, _KATAKANA, _HANGUL = (
    "\u3400-\u9fff",
    "\u3041-\u309f",
    "\u30a0-\u30ff",
    "\uac00-\ud7a3",
)
_LETTER = rf"[^\W\d_{_HAN}{_HIRAGANA}{_KATAKANA}{_HANGUL}]"
_TOKEN = (
    rf"\d+(?:[.,:]\d+)*|\b[ldnsj]'|{_LETTER}(?:{_LETTER}|\d)*(?:'{_LETTER}+)?"
    rf"|[{_KATAKANA}]+|[{_HANGUL}]+|[{_HAN}%$€£]|->|→|[,;:()、—–]| - "
)
_SENTENCE_END = re.compile(r"(?<=[.!?])\s+|(?<=[。\n])|(?<=[!?])(?=[^\x00-\x7f])")
_PUNCTUATION = frozenset((*",;:()、—–", " - "))
_KOREAN_ENDING = re.compile(r"(?<=.)(?:에서는|에서|에는|으로|[은는이가을를에의로도와과])$")
_KEY_LENGTH = 5
_SAMPLE = 2_000
"""So many characters tell a text's language."""


class Word(NamedTuple):
    text: str
    """In lower case."""
    key: str
    """What the forms of one word have in common."""
    roles: frozenset[str]

    @property
    def is_number(self) -> bool:
        return self.text[0].isdigit()

    @property
    def is_content(self) -> bool:
        return not self.roles and not self.is_number


class Clause(NamedTuple):
    words: tuple[Word, ...]
    opener: frozenset[str]
    """The roles of the conjunction before it."""


@lru_cache(maxsize=64)
def languages(text: str) -> tuple[str, ...]:
    """Return the languages that fit the text best. An unknown script is named as Unicode does."""
    lower = _normal(text[:_SAMPLE])
    for language, letters in _SCRIPTS.items():
        if len(re.findall(letters, lower)) >= max(2, len(lower) / 20):
            return (language,)
    scripts = Counter(unicodedata.name(each, "?").split()[0] for each in lower if each.isalpha())
    if scripts and (script := max(scripts, key=scripts.__getitem__)) != "LATIN":
        return (script,)
    tokens = _tokenizer("en").findall(lower)
    votes = {each: sum(bool(_roles(token, each)) for token in tokens) for each in _LATIN}
    best = max(votes.values())
    if not best:
        return ("en",) if all(token.isascii() for token in tokens) else ("LATIN",)
    return tuple(each for each in _LATIN if votes[each] == best)


def sentences(text: str) -> list[str]:
    return [each.strip() for each in _SENTENCE_END.split(text) if each.strip()]


def words(text: str, language: str) -> list[Word]:
    """Return the words and numbers of the text. Each Chinese character is a word."""
    return [word for word in _tokens(text, language) if word.text not in _PUNCTUATION]


def clauses(sentence: str, language: str) -> Iterator[Clause]:
    """Yield the parts between the sentence's punctuation marks and conjunctions."""
    held: list[Word] = []
    opener: frozenset[str] = frozenset()
    for word in _tokens(sentence, language):
        if word.text not in _PUNCTUATION and not word.roles & CONJUNCTIONS:
            held.append(word)
            continue
        if held:
            yield Clause(tuple(held), opener)
            held, opener = [], frozenset()
        opener |= word.roles
    if held:
        yield Clause(tuple(held), opener)


@lru_cache(maxsize=10_000)
def key(word: str, language: str) -> str:
    """Return what the forms of a lower-case word have in common, which is roughly its start."""
    if re.match(f"[{_HANGUL}]", word):
        return _KOREAN_ENDING.sub("", word)[:2]
    plain = terms.fold(word).removesuffix("'s")
    if language == "en" and plain.isascii() and plain.isalpha():
        stem = english.stem(plain)
        plain = min([stem, *english.SYNONYMS.get(stem, ())])
    elif len(plain) > 3:
        plain = re.sub(r"(?<=...)[aeiosnаеиоуыяю]{1,2}$", "", plain)
    return plain[:_KEY_LENGTH] if plain.isalpha() else plain


def _normal(text: str) -> str:
    return unicodedata.normalize("NFKC", text).lower().replace("’", "'")


def _tokens(text: str, language: str) -> Iterator[Word]:
    for token in _tokenizer(language).findall(_normal(text)):
        yield Word(token, key(token, language), _roles(token, language))


@lru_cache(maxsize=30_000)
def _roles(token: str, language: str) -> frozenset[str]:
    return frozenset(role for role, listed in _patterns(language).items() if listed.match(token))


@cache
def _tables() -> dict[str, dict[str, str]]:
    return tomllib.loads(Path(__file__).with_name("grammar.toml").read_text("utf-8"))


@cache
def _patterns(language: str) -> dict[str, re.Pattern[str]]:
    return {
        role: re.compile("|".join(map(translate, _entries(listed))))
        for role, listed in _tables().get(language, {}).items()
        if listed
    }


@cache
def _tokenizer(language: str) -> re.Pattern[str]:
    listed = _entries(" ".join(_tables().get(language, {}).values()))
    if language not in ("zh", "ja"):
        listed = [rf"\b{each}\b" for each in listed if " " in each]
    return re.compile("|".join([*sorted(listed, key=len, reverse=True), _TOKEN]))


def _entries(listed: str) -> list[str]:
    return [each.replace("_", " ") for each in listed.split()]
