"""Check that a distilled text keeps to the literals of the memories that it cites."""

import re
from collections.abc import Sequence
from datetime import UTC, date

from nested_memory.model import Memory
from nested_memory.text import grammar, subjects
from nested_memory.text.literals import Evidence

_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_MONTH = (
    r"\b(?P<month>jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?"
    r"|sep(?:t|tember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)\b\.?"
)
_DAY = r"\b(?P<day>\d\d?)(?:st|nd|rd|th)?\b"
_YEAR = r"(?<!\d)(?P<year>\d{4})(?!\d)"
_DATES = [
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        rf"{_YEAR}[-/](?P<month>\d\d?)(?:[-/](?P<day>\d\d?))?(?!\d)",
        rf"(?:{_YEAR} ?[年년] ?)?(?P<month>\d\d?) ?[月월](?: ?(?P<day>\d\d?) ?[日号일])?",
        rf"\b(?P<day>\d\d?)[./](?P<month>\d\d?)[./]{_YEAR}",
        rf"\b(?P<month>\d\d?)/(?P<day>\d\d?)/{_YEAR}",
        rf"{_DAY} {_MONTH}(?:,? {_YEAR})?",
        rf"{_MONTH} {_DAY}(?:,? {_YEAR})?",
        rf"(?:{_MONTH}|\bin|\bsince|\bof|\bQ[1-4]) {_YEAR}",
    )
]
_DATE_IN_ANY_LANGUAGE = re.compile(rf"\b\d\d?(?:\.|er|º)? (?:de )?[^\W\d]{{3,10}} (?:de )?{_YEAR}")
_OTHER_DAY = re.compile(
    rf"\b(?:(?:mon|tues|wednes|thurs|fri|satur|sun)day|day|week|weekend|month|quarter|year|sprint)s?\b"
    rf"|\b(?:Q[1-4]|\d\d?(?:st|nd|rd|th)|\d\d?/\d\d?)\b|{_MONTH}",
    re.IGNORECASE,
)
"""English words that may point at another day than the note's own."""
_RELATIVE_REACH = 400
_FRAMING = re.compile(
    r"\b(?:L|layer |level )[1-4]\b|\b[ik]\d{1,3}\b|\bstep \d\d?\b|^ {0,8}\d\d?[.)、](?!\d)",
    re.IGNORECASE | re.MULTILINE,
)
_LIST_NUMBER = re.compile(r"(?<![\w.])(\d\d?)(?:[.)](?=\s)|[)、）])")
_COUNTED = (
    r"(?:\w+ )?(?:notes?|facts?|memor|inputs?|items?|observ|proced|sources?|times|entr)|[条次]"
)


def invented(text: str, cited: Sequence[Memory]) -> str | None:
    """Return a literal of the text that neither occurs in `cited` nor follows from its dates."""
    evidence = _evidence(cited)
    own_words = _without_framing(_without_dates(text, cited), len(cited))
    # A literal counts as invented only if it is so both as written and with those parts cut out.
    return next(evidence.lacks(own_words), None) if any(evidence.lacks(text)) else None


def uncited_sources(text: str, cited: Sequence[Memory], others: Sequence[Memory]) -> list[Memory]:
    """Return those of `others` on the same subject that have a literal which `cited` lacks.

    A number counts only within one conversation: among unrelated notes, some have nearly any.
    """
    lacking = list(_evidence(cited).lacks(text))
    return [
        other
        for other in others
        if any(
            each in other.content for each in lacking if other.is_exchange or not each[0].isdigit()
        )
        if any(subjects.shared(other.content, each.content) for each in cited)
    ]


def loses(memory: Memory, distilled: Sequence[str]) -> bool:
    """Return whether a literal of the memory is in none of the texts distilled from it."""
    return any(Evidence("\n".join(distilled)).lacks(_without_list_numbers(memory.content)))


def _evidence(cited: Sequence[Memory]) -> Evidence:
    parts = (part for each in cited for part in (each.content, each.project, *each.tags))
    return Evidence("\n".join(parts))


def _without_framing(text: str, count: int) -> str:
    """Leave out the numbers that a writer adds to arrange a text, as in "Step 2" or "3 notes"."""
    text = re.sub(rf"(?<![\d.,]){count} ?(?={_COUNTED})", " ", _without_list_numbers(text))
    return _FRAMING.sub(" ", text)


def _without_list_numbers(text: str) -> str:
    expected = 1

    def drop(match: re.Match[str]) -> str:
        nonlocal expected
        if int(match[1]) != expected:
            return match[0]
        expected += 1
        return " "

    shortened = _LIST_NUMBER.sub(drop, text)
    return shortened if expected > 2 else text  # "The limit is 1. " is no list.


def _without_dates(text: str, cited: Sequence[Memory]) -> str:
    """Leave out the times of the cited memories, and the dates that their words can mean."""
    times = [each.created_at.astimezone(UTC) for each in cited]
    reaches = {(time.date(), _reach(each.content)) for time, each in zip(times, cited, strict=True)}

    def drop(match: re.Match[str]) -> str:
        return " " if any(_is_near(match.groupdict(), *each) for each in reaches) else match[0]

    for clock in {f"{time:%H:%M}" for time in times}:
        text = re.sub(rf"T?{clock}(?::\d\dZ?)?", " ", text)
    for pattern in _DATES:
        text = pattern.sub(drop, text)
    return text if "en" in grammar.languages(text) else _DATE_IN_ANY_LANGUAGE.sub(drop, text)


def _reach(note: str) -> int:
    """Return how many days from its own a note may point. In other languages, any word might."""
    return _RELATIVE_REACH if _OTHER_DAY.search(note) or "en" not in grammar.languages(note) else 1


def _is_near(parts: dict[str, str | None], anchor: date, reach: int) -> bool:
    """Return whether a date is within `reach` days of `anchor`, which fills in what it omits."""
    month = (parts.get("month") or str(anchor.month)).lower()
    try:
        day = date(
            int(parts["year"] or anchor.year),
            int(month) if month.isdigit() else _MONTHS.index(month[:3]) + 1,
            int(parts.get("day") or 1),
        )
    except ValueError:
        return False
    return abs((day - (anchor if parts.get("day") else anchor.replace(day=1))).days) <= reach
