"""A search's query, read as weighted terms: the words, names and dates to look for."""

import math
import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from typing import Literal, NamedTuple

from nested_memory.config import WEEKDAYS
from nested_memory.model import Memory, Scope
from nested_memory.search.indexing import LABEL_MARK
from nested_memory.store import index
from nested_memory.store.connection import Database
from nested_memory.text import dates, languages
from nested_memory.text import terms as text


@dataclass(frozen=True)
class Query:
    text: str
    scope: Scope
    layer: int | None = None
    tags: Sequence[str] = ()
    min_importance: float | None = None
    since: datetime | None = None
    until: datetime | None = None
    history: bool = False
    """Show superseded memories too, and notes beside the facts made from them."""
    limit: int = 10
    files: Sequence[str] = ()
    """Only memories tied to one of these paths. With no text, the newest of them."""


class Hit(NamedTuple):
    memory: Memory
    score: float
    reasons: Mapping[str, float]
    """The parts that add up to the score."""


class Results(NamedTuple):
    hits: list[Hit]
    elsewhere: tuple[str, ...] = ()
    """When there is no hit: the other projects that have one."""


# What each is worth, where an ordinary word of the query is worth 1.
LIGHT_WORD = 0.4
IDENTIFIER_PART = 0.6
SPELLING = 0.3
SINGLE_CHARACTER = 0.8
SYNONYM = 0.8
KIN = 0.4
IN_COMPOUND = 0.7
MISSPELT = 0.7
NAME_IN_TEXT = 0.3
DATE = 2.2
DATE_WORD = 0.4
CHOOSING = 0.1

NAMED = 0.75
"""What a memory gains for opening with a name in the query, as a share of what else it earns."""

_MAX_TERMS = 48
_MAX_KIN = 4
_SHORTEST_ROOT = 5  # "Care" is no kin of "career", nor "post" of "postgres".
_LONG_PARTICLES = ("에서", "으로", "에는", "에도", "까지", "부터", "이랑")  # Korean
_WHAT_HAPPENED = "做干发生事决定決何起あっした뭐뭘무슨일했었결정"
_SHORT_HASH = range(7, 13)
_HEX = "0123456789abcdef"
_ASKS_WHY_CHOSEN = (
    r"(?i)\bwhy (?:did |do |have )?(?:we|i) (cho+sen?|pick(?:ed)?|decided?|select(?:ed)?)\b"
)


class QueryTerm(NamedTuple):
    kind: Literal["word", "name", "date"]
    forms: dict[str, float]
    """The terms that satisfy it, and how fully."""
    weight: float


class QueryTerms(NamedTuple):
    each: list[QueryTerm]
    counts: Mapping[str, int]
    """How many memories hold each form."""
    mean_length: float


def idf(count: int, total: int) -> float:
    """Return BM25's inverse document frequency, in the form that stays positive."""
    return math.log(1 + (max(total - count, 0) + 0.5) / (count + 0.5))


def emphasis(query: str) -> dict[str, float]:
    """Return the query's terms with their emphasis. Function words count only on their own."""
    shares: dict[str, float] = {}
    for word, terms in text.terms_by_word(query):
        for term, share in _shares(word, terms):
            shares[term] = max(share, shares.get(term, 0))
    return {term: s for term, s in shares.items() if not text.is_function(term)} or shares


def choosing(query: str) -> str:
    """Return the verb of "why did we choose…?". The decision itself may be in any words."""
    found = re.search(_ASKS_WHY_CHOSEN, query)
    return found[1] if found else ""


