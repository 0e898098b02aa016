"""Check that a distilled text keeps to the literals of the memories that it cites."""

import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, date

from nested_memory.model import Memory
from nested_memory.text import dates, grammar, subjects
from nested_memory.text.literals import Evidence

_OTHER_DAY = re.compile(
    rf"\b(?:{'|'.join(dates.WEEKDAYS)}|day|week|weekend|month|quarter|year|sprint)s?\b"
    r"|\b(?:mon|tues?|wed|thu(?:rs?)?|fri|sat|sun|fortnight|eo[wmqy]|\d+ ?(?:[dw]|h|hours|wks?))\b"
    r"|\b(?:Q[1-4]|\d\d?(?:st|nd|rd|th)|\d\d?/\d\d?)\b"
    rf"|\b(?!(?-i:may)\b){dates.MONTH_NAME}",
    re.IGNORECASE,
)
"""English words that may point at another day than the note's own."""
_FOREIGN_MONTH = (
    r"(?:jan|ene|genn|f[eé][bv]|m[aä]r[zsçt]|maart|a[bpv]ril|ma[iy]o?\b|maggio|mei\b|ju[nl][hi]|jui"
    r"|giugno|luglio|august|ago|août|se[pt]t?[ei]|o[ckut]t[ou]|novi?emb|d[eéi][cz]i?emb"
    r"|янв|фев|март|апр|ма[йея]\b|ию[нл]|авг|сент|окт|нояб|декаб)\w{0,5}\b"
)
_PARTIAL_FOREIGN_DATE = re.compile(
    rf"\b\d\d?(?:\.|er)? (?:de )?{_FOREIGN_MONTH}(?! (?:de )?\d)"
    rf"|\b{_FOREIGN_MONTH} (?:de )?(\d{{4}})",
    re.IGNORECASE,
)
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
    foreign = "en" not in grammar.languages(text)
    reaches = {
        (time.date(), _RELATIVE_REACH if foreign else _reach(each.content))
        for time, each in zip(times, cited, strict=True)
    }

    def drop(match: re.Match[str]) -> str:
        is_near = not match[1] or any(abs(int(match[1]) - time.year) <= 1 for time in times)
        return " " if is_near else match[0]

    for clock in {f"{time:%H:%M}" for time in times}:
        text = re.sub(rf"T?{clock}(?::\d\dZ?)?", " ", text)
    for mention in reversed(dates.mentions(text, foreign=foreign)):
        if any(_is_near(mention, *each) for each in reaches):
            text = f"{text[: mention.start]} {text[mention.end :]}"
    return _PARTIAL_FOREIGN_DATE.sub(drop, text) if foreign else text


def _reach(note: str) -> int:
    """Return how many days from its own a note may point. In other languages, any word might."""
    return _RELATIVE_REACH if _OTHER_DAY.search(note) or "en" not in grammar.languages(note) else 1


def _is_near(mention: dates.Mention, anchor: date, reach: int) -> bool:
    """Return whether a date is within `reach` days of `anchor`, which fills in what it omits."""
    year, month, day = mention.year or anchor.year, mention.month or anchor.month, mention.day or 1
    start = anchor if mention.day else anchor.replace(day=1)
    for reading in [(month, day), (day, month)] if mention.either_order else [(month, day)]:
        with suppress(ValueError):  # There is no such day.
            if abs((date(year, *reading) - start).days) <= reach:
                return True
    return False
