"""Store what a reply got right, and decide the fate of the inputs that it failed."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import NamedTuple

from nested_memory.context import Context
from nested_memory.distill import batches
from nested_memory.distill.batches import Batch, fallback_facts
from nested_memory.distill.checks import IMPORTANT, Item, Verdict
from nested_memory.memories import authority, journal, lifecycle, writing
from nested_memory.model import GLOBAL, TOP_LAYER, Distiller, Memory
from nested_memory.providers.base import CUT_OFF, NOT_JSON, REFUSED
from nested_memory.store import backlog, lineage, review
from nested_memory.store import memories as memory_store
from nested_memory.store.connection import Database
from nested_memory.text import comparing, terms
from nested_memory.text.comparing import contradicts, wording

# Decide what is now history. A reply says which memories conflict; time says which one wins.


MAX_PROFILE = 5
"""How many distilled memories a project's L4 holds. profile.txt names the same number."""
_SAME_SUBJECT = 0.75


class Claim(NamedTuple):
    memory: Memory
    replaces: Sequence[Memory]


def _settle_conflicts(
    db: Database, batch: Batch, claims: Sequence[Claim], now: datetime
) -> Counter[str]:
    """Resolve the batch's conflicts, once all of its memories and evidence are stored."""
    counts: Counter[str] = Counter()
    for memory, replaces in sorted(claims, key=lambda claim: lineage.as_of(db, claim.memory, now)):
        for named in replaces:
            for other in _conflicting(db, memory, named, now):
                counts.update(_resolve(db, memory, other, now))
            if named.layer == 1 < memory.layer:
                _outdate_note(db, named, memory, now)
    if batch.to_layer == TOP_LAYER and claims:
        counts["superseded"] += _trim_profile(db, claims[-1].memory.project, now)
    return counts


def retire_rebuilt(db: Database, project: str) -> None:
    """Make history of each stale memory whose remaining sources have been distilled again."""
    for each in lifecycle.awaiting_rebuild(db, project):
        memory = memory_store.find(db, each.id)
        sources = lineage.sources(db, memory.id)
        latest = (each if each.current else lineage.latest(db, each.id) for each in sources)
        below = (each for each in latest if each.layer < memory.layer)
        waiting = any(each.pending or lifecycle.awaits_rebuild(db, each) for each in below)
        if memory.current and not waiting:
            lifecycle.retire(db, memory, _successor(db, memory, sources))


def _conflicting(db: Database, memory: Memory, named: Memory, now: datetime) -> Iterator[Memory]:
    """Yield the memories that are meant when a reply says that `memory` replaces `named`.

    This is lazy, since each conflict that is resolved bears on what is left for the next.
    """
    if named.kind == "habit" or (memory.kind == "habit" and named.layer == 2):
        yield named
    elif named.layer == memory.layer:
        yield named
        # Two changes in one batch both name the known value, and the later one must win.
        successor = lineage.latest(db, named.id)
        if memory.layer == 2 and _is_another_value(db, memory, successor, now):
            yield successor
    elif named.layer == 1:  # Above L2, a memory derives from its inputs and does not replace them.
        facts = [each for each in lineage.derived(db, named.id) if each.id != memory.id]
        yield from (fact for fact in facts if _restates(fact, named, memory))
        if not any(memory_store.find(db, fact.id).current for fact in facts):
            yield named


