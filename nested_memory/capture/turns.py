"""A turn is what the user typed or the assistant finally replied, and nothing else."""

import hashlib
import re
from collections.abc import Iterator
from datetime import datetime
from typing import Literal, NamedTuple

from nested_memory import validate
from nested_memory.errors import InvalidInput
from nested_memory.inject import frame
from nested_memory.model import Json
from nested_memory.text.display import shorten
from nested_memory.text.redaction import redact

Role = Literal["user", "assistant"]

MAX_CHARS = 6_000

# Spans that a host or a plugin, ours included, puts among the user's words.
_FOREIGN_TAG = re.compile(
    rf"<(/?)({frame.TAG}|system-reminder|task-notification|user-prompt-submit-hook"
    r"|ide_(?:selection|opened_file|diagnostics)|command-(?:name|message|args)"
    r"|local-command-(?:stdout|stderr|caveat)|bash-(?:input|stdout|stderr)"
    r"|active_memory_plugin|relevant-memories)>"
)
_RECALLED_LINE = re.compile(rf"^{frame.LINE_START}.*\n?", re.MULTILINE)


class Turn(NamedTuple):
    role: Role
    text: str
    """Free of secrets and of the host's text."""
    at: datetime | None
    source: str
    digests: tuple[bytes, ...]
    """Each identifies it. Hosts rewrite ids in some copies of a turn, and times in others."""

    def to_json(self) -> Json:
        digests = [each.hex() for each in self.digests]
        return self._asdict() | {"at": self.at and self.at.isoformat(), "digests": digests}

    @classmethod
    def from_json(cls, saved: Json) -> "Turn":
        digests = tuple(map(bytes.fromhex, saved["digests"]))
        return cls(saved["role"], saved["text"], moment(saved["at"]), saved["source"], digests)


def own_words(text: str) -> str:
    """What may be kept of `text`. It is redacted before trimming can cut a key in half."""
    return trimmed(redact(without_host_text(text)).text.strip(), MAX_CHARS)


def without_host_text(text: str) -> str:
    text = validate.text(text, "text", len(text)).replace("\0", "")
    return _RECALLED_LINE.sub("", "".join(_outside_foreign_spans(text)))


def trimmed(text: str, limit: int) -> str:
    """The start and the end of a long text. What is pasted usually lies between them."""
    if len(text) <= limit:
        return text
    ending = text[-(limit // 3) :]
    return f"{shorten(text, limit - len(ending) - 1)} {ending.lstrip()}"


def blocks(content: object) -> list[Json]:
    """A message's content as blocks, whether the host wrote blocks or a string."""
    if isinstance(content, str):
        return [{"type": "text", "text": content}]
    return [each for each in content if isinstance(each, dict)] if isinstance(content, list) else []


def text_of(content: list[Json]) -> str:
    texts = (block.get("text") for block in content if block.get("type") == "text")
    return "\n".join(text for text in texts if isinstance(text, str))


def moment(value: object) -> datetime | None:
    try:
        return validate.parse_datetime(value, "timestamp") if isinstance(value, str) else None
    except InvalidInput:
        return None


def digest(*parts: object) -> bytes:
    return hashlib.blake2b(ascii(parts).encode(), digest_size=16).digest()


def _outside_foreign_spans(text: str) -> Iterator[str]:
    """A tag that is never closed runs to the end if it opens a line, and is otherwise just text."""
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
