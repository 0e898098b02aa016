"""Change a memory's state. No other module asks the store to update its row."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from datetime import date, datetime, timedelta
from typing import Any, NamedTuple

from nested_memory.model import GLOBAL, TOP_LAYER, Distiller, Json, Memory, short_id, utc_now
from nested_memory.search import indexing
from nested_memory.store import (
    anchors,
    backlog,
    conversations,
    hookstate,
    index,
    lineage,
    review,
    told,
)
from nested_memory.store import memories as memory_store
from nested_memory.store.connection import Database
from nested_memory.store.index import Filter, Postings
from nested_memory.text.comparing import Change, says_more, wording
from nested_memory.text.display import plain_words
from nested_memory.text.terms import key_terms


def assign(db: Database, memory: Memory, **fields: Any) -> Memory:
    """Set what describes a memory, or the state that another machine has decided for it."""
    changed = replace(memory, **fields)
    with db.transaction():
        if fields:
            indexing.remove(db, [memory])
            memory_store.update(db, [memory.id], **fields)
            indexing.add(db, [changed])
        if "project" in fields:
            conversations.extend(db, [changed])
    return changed


def mark_distilled(db: Database, memories: Iterable[Memory], by: Distiller, at: datetime) -> None:
    memory_store.update(db, [each.id for each in memories], digested_at=at, digested_by=by)


def mark_pending(db: Database, memories: Iterable[Memory]) -> None:
    memory_store.update(db, [each.id for each in memories], digested_at=None, digested_by=None)


def add_evidence(db: Database, memory: Memory, sources: Iterable[Memory]) -> None:
    """Link a memory to more of what says it, and count the conversations anew."""
    lineage.link(db, memory.id, [each.id for each in sources])
    if (memory.layer == 2 or memory.times) and (
        times := lineage.count_conversations(db, memory.id)
    ) > memory.times:
        memory_store.update(db, [memory.id], times=times)


def set_reconciled(db: Database, memories: Iterable[Memory], *, reconciled: bool) -> None:
    memory_store.update(db, [each.id for each in memories], reconciled=reconciled)


def set_muted(db: Database, memories: Iterable[Memory], *, muted: bool) -> None:
    memory_store.update(db, [each.id for each in memories], muted=muted)


def set_successor(db: Database, memories: Iterable[Memory], successor_id: str | None) -> None:
    """Point history at another successor, since the one that it had is forgotten."""
    memory_store.update(db, [each.id for each in memories], superseded_by=successor_id)


def revive(db: Database, memories: Iterable[Memory]) -> None:
    """Make memories current again."""
    ids = [each.id for each in memories]
    memory_store.update(db, ids, status="current", superseded_by=None)
    refresh(db, ids)


def move(db: Database, memory: Memory, project: str, layer: int) -> Memory:
    """Put a memory in another project or layer, where it has new neighbours and other code."""
    branch = memory.branch if project == memory.project else ""
    changes: Json = {"branch": branch, "reconciled": layer != 2, "guess": False}
    moved = assign(db, memory, project=project, layer=layer, **changes)
    if project != memory.project:
        anchors.drop_anchors(db, moved)
    distilled = any(each.layer > layer for each in lineage.derived(db, memory.id))
    if not distilled and memory.digested_by != "excluded":
        mark_pending(db, [memory])
    return moved


def rename_branch(db: Database, project: str, old: str, new: str) -> None:
    with db.transaction():
        seqs = anchors.from_branches(db, project, [old])
        memory_store.update(db, [e.id for e in index.memories(db, seqs).values()], branch=new)
        conversations.rename_branch(db, project, old, new)


def supersede(db: Database, old: Memory, new: Memory) -> None:
    """Correct `old` with `new`, whose sources are linked already.

    A project's memory corrects a global one only in that project.
    """
    with db.transaction():
        if old.current and old.project == GLOBAL != new.project:
            _override(db, old, new)
            return
        change = Change(old.content, new.content)
        if old.layer == new.layer == 1:
            facts = lineage.derived(db, old.id)
            spared = [f.id for f in facts if f.current and change.spares(f.content, new.content)]
            lineage.relink(db, spared, old.id, new.id)
        repeated = find_repeats(db, old, new)
        lineage.add_repeats(db, [each.id for each in repeated], old, new)
        _pass_on_conflicts(db, old, new)
        changed = _make_history(db, old, new)
        notes = [
            each
            for each in lineage.sources(db, old.id)
            # A summary may cite a note of which it says nothing.
            if each.id != new.id and change.touches(each.content)
        ]
        changed += retire_spent(db, notes, old, new)
        refresh(db, [*changed, *(each.id for each in repeated)])


def _pass_on_conflicts(db: Database, old: Memory, new: Memory) -> None:
    """Keep asking about what the old wording conflicted with."""
    words = new.content if new.has_authority else ""
    for disputed in set(review.disputed_by(db, old.id)) - {new.id, *review.disputed_by(db, new.id)}:
        review.propose(db, "conflict", disputed, new.created_at, other_id=new.id, text=words)


def retire(db: Database, old: Memory, new: Memory | None) -> None:
    """Make `old` history without saying that it was wrong, as when it has been rebuilt."""
    with db.transaction():
        if new and old.muted:
            set_muted(db, [new], muted=True)
        refresh(db, _make_history(db, old, new))


def withdraw(db: Database, memory: Memory) -> None:
    """Make history of what no longer holds and has no successor. What repeats it goes stale."""
    with db.transaction():
        repeated = [e.id for e in (*find_repeats(db, memory, None), *duplicates_of(db, memory))]
        lineage.add_repeats(db, repeated, memory, None)
        retire(db, memory, None)
        refresh(db, repeated)


def rewind(db: Database, exchange: Memory) -> None:
    """Make history of an exchange that the user took back. What its facts replaced returns."""
    for fact in lineage.derived(db, exchange.id):
        if fact.current and fact.times and lineage.source_ids(db, fact.id) == [exchange.id]:
            retire(db, fact, None)
            revive(db, [e for e in memory_store.predecessors(db, fact.id) if e.seq < exchange.seq])
    retire(db, exchange, None)


def retire_ended(db: Database, today: date) -> None:
    """Make history of the memories whose last day has passed."""
    for memory in memory_store.ended_before(db, today):
        withdraw(db, memory)


def retire_spent(
    db: Database, notes: Iterable[Memory], old: Memory, new: Memory | None
) -> list[str]:
    """Make history of the notes that said no more than `old`. Return the ids to refresh."""
    spent = [each for each in notes if _says_no_more(db, each, old)]
    return [changed for note in spent for changed in _make_history(db, note, new)]


def _make_history(db: Database, old: Memory, new: Memory | None) -> list[str]:
    """Set the memory's status, and return the ids of the memories to refresh."""
    successor = new.id if new else None
    memory_store.update(db, [old.id], status="superseded", superseded_by=successor)
    if new:
        lineage.inherit_overrides(db, old.id, new.id)
    return [
        old.id,
        *review.clear_warnings_about(db, old.id),
        *lineage.redirect_repeats(db, old.id, successor),
    ]


