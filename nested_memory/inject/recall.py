"""What an agent is told with a prompt, a file or a failed command."""

import os
import re
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

from nested_memory.context import Context, enter_project
from nested_memory.inject import handoff, outcomes, selection
from nested_memory.inject.selection import Audience, Injection, Line, Offer, Section, choose, framed
from nested_memory.memories.visibility import visible
from nested_memory.model import Memory
from nested_memory.repository import checkout
from nested_memory.search.outcomes import weigh
from nested_memory.search.recall import relevant
from nested_memory.store import anchors, conversations, index
from nested_memory.store import memories as memory_store
from nested_memory.store.anchors import FileLink
from nested_memory.store.index import Filter, Postings
from nested_memory.store.memories import position
from nested_memory.text import comparing, languages, terms
from nested_memory.text.display import plain_words
from nested_memory.text.failures import Failure, error_parts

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
        if each.kind != "lesson" or comparing.Quotations([prompt]).occur_in(each.content)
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
_LONGEST_COMMIT, _SHORTEST_OUTCOME = 1_500, 80
_CONSTRAINT = r"(?i)\b(?:must|never|invariant|deliberate(?:ly)?|on purpose|rolled back|the only)\b"
_MOST_TOLD = 24
"""Past so many memories in one conversation, only facts are worth the room."""


def for_files(ctx: Context, audience: Audience, paths: Sequence[Path], folder: str) -> Injection:
    sections: list[Section] = []
    for here, name in (each for path in paths for each in _names_of(ctx, path, folder)):
        if ctx.settings.recall and len(sections) < _FEW_FILES:
            sections += (each for each in _about_file(here, audience, name) if each.lines)
            said = {line.memory.id: True for each in sections for line in each.lines}
            audience = audience._replace(told={**audience.told, **said})
    return framed(sections)


def _names_of(ctx: Context, path: Path, folder: str) -> Iterator[tuple[Context, str]]:
    """Yield each project in reach that has the file, with its path from that project's root."""
    real = Path(os.path.realpath(path))
    own = checkout.find(real.parent)
    if own and ctx.checkout and own.common == ctx.checkout.common:
        yield ctx, real.relative_to(own.root).as_posix()  # It may be another worktree.
        return
    if own and own.root.is_relative_to(os.path.realpath(folder)) and ctx.project:
        yield enter_project(ctx, own.root, read_only=True), real.relative_to(own.root).as_posix()
    roots = [ctx.checkout.root] if ctx.checkout else [os.path.realpath(folder), *ctx.related]
    inside = (each for each in roots if real.is_relative_to(each))
    yield from ((ctx, real.relative_to(each).as_posix()) for each in inside)


def _about_file(ctx: Context, audience: Audience, name: str) -> list[Section]:
    heading = f"## On {selection.inert(name, 200)}"
    with ctx.db.snapshot():
        links = anchors.links_to(ctx.db, ctx.scope(), name, _LINKS_READ).links
        stated = list(
            visible(ctx, (e.memory for e in links if e.named and not e.memory.is_narrative))
        )
        if not stated:
            narrative = [each for each in links if each.memory.is_narrative]
            return [Section(heading, _past(ctx, audience, narrative, name))]
        best = sorted(stated, key=lambda each: (each.pinned, each.importance), reverse=True)
        offer = Offer(best, f"tied to {name}", heading, _LONGEST_FILE_FACT, most=MAX_FACTS)
        return list(choose(ctx, audience, offer).sections)


def _past(ctx: Context, audience: Audience, links: list[FileLink], name: str) -> list[Line]:
    """Return the last word on a file with a short past, if that was about this file."""
    occasions = {link.memory.conversation or link.memory.id for link in links}
    if not 0 < len(occasions) <= _FEW_OCCASIONS or len(audience.told) > _MOST_TOLD:
        return []
    if any(link.memory.id in audience.told or audience.knows(link.memory) for link in links):
        return []
    for memory, _, changed in links:
        if 0 < changed <= _FEW_FILES and _is_about_few_files(ctx, memory):
            lines = outcomes.about(ctx, memory, {}, f"the past of {name}")
            return list(filter(audience.is_news, lines))
    return []


