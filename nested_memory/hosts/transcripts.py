"""What a transcript holds, in terms that every host shares."""

import hashlib
import json
import re
from collections.abc import Iterable, Iterator
from datetime import datetime
from typing import BinaryIO, Literal, NamedTuple

from nested_memory import validate
from nested_memory.errors import InvalidInput
from nested_memory.hosts import base
from nested_memory.model import Json
from nested_memory.text import languages
from nested_memory.text.display import trimmed
from nested_memory.text.secrets import MARK, redact

Role = Literal["user", "script", "assistant"]
"""A script is whoever prompts without being a person, such as `claude -p` or the SDK."""


_FORGET = re.compile(r"(?:^|[;&|] *)(?:nmem|nested-memory) forget\b")


class Opening(NamedTuple):
    """Where and when a conversation began, as far as its transcript tells."""

    folder: str = ""
    began: str = ""
    branch: str = ""


class Turn(NamedTuple):
    """Something that the user typed, or that the assistant ended its work with."""

    role: Role
    text: str
    """Free of secrets and of the host's text."""
    at: datetime | None
    source: str
    """The host and its id of the conversation. See `source`."""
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
    status: int
    folder: str
    """Where it began."""
    at: datetime | None
    source: str
    digest: bytes
    """Identifies the call, also in a copy of the transcript."""
    agent: str = ""
    """The subagent that ran it, if one did."""


class Todo(NamedTuple):
    """An item of the assistant's to-do list, or a change to one."""

    key: str
    text: str = ""
    """Empty if it is unchanged."""
    status: str = ""


class TodoList(NamedTuple):
    """A list that replaces the one before."""

    items: tuple[Todo, ...]


class Forget(NamedTuple):
    """The assistant had a memory forgotten, which the exchange is likely to quote."""


class Rewind(NamedTuple):
    """The user went back to before these prompts, which takes them and their replies back."""

    prompts: tuple[Turn, ...]


Event = Turn | Private | Edit | Command | Todo | TodoList | Forget | Rewind


def forgets(tool: str, command: str) -> bool:
    """Tell whether a call of a tool, or a shell command, has a memory forgotten."""
    return tool.endswith("memory_forget") or bool(_FORGET.search(command))


def todo_list(todos: object, key: str) -> TodoList:
    """Read the list of a to-do tool, whose items have their text under `key`."""
    items = enumerate(blocks(todos), 1)
    return TodoList(
        tuple(Todo(str(n), base.text(e, key), base.text(e, "status")) for n, e in items)
    )


def digest(*parts: object) -> bytes:
    return hashlib.blake2b(ascii(parts).encode(), digest_size=16).digest()


def answers(asked: Iterable[tuple[object, object]]) -> str:
    """Word the user's answers to the assistant's questions."""
    return "\n".join(f'Asked "{question}": {answer}' for question, answer in asked)


# Stream the records of a JSON Lines transcript that its host may still be writing.


_BLOCK, _MOST_REWOUND = 2**18, 2**25
MAX_LINE_BYTES = 6_000_000
"""Without its images, a longer record is a tool's output. Parsing it takes many times its size."""
_ENCODED = rb"(?<![A-Za-z0-9+/])([A-Za-z0-9+/]{8})[A-Za-z0-9+/]{2000,}"


def records(file: BinaryIO) -> Iterator[tuple[Json, int]]:
    """Yield each line as a record, empty if it is none, with the position of its end."""
    while line := file.readline(_BLOCK):
        kept = bytearray(line)
        while len(line) == _BLOCK and not line.endswith(b"\n"):
            line = file.readline(_BLOCK)
            kept += re.sub(_ENCODED, rb"\1", line) if len(kept) < MAX_LINE_BYTES else b""
        record = _parse(kept)
        if not record and not line.endswith(b"\n"):
            return  # The host is still writing this line.
        yield record, file.tell()


def records_before(file: BinaryIO, end: int) -> Iterator[Json]:
    """Yield the records up to a position, the last first. The file's position is kept."""
    rest = b""
    for stop in range(end, max(end - _MOST_REWOUND, 0), -_BLOCK):
        position, start = file.tell(), max(stop - _BLOCK, 0)
        file.seek(start)
        block = file.read(stop - start)
        file.seek(position)
        lines = (block + rest[:MAX_LINE_BYTES]).split(b"\n")
        rest = lines.pop(0) if start else b""
        yield from filter(None, map(_parse, reversed(lines)))


def rewind(events: Iterable[Event]) -> Rewind:
    return Rewind(tuple(e for e in events if isinstance(e, Turn) and e.role != "assistant"))


def first_record(file: BinaryIO) -> Json:
    """Return the file's first record, and leave its position as it was."""
    position = file.tell()
    file.seek(0)
    record = next((each for each, _ in records(file) if each), {})
    file.seek(position)
    return record


def _parse(line: bytes | bytearray) -> Json:
    if len(line) >= MAX_LINE_BYTES:
        return {}
    try:
        record = json.loads(line.decode("utf-8-sig", "replace"))
    except (ValueError, RecursionError):
        return {}
    return record if isinstance(record, dict) else {}


# Take the speaker's own words out of a host's message.


MAX_CHARS = 45_000
"""A prompt and its reply fit in one memory. Anything longer is a paste."""

_IDENTIFYING_CHARS = 6_000

