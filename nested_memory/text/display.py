"""Make users' text safe and short enough to show."""

import re

# C0 and C1 controls but for tab and newline, and the characters that reorder a line.
_CONTROLS = "[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]"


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


def counted(n: int, noun: str, plural: str = "") -> str:
    return f"{n:,} {noun if n == 1 else plural or noun + 's'}"
