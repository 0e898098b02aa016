"""Stream the records of a JSON Lines transcript that its host may still be writing."""

import json
from collections.abc import Iterator
from typing import BinaryIO

from nested_memory.model import Json

MAX_LINE_BYTES = 6_000_000
"""A longer record holds images or a tool's output. Parsing it would take many times its size."""


def records(file: BinaryIO) -> Iterator[tuple[Json, int]]:
    """Yield each line as a record, empty if it is none, with the position of its end."""
    while line := file.readline(MAX_LINE_BYTES):
        record = _parse(line)
        while len(line) == MAX_LINE_BYTES and not line.endswith(b"\n"):
            line = file.readline(MAX_LINE_BYTES)
        if not record and not line.endswith(b"\n"):
            return  # The host is still writing this line.
        yield record, file.tell()


def first(file: BinaryIO) -> Json:
    """Return the file's first record, and leave its position as it was."""
    position = file.tell()
    file.seek(0)
    record = next((each for each, _ in records(file) if each), {})
    file.seek(position)
    return record


def text(record: Json, name: str) -> str:
    """Return a field that should be text, or else nothing."""
    value = record.get(name)
    return value if isinstance(value, str) else ""


def nested(record: Json, name: str) -> Json:
    """Return a field that should be an object, or else an empty one."""
    value = record.get(name)
    return value if isinstance(value, dict) else {}


def _parse(line: bytes) -> Json:
    if len(line) == MAX_LINE_BYTES:
        return {}
    try:
        record = json.loads(line.decode("utf-8-sig", "replace"))
    except (ValueError, RecursionError):
        return {}
    return record if isinstance(record, dict) else {}