def _resolve(db: Database, memory: Memory, other: Memory, now: datetime) -> list[str]:
    """Make history of the older of the two, unless it is pinned. Return what to count."""
    newer = lineage.as_of(db, memory, now) >= lineage.as_of(db, other, now)
    winner, loser = (memory, other) if newer else (other, memory)
    winner, loser = lineage.latest(db, winner.id), memory_store.find(db, loser.id)
    if not loser.current or winner.id == loser.id or winner.from_team:
        return []
    if review.is_upheld(db, loser.id, against=winner.id):  # The user said that both hold.
        return []
    if loser.pinned:
        lifecycle.report_pin_conflict(db, loser, winner)
        return ["pin_conflicts"]
    if authority.is_protected(db, loser) and not authority.comes_from_user(db, winner):
        review.propose(db, "conflict", loser.id, now, other_id=winner.id)
        return []
    disputed = review.pin_conflicts(db, loser.id)
    lifecycle.supersede(db, loser, winner)
    for pinned_id, _ in disputed:  # A third value does not make the pinned one right.
        if pinned_id != winner.id:
            lifecycle.report_pin_conflict(db, memory_store.find(db, pinned_id), winner)
    overridden = loser.project == GLOBAL != winner.project
    if loser.layer == 2 and loser.importance >= IMPORTANT and not overridden:
        lifecycle.report_retired(db, loser, winner)
    return ["superseded"]


def _outdate_note(db: Database, note: Memory, fact: Memory, now: datetime) -> None:
    """Mark a note that is outdated in part, and stays current for the sake of its other facts."""
    older = lineage.as_of(db, note, now) < lineage.as_of(db, fact, now)
    reported = review.is_warned(db, "conflict", note.id)
    if authority.is_protected(db, note) and not authority.comes_from_user(db, fact):
        return
    if older and not reported and note.id not in lineage.source_ids(db, fact.id):
        lineage.add_repeats(db, [note.id], None, lineage.latest(db, fact.id))
        lifecycle.refresh(db, [note.id])


def _restates(fact: Memory, note: Memory, successor: Memory) -> bool:
    """Return whether `fact` is the part of `note` that `successor` outdates."""
    said, kept = _terms(note), _terms(fact)
    disputed = said & _terms(successor)
    return bool(disputed and disputed <= kept) or len(said & kept) >= 0.8 * len(said)


def _is_another_value(db: Database, one: Memory, other: Memory, now: datetime) -> bool:
    """Return whether two facts that replace the same one differ in time, and not in subject."""
    alike = comparing.overlap(one.content, other.content) >= _SAME_SUBJECT
    return alike and lineage.as_of(db, one, now) != lineage.as_of(db, other, now)


def _terms(memory: Memory) -> set[str]:
    return terms.key_terms(memory.content)


def _successor(db: Database, stale: Memory, sources: Sequence[Memory]) -> Memory | None:
    """Return what was rebuilt from the same sources, or else the change that made it stale."""
    now_standing = [lineage.latest(db, each.id) for each in sources]
    rebuilt = Counter(
        above
        for source in now_standing
        for above in lineage.derived(db, source.id)
        if above.current and not above.stale and above.layer == stale.layer
    )
    changes = [each for each in now_standing if each.current and each not in sources]
    return max(
        rebuilt, key=lambda each: (rebuilt[each], each.seq), default=next(iter(changes), None)
    )


def _trim_profile(db: Database, project: str, now: datetime) -> int:
    """Keep L4 small even if a model only ever adds to it. What a person wrote or pinned stays."""
    distilled = [
        each
        for each in memory_store.newest(db, (project,), layer=TOP_LAYER, limit=1_000)
        if not (each.pinned or each.stale or lineage.is_firsthand(db, each.id))
        if lineage.newest_source(db, each.id)
    ]
    distilled.sort(key=lambda each: lineage.as_of(db, each, now), reverse=True)
    for each in distilled[MAX_PROFILE:]:
        lifecycle.retire(db, each, distilled[0])
    return len(distilled[MAX_PROFILE:])


