"""Whether a distilled text keeps to the memories that it cites."""

import re
from collections.abc import Sequence
from datetime import UTC, date

from nested_memory.model import Memory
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
        rf"(?:{_YEAR} ?年 ?)?(?P<month>\d\d?) ?月(?: ?(?P<day>\d\d?) ?[日号])?",
        rf"{_DAY} {_MONTH}(?:,? {_YEAR})?",
        rf"{_MONTH} {_DAY}(?:,? {_YEAR})?",
        rf"(?:{_MONTH}|\bin|\bsince|\bof|\bQ[1-4]) {_YEAR}",
    )
]
_OTHER_DAY = re.compile(
    rf"\b(?:(?:mon|tues|wednes|thurs|fri|satur|sun)day|day|week|weekend|month|quarter|year|sprint)s?\b"
    rf"|\b(?:Q[1-4]|\d\d?(?:st|nd|rd|th)|\d\d?/\d\d?)\b|{_MONTH}|[^\x00-\x7f\u2000-\u206f]",
    re.IGNORECASE,
)
"""Words that may point at another day than the note's own. In other languages, any might."""
_RELATIVE_REACH = 400
_FRAMING = re.compile(
    r"\b(?:L|layer |level )[1-4]\b|\b[ik]\d{1,3}\b|\bstep \d\d?\b|^ {0,8}\d\d?[.)、](?!\d)",
    re.IGNORECASE | re.MULTILINE,
)
_LIST_NUMBER = re.compile(r"(?<![\w.])(\d\d?)(?:[.)](?=\s)|[)、）])")
_COUNTED = (
    r"(?:\w+ )?(?:notes?|facts?|memor|inputs?|items?|observ|proced|sources?|times|entr)|[条次]"
)


def invents(text: str, cited: Sequence[Memory]) -> bool:
    """Whether the text has a literal that neither occurs in `cited` nor follows from its dates."""
    evidence = Evidence("\n".join(part for each in cited for part in (each.content, *each.tags)))
    own_words = _without_framing(_without_dates(text, cited), len(cited))
    # A literal counts as invented only if it is so both as written and with those parts cut out.
    return any(evidence.lacks(own_words)) and any(evidence.lacks(text))


def loses(memory: Memory, distilled: Sequence[str]) -> bool:
    """Whether a literal of the memory is in none of the texts that were distilled from it."""
    return any(Evidence("\n".join(distilled)).lacks(_without_list_numbers(memory.content)))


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
    moments = [each.created_at.astimezone(UTC) for each in cited]
    reaches = {
        (moment.date(), _RELATIVE_REACH if _OTHER_DAY.search(each.content) else 1)
        for moment, each in zip(moments, cited, strict=True)
    }

    def drop(match: re.Match[str]) -> str:
        return " " if any(_is_near(match.groupdict(), *each) for each in reaches) else match[0]

    for clock in {f"{moment:%H:%M}" for moment in moments}:
        text = re.sub(rf"T?{clock}(?::\d\dZ?)?", " ", text)
    for pattern in _DATES:
        text = pattern.sub(drop, text)
    return text


def _is_near(parts: dict[str, str | None], anchor: date, reach: int) -> bool:
    """Whether a date is within `reach` days of `anchor`, from which it takes what it leaves out."""
    month = (parts["month"] or str(anchor.month)).lower()
    try:
        day = date(
            int(parts["year"] or anchor.year),
            int(month) if month.isdigit() else _MONTHS.index(month[:3]) + 1,
            int(parts.get("day") or 1),
        )
    except ValueError:
        return False
    return abs((day - (anchor if parts.get("day") else anchor.replace(day=1))).days) <= reach
