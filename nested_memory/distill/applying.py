"""Store what a reply got right, and decide the fate of the inputs that it failed."""

import math
from collections import Counter
from dataclasses import dataclass, field, replace

from nested_memory.context import Context
from nested_memory.distill import conflicts, related
from nested_memory.distill.batch import Batch
from nested_memory.distill.batching import fallback_facts
from nested_memory.distill.verification import IMPORTANT, Item, Verdict
from nested_memory.memories import superseding, writing
from nested_memory.model import GLOBAL, Distiller, Memory
from nested_memory.providers.base import CUT_OFF, NOT_JSON
from nested_memory.store import backlog, lineage, review, warnings
from nested_memory.store import memories as memory_store
from nested_memory.store.connection import Database
from nested_memory.text.comparing import contradicts, wording

_MAX_TAGS = 24
_UNREADABLE = (
    "The model's replies are not the JSON that was asked for, so notes are only copied and "
    "conversations are skipped. A gateway or a login page may be answering in its place. "
    "Check the provider and its base URL."
)


@dataclass
class Outcome:
    new_ids: list[str] = field(default_factory=list)
    counts: Counter[str] = field(default_factory=Counter)


def still_stands(db: Database, batch: Batch) -> bool:
    """Return whether all that the model was shown is unchanged. If not, its reply may be out of
    date, or hold words that the user has since asked us to forget."""

    def state(memory: Memory | None) -> object:
        if memory is None:
            return None
        return memory.project, memory.layer, memory.status, memory.stale, memory.digested_by

    return all(
        state(memory_store.get(db, each.id)) == state(each)
        for each in (*batch.inputs, *batch.known, *batch.preferences)
    )


def apply(ctx: Context, batch: Batch, verdict: Verdict, distiller: Distiller) -> Outcome:
    """Store the verdict, inside the caller's transaction, after `still_stands`."""
    outcome = Outcome()
    passed = [each for each in batch.inputs if each.id not in verdict.failed]
    given_up = _plan_repairs(ctx.db, batch, verdict)
    outcome.counts["asked_again"] = len(verdict.failed) - len(given_up)
    outcome.counts["refused"] = len(verdict.refused)
    _warn_if_unreadable(ctx.db, batch, verdict)
    if batch.reconciles:
        claims = [_annotate(ctx.db, item) for item in verdict.items]
        memory_store.update(ctx.db, [each.id for each in (*passed, *given_up)], reconciled=True)
        outcome.counts.update(reconciled=len(passed), set_aside=len(given_up))
    else:
        notes = [each for each in given_up if each.layer == 1 and not each.is_exchange]
        notes = [each for each in notes if each not in verdict.orders]
        verbatim = [_word_for_word(batch, each) for each in notes]
        claims = _store(ctx.db, batch, replace(verdict, items=verdict.items + verbatim), outcome)
        now = ctx.now()
        memory_store.update(
            ctx.db, [each.id for each in passed], digested_at=now, digested_by=distiller
        )
        memory_store.update(
            ctx.db, [each.id for each in given_up], digested_at=now, digested_by="set_aside"
        )
        outcome.counts.update(
            compressed=len(passed) + len(notes),
            promoted=len(notes),
            set_aside=len(given_up) - len(notes),
        )
    outcome.counts += conflicts.settle(ctx.db, batch, claims, ctx.now())
    for item, claim in zip(verdict.items, claims, strict=False):
        for other in item.doubted:
            review.propose(ctx.db, "conflict", other.id, ctx.now(), other_id=claim.memory.id)
    if batch.to_layer == 2 and distiller == "model":
        _reconcile_later(ctx, batch, outcome.new_ids)
    return outcome


def _warn_if_unreadable(db: Database, batch: Batch, verdict: Verdict) -> None:
    """Raise a warning when a second reply is no answer either, and clear it at the next answer."""
    if NOT_JSON not in verdict.failed.values():
        warnings.clear(db, "replies")
    elif batch.problems:
        warnings.put(db, "replies", _UNREADABLE)


def _reconcile_later(ctx: Context, batch: Batch, new_ids: list[str]) -> None:
    """Queue each new fact whose closest match the model did not see, to be compared with it."""
    seen = {each.id for each in batch.known}
    facts = [memory_store.find(ctx.db, each) for each in new_ids]
    unchecked = [
        f.id for f in facts if f.current and related.has_unseen_match(ctx, f, seen, new_ids)
    ]
    memory_store.update(ctx.db, unchecked, reconciled=False)