_MAX_TAGS = 24
_NO_ANSWER = {
    NOT_JSON: (
        "The model's replies are not the JSON that was asked for, so notes are only copied and "
        "conversations are skipped. A gateway or a login page may be answering in its place. "
        "Check the provider and its base URL."
    ),
    REFUSED: "The model refuses to answer, so notes are only copied and conversations are skipped. "
    "If that goes on, choose another model or provider.",
}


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
        for each in (*batch.inputs, *batch.known, *batch.preferences, *batch.earlier, *batch.entry)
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
        lifecycle.set_reconciled(ctx.db, (*passed, *given_up), reconciled=True)
        outcome.counts.update(reconciled=len(passed), set_aside=len(given_up))
    elif batch.judges_habits:
        claims = _judge_habits(ctx.db, batch, verdict, outcome, passed)
        lifecycle.set_reconciled(ctx.db, (*passed, *given_up), reconciled=True)
    else:
        notes = [each for each in given_up if each.layer == 1 and not each.is_exchange]
        notes = [each for each in notes if each not in verdict.orders]
        verbatim = [_word_for_word(batch, each) for each in notes]
        claims = _store(ctx.db, batch, replace(verdict, items=verdict.items + verbatim), outcome)
        lifecycle.mark_distilled(ctx.db, passed, distiller, ctx.now())
        lifecycle.mark_distilled(ctx.db, given_up, "set_aside", ctx.now())
        outcome.counts.update(
            compressed=len(passed) + len(notes),
            promoted=len(notes),
            set_aside=len(given_up) - len(notes),
        )
    outcome.counts += _settle_conflicts(ctx.db, batch, claims, ctx.now())
    outcome.counts["superseded"] += sum(_retire(ctx, batch, each) for each in verdict.retired)
    for item, claim in zip(verdict.items, claims, strict=False):
        for other in item.doubted:
            review.propose(ctx.db, "conflict", other.id, ctx.now(), other_id=claim.memory.id)
    if verdict.summary:
        journal.write(ctx, batch.inputs[-1], verdict.summary)
    if batch.to_layer == 2 and distiller == "model":
        _reconcile_later(ctx, batch, outcome.new_ids)
    return outcome


def _judge_habits(
    db: Database, batch: Batch, verdict: Verdict, outcome: Outcome, judged: Sequence[Memory]
) -> list[Claim]:
    """Put the model's wording in place of each observation. One that it left out is chatter."""
    successors = {each: known for known, sources in verdict.confirmed for each in sources}
    claims = []
    for item in verdict.items:
        said_in = tuple(each for source in item.sources for each in batch.exchanges[source.id])
        times = max(each.times for each in (*item.sources, *item.replaces))
        worded = replace(item, sources=said_in or item.sources, builds_on=(), replaces=())
        habit = lifecycle.assign(db, _write(db, batch, worded), times=times)
        outcome.new_ids.append(habit.id)
        claims.append(Claim(habit, [each for each in item.replaces if each not in batch.inputs]))
        successors |= dict.fromkeys(item.sources, habit)
        if not habit.has_authority and any(
            review.was_offered(db, "skill", e.id) for e in item.sources
        ):
            review.propose(db, "skill", habit.id, habit.created_at)
    for observation in judged:
        if successor := successors.get(observation):
            stored = memory_store.find(db, successor.id)
            lifecycle.assign(db, stored, times=max(stored.times, observation.times))
        lifecycle.retire(db, observation, successor)
        lifecycle.set_muted(db, [observation], muted=not successor)
    return claims


def _retire(ctx: Context, batch: Batch, known: Memory) -> bool:
    """End what a reply says no longer holds. A rule of the user's needs their words on it."""
    db, known = ctx.db, memory_store.find(ctx.db, known.id)
    later = [each for each in batch.inputs if batch.time_of(each) >= batch.time_of(known)]
    if not (later and known.current) or known.from_team:
        return False
    typed = [" ".join(said) for each in later for said in authority.typed_sentences(each)]
    typed += [each.content for each in later if each.origin == "user"]
    is_users_word = any(comparing.shares_rare_word(each, known.content) for each in typed)
    if known.pinned or (authority.is_protected(db, known) and not is_users_word):
        review.propose(db, "wrong", known.id, ctx.now())
        return False
    with review.undoable(db, "model", "wrong", known.id) if known.has_authority else nullcontext():
        if known.kind == "habit":  # Or else it would be counted again.
            lifecycle.set_muted(db, [known], muted=True)
        lifecycle.withdraw(db, known)
    return True