def _override(db: Database, old: Memory, new: Memory) -> None:
    lineage.add_override(db, new.id, old.id)
    found = _repeating_exchanges(db, old, new)
    ids = [each.id for each in found if each.project == new.project and each.id != new.id]
    lineage.add_repeats(db, ids, None, new)
    refresh(db, ids)


def _says_no_more(db: Database, note: Memory, old: Memory) -> bool:
    if note.layer != 1 or note.pinned or not note.current:
        return False
    others = [each for each in lineage.derived(db, note.id) if each.id != old.id]
    if any(each.current for each in others):
        return False
    return not says_more(note.content, [each.content for each in (old, *others)])


# Derive from the lineage which memories hold a corrected or forgotten value, and have them rebuilt.
#
# This is the only place that writes `stale`. An operation changes the lineage, and calls `refresh`.


PROFILE_REBUILT_FROM = 20
"""A profile comes to rest on every procedure, and goes stale whenever one changes. Rebuilding it
from all of them would cost more each month, so only the newest are sent again."""


class Cause(NamedTuple):
    """Why a memory is out of date."""

    correction: Memory | None
    """What holds the current value, if anything does."""
    rebuild: bool
    """True if one of its sources changed, so that it can be distilled again from the others."""


def cause(db: Database, memory: Memory) -> Cause | None:
    """Return why a memory is out of date, pinned or not, or None if it is not."""
    why = _changed_source(db, memory) or _repeated_value(db, memory)
    if why and why.correction and not why.rebuild:
        newer = why.correction.id
        if newer == memory.id or review.is_upheld(db, memory.id, against=newer):
            return None
    return why


