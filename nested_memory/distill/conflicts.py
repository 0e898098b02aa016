"""Decide what is now history. A reply says which memories conflict; time says which one wins."""

from collections import Counter
from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import NamedTuple

from nested_memory.distill.batch import Batch
from nested_memory.distill.verification import IMPORTANT
from nested_memory.memories import authority, notices, staleness, superseding
from nested_memory.model import GLOBAL, TOP_LAYER, Memory
from nested_memory.store import lineage, repeats, review, warnings
from nested_memory.store import memories as memory_store
from nested_memory.store.connection import Database
from nested_memory.text import terms as text

MAX_PROFILE = 5
"""How many distilled memories a project's L4 holds. profile.txt names the same number."""


class Claim(NamedTuple):
    memory: Memory
    replaces: Sequence[Memory]


def settle(db: Database, batch: Batch, claims: Sequence[Claim], now: datetime) -> Counter[str]:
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
    for each in staleness.awaiting_rebuild(db, project):
        memory = memory_store.find(db, each.id)
        sources = lineage.sources(db, memory.id)
        latest = (each if each.current else lineage.latest(db, each.id) for each in sources)
        below = (each for each in latest if each.layer < memory.layer)
        waiting = any(each.pending or staleness.awaits_rebuild(db, each) for each in below)
        if memory.current and not waiting:
            superseding.retire(db, memory, _successor(db, memory, sources))


def _conflicting(db: Database, memory: Memory, named: Memory, now: datetime) -> Iterator[Memory]:
    """Yield the memories that are meant when a reply says that `memory` replaces `named`.

    This is lazy, since each conflict that is resolved bears on what is left for the next.
    """
    if named.layer == memory.layer:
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
    if loser.pinned:
        notices.pin_conflicts(db, loser, winner)
        return ["pin_conflicts"]
    if authority.is_protected(db, loser) and not authority.comes_from_user(db, winner):
        review.propose(db, "conflict", loser.id, now, other_id=winner.id)
        return []
    disputed = warnings.pin_conflicts(db, loser.id)
    superseding.supersede(db, loser, winner)
    for pinned_id, _ in disputed:  # A third value does not make the pinned one right.
        if pinned_id != winner.id:
            notices.pin_conflicts(db, memory_store.find(db, pinned_id), winner)
    overridden = loser.project == GLOBAL != winner.project
    if loser.layer == 2 and loser.importance >= IMPORTANT and not overridden:
        notices.retired(db, loser, winner)
    return ["superseded"]


def _outdate_note(db: Database, note: Memory, fact: Memory, now: datetime) -> None:
    """Mark a note that is outdated in part, and stays current for the sake of its other facts."""
    older = lineage.as_of(db, note, now) < lineage.as_of(db, fact, now)
    reported = warnings.exists(db, "conflict", note.id)
    if authority.is_protected(db, note) and not authority.comes_from_user(db, fact):
        return
    if older and not reported and note.id not in lineage.source_ids(db, fact.id):
        repeats.add(db, [note.id], None, lineage.latest(db, fact.id))
        staleness.refresh(db, [note.id])


def _restates(fact: Memory, note: Memory, successor: Memory) -> bool:
    """Return whether `fact` is the part of `note` that `successor` outdates."""
    said, kept = _terms(note), _terms(fact)
    disputed = said & _terms(successor)
    return bool(disputed and disputed <= kept) or len(said & kept) >= 0.8 * len(said)


def _is_another_value(db: Database, one: Memory, other: Memory, now: datetime) -> bool:
    """Return whether two facts from different times are about the same thing."""
    ours, theirs = ({term for term in _terms(each) if not term.isdigit()} for each in (one, other))
    alike = len(ours & theirs) >= 0.6 * len(ours | theirs)
    return alike and lineage.as_of(db, one, now) != lineage.as_of(db, other, now)


def _terms(memory: Memory) -> set[str]:
    return text.key_terms(memory.content)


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
        superseding.retire(db, each, distilled[0])
    return len(distilled[MAX_PROFILE:])
