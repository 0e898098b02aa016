"""What an agent is told with a prompt: the few memories that bear on it, and each only once."""

import re
from itertools import islice

from nested_memory import search
from nested_memory.context import Context
from nested_memory.inject import frame, outcomes
from nested_memory.inject.audience import Audience, believed, describe
from nested_memory.inject.frame import Line, Section, Telling
from nested_memory.model import Memory
from nested_memory.store import highlights

MAX_FACTS = 3

_LOOKED_AT = 10
_LONGEST_FACT = 2_000
_HEAD, _TAIL = 1_500, 500  # In a huge prompt, the request stands before or after what was pasted.
_HOST_PROMPT = (
    "<task-notification",
    "<agent-notification",
    "<teammate-message",
    "Implement the following plan:",
)
"""The host sends these. A plan has all that its conversation knew."""


def for_prompt(ctx: Context, audience: Audience, prompt: str) -> Telling:
    """Return the facts that the prompt touches, and how its subject ended before, if it did."""
    if not ctx.settings.recall or prompt.lstrip().startswith(_HOST_PROMPT):
        return Telling()
    prompt = re.sub(r"^/[\w:-]+(?:\s|$)", "", prompt)  # A slash command's name is no subject.
    if len(prompt) > _HEAD + _TAIL:
        prompt = f"{prompt[:_HEAD]}\n{prompt[-_TAIL:]}"
    with ctx.db.snapshot():
        facts = _facts(ctx, audience, prompt)
        known = [*audience.told, *(each.memory.id for each in facts)]
        earlier = outcomes.for_prompt(ctx, audience, prompt, known)
    standing = [each for each in facts if each.memory.has_authority]
    background = [each for each in facts if each not in standing]
    return frame.telling([Section("", standing, standing=True), Section("", background), *earlier])


def _facts(ctx: Context, audience: Audience, prompt: str) -> list[Line]:
    whole = [memory_id for memory_id, is_whole in audience.told.items() if is_whole]
    found = believed(ctx, search.relevant(ctx, prompt, exclude=whole, limit=_LOOKED_AT))
    news = {
        each.content: each
        for each in found
        if not (audience.knows(each) or highlights.repeats(ctx.db, each, whole))
        and not _restates(prompt, each)
    }
    lines = (describe(ctx, each, _LONGEST_FACT, "the prompt is about it") for each in news.values())
    # What was told cut short comes again only if it now fits.
    return list(
        islice((e for e in lines if e.whole or e.memory.id not in audience.told), MAX_FACTS)
    )


def _restates(prompt: str, memory: Memory) -> bool:
    """Tell whether the prompt already has the name that a recurring request is there to supply."""
    return memory.origin == "conversation" and any(name in prompt for name in memory.cues)
