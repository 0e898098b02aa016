"""Words, clauses and numbers in several languages, as far as comparing two texts needs them."""

import re
import tomllib
import unicodedata
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from decimal import Decimal
from fnmatch import translate
from functools import cache, lru_cache
from pathlib import Path
from typing import NamedTuple

from unicode_rbnf import RbnfEngine

from nested_memory.text import terms
from nested_memory.text.languages import SYNONYMS, english_stem

# Split a text into clauses of words, each with its role. grammar.toml lists the roles' words.
#
# This is no parser. It knows enough to compare two texts that are worded nearly alike.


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


def words_of(text: str, language: str) -> list[Word]:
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
        stem = english_stem(plain)
        plain = min([stem, *SYNONYMS.get(stem, ())])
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


# Numbers in their many spellings: 1,000 is 1000, 1k, "a thousand" and 一千.


_NUMBER = re.compile(
    r"(?P<digits>\d{1,3}(?:[,_]\d{3}){1,6}+(?!\d)(?:\.\d+)?|\d++(?:\.\d++)*+)"
    r"(?:(?P<scale>[kKM]\b| ?(?:thousand|million|billion)\b|[千万亿]))?"
)
_SCALES = {"k": 10**3, "m": 10**6, "千": 10**3, "万": 10**4, "亿": 10**8}
_SMALL = (
    "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen "
    "fifteen sixteen seventeen eighteen nineteen"
)
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
_UNITS = {
    **{word: n for n, word in enumerate(_SMALL.split())},
    **{word: 10 * n for n, word in enumerate(_TENS.split(), 2)},
    **{character: n for n, character in enumerate("零一二三四五六七八九")},
    "once": 1,
    "single": 1,
    "first": 1,
    "twice": 2,
    "both": 2,
    "couple": 2,
    "pair": 2,
    "second": 2,
    "两": 2,
    "third": 3,
    "dozen": 12,
    "noon": 12,
    "half": 50,
}
_MULTIPLIERS = {"十": 10, "hundred": 100, "百": 100, "thousand": 1000, "million": 10**6}
_MULTIPLIERS |= {"billion": 10**9} | {each: _SCALES[each] for each in "千万亿"}
_WORD = "|".join(rf"\b{word}\b" if word.isascii() else word for word in (*_UNITS, *_MULTIPLIERS))
_PHRASE = re.compile(rf"(?:(?:{_WORD})[ -]?){{1,12}}")
_AFTERNOON = re.compile(r"\b(\d\d?)(?::\d\d)? ?pm\b|[下晚][午上](\d\d?)")
_CONTINENTAL = re.compile(r"(?<![\d.,])(\d{1,3}(?:[. ']\d{3})++|\d++)(?:,(\d++))?")
"""2.400, 2 400 and 3,5."""
_GLUED_VERSION = re.compile(r"(?<=[a-z])(\d)(\d\d?)\b")
_AND_A_HALF = re.compile(r"\b(\w+)(?: [a-z]+s)? and a half|(\w)个?半")
_TENTHS = re.compile(r"([一二两三四五六七八九\d])[成割]")
_NATIVE_JAPANESE = ("ひとつ", "ふたつ", "みっつ", "よっつ", "いつつ", "むっつ", "ななつ", "やっつ")
_ONE_OF = re.compile(r"\ban? (?:second|minute|hour|day|week|month|year)\b")


def written_numbers(text: str) -> Iterator[tuple[str, str]]:
    """Yield each number that is written in digits, with its value."""
    for match in _NUMBER.finditer(text):
        if not (match[0] == "00" and text.endswith(":", 0, match.start())):  # 3:00 is 3 o'clock.
            yield match[0], _value(match)


def meant_numbers(text: str) -> set[str]:
    """Return every value that a faithful summary of the text could write in digits."""
    values: set[str] = set()
    for match in _NUMBER.finditer(text):
        parts = match["digits"].split(".")
        versions = (".".join(parts[:n]) for n in (1, 2, 3))  # 3.11.4 is also 3.11.
        values |= {_value(match), *versions, *match["digits"].split(",")}
    lower = text.lower()
    values |= {value for _, value in continental(lower)}
    values |= {f"{major}.{minor}" for major, minor in _GLUED_VERSION.findall(lower)}  # py311
    values |= {str(int(hour or hanzi) + 12) for hour, hanzi in _AFTERNOON.findall(lower)}
    return values | _spelled(lower)


def continental(text: str) -> Iterator[tuple[str, str]]:
    """Yield each number with its value as most of Europe reads it, where that differs."""
    for match in _CONTINENTAL.finditer(text):
        if not match[0].isdigit():
            yield match[0], re.sub(r"\D", "", match[1]) + (f".{match[2]}" if match[2] else "")


def in_words(value: str, text: str) -> bool:
    """Return whether the text spells the number out, in whichever language it is in."""
    lower = text.lower()
    if value in _spelled(lower):
        return True
    if not value.isdecimal() or len(value) > 9:
        return False
    spellings = (each for language in languages(text) for each in _spell(value, language))
    return any(re.search(rf"\b{re.escape(each)}(?:mal)?\b", lower) for each in spellings)


def _spell(value: str, language: str) -> list[str]:
    with suppress(ValueError):  # The language is unknown.
        return list(_engine(language).format_number(int(value)).text_by_ruleset.values())
    return []


@cache
def _engine(language: str) -> RbnfEngine:
    return RbnfEngine.for_language(language)


def _spelled(lower: str) -> set[str]:
    """Return the values of the English, Chinese and Japanese number words in a text."""
    values = {"1"} if _ONE_OF.search(lower) else set()
    for phrase in _PHRASE.findall(lower):
        words = re.findall(_WORD, phrase)
        values |= {str(_value_of(part)) for part in (words, *([word] for word in words))}
    for english, chinese in _AND_A_HALF.findall(lower):
        values.add(f"{_UNITS.get(english or chinese, english if english.isdigit() else 1)}.5")
    values |= {f"{_UNITS.get(each, each)}0" for each in _TENTHS.findall(lower)}
    return values | {str(n) for n, word in enumerate(_NATIVE_JAPANESE, 1) if word in lower}


def _value(match: re.Match[str]) -> str:
    digits = re.sub("[,_]", "", match["digits"])
    if digits.count(".") > 1 or len(digits) > 20:
        return digits
    scale = (match["scale"] or "").strip().lower()
    factor = _SCALES.get(scale) or _MULTIPLIERS.get(scale, 1)
    # 3.10 may be a version, so only a fraction that is all zeros is dropped.
    plain = re.sub(r"^0+(?=\d)|\.0+$", "", digits)
    return plain if factor == 1 else f"{(Decimal(digits) * factor).normalize():f}"


def _value_of(words: list[str]) -> int:
    terms: list[int] = []
    for word in words:
        if word in _UNITS:
            terms.append(_UNITS[word])
            continue
        multiplier, smaller = _MULTIPLIERS[word], 0
        while terms and terms[-1] < multiplier:
            smaller += terms.pop()
        terms.append((smaller or 1) * multiplier)
    return sum(terms)
