"""Judge a reply: keep the items that pass, and say which inputs it failed and why."""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import TypeVar

from nested_memory import validate
from nested_memory.distill import grounding
from nested_memory.distill.batch import SCHEMA, Batch
from nested_memory.errors import InvalidInput
from nested_memory.model import Entity, Json, Memory
from nested_memory.providers import Reply
from nested_memory.providers.base import NOT_JSON
from nested_memory.text.comparing import contradicts
from nested_memory.text.redaction import redact
from nested_memory.text.terms import key_terms

IMPORTANT = 0.8
"""From this importance on, a note's literals must survive into L2."""
MAX_LABELS = 12

_REFUSAL = re.compile(
    r"\W*(?:(?:I['’]m |I am )?sorry\b|I (?:can['’]?t|cannot|won['’]t|am unable|apologi[sz]e)"
    r"|as an AI\b|抱歉|我无法)",
    re.IGNORECASE,
)

T = TypeVar("T")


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
    data = reply.data or {}
    if not data.keys() & SCHEMA["properties"]:  # A small model may hand the request back.
        return Verdict(failed={each.id: reply.problem or NOT_JSON for each in batch.inputs})
    problems = {each.id: "left_out" for each in batch.inputs}

    def passing(name: str, read: Callable[[Batch, Json], T]) -> Iterator[T]:
        for entry in _listed(data.get(name)):
            if isinstance(entry, dict):
                try:
                    yield read(batch, entry)
                except _Fault as fault:
                    problems.update({each.id: str(fault) for each in _inputs(batch, entry)})

    verdict = Verdict(list(passing("memories", _item)), list(passing("confirmed", _confirmation)))
    skipped = _inputs(batch, {"sources": data.get("skipped")})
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


def _item(batch: Batch, entry: Json) -> Item:
    sources, cited = _sources(batch, entry), _cited(batch, entry.get("sources"))
    replaces = _cited(batch, entry.get("replaces"))
    if all(each in replaces for each in sources):  # Read as "it stands in for its own notes".
        replaces = tuple(each for each in replaces if each not in sources)
    return Item(
        text="" if batch.reconciles else _text(batch, entry, (*cited, *replaces)),
        sources=sources,
        replaces=replaces,
        builds_on=tuple(each for each in cited if each not in sources),
        tags=tuple(dict.fromkeys(sum(_each(validate.tags, entry.get("tags")), ()))),
        cues=tuple(dict.fromkeys(sum(_each(_cues, entry.get("cues")), ()))),
        importance=next(iter(_each(validate.importance, entry.get("importance"))), None),
        entities=sum(_each(lambda one: validate.entities([one]), entry.get("entities")), ()),
    )


def _text(batch: Batch, entry: Json, cited: tuple[Memory, ...]) -> str:
    given = entry.get("text")
    if not isinstance(given, str) or len(given) > validate.MAX_CONTENT:
        raise _Fault("no_text")
    text = validate.text(given, "text", validate.MAX_CONTENT).strip()
    if any(text == each.content.strip() for each in cited):
        return text
    if not re.search(r"\w", redact(text).text) or _REFUSAL.match(text):
        raise _Fault("no_text")
    # A small model may hand back one of the prompt's examples.
    if f'"{text}"' in batch.prompt or grounding.invents(text, tuple(dict.fromkeys(cited))):
        raise _Fault("invented")
    return text


def _confirmation(batch: Batch, entry: Json) -> tuple[Memory, tuple[Memory, ...]]:
    known = batch.labelled_known.get(_label(entry.get("id")))
    if known is None:
        raise _Fault("unknown_id")
    sources = _sources(batch, entry)
    if any(contradicts(each.content, known.content) for each in sources):
        raise _Fault("lost_detail")
    # False evidence would make the fact seem newer than the change that should replace it.
    subject = key_terms(known.content)
    if batch.to_layer == 2 and any(subject.isdisjoint(key_terms(s.content)) for s in sources):
        raise _Fault("unrelated")
    return known, sources


def _sources(batch: Batch, entry: Json) -> tuple[Memory, ...]:
    if not _cited(batch, entry.get("sources")) or not (sources := _inputs(batch, entry)):
        raise _Fault("unknown_id")
    return sources


def _inputs(batch: Batch, entry: Json) -> tuple[Memory, ...]:
    """The inputs among an entry's sources, in the order of time."""
    labels = set(map(_label, _listed(entry.get("sources"))))
    return tuple(memory for label, memory in batch.labelled_inputs.items() if label in labels)


def _cited(batch: Batch, labels: object) -> tuple[Memory, ...]:
    supplied = batch.labelled_inputs | batch.labelled_known
    try:
        return tuple(supplied[label] for label in dict.fromkeys(map(_label, _listed(labels))))
    except KeyError:
        raise _Fault("unknown_id") from None


def _label(value: object) -> str:
    return str(value.get("id") if isinstance(value, dict) else value).strip().lower()


def _cues(value: object) -> tuple[str, ...]:
    return validate.names(value, "cues")


def _listed(value: object) -> list[object]:
    with suppress(InvalidInput):
        return validate.items(value, "list")
    return []


def _each(read: Callable[[object], T], values: object) -> list[T]:
    """The values that `read` takes. A bad tag is no reason to pay for a memory twice."""
    taken = []
    for value in _listed(values)[:MAX_LABELS]:
        with suppress(InvalidInput):
            taken.append(read(value))
    return taken