def read_terms(db: Database, query: str, days: Mapping[str, float], date_words: str) -> QueryTerms:
    """Return each query term that some memory holds, heaviest first."""
    shares = emphasis(query) | dict.fromkeys(text.spellings(query), SPELLING)
    for term in shares.keys() & text.terms(date_words):
        shares[term] *= DATE_WORD
    for term in shares.keys() & text.terms(choosing(query)):
        shares[term] *= CHOOSING
    labels = [LABEL_MARK + term for term in _names(query)]
    wanted = [index.DOCUMENTS, index.TOTAL_LENGTH, index.NOTABLE, *shares, *labels, *days]
    counts = index.document_counts(db, wanted)
    total = counts.get(index.DOCUMENTS, 0)

    found: list[QueryTerm] = []
    for term in sorted(shares, key=lambda term: term not in counts)[: 10 * _MAX_TERMS]:
        forms = {term: 1.0} if term in counts else {}
        if len(shares) <= _MAX_TERMS:  # A long query has words enough without guesses.
            forms |= _other_forms(db, term, counts)
        found += _word_terms(term, shares[term], forms, counts)
    busy = {day: strength for day, strength in days.items() if day in counts}
    if busy and (found or not _has_subject(shares)):  # Else all that happened then is beside it.
        found.append(QueryTerm("date", busy, DATE * idf(sum(counts[day] for day in busy), total)))
    found.sort(key=lambda each: each.weight, reverse=True)
    mean_length = counts.get(index.TOTAL_LENGTH, 0) / (total or 1)
    return QueryTerms(found[:_MAX_TERMS], counts, mean_length or 1)


def without_names(query: str, found: QueryTerms) -> str:
    """Strip names from the query, since they make all that a person said seem close to it."""
    names = {form for each in found.each if each.kind == "name" for form in each.forms}
    return " ".join(
        word
        for word in query.split()
        if names.isdisjoint(LABEL_MARK + term for term in text.terms(word))
    )


def _names(query: str) -> set[str]:
    """Return the terms that may name a speaker. In "Fix: a typo", Fix is nobody."""
    capitalised = (terms for word, terms in text.terms_by_word(query) if word[0].isupper())
    return {term for terms in capitalised for term in terms} - languages.common_stems()


def _shares(word: str, terms: Sequence[str]) -> Iterator[tuple[str, float]]:
    if text.is_cjk(word):
        for term in terms:
            if len(term) > 1:
                yield term, 1.0
            elif _may_be_a_word(term, word):
                yield term, SINGLE_CHARACTER
        return
    for position, term in enumerate(terms, start=1):
        share = 1.0 if position == len(terms) else IDENTIFIER_PART
        yield term, share * LIGHT_WORD if term in languages.LIGHT else share


def _may_be_a_word(sign: str, run: str) -> bool:
    """Return whether the term has a meaning, as Han does. Kana and Hangul only spell sounds."""
    if sign == run:
        return True
    if "가" <= sign <= "힣":
        return sign == run[0] and (len(run) == 2 or run[1:] in _LONG_PARTICLES)
    return len(run) > 2 and not "ぁ" <= sign <= "ー"


def _has_subject(shares: Mapping[str, float]) -> bool:
    """Return whether the query asks for more than what happened."""
    return any(
        share == 1 and not text.is_function(term) and _is_subject(term)
        for term, share in shares.items()
    )


def _is_subject(term: str) -> bool:
    if text.is_cjk(term):  # Any pair with a particle in it may straddle two words.
        return not any(sign in _WHAT_HAPPENED or text.is_particle(sign) for sign in term)
    return term.isascii() and term not in languages.common_stems()


def _word_terms(
    term: str, share: float, forms: dict[str, float], counts: Mapping[str, int]
) -> Iterator[QueryTerm]:
    if not forms:
        return
    total = counts[index.DOCUMENTS]
    own = idf(counts.get(term) or max(counts[form] for form in forms), total)
    # A fallback form that is commoner than the word itself proves less.
    forms = {form: s * min(1, idf(counts[form], total) / own) for form, s in forms.items()}
    weight = share * own
    label = LABEL_MARK + term
    if label in counts and counts[label] * 3 >= counts.get(term, 0):
        yield QueryTerm("name", {label: 1.0}, weight * (1 - NAME_IN_TEXT))
        weight *= NAME_IN_TEXT
    yield QueryTerm("word", forms, weight)


