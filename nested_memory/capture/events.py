"""What a host's transcript reader reports, in terms that every host shares."""

import hashlib
import re
from datetime import datetime
from typing import Literal, NamedTuple

Role = Literal["user", "script", "assistant"]
"""A script is whoever prompts without being a person, such as `claude -p` or the SDK."""


CLOSED = ("completed", "deleted", "cancelled")
"""The statuses of a to-do that is no longer open."""

_FORGET = re.compile(r"(?:^|[;&|] *)(?:nmem|nested-memory) forget\b")


class Opening(NamedTuple):
    """Where and when a conversation began, as far as its transcript tells."""

    folder: str = ""
    began: str = ""


class Turn(NamedTuple):
    """Something that the user typed, or that the assistant ended its work with."""

    role: Role
    text: str
    """Free of secrets and of the host's text."""
    at: datetime | None
    source: str
    """The host and its id of the conversation. See `frame.source`."""
    digests: tuple[bytes, ...]
    """Each identifies it. Hosts rewrite ids in some copies of a turn, and times in others."""
    branch: str = ""
    folder: str = ""
    """Where the conversation stood, if the host can move it."""


class Private(NamedTuple):
    """The words that were removed from a prompt. They are never stored."""

    words: frozenset[str]


class Edit(NamedTuple):
    path: str
    folder: str
    """Where the conversation stood."""


class Command(NamedTuple):
    """A shell command that ran to its end. It is not redacted yet, and is never stored whole."""

    line: str
    output: str
    failed: bool
    """By its exit status."""
    folder: str
    """Where it began."""
    at: datetime | None
    source: str
    digest: bytes
    """Identifies the call, also in a copy of the transcript."""
    agent: str = ""
    """The subagent that ran it, if one did."""


class Todo(NamedTuple):
    """A change to the assistant's to-do list."""

    key: str
    text: str = ""
    """Empty if it is unchanged."""
    open: bool = True


class TodoList(NamedTuple):
    """The open items of a list that replaces the one before."""

    items: tuple[str, ...]


class Forget(NamedTuple):
    """The assistant had a memory forgotten, which the exchange is likely to quote."""


Event = Turn | Private | Edit | Command | Todo | TodoList | Forget


def forgets(tool: str, command: str) -> bool:
    """Tell whether a call of a tool, or a shell command, has a memory forgotten."""
    return tool.endswith("memory_forget") or bool(_FORGET.search(command))


def open_items(todos: object, key: str) -> TodoList:
    """Return the open items of a to-do tool's list, which have their text under `key`."""
    items = [each for each in todos if isinstance(each, dict)] if isinstance(todos, list) else []
    texts = (each.get(key) for each in items if each.get("status") not in CLOSED)
    return TodoList(tuple(each for each in texts if isinstance(each, str)))


def digest(*parts: object) -> bytes:
    return hashlib.blake2b(ascii(parts).encode(), digest_size=16).digest()
