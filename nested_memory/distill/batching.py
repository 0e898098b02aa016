"""Pick the next batch: its inputs, and the known memories to show beside them."""

import math
from collections.abc import Iterable, Sequence

from nested_memory.context import Context
from nested_memory.distill import conversations, related
from nested_memory.distill.asking import BYTES_PER_TOKEN
from nested_memory.distill.batch import KNOWN_LENGTH, Batch
from nested_memory.memories import staleness
from nested_memory.model import TOP_LAYER, Memory
from nested_memory.store import backlog, lineage
from nested_memory.store import memories as memory_store
from nested_memory.store.backlog import Queue
from nested_memory.store.connection import Database
from nested_memory.text.comparing import wording

MAX_INPUTS = {1: 50, 2: 100, 3: 50}
"""By the layer that a job reads. A procedure needs many facts in view at once."""
MAX_INPUT_CHARS = 24_000
"""A longer memory goes alone."""
MAX_KNOWN = 150
"""Three for each note of a full batch."""
MAX_KNOWN_CHARS = 24_000

_TOKENS_PER_BATCH = 3_000
"""The prompt and the known memories."""
_TOKENS_PER_CONVERSATION = 2_300
"""The prompt, the known facts and the reply."""
_TOKENS_PER_NOTE = 70
"""The JSON around a note, in the request and in the reply."""


def next_batch(
    ctx: Context, project: str, queue: Queue, first: Memory | None = None
) -> Batch | None:
    """Return the inputs that wait for a second request, or else the next, if there are any.

    A batch is one conversation, by default the next in turn, or else holds no exchange.
    """
    with ctx.db.snapshot():
        repairs = backlog.repairs(ctx.db, project, queue)
        if repairs:
            waiting = [each.memory for each in repairs[: repairs[0].batch_size]]
        else:
            limit = MAX_INPUTS[queue.to_layer - 1]
            waiting = [first] if first else backlog.first(ctx.db, project, queue, limit)
        if not waiting:
            return None
        inputs = [each for each in waiting if _thread(each) == _thread(waiting[0])]
        if not inputs[0].is_exchange:
            inputs = _fitting(inputs, MAX_INPUT_CHARS)
        elif not repairs:
            inputs = conversations.waiting_with(ctx, inputs[0], queue)
        known = _known(ctx, inputs, queue)
        repairs = [each for each in repairs if each.memory in inputs]
        now = ctx.now()
        misdated = [each for each in inputs if each.created_at > now]
        return Batch(
            queue.from_layer,
            queue.to_layer,
            inputs,
            known,
            problems={each.memory.id: each.problem for each in repairs},
            confirmed_at={e.id: lineage.as_of(ctx.db, e, now)[0] for e in (*known, *misdated)},
            refused={each.memory.id: each.refused for each in repairs},
            stored={each.memory.id: _stored(ctx.db, each.memory, queue) for each in repairs},
            preferences=related.preferences(ctx, project) if queue.to_layer == TOP_LAYER else (),
        )


def _thread(memory: Memory) -> str | None:
    return memory.conversation if memory.is_exchange else None


def fallback_facts(db: Database, note: Memory) -> list[Memory]:
    """Return the word-for-word facts that were made of a note while there was no model."""
    if note.digested_by != "offline":
        return []
    return [
        fact
        for fact in lineage.derived(db, note.id)
        if fact.current and not fact.pinned and not lineage.is_firsthand(db, fact.id)
        if fact.origin == "conversation" or wording(fact.content) == wording(note.content)
    ]


def estimate_tokens(characters: int, notes: int) -> int:
    """Estimate the cost of distilling notes into L2, if the reply repeats half of their text."""
    batches = math.ceil(max(notes / MAX_INPUTS[1], characters / MAX_INPUT_CHARS))
    text = round(1.5 * characters / BYTES_PER_TOKEN)
    return text + notes * _TOKENS_PER_NOTE + batches * _TOKENS_PER_BATCH


def estimate_conversation_tokens(characters: int) -> int:
    """Estimate the cost of distilling one conversation, of which little comes back as facts."""
    requests = math.ceil(characters / conversations.MAX_CHARS)
    return round(characters / BYTES_PER_TOKEN) + requests * _TOKENS_PER_CONVERSATION


def _known(ctx: Context, inputs: Sequence[Memory], queue: Queue) -> list[Memory]:
    # A model that saw a stale memory or a fallback fact would confirm it, and not write it anew.
    hidden = {each.id for each in inputs}
    hidden |= {fact.id for note in inputs for fact in fallback_facts(ctx.db, note)}
    candidates, room = related.candidates(ctx, inputs, queue.to_layer), MAX_KNOWN_CHARS
    if inputs[0].is_exchange:
        candidates, room = conversations.related_facts(ctx, inputs), conversations.MAX_KNOWN_CHARS
    shown = {
        each.id: each
        for each in candidates
        if each.id not in hidden and not (each.stale or each.guess or each.origin == "commands")
        if not (each.pinned and each.layer > 2 and staleness.cause(ctx.db, each))
    }
    best = _fitting(list(shown.values())[:MAX_KNOWN], room, counted=KNOWN_LENGTH)
    return sorted(best, key=memory_store.position)


def _stored(db: Database, memory: Memory, queue: Queue) -> list[str]:
    """Return the texts that earlier replies made of an input."""
    return [
        each.content
        for each in lineage.derived(db, memory.id)
        if each.layer == queue.to_layer and each.current and not each.stale
        if each not in fallback_facts(db, memory)
    ]


def _fitting(memories: Iterable[Memory], room: float, counted: float = math.inf) -> list[Memory]:
    """Return as many of the first memories as fit, and at least one."""
    taken: list[Memory] = []
    for memory in memories:
        room -= min(len(memory.content), counted)
        if taken and room < 0:
            break
        taken.append(memory)
    return taken
