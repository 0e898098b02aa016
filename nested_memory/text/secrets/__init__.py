"""Find secrets in a text: by their shape, by their place in a command or URL, or by their name.

Randomness alone never makes a secret, since a git SHA looks as random as a key does. Each pattern
starts at a literal and cannot backtrack far, so the time is linear in the text.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from nested_memory.text.secrets import assignments, places, shapes
from nested_memory.text.secrets.values import Span


class Finder(NamedTuple):
    kind: str
    find: Callable[[str], Iterator[Span]]
    """Yields the secrets in the order of the text."""
    hints: tuple[str, ...]
    """Text that has none of these, in lower case, has no such secret. It saves an import time."""


FINDERS = (
    Finder("private key", shapes.private_keys, ("-----begin", "private-lines:")),
    Finder("token", shapes.tokens, shapes.HINTS),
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
    Finder("assigned secret", assignments.find, assignments.HINTS),
)
