"""Turn a file into lines, within limits."""

import io
import json
import re
from collections.abc import Iterator
from typing import NamedTuple, TextIO

from nested_memory.errors import InvalidInput, NestedMemoryError

MAX_LINE = 2_000_000
"""Room for the longest memory with every character escaped."""

_UNDECODED = re.compile("[\udc80-\udcff]")


class Line(NamedTuple):
    place: str
    text: str
    fault: InvalidInput | None
    """Why it cannot be read."""


def decoded(file: io.BufferedReader, encoding: str | None) -> TextIO:
    """UTF-8, -16 or -32 as the first bytes show. Any other could only be guessed at."""
    encoding = encoding or json.detect_encoding(file.peek(4)[:4])
    try:
        return io.TextIOWrapper(file, encoding, errors="surrogateescape")
    except (LookupError, ValueError):
        raise InvalidInput(
            f"--encoding takes a name such as cp1252 or gbk, not {encoding!r}."
        ) from None


def lines(text: TextIO) -> Iterator[Line]:
    number = 0
    while line := text.readline(MAX_LINE + 1):
        number += 1
        if len(line) <= MAX_LINE:
            yield Line(f"line {number}", line.removesuffix("\n"), fault(line))
            continue
        too_long = InvalidInput(f"the line is over the limit of {MAX_LINE:,} characters.")
        yield Line(f"line {number}", line, too_long)
        while line and not line.endswith("\n"):
            line = text.readline(MAX_LINE)


def whole(text: TextIO, limit: int) -> str:
    """For the formats that cannot be read a line at a time."""
    document = text.read(limit + 1)
    if len(document) > limit:
        raise NestedMemoryError(
            f"The file is over the limit of {limit:,} characters for its format. "
            "Split it, or convert it to JSON Lines, which may have any length."
        )
    return document


def fault(piece: str) -> InvalidInput | None:
    """What is wrong with text that holds bytes which did not decode."""
    if piece.isascii() or not _UNDECODED.search(piece):
        return None
    return InvalidInput(
        "the text is not UTF-8. Save the file as UTF-8, or name its encoding: --encoding cp1252."
    )