def _is_about_few_files(ctx: Context, memory: Memory) -> bool:
    """Tell whether a commit states a constraint, or a whole conversation was work on its files."""
    if memory.kind == "commit":
        return len(memory.content) <= _LONGEST_COMMIT and bool(
            re.search(_CONSTRAINT, memory.content)
        )
    whole = conversations.exchanges(ctx.db, memory.conversation)
    is_narrow = len({path for each in whole for path in each.files}) <= _FEW_FILES
    return (
        is_narrow
        and len(whole) <= outcomes.SHORT_CONVERSATION
        and len(memory.content) >= _SHORTEST_OUTCOME
    )


# What an agent is told when a command fails as it has before.


_FAILED_BEFORE = "## This has failed before"
_FEWEST_WORDS, _FIRST_WORDS, _LAST_WORDS = 3, 10, 7
"""A memory quotes a long error if it has its first words, or its last: the particulars."""
_MOST_QUOTING = 12
"""An error that more memories quote is too common to say what went wrong."""


def for_failure(
    ctx: Context, audience: Audience, failure: Failure | None, errors: Sequence[str]
) -> Injection:
    """Return the failure's lesson, or what quotes its error, even if it was briefed."""
    if not ctx.settings.recall:
        return Injection()
    lesson = failure and conversations.lesson(ctx.db, ctx.scope(), failure.key)
    quoting = [e for error in errors for e in _quoting(ctx, error) if e.origin != "commands"]
    stated = [each for each in (lesson, *quoting) if each and not each.is_narrative]
    reason = "a command failed in the same way"
    offer = Offer(stated, reason, _FAILED_BEFORE, _LONGEST_FILE_FACT, most=2)
    sections = choose(ctx, Audience(told=dict.fromkeys(audience.reminded, True)), offer).sections
    earlier = [each for each in quoting if _is_earlier_work(ctx, audience, each)]
    if earlier and not stated:
        lines = outcomes.about(ctx, max(earlier, key=position), weigh(ctx, errors[0]), reason)
        sections = [Section(_FAILED_BEFORE, list(filter(audience.is_news, lines)))]
    return framed(sections)


def _is_earlier_work(ctx: Context, audience: Audience, memory: Memory) -> bool:
    """Tell whether a memory tells of other work. A script's query quotes errors, and mends none."""
    if not memory.is_narrative or memory.conversation == audience.conversation:
        return False
    conversation = conversations.get(ctx.db, memory.conversation, memory.project)
    return not (conversation and conversation.is_query)


def _quoting(ctx: Context, error: str) -> list[Memory]:
    """Return the visible memories that quote an error, if it says anything of its own."""
    test, label, message = error_parts(error)
    words = plain_words(message).split()
    runs = [words[:_FIRST_WORDS], words[1:][-_LAST_WORDS:]]
    runs = [e for e in runs if len(e) >= _FEWEST_WORDS] or [plain_words(label + message).split()]
    own = {e for e in terms.key_terms(message) - languages.common_stems() if not e.isdigit()}
    counts = index.document_counts(ctx.db, own or terms.key_terms(test))
    if len(runs[0]) < 2 or not counts:
        return []
    rarest = sorted(counts, key=counts.__getitem__)[:3]
    postings = Postings(ctx.db, Filter(ctx.scope(), current=True))
    seqs = {seq for term in rarest for seq in postings.matching([term], limit=5 * _MOST_QUOTING)}
    texts = {
        each: f" {plain_words(each.content)} " for each in index.memories(ctx.db, seqs).values()
    }
    found = [e for e, said in texts.items() if any(f" {' '.join(run)} " in said for run in runs)]
    found = [each for each in found if own or test in each.content]  # `2 != 3` is of one test.
    if not (test or label):  # It is only an output's last line, which conversations often paste.
        found = [each for each in found if not each.is_narrative]
    return list(visible(ctx, found)) if len(found) <= _MOST_QUOTING else []
