"""Check a text against its source: for an invented literal, a flipped negation, a moved number."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import islice, pairwise, permutations, takewhile
from pathlib import Path

from nested_memory.text import display, grammar, languages, terms
from nested_memory.text.grammar import NEGATIONS, Word

# Find the parts of a text that a summary must copy exactly: numbers, paths and identifiers.
#
# A literal that is wrongly called invented costs a second request, and one that is wrongly let
# through becomes a false memory. So a number may change its spelling, and nothing else.


_TOKEN = re.compile(r"[\w./\\~@:-]+", re.ASCII)
_QUOTED = re.compile(r"`([^`\n]{1,200})`")
_PARTS = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+")
_PATH = re.compile(
    r"^(?:~|\.{0,2})/[\w.]{2,}|^[A-Za-z]:\\|://|^\.[a-z]{3,}|^--[a-z]"
    r"|^(?:src|lib|apps?|bin|pkg|cmd|scripts|config|internal|packages)/\w"
    r"|[\w-]{2}\.[a-z]"  # A file, a host or a method, but not "e.g."
)
_IDENTIFIER = re.compile(
    r"[A-Za-z0-9]_+[A-Za-z0-9]|^[a-z]{2,}[A-Z][a-z]|^[A-Z][a-z]+[A-Z][a-z]|^[A-Z]{2,}-\d+$"
)
_HASH = re.compile(r"(?=[a-f]*\d)(?=\d*[a-f])[\da-f]{7,}")
_NUMERONYM = re.compile(r"\b(?:e2e|i18n|l10n|a11y|k8s|o11y|[bp]2[bcp]|2fa)\b", re.IGNORECASE)
_CONVENTIONAL_FILE = re.compile(r"(readme|changelog|contributing|license)\.md|(\w+)\.js")
"""People say "the readme" for README.md, and "vue" for Vue.js."""
_NAMES = {"github", "gitlab", "javascript", "typescript", "node.js"}
"""They look like identifiers, but are the usual way to spell out "gh", "TS" or "node"."""


class Evidence:
    """A text in which literals are looked up."""

    def __init__(self, text: str) -> None:
        self.text = unicodedata.normalize("NFKC", text)

    def lacks(self, text: str) -> Iterator[str]:
        """Yield the literals of `text` that do not occur here."""
        text = unicodedata.normalize("NFKC", text)
        for token in dict.fromkeys(_names(text)):
            if not self._has(token):
                yield token
        text = _NUMERONYM.sub(" ", _TOKEN.sub(_without_hash, text))
        if "en" not in grammar.languages(text):
            for spelling, value in grammar.continental(text):
                if value in self._numbers:
                    text = text.replace(spelling, " ", 1)
        for spelling, value in grammar.written_numbers(text):
            if value not in self._numbers and not grammar.in_words(value, self.text):
                yield spelling

    @cached_property
    def _numbers(self) -> set[str]:
        return grammar.meant_numbers(self.text)

    @cached_property
    def _lower(self) -> str:
        return self.text.lower().replace("\\", "/")

    @cached_property
    def _as_written(self) -> set[str]:
        return set(_tokens(self.text))

    @cached_property
    def _identifiers(self) -> set[str]:
        return set(map(_spelt_out, re.findall(r"[\w-]+", self.text, re.ASCII)))

    def _has(self, token: str) -> bool:
        lower = token.lower().replace("\\", "/")
        if token in self._as_written or lower in _NAMES or self._holds(lower):
            return True
        if _HASH.fullmatch(token):  # A hash may be shortened.
            return lower in self._lower
        if _PATH.search(token):
            return self._has_file(token)
        if parts := [each for each in _names(token.replace("/", " ")) if each != token]:
            return all(map(self._has, parts))  # "user_id/order_id" lists two things.
        return _spelt_out(token) in self._identifiers or self._holds(_spelt_out(token))

    def _has_file(self, token: str) -> bool:
        """Return whether a name is here without its dot, as in "nextjs" or "package json"."""
        lower = token.lower()
        if not re.fullmatch(r"[\w-]+\.\w+", lower):
            return False
        spellings = [lower.replace(".", " "), lower.replace(".", "")]
        if (usual := _CONVENTIONAL_FILE.fullmatch(lower)) and (usual[1] or token[0].isupper()):
            spellings.append(usual[1] or usual[2])
        return any(map(self._holds, spellings))

    def _holds(self, words: str) -> bool:
        before = "(?<![a-z0-9])" if words[:1].isalnum() else ""
        whole = rf"{before}{re.escape(words)}(?![a-z0-9])"
        return words in self._lower and bool(re.search(whole, self._lower))


def _spelt_out(identifier: str) -> str:
    """Return an identifier as words: getUserById and get_user_by_id give "get user by id"."""
    return " ".join(_PARTS.findall(identifier)).lower()


def _names(text: str) -> Iterator[str]:
    """Yield paths and identifiers, and whatever else the text sets in backticks."""
    for token in _tokens(text):
        if _PATH.search(token) or _IDENTIFIER.search(token) or _HASH.fullmatch(token):
            yield token
    for quoted in _QUOTED.findall(text):
        yield from (token for token in _tokens(quoted) if re.search("[A-Za-z]{2}", token))


def _tokens(text: str) -> Iterator[str]:
    for token in _TOKEN.findall(text):
        # What follows an ellipsis or a colon is another word, unless this is an address.
        for word in re.split(r"\.{3,}|(?<=\w)--|:(?![/\\\d])", token):
            yield word.rstrip("./:-")


def _without_hash(token: re.Match[str]) -> str:
    return "" if _HASH.fullmatch(token[0].rstrip(".:")) else token[0]


# Find a clause that repeats one of its source's with the negation flipped.
#
# A negation can be reworded in endless ways: "keep it out of the logs" is "never log it". So two
# clauses are compared only if the positive one has no word of its own that could carry the
# negation.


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
    our_words, their_words = grammar.words_of(text, language), grammar.words_of(source, language)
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
    for sentence in display.sentences(text):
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


# Find a number that has another unit, or stands in another's place, than in its source.


_UNIT_NAMES = {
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
            if place.units and changed and not grammar.in_words(value, source):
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
    for sentence in display.sentences(text):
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
    return frozenset(name for name, pattern in _UNIT_NAMES.items() if pattern.fullmatch(word.text))


def _weights(nearest_first: list[Word]) -> dict[str, float]:
    """Weigh the words up to the next number. Each counts by its stem and as it is spelled."""
    weights: dict[str, float] = {}
    for distance, word in enumerate(takewhile(lambda each: not each.is_number, nearest_first)):
        weight = _UNIT_WEIGHT if units(word) else 0.5 if word.roles else 1
        for form in (min(units(word), default=word.key), f"={word.text}"):
            weights.setdefault(form, weight / (2 + distance))
    return weights


# Tell whether two texts can be about the same thing.


def share_subject(one: str, other: str) -> bool:
    """Return whether the texts share a content word, or name options of one technical choice."""
    return bool(_keys(one) & _keys(other) or _topics(one) & _topics(other))


def comparable(one: str, other: str) -> bool:
    """Return whether the texts are in one language. If not, their words prove nothing."""
    return bool(set(grammar.languages(one)) & set(grammar.languages(other)))


def _keys(text: str) -> set[str]:
    words = grammar.words_of(text, grammar.languages(text)[0])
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
    return word.text in languages.FUNCTION_WORDS or bool(units(word))


def _topics(text: str) -> set[int]:
    stems = _stems(text)
    phrases = {*stems, *map(" ".join, pairwise(stems))}
    return {n for n, topic in enumerate(_topic_list()) if topic & phrases}


def _stems(text: str) -> list[str]:
    return [languages.english_stem(word) for word in re.findall("[a-z0-9]+", text.lower())]


@cache
def _topic_list() -> list[set[str]]:
    lines = Path(__file__).with_name("topics.txt").read_text("utf-8").splitlines()
    return [
        {" ".join(_stems(phrase)) for phrase in line.split()}
        for line in lines
        if not line.startswith("#")
    ]