def _warn_if_unreadable(db: Database, batch: Batch, verdict: Verdict) -> None:
    """Raise a warning when a second reply is no answer either, and clear it at the next answer."""
    warning = next(filter(None, map(_NO_ANSWER.get, verdict.failed.values())), "")
    if not warning:
        review.clear_warning(db, "replies")
    elif batch.problems:
        review.warn(db, "replies", warning)


def _reconcile_later(ctx: Context, batch: Batch, new_ids: list[str]) -> None:
    """Queue each new fact whose closest match the model did not see, to be compared with it."""
    seen = {each.id for each in batch.known}
    facts = [memory_store.find(ctx.db, each) for each in new_ids]
    unchecked = [f for f in facts if f.current and batches.has_unseen_match(ctx, f, seen, new_ids)]
    lifecycle.set_reconciled(ctx.db, unchecked, reconciled=False)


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


def _annotate(db: Database, item: Item) -> Claim:
    """Add the item's cues and entities to the last of its sources, whose text stays as written."""
    subject = [each for each in item.sources if each not in item.replaces][-1]
    fact = memory_store.find(db, subject.id)
    cues = tuple(dict.fromkeys(fact.cues + item.cues))
    writing.annotate(db, fact, cues=cues, mentions=item.entities)
    return Claim(fact, item.replaces)


def _store(db: Database, batch: Batch, verdict: Verdict, outcome: Outcome) -> list[Claim]:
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
        elif item.quote and not memory.has_authority:
            stated = memory_store.find(db, memory.id)
            lifecycle.assign(db, stated, quote=item.quote, quote_found=True, until=item.until)
        elif item.cues or item.entities:
            _annotate(db, replace(item, sources=(memory,), replaces=()))
        supported.append((memory, item.sources))
        claims.append(Claim(memory, item.replaces))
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
    is_general = everywhere or item.origin or item.quote
    verbatim = (each.origin for each in item.sources if each.content == item.text)
    memory = Memory(
        content=item.text,
        created_at=max(map(batch.time_of, item.sources)),
        layer=batch.to_layer,
        project=GLOBAL if everywhere else item.sources[-1].project,
        branch="" if is_general or batch.to_layer > 2 else item.sources[-1].branch,
        tags=tuple(dict.fromkeys([*item.tags, *inherited]))[:_MAX_TAGS],
        cues=item.cues,
        quote=item.quote,
        quote_found=bool(item.quote),
        until=item.until or min((each.until for each in item.sources if each.until), default=""),
        before=item.before,
        unless_ran=item.unless_ran,
        origin=item.origin or next(verbatim, "model"),
        importance=max(importance, weightiest) if weightiest >= IMPORTANT else importance,
    )
    sources = [each.id for each in links]
    return writing.write(db, memory, sources=sources, mentions=item.entities).memory


def _add_evidence(db: Database, memory: Memory, sources: tuple[Memory, ...]) -> None:
    if not lineage.source_ids(db, memory.id):  # Its sources may be on another machine.
        lineage.mark_firsthand(db, memory.id)
    lifecycle.add_evidence(db, memory_store.find(db, memory.id), sources)
    if memory.guess:
        lifecycle.mark_pending(
            db, [lifecycle.assign(db, memory_store.find(db, memory.id), guess=False)]
        )
    weightiest = max(each.importance for each in sources)
    stored = memory_store.find(db, memory.id)
    if weightiest >= IMPORTANT and weightiest > stored.importance:
        lifecycle.assign(db, stored, importance=weightiest)


def _hand_over(
    db: Database, fallback: Memory, supported: list[tuple[Memory, tuple[Memory, ...]]]
) -> None:
    """Retire a word-for-word fact in favour of what a model has now made of its notes."""
    notes = lineage.source_ids(db, fallback.id)
    for memory, sources in supported:
        if any(each.id in notes for each in sources):
            lineage.link(db, memory.id, notes)
            lifecycle.retire(db, fallback, memory)
            return
