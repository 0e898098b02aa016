"""Keep a reply within what a host will show to the model."""

import json
import re
from bisect import bisect_right
from collections.abc import Callable

from nested_memory.api.replies import shortened
from nested_memory.model import Json

MAX_REPLY = 39_000
"""Under the promised 40,000, with room for the protocol's wrapping."""

_PAGE = 25_000
_SHORTEST = 120  # Below this a memory says too little, and fewer memories serve better.
# A model reads these, and a person does not see them. Only a region's flag needs a few.
_TAG_CHARACTERS = re.compile(
    "(\U0001f3f4[\U000e0030-\U000e007a]{3,6}\U000e007f)|[\U000e0000-\U000e007f]+"
)


def serialise(value: object) -> str:
    text = json.dumps(value, ensure_ascii=False, separators=(",", ":"))
    # The pattern is slow, and only tags and private characters open with this byte in UTF-8.
    may_have_tags = b"\xf3" in text.encode(errors="replace")
    return _TAG_CHARACTERS.sub(r"\1", text) if may_have_tags else text


def from_offset(memory: Json, offset: int) -> Json:
    """Return one page of the memory's text, with `next_offset` if there is more."""
    rest = memory["content"][offset:]
    length = _largest(0, len(rest), lambda n: len(serialise(rest[:n])), _PAGE)
    more = {"truncated": True, "next_offset": offset + length} if length < len(rest) else {}
    return memory | {"content": rest[:length]} | more


def fit(reply: Json) -> Json:
    """Shorten the longest memories first. If that is not enough, leave out the last ones."""
    if _size(reply) <= MAX_REPLY:
        return reply
    if "content" in reply and "next_offset" not in reply:
        reply = from_offset(reply, 0)
    longest = max((len(value) for value in reply.values() if isinstance(value, list)), default=1)
    items = _largest(1, longest, lambda n: _size(_cut(reply, n, _SHORTEST)), MAX_REPLY)
    characters = _largest(_SHORTEST, MAX_REPLY, lambda n: _size(_cut(reply, items, n)), MAX_REPLY)
    return _cut(reply, items, characters)


def _cut(reply: Json, items: int, characters: int) -> Json:
    """Cut each list in `reply` to so many items, and each memory to so many characters."""
    result = dict(reply)
    for name, value in reply.items():
        if isinstance(value, list):
            result[name] = [
                shortened(each, characters) if _is_memory(each) else each for each in value[:items]
            ]
            if len(value) > items:
                result.setdefault("omitted", {})[name] = len(value) - items
    return result


def _is_memory(value: object) -> bool:
    return isinstance(value, dict) and "content" in value


def _size(reply: Json) -> int:
    return len(serialise(reply))


def _largest(low: int, high: int, size: Callable[[int], int], room: int) -> int:
    """Return the largest number from `low` to `high` whose size fits, or else `low`."""
    return low + bisect_right(range(low + 1, high + 1), room, key=size)
