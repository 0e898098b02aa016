"""What every host provides: the events that it sends, and the files that it loads by itself."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO, NamedTuple

from nested_memory import paths
from nested_memory.errors import InvalidInput
from nested_memory.repository import checkout
from nested_memory.text.display import plain_words, sentences

if TYPE_CHECKING:
    from nested_memory.model import Json, Memory


MAX_PAYLOAD = 64_000_000


def read_payload(stream: BinaryIO) -> Json:
    """Return the payload. Empty input is an empty one, to which no hook has anything to say."""
    raw = stream.read(MAX_PAYLOAD + 1)
    if len(raw) > MAX_PAYLOAD:
        while stream.read(MAX_PAYLOAD):  # A host takes a broken pipe for an error.
            pass
        raise InvalidInput(f"Its input is over the limit of {MAX_PAYLOAD:,} bytes.")
    try:
        payload = json.loads(paths.decode(raw, "replace").strip() or "{}")
    except (ValueError, RecursionError):
        payload = None
    if not isinstance(payload, dict):
        raise InvalidInput("Its input is not a JSON object. Run `nmem setup` to register it again.")
    return payload


def text(payload: Json, name: str) -> str:
    """Return a field that should be text, or else nothing."""
    value = payload.get(name)
    return paths.well_formed(value) if isinstance(value, str) else ""


def nested(payload: Json, name: str) -> Json:
    """Return a field that should be an object, or else an empty one."""
    value = payload.get(name)
    return value if isinstance(value, dict) else {}


class ToolUse(NamedTuple):
    """A tool call. Once it has ended, it has an output and an exit status."""

    read: tuple[str, ...] = ()
    changed: tuple[str, ...] = ()
    """The files that the host says it changed. Its command may change others."""
    command: str = ""
    output: str = ""
    status: int = 0
    folder: str = ""
    """Where its command runs, if the call names a folder."""


def exit_status(error: str) -> int:
    """Read the status from the start of a failure, as Claude Code words it."""
    found = re.match(r"(?:Error: )?Exit code (\d{1,9})", error)
    return int(found[1]) if found else 0


def hold(reason: str) -> Json:
    """Return the hook's output that keeps a call from running."""
    decision = {"permissionDecision": "deny", "permissionDecisionReason": reason}
    return {"hookSpecificOutput": {"hookEventName": "PreToolUse", **decision}}


class Host(NamedTuple):
    files: type[HostFiles]
    tool_use: Callable[[Json], ToolUse]
    prompt: Callable[[str], str] = str
    """Takes what the user typed out of the payload's prompt."""
    hold: Callable[[str], Json] = hold


_MAX_BYTES = 100_000


class HostFiles:
    """The instruction files of one folder. They are read only if there is something to tell."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def hold(self, memory: Memory) -> bool:
        """Tell whether the host has this memory in a file of its own."""
        if memory.origin == "file" and any(memory.source == e.name for e in self._instructions):
            return True
        return not memory.is_exchange and plain_words(memory.content) in self._sentences

    def _candidates(self) -> list[Path]:
        """Return where the host looks for instructions."""
        raise NotImplementedError

    def _lines(self) -> list[str]:
        return [line for path in self._instructions for line in read_text(path).splitlines()]

    def _up_to_the_root(self) -> list[Path]:
        here, folder = checkout.find(self._folder), Path(os.path.realpath(self._folder))
        above = (each for each in folder.parents if here and each.is_relative_to(here.root))
        return [folder, *above]

    @cached_property
    def _instructions(self) -> list[Path]:
        return list(filter(os.path.isfile, self._candidates()))

    @cached_property
    def _sentences(self) -> set[str]:
        """Return the words of each line and sentence. "Never use X" must not pass for "use X"."""
        lines = self._lines()
        parts = (
            part for line in lines for part in (line, *sentences(re.sub(" [—–] ", "\n", line)))
        )
        return set(map(plain_words, parts)) - {""}


def read_text(path: Path) -> str:
    try:
        with path.open("rb") as file:
            return paths.decode(file.read(_MAX_BYTES), "replace")
    except OSError:
        return ""


TAG = "nested-memory"
LINE_START = r"- \[[^\s\]]{1,8} \d{4}-\d\d-\d\d(?: [^\]\n]{1,160})?\] "
"""How a line opens, by which capture knows our own words when they come back."""
