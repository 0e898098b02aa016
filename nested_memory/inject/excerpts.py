"""Shorten a long exchange or commit to the paragraphs that bear on a subject."""

import re
from collections.abc import Mapping
from dataclasses import replace

from nested_memory.model import REPLY_LABEL, Memory
from nested_memory.text.display import trimmed

_MORE = " (Shortened: memory_get has it all.)"
_MAX_PARAGRAPHS = 200


def fitted(memory: Memory, weights: Mapping[str, float], room: int) -> Memory:
    """Return the memory with at most `room` characters. Its reply's start and end come first."""
    prompt = trimmed(memory.prompt, room // 4)
    room -= len(prompt) + len(REPLY_LABEL) + len(_MORE)
    paragraphs = [
        trimmed(each, room // 2)
        for each in re.split(r"\n\s*\n|(?<=[.!?]) (?=[A-Z].{600})", memory.reply)[:_MAX_PARAGRAPHS]
    ]
    # A stem's last letter may differ from the word's. Stemming all this would slow the hook.
    starts = {term[: max(4, len(term) - 1)]: weight for term, weight in weights.items()}
    lower = [each.casefold() for each in paragraphs]
    worth = [sum(weight for start, weight in starts.items() if start in each) for each in lower]
    last = len(paragraphs) - 1
    best = sorted(range(last + 1), key=lambda at: (-worth[at], -at))
    kept: set[int] = set()
    for at in (best[0], last, 0, *(each for each in best if worth[each])):
        if at not in kept and len(paragraphs[at]) + len(" … ") <= room:
            kept.add(at)
            room -= len(paragraphs[at]) + len(" … ")
    reply = "".join(
        ("\n" if at - 1 in kept or not at else " … ") + paragraphs[at] for at in sorted(kept)
    )
    label = REPLY_LABEL if memory.content.startswith(REPLY_LABEL, memory.reply_start) else ""
    return replace(memory, content=f"{prompt}\n{label}{reply.lstrip()}{_MORE}".lstrip())
