"""Remove secrets and `<private>` spans from text."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from nested_memory.text import secrets

MARK = "[redacted]"


class Redacted(NamedTuple):
    text: str
    kinds: tuple[str, ...]
    """What was removed, such as `token` or `private span`."""


_PRIVATE_TAG = re.compile(r"<(/?)private>", re.IGNORECASE)
_AS_ASCII = str.maketrans("\u00a0\u202f\u3000“”„‘’＝", '   """\'\'=')
"""What a chat app or an input method makes of spaces, quotes and `=`. Positions stay the same."""


def redact(text: str) -> Redacted:
    """Return the text without its private spans, and with a mark in place of each secret."""
    kinds: list[str] = []
    public = _without_private_spans(text)
    if public != text:
        kinds.append("private span")
    lower, plain = public.lower(), public.translate(_AS_ASCII)
    for kind, find, hints in secrets.FINDERS:
        if not any(hint in lower for hint in hints):
            continue
        spans = list(find(plain))
        if (cleaned := _replace(public, spans)) != public:
            kinds.append(kind)
            public, plain = cleaned, _replace(plain, spans)
    return Redacted(public, tuple(dict.fromkeys(kinds)))


def _without_private_spans(text: str) -> str:
    """Cut out each private span. An unclosed one runs to the end: better lost than leaked."""
    kept, start, depth = [], 0, 0
    for tag in _PRIVATE_TAG.finditer(text):
        if not tag[1]:
            if not depth:
                kept.append(text[start : tag.start()])
            depth += 1
        elif depth:
            depth -= 1
            start = tag.end()
    return "".join(kept) + ("" if depth else text[start:])


def _replace(text: str, spans: Iterable[tuple[int, int]]) -> str:
    kept, copied = [], 0
    for start, end in spans:
        kept += [text[copied:start], MARK]
        copied = end
    return "".join(kept) + text[copied:]