# Spans that a host, a plugin or another agent puts among the user's words.
_FOREIGN_TAG = re.compile(
    rf"<(/?)({base.TAG}|system-reminder|task-notification|user-prompt-submit-hook|hook_context"
    r"|ide_(?:selection|opened_file|diagnostics)|command-(?:name|message|args)"
    r"|local-command-(?:stdout|stderr|caveat)|bash-(?:input|stdout|stderr|notification)"
    r"|(?:teammate|agent|cross-session)-(?:message|notification)"
    r"|active_memory_plugin|relevant-memories)"
    r"(?:\s[^<>]{0,500})?>"
)
_OWN_BRACKET = r"\[(?:Image|Pasted|redacted|private)|[^\]]*\]\s*[^\s,\]}\"]"
"""An attachment or a removed span, or a bracket that is followed by the user's words."""
_RECALLED_LINE = re.compile(rf"^{base.LINE_START}.*\n?", re.MULTILINE)


def own_words(text: str) -> str:
    """Return what may be kept of `text`. It is redacted before trimming can cut a key in half."""
    public = redact(without_host_text(text)).text
    # Removing one span may assemble the tag of another, which must not reach into the next turn.
    return trimmed(re.split("(?i)<private>", public)[0].strip(), MAX_CHARS)


def speaker(role: Role, words: str) -> Role:
    """Return who sent a prompt. One that is all a bracket, JSON or an element is a program's."""
    ends = words[:1] + words[-1:]
    is_element = ends == "<>" and re.fullmatch(r"(?s)<([\w:-]+)[\s>].*</\1>|<[^<>]*/>", words)
    is_notice = is_element or ends == "{}" or (ends == "[]" and not re.match(_OWN_BRACKET, words))
    return "script" if role == "user" and is_notice else role


def identifying(text: str) -> str:
    """Return the part of a turn that goes into its digest. Stored digests rest on this."""
    return trimmed(text, _IDENTIFYING_CHARS)


def without_host_text(text: str) -> str:
    text = validate.text(text, "text", len(text)).replace("\0", "")
    return _RECALLED_LINE.sub("", "".join(_outside_foreign_spans(text)))


def blocks(content: object) -> list[Json]:
    """Return a message's content as blocks, whether the host wrote blocks or a string."""
    if isinstance(content, str):
        return [{"type": "text", "text": content}]
    return [each for each in content if isinstance(each, dict)] if isinstance(content, list) else []


def text_of(content: object) -> str:
    texts = (block.get("text") for block in blocks(content) if block.get("type") == "text")
    return "\n".join(text for text in texts if isinstance(text, str))


def parse_time(value: object) -> datetime | None:
    try:
        return validate.parse_datetime(value, "timestamp") if isinstance(value, str) else None
    except InvalidInput:
        return None


def _outside_foreign_spans(text: str) -> Iterator[str]:
    """Yield the text between foreign spans. An unclosed tag counts only if it opens a line."""
    last_closed = {tag[2]: tag.start() for tag in _FOREIGN_TAG.finditer(text) if tag[1]}
    start, inside = 0, ""
    for tag in _FOREIGN_TAG.finditer(text):
        closing, name = tag.groups()
        opens_line = text[max(tag.start() - 1, 0) : tag.start()] in ("", "\n")
        if closing and name == inside:
            start, inside = tag.end(), ""
        elif not closing and not inside and (opens_line or last_closed.get(name, 0) > tag.start()):
            yield text[start : tag.start()]
            inside = name
    if not inside:
        yield text[start:]


# A reply may repeat what was removed from a prompt, where no tag or shape gives it away.


_CJK = "\u0e00-\u0eff\u2e80-\U0003ffff"  # Here each character counts as a word.
_WORD = re.compile(rf"[^\W{_CJK}]+|\w")
_MARKS = re.compile(rf"{re.escape(MARK)}(?:[^\w\n\[]{{0,3}}{re.escape(MARK)})+")
_HARMLESS = languages.FUNCTION_WORDS | {"private", "redacted"}


def private_words(role: Role, said: str) -> Iterator[Private]:
    """Yield the words that only the private spans and secrets of a prompt have."""
    if role != "assistant":
        public, removed = redact(prompt := without_host_text(said))
        if words := removed and _words(prompt) - _words(public) - _HARMLESS:
            yield Private(frozenset(words))


class Echoes:
    """Follows a conversation, and keeps its private words out of all that the assistant says."""

    def __init__(self) -> None:
        self._withheld: set[str] = set()

    def hear(self, event: Event) -> Event | None:
        """Return the event as it may be kept, or None if it may not."""
        match event:
            case Private(words):
                self._withheld |= words
                return None
            case _ if not self._withheld:
                return event
            case Turn(role="assistant") | Todo():
                return event._replace(text=self._masked(event.text))
            case TodoList(items):
                return TodoList(tuple(e._replace(text=self._masked(e.text)) for e in items))
            case Command(line, output) if self._withheld & _words(f"{line} {output}"):
                return None
        return event

    def _masked(self, text: str) -> str:
        text = _WORD.sub(lambda word: MARK if word[0].lower() in self._withheld else word[0], text)
        return trimmed(_MARKS.sub(MARK, text), MAX_CHARS)


def _words(text: str) -> set[str]:
    return {word[0].lower() for word in _WORD.finditer(text)}


def turns_of(
    source: str, role: Role, said: str, message_id: str, timestamp: str
) -> Iterator[Turn | Private]:
    """Yield the message as a turn, unless it has none of the speaker's own words."""
    yield from private_words(role, said)
    if words := own_words(said):
        identity = digest(role == "assistant", identifying(words), message_id)
        yield Turn(speaker(role, words), words, parse_time(timestamp), source, (identity,))


def source(host: str, session_id: object) -> str:
    """Return the `source` of what is captured from a conversation."""
    name = session_id if isinstance(session_id, str) else ""
    return f"{host}:{name[:100].encode(errors='replace').decode()}" if name else host
