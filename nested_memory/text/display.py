"""Show and split users' text. The hooks load this, so it needs no data on any language."""

import re
from collections import Counter
from collections.abc import Iterable
from datetime import UTC, date, datetime, time

# C0 and C1 controls but for tab and newline, and the characters that reorder a line.
_CONTROLS = "[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]"

_LAYOUT = (
    r"(?m)^(?:[-|: ]{3,}+;?$|```\w*$|#++ |`?[★─].{0,80}─`?$)"
    r"|(?<![\w/*])\*\*(?=[\w`#])|(?<=[\w.:`)!?%])\*\*(?![\w/*])"
)


def visible(text: str) -> str:
    """Spell out each control character in `text`, so that a terminal cannot obey it."""
    if text.isprintable():
        return text
    return re.sub(_CONTROLS, lambda match: ascii(match[0])[1:-1], text.replace("\r\n", "\n"))


def shorten(text: str, limit: int) -> str:
    return text if len(text) <= limit else text[: limit - 1].rstrip() + "…"


def trimmed(text: str, limit: int) -> str:
    """Return the start and the end of a long text. What is pasted usually lies between them."""
    if len(text) <= limit:
        return text
    ending = text[-(limit // 3) :]
    return f"{shorten(text, limit - len(ending) - 1)} {ending.lstrip()}"


def one_line(text: str, limit: int) -> str:
    return shorten(visible(" ".join(text[: limit * 4].split())), limit)


def without_layout(reply: str) -> str:
    """Put a reply on one line, without the Markdown that only lays it out."""
    cells = re.sub(
        r"(?m)^\|(.*)\| *$", lambda row: row[1].strip().replace(" | ", ": ") + ";", reply
    )
    return " ".join(re.sub(_LAYOUT, "", cells).split())


def counted(n: int, noun: str, plural: str = "") -> str:
    return f"{n:,} {noun if n == 1 else plural or noun + 's'}"


# The day on which a memory is shown.


def is_date_only(when: datetime) -> bool:
    """Return whether `when` was given with no time of day, which is stored as midnight UTC."""
    return when.astimezone(UTC).time() == time.min


def shown_day(when: datetime) -> date:
    """Return the local day of a time. A date with no time is that date in every zone."""
    try:
        return when.astimezone(UTC if is_date_only(when) else None).date()
    except (OverflowError, OSError, ValueError):  # An imported date may have no local time.
        return when.date()


def shown_time(when: datetime) -> datetime:
    """Return the time by which a period holds a memory: for a bare date, its local noon."""
    try:
        return (
            datetime.combine(shown_day(when), time(12)).astimezone() if is_date_only(when) else when
        )
    except (OverflowError, OSError, ValueError):
        return when


def is_before(when: datetime, limit: datetime) -> bool:
    """Return whether a time is earlier, going by its shown day if `limit` is only a date."""
    return shown_day(when) < shown_day(limit) if is_date_only(limit) else when < limit


# Words for what was told, which the commands and the web UI share.


EVENT_NAMES = {
    "start": "At the start",
    "subagent": "To a subagent",
    "prompt": "With a prompt",
    "file": "With a file",
    "command": "Before a command, which was held",
    "failure": "After a failed command",
}


def recurrence(before: int, since: int, last_month: int) -> str:
    """Say in how many conversations a lesson's failure occurred."""
    failed = f"Failed in {counted(before, 'conversation')} before it was learned"
    if not since:
        return f"{failed}, and in none since."
    return f"{failed}, and in {since:,} since ({last_month or 'none'} in the last 30 days)."


def repetition(before: int, since: int) -> str:
    """Say in how many conversations the user had to say a rule."""
    if not before:
        return f"Said in {counted(since, 'conversation')} since it was added."
    said = f"Said in {counted(before, 'conversation')} before it was learned"
    return f"{said}, and in {since or 'none'} since."


def holds(held: int, followed: int, *, has_step: bool) -> str:
    """Say what has come of a reminder."""
    then = f", and its step then ran {counted(followed, 'time')}" if has_step and held else ""
    return f"It has held {counted(held, 'call')}{then}."


def by_week(times: Iterable[str], today: date, weeks: int = 12) -> list[int]:
    """Count ISO times in each of the weeks that end today, oldest first."""
    ages = Counter((today - shown_day(datetime.fromisoformat(each))).days // 7 for each in times)
    return [ages[back] for back in reversed(range(weeks))]


# Split text, with no knowledge of its language.

SENTENCE_END = r"(?<=[.!?])(?<!e\.g\.)(?<!i\.e\.)\s+|(?<=[。！？])|(?<=[!?])(?=[^\x00-\x7f])|\n"


def sentences(text: str) -> list[str]:
    return [each.strip() for each in re.split(SENTENCE_END, text) if each.strip()]


def plain_words(text: str) -> str:
    """Return the words alone, in lower case."""
    return " ".join(re.findall(r"\w+", text.casefold()))