def _other_forms(db: Database, term: str, counts: dict[str, int]) -> dict[str, float]:
    """Return stored terms that may mean the same, with how surely, and add to `counts`."""
    guesses: dict[str, float] = {}
    if len(term) >= 4 and term.isalpha() and term not in languages.LIGHT:
        longer = index.extensions(db, term, limit=20)
        kin = sorted(filter(str.isalpha, longer), key=longer.__getitem__, reverse=True)[:_MAX_KIN]
        shorter = [term[:end] for end in range(max(_SHORTEST_ROOT, len(term) - 4), len(term))]
        guesses = dict.fromkeys(kin + shorter, KIN) | {text.TAIL_MARK + term: IN_COMPOUND}
        if term not in counts and 5 <= len(term) <= 14 and term.isascii():
            guesses = dict.fromkeys(_respellings(term), MISSPELT) | guesses
    elif "." in term and text.is_number(term):  # 3.11 finds 3.11.7.
        guesses = dict.fromkeys(index.extensions(db, f"{term}.", limit=20), SYNONYM)
    elif _is_hash(term):  # Either side may have cut it short.
        shorter = [term[:end] for end in _SHORT_HASH if end < len(term)]
        guesses = dict.fromkeys([*index.extensions(db, term, _MAX_KIN), *shorter], SYNONYM)
    guesses |= dict.fromkeys(languages.SYNONYMS.get(term, ()), SYNONYM)
    found = index.document_counts(db, guesses) if guesses else {}
    counts.update(found)
    return {form: guesses[form] for form in found}


def _is_hash(term: str) -> bool:
    return len(term) >= _SHORT_HASH.start and not term.isdigit() and not term.strip(_HEX)


def _respellings(term: str) -> Iterator[str]:
    """Yield the usual typos: a letter swapped, added or dropped, or the wrong vowel."""
    for at in range(1, len(term) - 1):
        head, letter, tail = term[:at], term[at], term[at + 1 :]
        yield head + tail[0] + letter + tail[1:]
        if len(term) <= 5:  # One letter turns a short word into another: black, block.
            continue
        yield head + tail
        yield from (head + added + letter + tail for added in "aeiouchlnrst" + letter)
        if letter in "aeiou":
            yield from (head + vowel + tail for vowel in "aeiou")


# Find the stretch of time that a query names: "in May 2023", "2026-03-02", "last week".


TOLD_LATER = 0.4
_TOLD_WITHIN = timedelta(days=7)

_NUMBERS = "zero one two three four five six seven eight nine ten"
_UNIT_DAYS = {"day": 1, "week": 7, "month": 30, "year": 365}
_DAYS_BACK = {"today": 0, "yesterday": 1, "last night": 1}
_IN_ENGLISH = {  # From Chinese, Japanese and Korean. 一昨日 holds 昨日, so it comes first.
    "前天|一昨日|그저께": "2 days ago",
    "今天|今日|오늘": "today",
    "昨天|昨日|어제": "yesterday",
    "本周|这周|今週|이번 ?주(?!문)": "this week",
    "上周|先週|지난 ?주(?!문)": "last week",
    "上个月|先月|지난 ?달": "last month",
    "去年|昨年|작년": "last year",
}

_ANY_TIME_WORD = rf"\d|day|week|month|year|night|\b{dates.MONTH_NAME}"
_MAX_DATES = 8
_COUNT = rf"(?P<n>\d{{1,2}}|an?|few|{_NUMBERS.replace(' ', '|')})"
_UNIT = "(?P<unit>day|week|month|year)s?"

Span = tuple[date, date]
"""A first and a last day, in UTC."""


class Period(NamedTuple):
    spans: list[Span]
    """Several, for a date without a year."""
    wording: str


def find_period(query: str, now: datetime, years: Callable[[], Collection[int]]) -> Period:
    """Return the query's period, if any. A date without a year is tried in all `years`."""
    query, foreign = _translated(query)
    if not re.search(_ANY_TIME_WORD, query.lower()):
        return Period([], "")
    period = _dated(query, years) or _relative(query.lower(), now) or Period([], "")
    return period._replace(wording=" ".join([period.wording, *foreign]))