def refresh(db: Database, ids: Iterable[str]) -> None:
    """Bring these memories, and all that depends on them, into line with the lineage."""
    with db.transaction():
        given = dict.fromkeys(ids)
        waiting = given | dict.fromkeys(other for each in given for other in _dependents(db, each))
        while waiting:
            memory_id = next(iter(waiting))
            del waiting[memory_id]
            memory = memory_store.get(db, memory_id)
            if memory and _settle_staleness(db, memory):
                waiting |= dict.fromkeys(_dependents(db, memory_id))


def awaiting_rebuild(db: Database, project: str) -> list[Memory]:
    """Return the stale memories that distillation will replace, lowest layer first."""
    return [each for each in backlog.stale(db, project) if awaits_rebuild(db, each)]


def layers_to_rebuild(db: Database, project: str) -> set[int]:
    return {each.layer for each in awaiting_rebuild(db, project)}


def awaits_rebuild(db: Database, memory: Memory) -> bool:
    if not (memory.stale and memory.current):
        return False
    why = cause(db, memory)
    return why.rebuild if why else memory.layer > 1


def reopen(db: Database, memories: Iterable[Memory]) -> None:
    """Make memories pending again, so that what rested on them is rebuilt."""
    current = (e for e in memories if e.current and e.digested_by not in ("excluded", "elsewhere"))
    mark_pending(db, [each for each in current if not (each.pinned and cause(db, each))])


def _changed_source(db: Database, memory: Memory) -> Cause | None:
    if lineage.is_firsthand(db, memory.id):
        return None
    for source in lineage.doubtful_sources(db, memory.id):
        if not source.current:
            successor = lineage.latest(db, source.id)
            if successor.id != memory.id:  # A memory may cite what it replaces.
                return Cause(successor if successor.current else None, rebuild=True)
        elif source.layer < memory.layer and (why := cause(db, source)):
            return Cause(why.correction, rebuild=True)
        elif source.stale:
            return Cause(None, rebuild=True)
    return None


def _repeated_value(db: Database, memory: Memory) -> Cause | None:
    for original, correction in lineage.repeats_of(db, memory.id):
        restored = original and (
            original.current
            or (correction and wording(correction.content) == wording(original.content))
        )
        if not restored:
            return Cause(correction, rebuild=False)
    return None


def _dependents(db: Database, memory_id: str) -> list[str]:
    return [*lineage.derived_ids(db, memory_id), *lineage.repeating(db, memory_id)]


def _settle_staleness(db: Database, memory: Memory) -> bool:
    """Store what follows from the lineage for one memory, and return whether that changed it."""
    why = cause(db, memory) if memory.current else None
    if memory.stale != (stale := bool(why) and not memory.pinned):
        memory_store.update(db, [memory.id], stale=stale)
    warned = review.is_warned(db, "outdated", memory.id)
    if why and memory.pinned:
        _report_outdated_pin(db, memory, why.correction)
        if not memory.digested_at:  # It is told, but must not carry the old value a layer up.
            mark_distilled(db, [memory], "set_aside", utc_now())
        return not warned
    if warned:
        review.clear_warning_of(db, "outdated", memory.id)
    if why and why.rebuild:
        retired = _queue_rebuild(db, memory, why)
        return retired or not memory.stale
    if why and why.correction and memory.layer > 1 and not memory.guess:
        review.propose(db, "conflict", memory.id, utc_now(), other_id=why.correction.id)
    return warned or stale != memory.stale


