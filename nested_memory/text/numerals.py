"""Numbers in their many spellings: 1,000 is 1000, 1k, "a thousand" and 一千."""

import re
from collections.abc import Iterator
from decimal import Decimal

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
    **{sign: n for n, sign in enumerate("零一二三四五六七八九")},
    "once": 1,
    "single": 1,
    "first": 1,
    "twice": 2,
    "both": 2,
    "second": 2,
    "两": 2,
    "third": 3,
    "dozen": 12,
    "noon": 12,
    "half": 50,
}
_MULTIPLIERS = {"十": 10, "hundred": 100, "百": 100, "thousand": 1000, "million": 10**6}
_MULTIPLIERS |= {"billion": 10**9} | {sign: _SCALES[sign] for sign in "千万亿"}
_WORD = "|".join(rf"\b{word}\b" if word.isascii() else word for word in (*_UNITS, *_MULTIPLIERS))
_PHRASE = re.compile(rf"(?:(?:{_WORD})[ -]?){{1,12}}")
_AFTERNOON = re.compile(r"\b(\d\d?)(?::\d\d)? ?pm\b|[下晚][午上](\d\d?)")


def written(text: str) -> Iterator[tuple[str, str]]:
    """Each number that is written in digits, with its value."""
    for match in _NUMBER.finditer(text):
        if not (match[0] == "00" and text.endswith(":", 0, match.start())):  # 3:00 is 3 o'clock.
            yield match[0], _value(match)


def meant(text: str) -> set[str]:
    """Every value that a faithful summary of the text could write in digits."""
    values: set[str] = set()
    for match in _NUMBER.finditer(text):
        parts = match["digits"].split(".")
        versions = (".".join(parts[:n]) for n in (1, 2, 3))  # 3.11.4 is also 3.11.
        values |= {_value(match), *versions, *match["digits"].split(",")}
    lower = text.lower()
    for phrase in _PHRASE.findall(lower):
        words = re.findall(_WORD, phrase)
        values |= {str(_value_of(part)) for part in (words, *([word] for word in words))}
    return values | {str(int(hour or hanzi) + 12) for hour, hanzi in _AFTERNOON.findall(lower)}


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
