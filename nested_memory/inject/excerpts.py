"""Fit exchanges and commits into the room there is: whole, or else the paragraphs that matter."""

import re
from collections.abc import Mapping
from dataclasses import replace

from nested_memory.context import Context
from nested_memory.inject.audience import describe
from nested_memory.inject.frame import Line
from nested_memory.model import REPLY_LABEL, Memory
from nested_memory.text.display import trimmed

LONGEST = 2_800
"""An outcome is told whole up to so many characters."""

_SHORTEST = 600
_CAVEAT_CHARS = 300
_MORE = " (Shortened: memory_get has it all.)"
_CONCLUDES = (
    r"\b(?:conclusion|root cause|the cause|bottom line|in short|verdict|decision|i recommend)\b"
)
"""The answer to a question seldom repeats its words."""


def lines(
    ctx: Context,
    run: list[Memory],
    weights: Mapping[str, float],
    reason: str,
    *,
    room: int = 0,
    longest: int = LONGEST,
) -> list[Line]:
    """Tell a run's outcome, and then within `room` its opening and the rest from the end."""
    outcome = [*[each for each in run if each.reply][-1:], *run[-1:]]
    shown: dict[str, Line] = {}
    for memory in [*outcome, *run[:1], *reversed(run)]:
        limit = max(room, _SHORTEST if shown else longest) if memory in outcome else room
        too_long = len(memory.content) > limit
        may_shorten = memory in outcome or (memory is run[0] and room >= _SHORTEST)
        if memory.id not in shown and (may_shorten or not too_long):
            told = _fitted(memory, weights, limit) if too_long else memory
            line = describe(ctx, told, limit + _CAVEAT_CHARS, reason)
            shown[memory.id] = line._replace(memory=memory, whole=line.whole and not too_long)
            room -= len(line.text)
    return [shown[each.id] for each in run if each.id in shown]


def start_of(term: str) -> str:
    """Return what the words with this stem start with. Stemming a long text would slow the hook."""
    return term[: max(4, len(term) - 1)]


def _fitted(memory: Memory, weights: Mapping[str, float], room: int) -> Memory:
    """Return the memory with at most `room` characters. Its reply's start and end come first."""
    prompt = trimmed(memory.prompt, room // 4)
    room -= len(prompt) + len(REPLY_LABEL) + len(_MORE)
    paragraphs = [
        trimmed(each, room // 2)
        for each in re.split(r"\n\s*\n|(?<=[.!?]) (?=[A-Z].{600})", memory.reply)
    ]
    starts = {start_of(term): weight for term, weight in weights.items()}
    lower = [each.casefold() for each in paragraphs]
    worth = [sum(weight for start, weight in starts.items() if start in each) for each in lower]
    most = max(worth) or 1
    worth = [n + most * bool(re.search(_CONCLUDES, e)) for n, e in zip(worth, lower, strict=True)]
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