def _queue_rebuild(db: Database, memory: Memory, why: Cause) -> bool:
    """Reopen what a memory can be rebuilt from. With nothing, retire it and return True."""
    sources = lineage.sources(db, memory.id)
    current = [each for each in sources if each.current]
    latest = (lineage.latest(db, each.id) for each in sources if not each.current)
    # A new note becomes a fact in any case, but a new fact need not become a procedure.
    corrections = [each for each in latest if each.current and 1 < each.layer < memory.layer]
    if not current and not corrections:
        successor = why.correction.id if why.correction else None
        memory_store.update(
            db, [memory.id], status="superseded", superseded_by=successor, stale=False
        )
        review.clear_warnings_about(db, memory.id)
        return True
    if not memory.stale:
        reopen(db, current[-PROFILE_REBUILT_FROM:] if memory.layer == TOP_LAYER else current)
        reopen(db, corrections)  # A pin may have put off the rebuild until they were distilled.
    return False


# Find the memories that repeat a value which is being corrected or forgotten.
#
# What was distilled from a memory is known by its links. An exchange repeats it if it has its very
# words, or has its value in a conversation that had said it or been told it.


_MAX_COPIES = 500
_SEARCHED_TERMS = 4
_RECENT_CORRECTIONS = 50
_CONVERSATION_LENGTH = timedelta(days=1)


def find_repeats(db: Database, old: Memory, new: Memory | None) -> list[Memory]:
    """Return the current memories that still hold what `old` said. `new` is None for a forget."""
    change = Change(old.content, new.content if new else None)
    notes = [each for each in lineage.sources(db, old.id) if each.layer == 1]
    outdated = change.outdated_notes(each.content for each in notes)
    found = [each for each in notes if each.content in outdated]
    # A model that revises a procedure or a profile corrects nothing that they rest on.
    if new and (old.layer <= 2 or new.origin != "model"):
        relatives = lineage.relatives(db, old.id)
        found += [each for each in relatives if change.is_repeated_in(each.content, related=True)]
    if old.layer > 1 or old.origin != "conversation":
        found += _repeating_exchanges(db, old, new)
    if new and not old.is_narrative:  # To forget one of two copies is to tidy up.
        found += [each for each in duplicates_of(db, old) if change.is_repeated_in(each.content)]
    exempt = {old.id, *([new.id, *lineage.source_ids(db, new.id)] if new else [])}
    return [each for each in dict.fromkeys(found) if each.current and each.id not in exempt]


def containing(db: Database, memory: Memory) -> list[Memory]:
    """Return the other current memories that a project sees, and that hold this one's words."""
    scope = None if memory.project == GLOBAL else (memory.project,)
    rarest = index.document_counts(db, key_terms(memory.content))
    groups = [[term] for term in sorted(rarest, key=rarest.__getitem__)[:_SEARCHED_TERMS]]
    seqs = Postings(db, Filter(scope)).matching(*groups, limit=_MAX_COPIES) if groups else []
    found = (each for each in index.memories(db, seqs).values() if each.id != memory.id)
    return [each for each in found if each.current and _quotes(each, memory)]


def duplicates_of(db: Database, memory: Memory) -> list[Memory]:
    """Return the project's other memories that have these words and no others."""
    ours = (each for each in containing(db, memory) if each.project == memory.project)
    return [each for each in ours if plain_words(each.content) == plain_words(memory.content)]


def _quotes(other: Memory, memory: Memory) -> bool:
    return f" {plain_words(memory.content)} " in f" {plain_words(other.content)} "


def _conversations_that_heard(db: Database, memory: Memory) -> set[str]:
    """Return the conversations that said a memory, or were told it."""
    said = {each.conversation for each in (memory, *lineage.sources(db, memory.id))} - {""}
    if not (db.file and hookstate.path_for(db.path).exists()):
        return said
    with hookstate.opened(db.path) as state:
        return said.union(told.conversations_told(state, memory.id))


