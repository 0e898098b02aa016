"""Turn a file into lines, within limits."""

import io
import re
from collections.abc import Iterator
from typing import NamedTuple, TextIO

from nested_memory import decoding
from nested_memory.errors import InvalidInput, NestedMemoryError

MAX_LINE = 2_000_000
"""Room for the longest memory with every character escaped."""

_UNDECODED = re.compile("[\udc80-\udcff]")


class Line(NamedTuple):
    place: str
    text: str
    error: InvalidInput | None
    """Why it cannot be read."""


def open_text(file: io.BufferedReader, encoding: str | None) -> TextIO:
    """Decode a file, in the encoding that the user named if there is one."""
    try:
        return decoding.open_text(file, encoding)
    except (LookupError, ValueError):
        raise InvalidInput(
            f"--encoding takes a name such as cp1252 or gbk, not {encoding!r}."
        ) from None


def read(text: TextIO) -> Iterator[Line]:
    number = 0
    while line := text.readline(MAX_LINE + 1):
        number += 1
        if len(line) <= MAX_LINE:
            yield Line(f"line {number}", line.removesuffix("\n"), encoding_error(line))
            continue
        too_long = InvalidInput(f"the line is over the limit of {MAX_LINE:,} characters.")
        yield Line(f"line {number}", line, too_long)
        while line and not line.endswith("\n"):
            line = text.readline(MAX_LINE)


def read_all(text: TextIO, limit: int) -> str:
    """Return the whole text, for a format that cannot be read a line at a time."""
    document = text.read(limit + 1)
    if len(document) > limit:
        raise NestedMemoryError(
            f"The file is over the limit of {limit:,} characters for its format. "
            "Split it, or convert it to JSON Lines, which may have any length."
        )
    return document


def encoding_error(piece: str) -> InvalidInput | None:
    """Return an error if the text holds bytes that did not decode."""
    if piece.isascii() or not _UNDECODED.search(piece):
        return None
    return InvalidInput(
        "the text is not UTF-8. Save the file as UTF-8, or name its encoding: --encoding cp1252."
    )
