"""A reply may repeat what was removed from its prompt, where no tag or shape gives it away."""

import re

from nested_memory.capture import messages
from nested_memory.capture.events import Role
from nested_memory.text import english
from nested_memory.text.display import trimmed
from nested_memory.text.redaction import MARK, redact

_CJK = "\u0e00-\u0eff\u2e80-\U0003ffff"  # Here each character counts as a word.
_WORD = re.compile(rf"[^\W{_CJK}]+|\w")
_MARKS = re.compile(rf"{re.escape(MARK)}(?:[^\w\n\[]{{0,3}}{re.escape(MARK)})+")
_HARMLESS = english.FUNCTION_WORDS | {"private", "redacted"}


class Echoes:
    """Follows a conversation, and masks the words of its private spans and secrets in replies."""

    def __init__(self) -> None:
        self._withheld: set[str] = set()
        self._answered = False

    def hear(self, role: Role, said: str) -> None:
        """Take in the next message. One that opens an exchange forgets the exchange before."""
        if role != "assistant":
            if self._answered:
                self._withheld.clear()
            self._withheld |= _withheld(messages.without_host_text(said))
        self._answered = role == "assistant"

    def masked(self, text: str) -> str:
        """Return the text of the message that was heard last, as it may be kept."""
        if not (self._answered and self._withheld):
            return text
        text = _WORD.sub(lambda word: MARK if word[0].lower() in self._withheld else word[0], text)
        return trimmed(_MARKS.sub(MARK, text), messages.MAX_CHARS)


def _withheld(prompt: str) -> set[str]:
    public, removed = redact(prompt)
    return _words(prompt) - _words(public) - _HARMLESS if removed else set()


def _words(text: str) -> set[str]:
    return {word[0].lower() for word in _WORD.finditer(text)}
