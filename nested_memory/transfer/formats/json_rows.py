"""Read JSON Lines, and JSON documents that hold a list of memories."""

import json
import re
from collections.abc import Iterator
from itertools import count
from typing import Any, TextIO

from nested_memory.errors import InvalidInput
from nested_memory.transfer.formats import claude_mem, lines, mcp_memory_server, memory_service
from nested_memory.transfer.records import Entry, plain_key

MAX_DOCUMENT = 50_000_000

_GAP = re.compile(r"[\s,\ufeff]*")
_TRAILING_COMMA = re.compile(r",(?=\s*+[\]}])")
_STRING_OR_TRAILING_COMMA = re.compile(rf'(?s)("(?:[^"\\]++|\\.)*+"?)|{_TRAILING_COMMA.pattern}')
_LIST_KEYS = ("memories", "results")
_OTHER_TOOLS = (memory_service, mcp_memory_server)


def _reject_repeated_keys(pairs: list[tuple[str, Any]]) -> object:
    """Return the object as a dict, or an InvalidInput if a dict would lose one of its values."""
    members = dict(pairs)
    if len(members) < len(pairs):
        for key, value in pairs:
            if members[key] != value:
                return InvalidInput(f"{key[:60]!r} is given twice. Remove one.")
    return members


# Not strict, because people type real tabs into strings.
_DECODER = json.JSONDecoder(strict=False, object_pairs_hook=_reject_repeated_keys)


def read_lines(file: TextIO) -> Iterator[Entry]:
    """Yield the rows of a JSON Lines file."""
    for line in lines.read(file):
        row = line.text.strip(" \t\xa0,\ufeff\x1a")  # Files joined with `cat` keep their BOMs.
        if row or line.error:
            yield from _entries(line.place, line.error or parse(row))


def read_document(file: TextIO) -> Iterator[Entry]:
    """Yield the rows of an array, of an object around one, or of several such values in a row."""
    document = lines.read_all(file, MAX_DOCUMENT)
    undecodable = lines.encoding_error(document)
    places = (f"item {number}" for number in count(1))
    try:
        for value in _values(document):
            if claude_mem.is_export(value):
                entries = claude_mem.read_export(value)
            else:
                entries = (each for row in _rows(value) for each in _entries(next(places), row))
            yield from map(_check_encoding, entries) if undecodable else entries
    except (ValueError, RecursionError) as error:
        place = f"line {error.lineno}" if isinstance(error, json.JSONDecodeError) else "the file"
        yield Entry(place, InvalidInput(f"{_explain(error)} Fix it and import the file again."))


def parse(row: str) -> object:
    """Return the JSON value, or the InvalidInput that says why there is none."""
    try:
        return _DECODER.decode(_without_trailing_commas(row))
    except (ValueError, RecursionError) as error:
        return InvalidInput(_explain(error))


def _values(document: str) -> Iterator[Any]:
    """Yield each top-level value. `jq` prints several."""
    document = _without_trailing_commas(document)
    end = 0
    while (gap := _GAP.match(document, end)) and gap.end() < len(document):
        value, end = _DECODER.raw_decode(document, gap.end())
        yield value


def _without_trailing_commas(text: str) -> str:
    if not _TRAILING_COMMA.search(text):
        return text
    return _STRING_OR_TRAILING_COMMA.sub(lambda found: found[1] or " ", text)


def _rows(value: object) -> list[object]:
    if isinstance(value, dict):
        wrapped = [each for key, each in value.items() if plain_key(key) in _LIST_KEYS]
        if lists := [each for each in wrapped if isinstance(each, list)]:
            return [row for each in lists for row in each]
    return value if isinstance(value, list) else [value]


def _entries(place: str, row: object) -> list[Entry]:
    """Return the entries of a row, which is translated if another tool wrote it."""
    try:
        for tool in _OTHER_TOOLS:
            if isinstance(row, dict) and tool.recognises(row):
                return [Entry(place, each) for each in tool.translate(row)]
    except InvalidInput as error:
        row = error
    return [Entry(place, row)]


def _check_encoding(entry: Entry) -> Entry:
    error = lines.encoding_error(json.dumps(entry.row, ensure_ascii=False, default=str))
    return entry._replace(row=error or entry.row)


def _explain(error: Exception) -> str:
    if isinstance(error, json.JSONDecodeError):
        return f"not valid JSON at column {error.colno} ({error.msg.removesuffix(' at')})."
    if isinstance(error, RecursionError):
        return "nested too deeply to be a memory."
    return "a number is too long."
