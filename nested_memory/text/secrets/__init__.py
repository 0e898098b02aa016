"""Find secrets in a text: by their shape, by their place in a command or URL, or by their name.

Randomness alone never makes a secret, since a git SHA looks as random as a key does. Each pattern
starts at a literal and cannot backtrack far, so the time is linear in the text.
"""

import re
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from nested_memory.text.secrets import places
from nested_memory.text.secrets.values import Span


class Finder(NamedTuple):
    kind: str
    find: Callable[[str], Iterator[Span]]
    """Yields the secrets in the order of the text."""
    hints: tuple[str, ...]
    """Text that has none of these, in lower case, has no such secret. It saves an import time."""


FINDERS = (
    Finder("private key", places.private_keys, ("-----begin", "private-lines:")),
    Finder("token", places.tokens, places.TOKEN_HINTS),
    Finder("token", places.headers, ("bearer", "authorization")),
    Finder("cookie", places.cookies, ("cookie", " -b ")),
    Finder("URL password", places.addresses, ("@",)),
    Finder("URL password", places.user_options, (" -u", "-user")),
    Finder("assigned secret", places.arguments, places.ARGUMENT_HINTS),
    Finder("assigned secret", places.login_calls, ("connect", "credential", "login(")),
    Finder("assigned secret", places.named_afterwards, ("value",)),
    Finder("assigned secret", places.seed_phrases, ("mnemonic", "seed", "recovery")),
    Finder("assigned secret", places.login_pairs, (" / ",)),
    Finder("assigned secret", places.table_columns, ("|",)),
    Finder("assigned secret", places.assignments, places.ASSIGNMENT_HINTS),
)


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
    plain = public.translate(_AS_ASCII)
    lower = plain.lower()
    for kind, find, hints in FINDERS:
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