def _plan_repairs(db: Database, batch: Batch, verdict: Verdict) -> list[Memory]:
    """Give each failed input one more request. Return those that have had it."""
    backlog.drop_repairs(db, batch.to_layer, batch.inputs)
    failed = [each for each in batch.inputs if each.id in verdict.failed]
    if batch.problems:
        return failed
    size = math.ceil(len(failed) / 2) if CUT_OFF in verdict.failed.values() else len(failed)
    planned = [
        backlog.Repair(
            each,
            verdict.failed[each.id],
            size,
            tuple(refused for refused, inputs in verdict.refused if each in inputs),
        )
        for each in failed
    ]
    backlog.plan_repairs(db, batch.to_layer, planned)
    return []


def _word_for_word(batch: Batch, note: Memory) -> Item:
    shown = (*batch.known, *batch.inputs)
    conflicting = tuple(each for each in shown if contradicts(note.content, each.content))
    return Item(note.content, sources=(note,), replaces=conflicting)


def _annotate(db: Database, item: Item) -> conflicts.Claim:
    """Add the item's cues and entities to the last of its sources, whose text stays as written."""
    subject = [each for each in item.sources if each not in item.replaces][-1]
    fact = memory_store.find(db, subject.id)
    cues = tuple(dict.fromkeys(fact.cues + item.cues))
    writing.annotate(db, fact, cues=cues, mentions=item.entities)
    return conflicts.Claim(fact, item.replaces)


def _store(db: Database, batch: Batch, verdict: Verdict, outcome: Outcome) -> list[conflicts.Claim]:
    provisional = {fact.id: fact for note in batch.inputs for fact in fallback_facts(db, note)}
    # A fact that is already there in the same words gains evidence, and no duplicate.
    facts = {wording(each.content): each for each in (*provisional.values(), *batch.known)}
    supported = list(verdict.confirmed)
    claims = []
    for item in verdict.items:
        memory = facts.get(wording(item.text)) if batch.to_layer == 2 else None
        if memory is None:
            memory = facts[wording(item.text)] = _write(db, batch, item)
            outcome.new_ids.append(memory.id)
        elif item.cues or item.entities:
            _annotate(db, replace(item, sources=(memory,), replaces=()))
        supported.append((memory, item.sources))
        claims.append(conflicts.Claim(memory, item.replaces))
    for memory, sources in supported:
        _add_evidence(db, memory, sources)
        if memory.id not in outcome.new_ids:
            outcome.counts["confirmed"] += len(sources)
    for memory, _ in supported:
        provisional.pop(memory.id, None)
    for fact in provisional.values():
        _hand_over(db, fact, supported)
    return claims


def _write(db: Database, batch: Batch, item: Item) -> Memory:
    links = [*item.sources, *(each for each in item.builds_on if each not in item.replaces)]
    if batch.to_layer > 2:  # A revision carries on what it revises, so forget must reach it too.
        revised = (each for each in item.replaces if each.layer == batch.to_layer)
        links += [s for each in revised for s in lineage.sources(db, each.id) if s.current]
    weightiest = max(each.importance for each in item.sources)
    importance = weightiest if item.importance is None else item.importance
    inherited = [tag for each in item.sources for tag in each.tags] if batch.to_layer == 2 else []
    everywhere = item.scope == "global" and batch.is_conversation
    verbatim = (each.origin for each in item.sources if each.content == item.text)
    memory = Memory(
        content=item.text,
        created_at=max(map(batch.time_of, item.sources)),
        layer=batch.to_layer,
        project=GLOBAL if everywhere else item.sources[-1].project,
        branch="" if everywhere or item.origin or batch.to_layer > 2 else item.sources[-1].branch,
        tags=tuple(dict.fromkeys([*item.tags, *inherited]))[:_MAX_TAGS],
        cues=item.cues,
        quote=item.quote,
        quote_found=bool(item.quote),
        origin=item.origin or next(verbatim, "model"),
        importance=max(importance, weightiest) if weightiest >= IMPORTANT else importance,
    )
    sources = [each.id for each in links]
    return writing.write(db, memory, sources=sources, mentions=item.entities).memory


def _add_evidence(db: Database, memory: Memory, sources: tuple[Memory, ...]) -> None:
    if not lineage.source_ids(db, memory.id):  # Its sources may be on another machine.
        lineage.mark_firsthand(db, memory.id)
    lineage.link(db, memory.id, [each.id for each in sources])
    if memory.guess:
        memory_store.update(db, [memory.id], guess=False, digested_at=None, digested_by=None)
    weightiest = max(each.importance for each in sources)
    if weightiest >= IMPORTANT and weightiest > memory_store.find(db, memory.id).importance:
        memory_store.update(db, [memory.id], importance=weightiest)


def _hand_over(
    db: Database, fallback: Memory, supported: list[tuple[Memory, tuple[Memory, ...]]]
) -> None:
    """Retire a word-for-word fact in favour of what a model has now made of its notes."""
    notes = lineage.source_ids(db, fallback.id)
    for memory, sources in supported:
        if any(each.id in notes for each in sources):
            lineage.link(db, memory.id, notes)
            superseding.retire(db, fallback, memory)
            return
