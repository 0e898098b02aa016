"""What an agent is told with a prompt, a file or a failed command."""

import re
from functools import partial
from pathlib import Path

from nested_memory.context import Context
from nested_memory.inject import handoff, outcomes, selection
from nested_memory.inject.selection import Audience, Injection, Line, Offer, Section, choose, framed
from nested_memory.memories.visibility import visible
from nested_memory.search.recall import relevant
from nested_memory.store import anchors, conversations, index
from nested_memory.store import memories as memory_store
from nested_memory.store.anchors import FileLink
from nested_memory.text.shell import Failure

MAX_FACTS = 3

_LONGEST_FACT = 2_000
_MUCH_TOLD = 1_500
"""Past so many characters in a conversation, a later prompt brings only its best fact."""
_HEAD, _TAIL = 1_500, 500  # In a huge prompt, the request stands before or after what was pasted.
_HOST_PROMPT = (
    "<task-notification",
    "<agent-notification",
    "<teammate-message",
    "Implement the following plan:",
)
"""The host sends these. A plan has all that its conversation knew."""


def for_prompt(ctx: Context, audience: Audience, prompt: str) -> Injection:
    """Return the facts that the prompt touches, and how its subject ended before, if it did."""
    if not ctx.settings.recall or prompt.lstrip().startswith(_HOST_PROMPT):
        return Injection()
    prompt = re.sub(r"^/[\w:-]+(?:\s|$)", "", prompt)  # A slash command's name is no subject.
    if len(prompt) > _HEAD + _TAIL:
        prompt = f"{prompt[:_HEAD]}\n{prompt[-_TAIL:]}"
    with ctx.db.snapshot():
        facts = choose(ctx, audience, _facts(ctx, audience, prompt)).sections
        known = [*audience.told, *(line.memory.id for each in facts for line in each.lines)]
        return framed(
            [
                *_since_the_clear(ctx, audience),
                *facts,
                *outcomes.earlier_outcome(ctx, audience, prompt, known),
            ]
        )


def _since_the_clear(ctx: Context, audience: Audience) -> list[Section]:
    """Return the cleared conversation's work, if its last turn was captured only after /clear."""
    sections = (
        handoff.own_work(ctx, audience) if audience.thread[1:] and not audience.prompts else []
    )
    return [each for each in sections if each.lines[0].memory.id not in audience.told]


def _facts(ctx: Context, audience: Audience, prompt: str) -> Offer:
    whole = [memory_id for memory_id, is_whole in audience.told.items() if is_whole]
    retold = index.retold(ctx.db, whole)
    news = (
        each
        for each in relevant(ctx, prompt, partial(visible, ctx), opening=not audience.prompts)
        if not (audience.knows(each) or each.id in retold or each.is_observation)
        if not memory_store.is_repeated_by(ctx.db, each, whole)
    )
    most = MAX_FACTS if audience.spent < _MUCH_TOLD or not audience.prompts else 1
    return Offer(news, "the prompt is about it", longest=_LONGEST_FACT, most=most)


# What an agent is told when it reads or edits a file: what is tied to it and worth knowing.


_LINKS_READ = 12
_LONGEST_FILE_FACT = 1_000
_FEW_OCCASIONS = 2
"""Of a file with a longer past, no single conversation or commit says what matters."""
_FEW_FILES = 2
_LONGEST_COMMIT, _LONGEST_EXCHANGE = 1_500, 600
"""Anything longer reports on work, and is no decision about one file."""
_MOST_TOLD = 24
"""Past so many memories in one conversation, only facts are worth the room."""
_CONSTRAINT = r"(?i)\b(?:must|never|invariant|deliberate(?:ly)?|on purpose|rolled back|the only)\b"
_REASON = r"(?i)\b(?:because|always|intentional(?:ly)?|work-?around)\b"
"""These count only in the user's words. Every report of work has them."""


def for_file(ctx: Context, audience: Audience, path: Path, folder: str) -> Injection:
    root = ctx.checkout.root if ctx.checkout else Path(folder)
    outside_git = path.relative_to(root).as_posix() if path.is_relative_to(root) else None
    name = ctx.checkout.relative(path) if ctx.checkout else outside_git
    if not (name and ctx.settings.recall):
        return Injection()
    heading = f"## On {selection.inert(name, 200)}"
    with ctx.db.snapshot():
        links = anchors.links_to(ctx.db, ctx.scope(), name, _LINKS_READ).links
        stated = list(visible(ctx, (each.memory for each in links if not each.memory.is_narrative)))
        if not stated:
            narrative = [each for each in links if each.memory.is_narrative]
            return framed([Section(heading, _past(ctx, audience, narrative, name))])
        best = sorted(stated, key=lambda each: (each.pinned, each.importance), reverse=True)
        offer = Offer(best, f"tied to {name}", heading, _LONGEST_FILE_FACT, most=MAX_FACTS)
        return framed(choose(ctx, audience, offer).sections)


def _past(ctx: Context, audience: Audience, links: list[FileLink], name: str) -> list[Line]:
    """Return the last word on a file with a short past, if it states a constraint."""
    occasions = {link.memory.conversation or link.memory.id for link in links}
    if not 0 < len(occasions) <= _FEW_OCCASIONS or len(audience.told) > _MOST_TOLD:
        return []
    if any(link.memory.id in audience.told or audience.knows(link.memory) for link in links):
        return []
    for memory, _, changed in links:
        longest = _LONGEST_COMMIT if memory.kind == "commit" else _LONGEST_EXCHANGE
        reasoned = re.search(_CONSTRAINT, memory.content) or re.search(_REASON, memory.prompt)
        if reasoned and 0 < changed <= _FEW_FILES and len(memory.content) <= longest:
            return outcomes.about(ctx, memory, {}, f"the past of {name}")
    return []


# What an agent is told when a command fails as it has before: what worked then.


def for_failure(ctx: Context, audience: Audience, failure: Failure) -> Injection:
    """Return the failure's lesson, once. That the briefing had it did not prevent the failure."""
    lesson = conversations.lesson(ctx.db, ctx.scope(), failure.key)
    if not (lesson and ctx.settings.recall) or lesson.id in audience.reminded:
        return Injection()
    offer = Offer([lesson], "a command failed in the same way", "## This has failed before", 600)
    return framed(choose(ctx, Audience(), offer).sections)
