"""Make a lesson of a failure that recurs, and retire it when the command works again."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime

from nested_memory.capture import command_wording as wording
from nested_memory.capture.command_remedies import GUESS
from nested_memory.context import Context
from nested_memory.memories import superseding, writing
from nested_memory.model import Memory
from nested_memory.store import commands as command_store
from nested_memory.store import lineage
from nested_memory.store import memories as memory_store
from nested_memory.store.commands import Incident

CONVERSATIONS = 2
"""In how many a failure must have occurred."""

_MAX_EVIDENCE = 5
_EVIDENCE_IMPORTANCE = 0.1


def review(ctx: Context, key: str) -> None:
    """Bring a failure's lesson into line with its incidents."""
    incidents = command_store.open_incidents(ctx.db, ctx.project, key)
    present = command_store.lesson(ctx.db, (ctx.project,), key)
    if present and not is_ours(present):
        return
    if present and not incidents:
        superseding.retire(ctx.db, present, None)
    remedied = _trusted_remedies(incidents)
    if not remedied or len({each.source for each in incidents}) < CONVERSATIONS:
        return
    # Of each conversation, the incident that says the most.
    chosen = {each.source: each for each in sorted(incidents, key=lambda each: each.likeness)}
    shown = sorted(chosen.values(), key=lambda each: (not each.remedy, each.at))[:_MAX_EVIDENCE]
    made = memory(ctx, wording.lesson(incidents, remedied), incidents[-1].at, layer=3)
    made = replace(made, source=command_store.source(key), importance=_importance(len(chosen)))
    publish(ctx, made, [_evidence(ctx, each) for each in shown], present)


def is_ours(lesson: Memory) -> bool:
    """Tell whether a lesson may be rewritten or retired: not once someone edited or pinned it."""
    return lesson.origin == "commands" and not lesson.pinned


def memory(ctx: Context, content: str, at: datetime, *, layer: int) -> Memory:
    """Return a lesson or its evidence. Neither is ever offered to a model."""
    return Memory(
        content=content,
        created_at=at,
        layer=layer,
        project=ctx.project,
        importance=_EVIDENCE_IMPORTANCE,
        origin="commands",
        digested_at=ctx.now(),
        digested_by="excluded",
    )


def publish(ctx: Context, lesson: Memory, evidence: Sequence[str], present: Memory | None) -> None:
    """Store a lesson in place of the present one, or add to that if it says the same."""
    if present and present.content == lesson.content:
        lineage.link(ctx.db, present.id, evidence)
        memory_store.update(ctx.db, [present.id], importance=lesson.importance)
        return
    if not present and command_store.was_dismissed(ctx.db, lesson):
        return
    stored = writing.write(ctx.db, lesson, sources=evidence).memory
    if present:
        superseding.retire(ctx.db, present, stored)


def _trusted_remedies(incidents: Sequence[Incident]) -> list[Incident]:
    """Return the incidents whose remedy may be told.

    One that is a guess, or that follows an error that we do not know, must have worked twice.
    """
    remedied = [each for each in incidents if each.remedy]
    changes = [(each, wording.change(each)) for each in remedied]
    votes = Counter(change for _, change in {(each.source, change) for each, change in changes})
    return [
        each
        for each, change in changes
        if votes[change] >= CONVERSATIONS or (each.kind != "other" and each.likeness > GUESS)
    ]


def _importance(conversations: int) -> float:
    return round(0.5 + 0.01 * min(conversations, 19), 2)


def _evidence(ctx: Context, incident: Incident) -> str:
    """Return the id of the note that tells of an incident. It is written when first needed."""
    present = memory_store.get(ctx.db, incident.evidence) if incident.evidence else None
    if present and present.content == wording.evidence(incident):
        return present.id
    note = memory(ctx, wording.evidence(incident), incident.at, layer=1)
    stored = writing.write(ctx.db, replace(note, source=incident.source)).memory
    command_store.update(ctx.db, replace(incident, evidence=stored.id))
    return stored.id
