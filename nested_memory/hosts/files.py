"""Edit a host's settings files, and keep all in them that is the user's."""

import json
import os
import re
import shutil
import tomllib
from collections import Counter
from collections.abc import Callable, MutableMapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path
from typing import Any, Literal, NamedTuple

import tomlkit

from nested_memory import paths
from nested_memory.errors import NestedMemoryError
from nested_memory.model import Json


class Check(NamedTuple):
    name: str
    state: Literal["ok", "warn", "fail"]
    detail: str
    remedy: str = ""


# What setup or uninstall is about to do. Making a plan changes nothing.


@dataclass(frozen=True)
class Step:
    summary: str
    apply: Callable[[], object]
    details: Sequence[str] = ()
    essential: bool = False
    """If it fails, the steps after it are not tried."""


@dataclass
class Plan:
    steps: list[Step] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    allow_tools: bool = False
    """Whether hosts are to run our tools, except forget, without asking the user each time."""

    def add(self, step: Step | None) -> None:
        """Add a step, once. None means that it has nothing left to do."""
        if step and all(step.summary != each.summary for each in self.steps):
            self.steps.append(step)


# Read and edit JSON that may hold comments. An edit leaves the rest of the text as it is.


_STRING_OR_COMMENT = re.compile(r'"(?:[^"\\]|\\.)*+"|//[^\r\n]*|/\*.*?\*/', re.DOTALL)
_GAP = re.compile(r"[\s,:]*")
_DECODER = json.JSONDecoder()


class _Member(NamedTuple):
    """A member of an object, or an item of a list, with its place in the text."""

    key: str | int
    value: Any
    start: int
    value_start: int
    end: int


def blanked(text: str) -> str:
    """Return the text with spaces for its comments, so that every position stays the same."""
    return _STRING_OR_COMMENT.sub(
        lambda found: found[0] if found[0][0] == '"' else re.sub(".", " ", found[0]), text
    )


def edited(text: str, wanted: object, indent: str) -> str:
    """Return the text changed to hold `wanted`, one difference at a time."""
    while json.loads(bare := blanked(text)) != wanted:
        text = _Editor(text, bare, indent).step(len(bare) - len(bare.lstrip()), wanted, depth=0)
    return text


class _Editor(NamedTuple):
    text: str
    bare: str
    indent: str

    def step(self, start: int, wanted: Any, depth: int) -> str:
        """Return the text with the first difference within the value at `start` removed."""
        found, end = _DECODER.raw_decode(self.bare, start)
        if not (isinstance(found, dict | list) and type(found) is type(wanted)):
            return self.text[:start] + self._dumps(wanted, depth) + self.text[end:]
        members = self._members(start, end)
        keyed = wanted if isinstance(wanted, dict) else dict(enumerate(wanted))
        for member in members:
            differs = member.key not in keyed or member.value != keyed[member.key]
            shortened = isinstance(wanted, list) and len(wanted) < len(found)
            if member.key not in keyed or (differs and shortened):
                return self._without(member, members)
            if differs:
                return self.step(member.value_start, keyed[member.key], depth + 1)
        key = next(each for each in keyed if each not in {member.key for member in members})
        label = f"{json.dumps(key)}: " if isinstance(key, str) else ""
        return self._with(label + self._dumps(keyed[key], depth + 1), members, end - 1, depth)

    def _members(self, start: int, end: int) -> list[_Member]:
        members: list[_Member] = []
        position = self._after_gap(start + 1)
        while position < end - 1:
            key, value_start = len(members), position
            if self.bare[start] == "{":
                key, key_end = _DECODER.raw_decode(self.bare, position)
                value_start = self._after_gap(key_end)
            value, value_end = _DECODER.raw_decode(self.bare, value_start)
            members.append(_Member(key, value, position, value_start, value_end))
            position = self._after_gap(value_end)
        return members

    def _without(self, member: _Member, members: list[_Member]) -> str:
        text, start = self.text, len(self.text[: member.start].rstrip(" \t"))
        if re.match(r"[, \t]*\n", text[member.end :]) and text[start - 1] == "\n":
            start -= 1  # Its line goes with it.
        if member is not members[-1]:
            comma = self.bare.index(",", member.end)
            return text[:start] + text[member.end : comma] + text[comma + 1 :]
        if member is members[0]:
            return text[:start] + text[member.end :]
        comma = self.bare.rindex(",", 0, member.start)
        return text[:comma] + text[comma + 1 : start] + text[member.end :]

    def _with(self, added: str, members: list[_Member], closing: int, depth: int) -> str:
        last = members[-1].end if members else closing
        before = self.text[:last] + "," * bool(members) + self.text[last:closing]
        lines = (before.rstrip(), self.indent * (depth + 1) + added, self.indent * depth)
        return "\n".join(lines) + self.text[closing:]

    def _after_gap(self, position: int) -> int:
        gap = _GAP.match(self.bare, position)
        return gap.end() if gap else position

    def _dumps(self, value: object, depth: int) -> str:
        text = json.dumps(value, indent=self.indent, ensure_ascii=False)
        return text.replace("\n", "\n" + self.indent * depth)


