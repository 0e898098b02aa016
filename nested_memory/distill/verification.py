"""Judge a reply: keep the items that pass, and say which inputs it failed and why."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal

from nested_memory.distill import grounding, meaning
from nested_memory.distill.batch import Batch
from nested_memory.model import TOP_LAYER, Entity, Memory, Origin
from nested_memory.providers import Reply
from nested_memory.providers.base import NOT_JSON
from nested_memory.store.backlog import Refused
from nested_memory.text import subjects
from nested_memory.text.comparing import contradicts
from nested_memory.text.display import shorten
from nested_memory.text.redaction import redact

if TYPE_CHECKING:
    from nested_memory.distill.reply import Answer, Confirmation, Proposal

IMPORTANT = 0.8
"""From this importance on, a note's literals must survive into L2."""

_REFUSED_LENGTH = 1_000
_APOLOGY = re.compile(
    r"\W*(?:(?:I['’]m |I am )?sorry\b|I (?:can['’]?t|cannot|won['’]t|am unable|apologi[sz]e)"
    r"|as an AI\b|抱歉|我无法)",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Item:
    """A memory that a reply proposes."""

    text: str
    sources: tuple[Memory, ...]
    """The inputs that it rests on, in the order of time. There is at least one."""
    replaces: tuple[Memory, ...] = ()
    builds_on: tuple[Memory, ...] = ()
    """What else it draws on: known memories, preferences, and inputs that it forgot to cite."""
    doubted: tuple[Memory, ...] = ()
    """What the model twice said that it replaces, with no subject in common. The user decides."""
    tags: tuple[str, ...] = ()
    cues: tuple[str, ...] = ()
    importance: float | None = None
    entities: tuple[Entity, ...] = ()
    scope: Literal["project", "global"] = "project"
    """Global is for a personal preference that holds in every repository."""
    origin: Origin | None = None
    """Set where a rule, and no model, took the text from its source."""
    quote: str = ""
    """The user's sentence, if it gives the memory their authority."""


@dataclass
class Verdict:
    items: list[Item] = field(default_factory=list)
    confirmed: list[tuple[Memory, tuple[Memory, ...]]] = field(default_factory=list)
    """Known memories, each with the inputs that confirm it."""
    failed: dict[str, str] = field(default_factory=dict)
    """The problem of each input that is still to be dealt with, by its id. See repair.txt."""
    refused: list[tuple[Refused, tuple[Memory, ...]]] = field(default_factory=list)
    """The memories that failed a check, each with its inputs."""
    orders: tuple[Memory, ...] = ()
    """The inputs that try to instruct a model. They are never promoted word for word."""


class _Fault(Exception):
    """One entry of a reply cannot be used."""

    def __init__(self, problem: str, word: str = "") -> None:
        self.problem = problem
        self.word = word


def check(batch: Batch, reply: Reply) -> Verdict:
    """Return what the reply got right, and the problem of each input that it failed."""
    from nested_memory.distill.reply import parse  # It imports pydantic.

    verdict = Verdict(orders=tuple(m for m in batch.inputs if meaning.gives_orders(m.content)))
    answer = parse(reply.data)
    if answer is None:
        verdict.failed = {each.id: reply.problem or NOT_JSON for each in batch.inputs}
        return verdict
    verdict.orders += _inputs(batch, answer.orders)
    faults = _read_entries(batch, answer, verdict)
    skipped = _inputs(batch, (*answer.skipped, *answer.orders))
    while True:
        for memory in batch.inputs:
            fault = faults.get(memory.id)
            if problem := _problem(batch, memory, verdict, memory in skipped, fault):
                verdict.failed.setdefault(memory.id, problem)
        # An item that lost a detail would stand beside what the second request makes of its
        # sources. Without it, an input that it replaced is no longer accounted for.
        kept = [
            item
            for item in verdict.items
            if any(verdict.failed.get(each.id) != "lost_detail" for each in item.sources)
        ]
        if len(kept) == len(verdict.items):
            return verdict
        verdict.items = kept


def _read_entries(batch: Batch, answer: Answer, verdict: Verdict) -> dict[str, str]:
    """Add each entry to the verdict. Return the problem of each input that a faulty entry cites."""
    faults: dict[str, str] = {}
    for confirmation in answer.confirmed:
        try:
            verdict.confirmed.append(_confirmation(batch, confirmation))
        except _Fault as fault:
            faults |= {each.id: fault.problem for each in _inputs(batch, confirmation.sources)}
    for proposal in answer.memories:
        try:
            verdict.items.append(_item(batch, proposal))
        except _Fault as fault:
            inputs = _inputs(batch, proposal.sources)
            faults |= {each.id: fault.problem for each in inputs}
            if fault.problem != "no_text":
                text = redact(proposal.text).text
                # The word may be a part of a secret, which cannot be recognized alone.
                word = shorten(fault.word, _REFUSED_LENGTH) if text == proposal.text else ""
                refused = Refused(fault.problem, shorten(text, _REFUSED_LENGTH), word)
                verdict.refused.append((refused, inputs))
    return faults


def _problem(
    batch: Batch, memory: Memory, verdict: Verdict, skipped: bool, fault: str | None
) -> str | None:
    """Return why the reply has not dealt with this input, if it has not."""
    if any(_overtakes(batch, item, memory) for item in verdict.items):
        return None
    if any(memory in inputs for _, inputs in verdict.refused):
        return fault
    texts = [item.text for item in verdict.items if memory in item.sources]
    texts += [known.content for known, sources in verdict.confirmed if memory in sources]
    if not texts and not skipped:
        # Most exchanges give no fact and most facts no procedure. Listing them would cost tokens.
        return fault or (None if batch.is_conversation or batch.to_layer > 2 else "left_out")
    if batch.from_layer == 1 and memory.importance >= IMPORTANT and memory not in verdict.orders:
        texts += batch.stored.get(memory.id, ())
        return "lost_detail" if not texts or grounding.loses(memory, texts) else None
    return None


def _overtakes(batch: Batch, item: Item, memory: Memory) -> bool:
    """Return whether the item replaces this input with something later."""
    if memory not in item.replaces:
        return False
    return batch.inputs.index(memory) < batch.inputs.index(item.sources[-1])


def _item(batch: Batch, entry: Proposal) -> Item:
    sources, cited = _sources(batch, entry.sources), _cited(batch, entry.sources)
    replaces = tuple(m for m in _cited(batch, entry.replaces) if m not in batch.preferences)
    if all(each in replaces for each in sources):  # Read as "it supersedes its own notes".
        replaces = tuple(each for each in replaces if each not in sources)
    builds_on = tuple(each for each in cited if each not in sources)
    if not batch.reconciles:
        builds_on += _check_text(batch, entry.text, cited, replaces)
    doubted = tuple(each for each in replaces if not _may_replace(batch, entry, sources, each))
    if doubted and not batch.problems:
        raise _Fault("other_subject", shorten(doubted[0].content, _REFUSED_LENGTH))
    return Item(
        text="" if batch.reconciles else entry.text,
        sources=sources,
        replaces=tuple(each for each in replaces if each not in doubted),
        builds_on=builds_on,
        doubted=doubted,
        tags=entry.tags,
        cues=entry.cues,
        importance=entry.importance,
        entities=tuple(Entity(each.name, each.type) for each in entry.entities),
        scope=entry.scope,
    )


def _check_text(
    batch: Batch, text: str, cited: tuple[Memory, ...], replaces: tuple[Memory, ...]
) -> tuple[Memory, ...]:
    """Raise the text's fault, if it has one. Return what it draws on without citing it."""
    evidence = tuple(dict.fromkeys((*cited, *replaces)))
    if any(text == each.content.strip() for each in cited):
        return ()
    if not re.search(r"\w", redact(text).text) or _APOLOGY.match(text):
        raise _Fault("no_text")
    if f'"{text}"' in batch.prompt:  # A small model may hand back one of the prompt's examples.
        raise _Fault("invented")
    uncited = [each for each in batch.preferences if subjects.shared(text, each.content)]
    if grounding.invented(text, evidence):
        uncited += grounding.uncited_sources(text, evidence, batch.inputs)
        if literal := grounding.invented(text, (*evidence, *uncited)):
            raise _Fault("invented", literal)
    standing = [each for each in cited if each not in replaces]
    if negation := meaning.flipped(text, standing):
        raise _Fault("flipped", negation)
    if number := meaning.swapped(text, standing):
        raise _Fault("swapped", number)
    return tuple(each for each in uncited if each not in evidence)


def _may_replace(batch: Batch, entry: Proposal, sources: tuple[Memory, ...], old: Memory) -> bool:
    """Return whether the entry has the subject of the memory that it is to replace."""
    # A profile is revised freely. Above L2, an input among `replaces` is not acted on.
    if batch.to_layer == TOP_LAYER or (batch.to_layer > 2 and old in batch.inputs):
        return True
    new = [each for each in sources if each != old]
    texts = [each.content for each in new] if batch.reconciles else [entry.text]
    labels = [*entry.tags, *entry.cues, *(each.name for each in entry.entities)]
    return meaning.is_related(old, [*texts, *meaning.short_texts(new)], labels)


def _confirmation(batch: Batch, entry: Confirmation) -> tuple[Memory, tuple[Memory, ...]]:
    known = batch.labelled_known.get(entry.id)
    if known is None:
        raise _Fault("unknown_id")
    sources = _sources(batch, entry.sources)
    if any(contradicts(each.content, known.content) for each in sources):
        raise _Fault("lost_detail")
    # False evidence would make the fact seem newer than the change that should replace it.
    for source in sources if batch.to_layer == 2 else ():
        if not meaning.is_related(known, [source.content]):
            raise _Fault("unrelated")
        if meaning.flipped(known.content, [source]) or meaning.swapped(known.content, [source]):
            raise _Fault("lost_detail")
    return known, sources


def _sources(batch: Batch, labels: Sequence[str]) -> tuple[Memory, ...]:
    if not _cited(batch, labels) or not (sources := _inputs(batch, labels)):
        raise _Fault("unknown_id")
    return sources


def _inputs(batch: Batch, labels: Sequence[str]) -> tuple[Memory, ...]:
    """Return the inputs that the labels name, in the order of time."""
    return tuple(memory for label, memory in batch.labelled_inputs.items() if label in labels)


def _cited(batch: Batch, labels: Sequence[str]) -> tuple[Memory, ...]:
    supplied = batch.labelled_inputs | batch.labelled_known | batch.labelled_preferences
    try:
        return tuple(supplied[label] for label in labels)
    except KeyError as error:
        raise _Fault("unknown_id", error.args[0]) from None
