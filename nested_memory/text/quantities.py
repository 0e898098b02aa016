"""Find a number that has another unit, or stands in another's place, than in its source."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice, pairwise, permutations, takewhile

from nested_memory.text import grammar, numerals
from nested_memory.text.grammar import Word

_UNITS = {
    name: re.compile(pattern)
    for name, pattern in {
        "millisecond": r"ms|msec|mill?is\w*|мс|миллисек\w*|毫|ミリ|밀리\w*",
        "second": r"s|se[ckg]s?|se[ckg][ou]nd\w*|с|сек|секунд\w*|秒|초\w*",
        "minute": r"m|mins?|minut\w*|мин|минут\w*|分|분\w*",
        "hour": r"h|hrs?|hours?|std|stunden?|heures?|horas?|ore|uur|ч|час\w*|小|時|시간\w*",
        "day": r"d|days?|tage?n?|jours?|d[ií]as?|giorni|dagen|дн\w+|день|суток|天|日|일\w*",
        "week": r"w|weeks?|wochen?|semaines?|semanas?|недел\w*|周|週|주\w*",
        "month": r"m|months?|monate?n?|mois|mes|mese?s|месяц\w*|月|개월\w*",
        "year": r"y|years?|jahre?n?|ans|a[ñn]os?|год\w*|лет|年|년\w*",
        "kilobyte": r"k|ki?b|ki|ko|kilobytes?|кб",
        "megabyte": r"m|mi?b|mi|mo|megabytes?|мб",
        "gigabyte": r"g|gi?b|gi|go|gigs?|gigabytes?|гб",
        "terabyte": r"ti?b|ti|terabytes?|тб",
        "dollar": r"\$|usd|dollars?",
        "euro": r"€|eur|euros?",
        "pound": r"£|gbp|pounds?",
        "percent": r"%|percent|prozent",
    }.items()
}
_REACH = 6
"""How many words on either side of a number say what it is."""
_OTHER_SIDE = 0.5
"""The weight of a word that has moved across its number: "port 80" and "80 as the port"."""
_UNIT_WEIGHT = 0.25
_MIN_GAIN = 0.4
_MAX_NUMBERS = 200
_LABEL_END = re.compile(r"(?:(?<!\d)[:：]|: |[—–(（]| - ) ?(?=\d)")
_CURRENCY_FIRST = re.compile(r"([$€£]) ?(\d+(?:[.,]\d+)*)(?![.,]?\w)")
_PER = frozenset({"per", "pro", "par", "por"})
_NEUTRAL = frozenset({"a", "an", "the", "is", "are"})


@dataclass(frozen=True)
class _Place:
    """Where a number stands: the weight of each nearby word, and the units that it may have."""

    spelling: str
    marker: str
    """The word right before it, such as "from" or "max"."""
    before: dict[str, float]
    after: dict[str, float]
    units: frozenset[str]


def misplaced(text: str, source: str) -> str | None:
    """Return a number of `text` whose unit was changed, or that was swapped with another."""
    ours, theirs = _places(text), _places(source)
    shared = [value for value in ours if value in theirs]
    for value in shared:
        for place in ours[value]:
            changed = all(each.units and not each.units & place.units for each in theirs[value])
            if place.units and changed and not numerals.in_words(value, source):
                return place.spelling

    def gain(value: str, other: str) -> float:
        """Return how much better the value's place fits the other's in the source than its own."""
        if _markers(ours[value]) & _markers(theirs[value]) - _markers(theirs[other]):
            return 0  # "From 8 to 3" is "to 3 from 8".
        return _fit(ours[value], theirs[other]) - _fit(ours[value], theirs[value])

    moved = {
        (value, other): gained
        for value, other in permutations(shared, 2)
        if (gained := gain(value, other)) > 0
    }
    # One number alone may move honestly: "it was 30, make it 60" gives "it is 60".
    for (value, other), gained in moved.items():
        onward = max((each for (start, _), each in moved.items() if start == other), default=0)
        if onward and gained + onward >= _MIN_GAIN:
            return ours[value][0].spelling
    return None


def _markers(places: Sequence[_Place]) -> set[str]:
    return {each.marker for each in places if each.marker}


def _fit(ours: Sequence[_Place], theirs: Sequence[_Place]) -> float:
    return max(
        _common(one.before, other.before)
        + _common(one.after, other.after)
        + _OTHER_SIDE * (_common(one.before, other.after) + _common(one.after, other.before))
        for one in ours
        for other in theirs
    )


def _common(one: dict[str, float], other: dict[str, float]) -> float:
    return sum(min(one[key], other[key]) for key in one.keys() & other.keys())


def _places(text: str) -> dict[str, list[_Place]]:
    places: dict[str, list[_Place]] = defaultdict(list)
    for value, place in islice(_numbers(text), _MAX_NUMBERS):
        places[value].append(place)
    return places


def _numbers(text: str) -> Iterator[tuple[str, _Place]]:
    language = grammar.languages(text)[0]
    for sentence in grammar.sentences(text):
        plain = _CURRENCY_FIRST.sub(r"\2 \1", _LABEL_END.sub(" ", sentence))
        for clause in grammar.clauses(re.sub(r"(?<=\w)/(?=[a-z])", " per ", plain), language):
            words = [word for word in clause.words if word.text not in _NEUTRAL]
            for n, word in enumerate(words):
                if word.is_number:
                    before, after = words[max(0, n - _REACH) : n][::-1], words[n + 1 :][:_REACH]
                    unit, named = _unit(after)
                    spelling = " ".join(each.text for each in (word, *named))
                    marker = before[0].key if before else ""
                    place = _Place(spelling, marker, _weights(before), _weights(after), unit)
                    yield re.sub(r"[.,](?=\d{3}\b)", "", word.text), place


def _unit(after: list[Word]) -> tuple[frozenset[str], list[Word]]:
    """Return the unit that follows a number, or else its rate, and the words that name it."""
    if after and units(after[0]):
        return units(after[0]), after[:1]
    for n, (word, following) in enumerate(pairwise(after[:3])):
        if word.text in _PER and units(following):
            return frozenset(f"per {each}" for each in units(following)), after[: n + 2]
    return frozenset(), []


def units(word: Word) -> frozenset[str]:
    """Return the units of time, size or money that the word may stand for."""
    return frozenset(name for name, pattern in _UNITS.items() if pattern.fullmatch(word.text))


def _weights(nearest_first: list[Word]) -> dict[str, float]:
    """Weigh the words up to the next number. Each counts by its stem and as it is spelled."""
    weights: dict[str, float] = {}
    for distance, word in enumerate(takewhile(lambda each: not each.is_number, nearest_first)):
        weight = _UNIT_WEIGHT if units(word) else 0.5 if word.roles else 1
        for form in (min(units(word), default=word.key), f"={word.text}"):
            weights.setdefault(form, weight / (2 + distance))
    return weights