def period_terms(period: Period) -> dict[str, float]:
    """Return the terms of the period's days, and of those just after: news is told late."""
    days: dict[str, float] = {}
    for day, last in period.spans[:50]:
        while day <= last + _TOLD_WITHIN:
            if day.day == 1 and _month_end(day) <= last:
                days[index.month_term(day)] = 1.0
                day = _month_end(day)
            elif day <= last:
                days[index.day_term(day)] = 1.0
            else:
                days.setdefault(index.day_term(day), TOLD_LATER)
            day += timedelta(1)
    return days


def _translated(query: str) -> tuple[str, list[str]]:
    """Return the query with its words for a time in English, and what those were."""
    foreign: list[str] = []
    if not query.isascii():
        for pattern, translation in _IN_ENGLISH.items():
            foreign += re.findall(pattern, query)
            query = re.sub(pattern, f" {translation} ", query)
    return query, foreign


def _month_end(day: date) -> date:
    return (day.replace(day=28) + timedelta(4)).replace(day=1) - timedelta(1)


def _dated(query: str, years: Callable[[], Collection[int]]) -> Period | None:
    mentions = dates.mentions(query)[:_MAX_DATES]
    named_year = next((each.year for each in mentions if each.year), None)
    spans = []
    for each in mentions:
        own_year = each.year or named_year
        for year in [own_year] if own_year else sorted(years()):
            with suppress(ValueError):  # No such day: it was some other number.
                spans.append(_span(year, each.month, each.day))
    if len(spans) == len(mentions) == 2 and re.search(r"\b(between|from)\b", query.lower()):
        spans = [(min(spans)[0], max(spans)[1])]
    wording = " ".join(query[each.start : each.end] for each in mentions)
    return Period(spans, wording) if spans else None


def _span(year: int, month: int | None, day: int | None) -> Span:
    if month is None:
        return date(year, 1, 1), date(year, 12, 31)
    first = date(year, month, 1 if day is None else day)
    return first, first if day else _month_end(first)


def _relative(query: str, now: datetime) -> Period | None:
    today = now.astimezone().date()
    if match := re.search(rf"\b(?:{'|'.join(_DAYS_BACK)})\b", query, re.ASCII):
        first = last = today - timedelta(_DAYS_BACK[match[0]])
    elif match := re.search(rf"\blast ({'|'.join(WEEKDAYS)})\b", query):
        back = (today.weekday() - WEEKDAYS.index(match[1])) % 7 or 7
        first = last = today - timedelta(back)
    elif match := re.search(rf"\b(this|last) {_UNIT}\b", query):
        first, last = _calendar_start(today, match["unit"]), today
        if match[1] == "last":
            last = first - timedelta(1)
            first = _calendar_start(last, match["unit"])
    elif match := re.search(rf"\b(?:last|past) (?:{_COUNT} )?{_UNIT}\b", query):
        first, last = today - _length(match), today
    elif match := re.search(rf"\b{_COUNT} {_UNIT} ago\b", query):
        slack = timedelta(_UNIT_DAYS[match["unit"]] // 2)
        first, last = today - _length(match) - slack, today - _length(match) + slack
    else:
        return None
    return Period([(_in_utc(first, time.min), _in_utc(last, time.max))], match[0])


def _calendar_start(day: date, unit: str) -> date:
    return {
        "day": day,
        "week": day - timedelta(day.weekday()),
        "month": day.replace(day=1),
        "year": day.replace(month=1, day=1),
    }[unit]


def _length(match: re.Match[str]) -> timedelta:
    counts = {name: n for n, name in enumerate(_NUMBERS.split())} | {"few": 3}
    count = match["n"] or "one"
    return timedelta(
        (int(count) if count.isdigit() else counts.get(count, 1)) * _UNIT_DAYS[match["unit"]]
    )


def _in_utc(local_day: date, at: time) -> date:
    return datetime.combine(local_day, at).astimezone(UTC).date()
