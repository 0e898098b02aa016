"""Find the parts of a text that a summary must copy exactly: numbers, paths and identifiers.

A literal that is wrongly called invented costs a second request, and one that is wrongly let
through becomes a false memory. So a number may change its spelling, and nothing else.
"""

import re
import unicodedata
from collections.abc import Iterator
from functools import cached_property

from nested_memory.text import grammar, numerals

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
_NUMERONYM = re.compile(r"\b(?:e2e|i18n|l10n|a11y|k8s|o11y|[bp]2[bcp]|2fa)\b", re.IGNORECASE)
_CONVENTIONAL_FILE = re.compile(r"(readme|changelog|contributing|license)\.md|(\w+)\.js")
"""People say "the readme" for README.md, and "vue" for Vue.js."""
_NAMES = {"github", "gitlab", "javascript", "typescript", "node.js"}
"""They look like identifiers, but are the usual way to spell out "gh", "TS" or "node"."""


class Evidence:
    """A text in which literals are looked up."""

    def __init__(self, text: str) -> None:
        self.text = unicodedata.normalize("NFKC", text)

    def lacks(self, text: str) -> Iterator[str]:
        """Yield the literals of `text` that do not occur here."""
        text = unicodedata.normalize("NFKC", text)
        for token in dict.fromkeys(_names(text)):
            if not self._has(token):
                yield token
        text = _NUMERONYM.sub(" ", _TOKEN.sub(_without_hash, text))
        if "en" not in grammar.languages(text):
            for spelling, value in numerals.continental(text):
                if value in self._numbers:
                    text = text.replace(spelling, " ", 1)
        for spelling, value in numerals.written(text):
            if value not in self._numbers and not numerals.in_words(value, self.text):
                yield spelling

    @cached_property
    def _numbers(self) -> set[str]:
        return numerals.meant(self.text)

    @cached_property
    def _lower(self) -> str:
        return self.text.lower().replace("\\", "/")

    @cached_property
    def _as_written(self) -> set[str]:
        return set(_tokens(self.text))

    @cached_property
    def _identifiers(self) -> set[str]:
        return set(map(_spelt_out, re.findall(r"[\w-]+", self.text, re.ASCII)))

    def _has(self, token: str) -> bool:
        lower = token.lower().replace("\\", "/")
        if token in self._as_written or lower in _NAMES or self._holds(lower):
            return True
        if _HASH.fullmatch(token):  # A hash may be shortened.
            return lower in self._lower
        if _PATH.search(token):
            return self._has_file(token)
        if parts := [each for each in _names(token.replace("/", " ")) if each != token]:
            return all(map(self._has, parts))  # "user_id/order_id" lists two things.
        return _spelt_out(token) in self._identifiers or self._holds(_spelt_out(token))

    def _has_file(self, token: str) -> bool:
        """Return whether a name is here without its dot, as in "nextjs" or "package json"."""
        lower = token.lower()
        if not re.fullmatch(r"[\w-]+\.\w+", lower):
            return False
        spellings = [lower.replace(".", " "), lower.replace(".", "")]
        if (usual := _CONVENTIONAL_FILE.fullmatch(lower)) and (usual[1] or token[0].isupper()):
            spellings.append(usual[1] or usual[2])
        return any(map(self._holds, spellings))

    def _holds(self, words: str) -> bool:
        before = "(?<![a-z0-9])" if words[:1].isalnum() else ""
        whole = rf"{before}{re.escape(words)}(?![a-z0-9])"
        return words in self._lower and bool(re.search(whole, self._lower))


def _spelt_out(identifier: str) -> str:
    """Return an identifier as words: getUserById and get_user_by_id give "get user by id"."""
    return " ".join(_PARTS.findall(identifier)).lower()


def _names(text: str) -> Iterator[str]:
    """Yield paths and identifiers, and whatever else the text sets in backticks."""
    for token in _tokens(text):
        if _PATH.search(token) or _IDENTIFIER.search(token) or _HASH.fullmatch(token):
            yield token
    for quoted in _QUOTED.findall(text):
        yield from (token for token in _tokens(quoted) if re.search("[A-Za-z]{2}", token))


def _tokens(text: str) -> Iterator[str]:
    for token in _TOKEN.findall(text):
        # What follows an ellipsis or a colon is another word, unless this is an address.
        for word in re.split(r"\.{3,}|(?<=\w)--|:(?![/\\\d])", token):
            yield word.rstrip("./:-")


def _without_hash(token: re.Match[str]) -> str:
    return "" if _HASH.fullmatch(token[0].rstrip(".:")) else token[0]
