"""Take the speaker's own words out of a host's message."""

import re
from collections.abc import Iterator
from datetime import datetime

from nested_memory import validate
from nested_memory.errors import InvalidInput
from nested_memory.inject import frame
from nested_memory.model import Json
from nested_memory.text.display import trimmed
from nested_memory.text.redaction import redact

MAX_CHARS = 45_000
"""A prompt and its reply fit in one memory. Anything longer is a paste."""

_IDENTIFYING_CHARS = 6_000

# Spans that a host, a plugin or another agent puts among the user's words.
_FOREIGN_TAG = re.compile(
    rf"<(/?)({frame.TAG}|system-reminder|task-notification|user-prompt-submit-hook|hook_context"
    r"|ide_(?:selection|opened_file|diagnostics)|command-(?:name|message|args)"
    r"|local-command-(?:stdout|stderr|caveat)|bash-(?:input|stdout|stderr|notification)"
    r"|(?:teammate|agent|cross-session)-(?:message|notification)"
    r"|active_memory_plugin|relevant-memories)"
    r"(?:\s[^<>]{0,500})?>"
)
_RECALLED_LINE = re.compile(rf"^{frame.LINE_START}.*\n?", re.MULTILINE)


def own_words(text: str) -> str:
    """Return what may be kept of `text`. It is redacted before trimming can cut a key in half."""
    public = redact(without_host_text(text)).text
    # Removing one span may assemble the tag of another, which must not reach into the next turn.
    return trimmed(re.split("(?i)<private>", public)[0].strip(), MAX_CHARS)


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
