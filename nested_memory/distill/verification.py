"""Judge a reply: keep the items that pass, and say which inputs it failed and why."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal, TypeVar

from nested_memory.distill import grounding
from nested_memory.distill.batch import Batch
from nested_memory.model import Entity, Memory, Origin
from nested_memory.providers import Reply
from nested_memory.providers.base import NOT_JSON
from nested_memory.text.comparing import contradicts
from nested_memory.text.redaction import redact
from nested_memory.text.terms import key_terms

if TYPE_CHECKING:
    from nested_memory.distill.reply import Confirmation, Proposal

IMPORTANT = 0.8
"""From this importance on, a note's literals must survive into L2."""

_REFUSAL = re.compile(
    r"\W*(?:(?:I['’]m |I am )?sorry\b|I (?:can['’]?t|cannot|won['’]t|am unable|apologi[sz]e)"
    r"|as an AI\b|抱歉|我无法)",
    re.IGNORECASE,
)

T = TypeVar("T")
Entry = TypeVar("Entry", "Proposal", "Confirmation")


@dataclass(frozen=True)
class Item:
    """A memory that a reply proposes."""

    text: str
    sources: tuple[Memory, ...]
    """The inputs that it rests on, in the order of time. There is at least one."""
    replaces: tuple[Memory, ...] = ()
    builds_on: tuple[Memory, ...] = ()
    """The known memories that it names among its sources."""
    tags: tuple[str, ...] = ()
    cues: tuple[str, ...] = ()
    importance: float | None = None
    entities: tuple[Entity, ...] = ()
    scope: Literal["project", "global"] = "project"
    """Global is for a personal preference that holds in every repository."""
    origin: Origin | None = None
    """Set where a rule, and no model, took the text from its source."""


@dataclass
class Verdict:
    items: list[Item] = field(default_factory=list)
    confirmed: list[tuple[Memory, tuple[Memory, ...]]] = field(default_factory=list)
    """Known memories, each with the inputs that confirm it."""
    failed: dict[str, str] = field(default_factory=dict)
    """The problem of each input that is still to be dealt with, by its id. See repair.txt."""


class _Fault(Exception):
    """One entry of a reply cannot be used. The argument is the problem's code."""


def check(batch: Batch, reply: Reply) -> Verdict:
    """Return what the reply got right, and the problem of each input that it failed."""
    from nested_memory.distill.reply import parse  # It imports pydantic.

    answer = parse(reply.data)
    if answer is None:
        return Verdict(failed={each.id: reply.problem or NOT_JSON for each in batch.inputs})
    problems = {each.id: "left_out" for each in batch.inputs}

    def passing(entries: Sequence[Entry], read: Callable[[Batch, Entry], T]) -> Iterator[T]:
        for entry in entries:
            try:
                yield read(batch, entry)
            except _Fault as fault:
                problems.update({each.id: str(fault) for each in _inputs(batch, entry.sources)})

    verdict = Verdict(
        list(passing(answer.memories, _item)), list(passing(answer.confirmed, _confirmation))
    )
    skipped = _inputs(batch, answer.skipped)
    if batch.is_conversation:  # Most exchanges give nothing, and listing them would cost tokens.
        skipped = tuple(each for each in batch.inputs if problems[each.id] == "left_out")
    while True:
        for memory in batch.inputs:
            if problem := _problem(batch, memory, verdict, memory in skipped, problems[memory.id]):
                verdict.failed.setdefault(memory.id, problem)
        # An item whose sources all failed would stand beside what the second request makes of
        # them. Without it, an input that it replaced is no longer accounted for.
        kept = [
            item
            for item in verdict.items
            if any(each.id not in verdict.failed for each in item.sources)
        ]
        if len(kept) == len(verdict.items):
            return verdict
        verdict.items = kept


def _problem(
    batch: Batch, memory: Memory, verdict: Verdict, skipped: bool, otherwise: str
) -> str | None:
    """Why the reply has not dealt with this input, if it has not."""
    if any(_overtakes(batch, item, memory) for item in verdict.items):
        return None
    texts = [item.text for item in verdict.items if memory in item.sources]
    texts += [known.content for known, sources in verdict.confirmed if memory in sources]
    if not texts and not skipped:
        return otherwise
    if batch.from_layer == 1 and memory.importance >= IMPORTANT:
        return "lost_detail" if not texts or grounding.loses(memory, texts) else None
    return None


def _overtakes(batch: Batch, item: Item, memory: Memory) -> bool:
    """Whether the item replaces this input with something later."""
    if memory not in item.replaces:
        return False
    return batch.inputs.index(memory) < batch.inputs.index(item.sources[-1])


def _item(batch: Batch, entry: Proposal) -> Item:
    sources, cited = _sources(batch, entry.sources), _cited(batch, entry.sources)
    replaces = _cited(batch, entry.replaces)
    if all(each in replaces for each in sources):  # Read as "it stands in for its own notes".
        replaces = tuple(each for each in replaces if each not in sources)
    return Item(
        text="" if batch.reconciles else _text(batch, entry.text, (*cited, *replaces)),
        sources=sources,
        replaces=replaces,
        builds_on=tuple(each for each in cited if each not in sources),
        tags=entry.tags,
        cues=entry.cues,
        importance=entry.importance,
        entities=tuple(Entity(each.name, each.type) for each in entry.entities),
        scope=entry.scope,
    )


def _text(batch: Batch, text: str, cited: tuple[Memory, ...]) -> str:
    if any(text == each.content.strip() for each in cited):
        return text
    if not re.search(r"\w", redact(text).text) or _REFUSAL.match(text):
        raise _Fault("no_text")
    # A small model may hand back one of the prompt's examples.
    if f'"{text}"' in batch.prompt or grounding.invents(text, tuple(dict.fromkeys(cited))):
        raise _Fault("invented")
    return text


def _confirmation(batch: Batch, entry: Confirmation) -> tuple[Memory, tuple[Memory, ...]]:
    known = batch.labelled_known.get(entry.id)
    if known is None:
        raise _Fault("unknown_id")
    sources = _sources(batch, entry.sources)
    if any(contradicts(each.content, known.content) for each in sources):
        raise _Fault("lost_detail")
    # False evidence would make the fact seem newer than the change that should replace it.
    subject = key_terms(known.content)
    if batch.to_layer == 2 and any(subject.isdisjoint(key_terms(s.content)) for s in sources):
        raise _Fault("unrelated")
    return known, sources


def _sources(batch: Batch, labels: Sequence[str]) -> tuple[Memory, ...]:
    if not _cited(batch, labels) or not (sources := _inputs(batch, labels)):
        raise _Fault("unknown_id")
    return sources


def _inputs(batch: Batch, labels: Sequence[str]) -> tuple[Memory, ...]:
    """Return the inputs that the labels name, in the order of time."""
    return tuple(memory for label, memory in batch.labelled_inputs.items() if label in labels)


def _cited(batch: Batch, labels: Sequence[str]) -> tuple[Memory, ...]:
    supplied = batch.labelled_inputs | batch.labelled_known
    try:
        return tuple(supplied[label] for label in labels)
    except KeyError:
        raise _Fault("unknown_id") from None
