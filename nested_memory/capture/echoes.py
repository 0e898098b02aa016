"""A reply may repeat what was removed from a prompt, where no tag or shape gives it away."""

import re
from collections.abc import Iterator

from nested_memory.capture import messages
from nested_memory.capture.events import Command, Event, Private, Role, Todo, TodoList, Turn
from nested_memory.text import english
from nested_memory.text.display import trimmed
from nested_memory.text.redaction import MARK, redact

_CJK = "\u0e00-\u0eff\u2e80-\U0003ffff"  # Here each character counts as a word.
_WORD = re.compile(rf"[^\W{_CJK}]+|\w")
_MARKS = re.compile(rf"{re.escape(MARK)}(?:[^\w\n\[]{{0,3}}{re.escape(MARK)})+")
_HARMLESS = english.FUNCTION_WORDS | {"private", "redacted"}


def private_words(role: Role, said: str) -> Iterator[Private]:
    """Yield the words that only the private spans and secrets of a prompt have."""
    if role != "assistant":
        public, removed = redact(prompt := messages.without_host_text(said))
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
                return TodoList(tuple(map(self._masked, items)))
            case Command(line, output) if self._withheld & _words(f"{line} {output}"):
                return None
        return event

    def _masked(self, text: str) -> str:
        text = _WORD.sub(lambda word: MARK if word[0].lower() in self._withheld else word[0], text)
        return trimmed(_MARKS.sub(MARK, text), messages.MAX_CHARS)


def _words(text: str) -> set[str]:
    return {word[0].lower() for word in _WORD.finditer(text)}
