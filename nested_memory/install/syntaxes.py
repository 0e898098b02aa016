"""The syntaxes in which hosts keep their settings, each read as plain data and written back."""

import json
import re
import tomllib
from collections import Counter
from collections.abc import Callable, MutableMapping
from typing import Any, NamedTuple

import tomlkit

from nested_memory.install import jsonc
from nested_memory.model import Json


class Syntax(NamedTuple):
    name: str
    parse: Callable[[str], object]
    write: Callable[[str, Json], str]
    """Takes the old text and the new document, and keeps what it can of the old text."""


def _parse_json(text: str) -> object:
    return json.loads(text, object_pairs_hook=_without_duplicates) if text.strip() else {}


def _without_duplicates(pairs: list[tuple[str, Any]]) -> Json:
    """Reject a key that is set twice, since writing back would drop one of the user's values."""
    for key, times in Counter(key for key, _ in pairs).items():
        if times > 1:
            raise ValueError(f'"{key}" is set twice')
    return dict(pairs)


def _write_json(text: str, document: Json) -> str:
    return json.dumps(document, indent=_indent(text), ensure_ascii=False, allow_nan=False) + "\n"


def _write_jsonc(text: str, document: Json) -> str:
    plain, bare = _write_json(text, document), jsonc.blanked(text)
    if bare == text:
        return plain
    return jsonc.edited(text if bare.strip() else f"{text}\n{{}}\n", document, _indent(text))


def _indent(text: str) -> str:
    indented = re.search(r'\n([ \t]+)"', text)
    return indented[1] if indented else "  "


def _write_toml(text: str, document: Json) -> str:
    edited = tomlkit.parse(text)
    _update(edited, tomllib.loads(text), document)
    if tomllib.loads(written := tomlkit.dumps(edited)) != document:
        raise ValueError("dotted keys stand for a table that we edit, which needs a [header]")
    return written


def _update(table: MutableMapping[str, Any], before: Json, after: Json) -> None:
    for key in before.keys() - after.keys():
        del table[key]
    for key, value in after.items():
        if isinstance(value, dict) and isinstance(before.get(key), dict):
            _update(table[key], before[key], value)
        elif value != before.get(key):
            table[key] = value


JSON = Syntax("JSON", _parse_json, _write_json)
JSON_WITH_COMMENTS = Syntax("JSON", lambda text: _parse_json(jsonc.blanked(text)), _write_jsonc)
TOML = Syntax("TOML", tomllib.loads, _write_toml)