# The syntaxes in which hosts keep their settings, each read as plain data and written back.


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
    plain, bare = _write_json(text, document), blanked(text)
    if bare == text:
        return plain
    return edited(text if bare.strip() else f"{text}\n{{}}\n", document, _indent(text))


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
JSON_WITH_COMMENTS = Syntax("JSON", lambda text: _parse_json(blanked(text)), _write_jsonc)
TOML = Syntax("TOML", tomllib.loads, _write_toml)


# Edit files that belong to the user, and keep all that is theirs.


Change = Callable[[Json], None]
"""Alters a document in place. It raises Misshapen where the document leaves it no room."""


class Misshapen(ValueError):
    """A valid document that is not what the host's file should hold."""


def member(parent: Json, key: str, kind: type[dict[str, Any] | list[Any]]) -> Any:
    """Return the object or list under `key`, which is created if it is missing or null."""
    if parent.get(key) is None:
        parent[key] = kind()
    if not isinstance(parent[key], kind):
        raise Misshapen(f'"{key}" should be {"an object" if kind is dict else "a list"}')
    return parent[key]


def lookup(document: object, *keys: str) -> Json:
    """Return the object at the end of `keys`, or an empty one. The document is not touched."""
    for key in keys:
        document = document.get(key) if isinstance(document, dict) else None
    return document if isinstance(document, dict) else {}


def read(path: Path, syntax: Syntax = JSON) -> Json:
    return _parse(path, _read(path, syntax), syntax)


def step(
    summary: str, path: Path, change: Change, details: Sequence[str] = (), syntax: Syntax = JSON
) -> Step | None:
    """Return a step that makes `change`, or None if it is made. Refuse a bad file now."""
    if _changed(path, change, syntax) is None:
        return None
    ensure_writable(path)

    def apply() -> None:
        # A running host may have written to its file while the user read the plan.
        if (text := _changed(path, change, syntax)) is None:
            return
        if text.strip() in ("", "{}") and _is_of_our_making(path, syntax):
            back_up(path)
            path.unlink()
        else:
            replace(path, text)

    return Step(f"{summary} {path}", apply, details)


def ensure_writable(path: Path) -> None:
    target = Path(os.path.realpath(path))
    folder = next(parent for parent in target.parents if parent.exists())
    needed = [folder, target] if target.exists() else [folder]
    if not folder.is_dir() or not all(os.access(each, os.W_OK) for each in needed):
        raise NestedMemoryError(
            f"Cannot write to {target}. Make it and its folder writable, "
            "or follow the manual way in docs/hosts.md."
        )


def replace(path: Path, text: str) -> None:
    """Back the file up, then swap in `text` in one step. A link stays a link."""
    backup = back_up(path)
    target = Path(os.path.realpath(path))
    paths.write_private(target, text)
    if backup:
        shutil.copymode(backup, target)


def back_up(path: Path) -> Path | None:
    """Copy the file, if there is one, to the first free name of the form NAME.nmem-1.bak."""
    if not path.exists():
        return None
    names = (_backup_name(path, number) for number in count(1))
    backup = next(name for name in names if not os.path.lexists(name))
    backup.touch(0o600)  # Such files hold tokens, so the copy is never more open than its source.
    shutil.copy2(path, backup)
    return backup


def _backup_name(path: Path, number: int) -> Path:
    return path.with_name(f"{path.name}.nmem-{number}.bak")


def _is_of_our_making(path: Path, syntax: Syntax) -> bool:
    """Return whether setup created a file that is now empty, by its first backup.

    That backup is of our own first write, unless the file was there before.
    """
    first = _backup_name(path, 1)
    was_there = first.is_file() and not re.search("nested.memory|nmem", _read(first, syntax))
    return not (was_there or path.is_symlink())


def _changed(path: Path, change: Change, syntax: Syntax) -> str | None:
    text = _read(path, syntax)
    before = _parse(path, text, syntax)
    try:
        after = deepcopy(before)
        change(after)
        if after == before:
            return None
        written = syntax.write(text.replace("\r\n", "\n"), after)
    except (ValueError, RecursionError) as error:
        raise _unusable(path, syntax, error) from error
    # Claude Code cuts its history in the middle of emoji; the half that is left stays an escape.
    written = written.encode(errors="backslashreplace").decode()
    return written.replace("\n", "\r\n") if "\r\n" in text else written


def _read(path: Path, syntax: Syntax) -> str:
    try:
        return paths.decode(path.read_bytes())
    except FileNotFoundError:
        return ""
    except OSError as error:
        raise NestedMemoryError(f"Cannot read {path}: {error.strerror}.") from error
    except UnicodeDecodeError as error:
        raise _unusable(path, syntax, "it is not UTF-8") from error


def _parse(path: Path, text: str, syntax: Syntax) -> Json:
    try:
        document = syntax.parse(text)
    except (ValueError, RecursionError) as error:
        raise _unusable(path, syntax, error) from error
    if not isinstance(document, dict):
        raise _unusable(path, syntax, "it should hold one object")
    return document


def _unusable(path: Path, syntax: Syntax, cause: object) -> NestedMemoryError:
    return NestedMemoryError(
        f"Cannot use {path} as {syntax.name} settings: {cause}. Fix it and try again."
    )
