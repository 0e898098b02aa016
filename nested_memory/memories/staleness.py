"""Derive from the lineage which memories hold a value that was corrected or forgotten.

This is the only place that writes `stale`. An operation changes the lineage, and calls `refresh`.
"""

from collections.abc import Iterable
from typing import NamedTuple

from nested_memory.memories import notices
from nested_memory.model import TOP_LAYER, Memory, utc_now
from nested_memory.store import backlog, lineage, repeats, review, warnings
from nested_memory.store import memories as memory_store
from nested_memory.store.connection import Database
from nested_memory.text.comparing import wording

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
            if memory and _settle(db, memory):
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
    ids = [
        each.id
        for each in memories
        if each.current and each.digested_by not in ("excluded", "elsewhere")
        if not (each.pinned and cause(db, each))
    ]
    memory_store.update(db, ids, digested_at=None, digested_by=None)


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
    for original, correction in repeats.of(db, memory.id):
        restored = original and (
            original.current
            or (correction and wording(correction.content) == wording(original.content))
        )
        if not restored:
            return Cause(correction, rebuild=False)
    return None


def _dependents(db: Database, memory_id: str) -> list[str]:
    return [*lineage.derived_ids(db, memory_id), *repeats.repeating(db, memory_id)]


def _settle(db: Database, memory: Memory) -> bool:
    """Store what follows from the lineage for one memory, and return whether that changed it."""
    why = cause(db, memory) if memory.current else None
    if memory.stale != (stale := bool(why) and not memory.pinned):
        memory_store.update(db, [memory.id], stale=stale)
    warned = warnings.exists(db, "outdated", memory.id)
    if why and memory.pinned:
        notices.pin_is_outdated(db, memory, why.correction)
        if not memory.digested_at:  # It is told, but must not carry the old value a layer up.
            memory_store.update(db, [memory.id], digested_at=utc_now(), digested_by="set_aside")
        return not warned
    if warned:
        warnings.clear_kind(db, "outdated", memory.id)
    if why and why.rebuild:
        retired = _queue_rebuild(db, memory, why)
        return retired or not memory.stale
    if why and why.correction and memory.layer > 1 and not memory.guess:
        review.propose(db, "conflict", memory.id, utc_now(), other_id=why.correction.id)
    return warned or stale != memory.stale


def _queue_rebuild(db: Database, memory: Memory, why: Cause) -> bool:
    """Reopen what a memory can be rebuilt from. With nothing, retire it and return True."""
    sources = lineage.sources(db, memory.id)
    standing = [each for each in sources if each.current]
    latest = (lineage.latest(db, each.id) for each in sources if not each.current)
    # A new note becomes a fact in any case, but a new fact need not become a procedure.
    corrections = [each for each in latest if each.current and 1 < each.layer < memory.layer]
    if not standing and not corrections:
        successor = why.correction.id if why.correction else None
        memory_store.update(
            db, [memory.id], status="superseded", superseded_by=successor, stale=False
        )
        warnings.clear_about(db, memory.id)
        return True
    if not memory.stale:
        reopen(db, standing[-PROFILE_REBUILT_FROM:] if memory.layer == TOP_LAYER else standing)
        reopen(db, corrections)  # A pin may have put off the rebuild until they were distilled.
    return False
