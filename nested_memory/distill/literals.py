"""The parts of a text that a summary must copy exactly: numbers, paths and identifiers.

A literal that is wrongly called invented costs a second request, and one that is wrongly let
through becomes a false memory. So a number may change its spelling, and nothing else.
"""

import re
import unicodedata
from collections.abc import Iterator
from functools import cached_property

from nested_memory.distill import numerals

_TOKEN = re.compile(r"[\w./\\~@:-]+", re.ASCII)
_QUOTED = re.compile(r"`([^`\n]{1,200})`")
_PARTS = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+")
_PATH = re.compile(
    r"^(?:~|\.{0,2})/[\w.]{2,}|^[A-Za-z]:\\|://|^\.[a-z]{3,}|^--[a-z]"
    r"|^(?:src|lib|apps?|bin|pkg|cmd|scripts|config|internal|packages)/\w"
    r"|[\w-]{2}\.[a-z]"  # A file, a host or a method, but not "e.g."
)
_IDENTIFIER = re.compile(
    r"[A-Za-z0-9]_+[A-Za-z0-9]|^[a-z]{2,}[A-Z][a-z]|^[A-Z][a-z]+[A-Z][a-z]|^[A-Z]{2,}-\d+$"
)
_HASH = re.compile(r"(?=[a-f]*\d)(?=\d*[a-f])[\da-f]{7,}")
_NAMES = {"github", "gitlab", "javascript", "typescript", "node.js"}
"""They look like identifiers, but are the usual way to spell out "gh", "TS" or "node"."""
_LONGEST = 300


class Evidence:
    """A text in which literals are looked up."""

    def __init__(self, text: str) -> None:
        self.text = unicodedata.normalize("NFKC", text)

    def lacks(self, text: str) -> Iterator[str]:
        """The literals of `text` that do not occur here."""
        text = unicodedata.normalize("NFKC", text)
        for token in dict.fromkeys(_names(text)):
            if not self._has(token):
                yield token
        for spelling, values in numerals.written(_TOKEN.sub(_without_hash, text)):
            if not values & self._numbers:
                yield spelling

    @cached_property
    def _numbers(self) -> set[str]:
        return numerals.meant(self.text)

    @cached_property
    def _lower(self) -> str:
        return self.text.lower().replace("\\", "/")

    @cached_property
    def _words(self) -> str:
        return f" {' '.join(_PARTS.findall(self.text)).lower()} "

    def _has(self, token: str) -> bool:
        lower = token.lower().replace("\\", "/")
        if lower in _NAMES:
            return True
        if _HASH.fullmatch(token):  # A hash may be shortened.
            return lower in self._lower
        if re.search(rf"{re.escape(lower)}(?![a-z0-9])", self._lower):
            return True
        if "/" in lower and not _PATH.search(token):  # "user_id/order_id" lists two things.
            return all(self._has(part) for part in _names(token.replace("/", " ")))
        # get_user_by_id and getUserById are one identifier.
        return (
            not _PATH.search(token)
            and f" {' '.join(_PARTS.findall(token)).lower()} " in self._words
        )


def _names(text: str) -> Iterator[str]:
    """Paths and identifiers, and whatever else the text sets in backticks."""
    for token in _tokens(text):
        if _PATH.search(token) or _IDENTIFIER.search(token) or _HASH.fullmatch(token):
            yield token
    for quoted in _QUOTED.findall(text):
        yield from (token for token in _tokens(quoted) if re.search("[A-Za-z]{2}", token))


def _tokens(text: str) -> Iterator[str]:
    for token in _TOKEN.findall(text):
        # What follows an ellipsis or a colon is another word, unless this is an address.
        for word in re.split(r"\.{3,}|(?<=\w)--|:(?![/\\\d])", token):
            yield word.rstrip("./:-")[:_LONGEST]


def _without_hash(token: re.Match[str]) -> str:
    return "" if _HASH.fullmatch(token[0].rstrip(".:")) else token[0]