def _repeating_exchanges(db: Database, old: Memory, new: Memory | None) -> list[Memory]:
    """Return the exchanges that repeat `old`, and the facts that took it over from them."""
    change = Change(old.content, new.content if new else None)
    heard = (
        each
        for name in _conversations_that_heard(db, old)
        for each in conversations.members(db, name)
    )
    found = [
        each
        for each in dict.fromkeys([*containing(db, old), *heard])
        if each.kind in ("exchange", "entry") and change.is_repeated_in(each.content)
    ]
    facts = [fact for each in found for fact in lineage.derived(db, each.id)]
    return found + [
        fact
        for fact in facts
        if change.is_repeated_in(fact.content) and not lineage.is_firsthand(db, fact.id)
    ]


def record_arrivals(db: Database, arrivals: Sequence[Memory]) -> list[str]:
    """Record what newly stored memories repeat, and return the ids of those that repeat any.

    A conversation is captured after the fact, and goes on using what it was told at its start.
    """
    # An imported memory was marked where it came from, by a lineage that may not have come along.
    lineage.add_repeats(db, [each.id for each in arrivals if each.stale], None, None)
    captured = [
        each
        for each in arrivals
        if each.layer == 1 and each.origin == "conversation"
        if each.current
    ]
    if not captured:
        return []
    since = min(each.created_at for each in captured) - _CONVERSATION_LENGTH
    scope = (GLOBAL, *{each.project for each in captured})
    found = []
    for old in lineage.recently_corrected(db, scope, since, _RECENT_CORRECTIONS):
        new = lineage.latest(db, old.id)
        behind = [each for each in captured if _holds_old_value(each, old, new)]
        heard_in = _conversations_that_heard(db, old) if behind else set()
        ids = [each.id for each in behind if each.conversation in heard_in or _quotes(each, old)]
        lineage.add_repeats(db, ids, old, new)
        found += ids
    return found


def _holds_old_value(exchange: Memory, old: Memory, new: Memory) -> bool:
    """Return whether an exchange holds the old value, without the user having gone back to it."""
    change = Change(old.content, new.content)
    if old.project not in (GLOBAL, exchange.project) or not change.is_repeated_in(exchange.content):
        return False
    users_words = exchange.content[: exchange.reply_start or None]
    return exchange.created_at < new.created_at or not change.is_repeated_in(
        users_words, related=True
    )


# Tell the user about memories that need a look: each gets a warning and a review item.


_RETIREMENT_SHOWN_FOR = timedelta(days=3)


def report_pin_conflict(db: Database, pinned: Memory, newer: Memory) -> None:
    """Report a pinned memory that a model would have replaced."""
    review.warn_about(db, "conflict", pinned, newer, _conflict(pinned, newer))
    review.propose(db, "conflict", pinned.id, utc_now(), other_id=newer.id)


def _report_outdated_pin(db: Database, pinned: Memory, correction: Memory | None) -> None:
    """Report a pinned memory that holds a value which was corrected or forgotten."""
    if correction:
        message = _conflict(pinned, correction)
        review.propose(db, "conflict", pinned.id, utc_now(), other_id=correction.id)
    else:
        message = (
            f"The pinned memory {short_id(pinned.id)} holds something that was withdrawn or "
            "forgotten. Read it with 'nmem show', then edit, unpin or forget it."
        )
    review.warn_about(db, "outdated", pinned, correction, message)


def report_retired(db: Database, fact: Memory, successor: Memory) -> None:
    """Report an important fact that distillation has replaced."""
    message = (
        f"Distillation replaced the important fact {short_id(fact.id)} with "
        f"{short_id(successor.id)}. If that is wrong, run 'nmem review'."
    )
    now = utc_now()
    review.warn_about(db, "retired", fact, successor, message, until=now + _RETIREMENT_SHOWN_FOR)
    review.propose(db, "retired", fact.id, now, other_id=successor.id)


def _conflict(pinned: Memory, newer: Memory) -> str:
    return (
        f"The pinned memory {short_id(pinned.id)} conflicts with the newer "
        f"{short_id(newer.id)}. Compare them with 'nmem show', then edit or forget one."
    )
