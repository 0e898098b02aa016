"""Read JSON Lines, and JSON documents that hold a list of memories, keeping each row's line."""

import json
import re
from collections.abc import Iterator
from typing import Any, TextIO

from nested_memory.errors import InvalidInput
from nested_memory.transfer import text
from nested_memory.transfer.records import Entry, plain_key

MAX_DOCUMENT = 50_000_000

_GAP = re.compile(r"[\s,\ufeff]*")
_COLON = re.compile(r"\s*:\s*")
_LIST_KEYS = ("memories", "results")


def _object(pairs: list[tuple[str, Any]]) -> object:
    """A dict would keep the last value of a repeated key, and lose the others in silence."""
    members = dict(pairs)
    if len(members) < len(pairs):
        for key, value in pairs:
            if members[key] != value:
                return InvalidInput(f"{key[:60]!r} is given twice. Remove one.")
    return members


_DECODER = json.JSONDecoder(strict=False, object_pairs_hook=_object)  # People type real tabs.


def read_lines(file: TextIO) -> Iterator[Entry]:
    for line in text.lines(file):
        row = line.text.strip(" \t\xa0,\ufeff\x1a")  # Files joined with `cat` keep their BOMs.
        if row or line.fault:
            yield Entry(line.place, line.fault or parse(row))


def parse(row: str) -> object:
    """The JSON value, or the InvalidInput that says why there is none."""
    try:
        return _DECODER.decode(row)
    except (ValueError, RecursionError) as error:
        return InvalidInput(_explain(error))


def read_document(file: TextIO) -> Iterator[Entry]:
    """An array, an object with one under `memories`, or objects that each span several lines."""
    document = _Document(text.whole(file, MAX_DOCUMENT))
    try:
        while document.peek():
            if document.peek() == "[" or document.enter_list():
                yield from document.items()
            else:
                yield document.entry()
    except (ValueError, RecursionError) as error:
        line = error.lineno if isinstance(error, json.JSONDecodeError) else document.line()
        problem = f"{_explain(error)} Nothing after it could be read."
        yield Entry(f"line {line}", InvalidInput(problem))


def _explain(error: Exception) -> str:
    if isinstance(error, json.JSONDecodeError):
        return f"not valid JSON at column {error.colno} ({error.msg.removesuffix(' at')})."
    if isinstance(error, RecursionError):
        return "nested too deeply to be a memory."
    return "a number is too long."


class _Document:
    """A cursor over the outermost lists. `json.loads` could not say on which line a row stands."""

    def __init__(self, source: str) -> None:
        self._source = source
        self._at = 0
        self._counted = 0
        self._line = 1
        self._wrapped = False

    def peek(self) -> str:
        self._skip(_GAP)
        return self._source[self._at : self._at + 1]

    def line(self) -> int:
        self._line += self._source.count("\n", self._counted, self._at)
        self._counted = self._at
        return self._line

    def entry(self) -> Entry:
        place, start = f"line {self.line()}", self._at
        row = self._value()
        return Entry(place, text.fault(self._source[start : self._at]) or row)

    def enter_list(self) -> bool:
        """Move to the list of memories in the object that starts here, if it has one."""
        start = self._at
        if self.peek() == "{":
            self._at += 1
            self._wrapped = self._seek_list()
        if not self._wrapped:
            self._at = start
        return self._wrapped

    def items(self) -> Iterator[Entry]:
        while self.peek() == "[":
            self._at += 1
            while self.peek() != "]":
                yield self.entry()
            self._at += 1
            self._wrapped = self._wrapped and self._seek_list()

    def _seek_list(self) -> bool:
        """Pass an object's members up to a list of memories, or else up to its end."""
        while self.peek() != "}":
            key = self._value()
            self._skip(_COLON)
            if plain_key(str(key)) in _LIST_KEYS and self.peek() == "[":
                return True
            self._value()
        self._at += 1
        return False

    def _value(self) -> Any:
        value, self._at = _DECODER.raw_decode(self._source, self._at)
        return value

    def _skip(self, pattern: re.Pattern[str]) -> None:
        if found := pattern.match(self._source, self._at):
            self._at = found.end()
