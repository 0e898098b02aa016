"""Decide what is now history. A reply says which memories conflict; time says which one wins."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from nested_memory.distill.batch import Batch
from nested_memory.memories import superseding
from nested_memory.model import TOP_LAYER, Memory, short_id
from nested_memory.store import backlog, lineage, warnings
from nested_memory.store import memories as memory_store
from nested_memory.store.connection import Database
from nested_memory.text import terms as text

MAX_PROFILE = 5
"""How many distilled memories a project's L4 holds. profile.txt names the same number."""


class Claim(NamedTuple):
    memory: Memory
    replaces: Sequence[Memory]


def settle(db: Database, batch: Batch, claims: Sequence[Claim]) -> Counter[str]:
    """Call it once all of the batch's memories and evidence are stored."""
    counts: Counter[str] = Counter()
    for memory, replaces in sorted(claims, key=lambda claim: lineage.as_of(db, claim.memory)):
        for named in replaces:
            counts.update(_contest(db, memory, other) for other in _conflicting(db, memory, named))
    if batch.to_layer == TOP_LAYER and claims:
        counts["superseded"] += _trim_profile(db, claims[-1].memory.project)
    del counts["settled"]
    return counts


def retire_rebuilt(db: Database, project: str) -> None:
    """A stale memory becomes history once its remaining sources have been distilled again."""
    for each in backlog.stale(db, project):
        memory = memory_store.find(db, each.id)
        sources = lineage.sources(db, memory.id)
        if memory.current and not any(s.pending or (s.stale and s.current) for s in sources):
            superseding.retire(db, memory, _successor(db, memory, sources))


def _conflicting(db: Database, memory: Memory, named: Memory) -> Iterator[Memory]:
    """The memories that are meant when a reply says that `memory` replaces `named`.

    This is lazy, since each contest bears on who is left for the next.
    """
    if named.layer == memory.layer:
        yield named
        # Two changes in one batch both name the known value, and the later one must win.
        successor = lineage.latest(db, named.id)
        if memory.layer == 2 and _is_another_value(db, memory, successor):
            yield successor
    elif named.layer == 1:  # Above L2, a memory derives from its inputs and does not replace them.
        facts = [each for each in lineage.derived(db, named.id) if each.id != memory.id]
        yield from (fact for fact in facts if _restates(fact, named, memory))
        if not any(memory_store.find(db, fact.id).current for fact in facts):
            yield named


def _contest(db: Database, memory: Memory, other: Memory) -> str:
    """The older of the two becomes history, unless it is pinned. Returns what to count."""
    newer = lineage.as_of(db, memory) >= lineage.as_of(db, other)
    winner, loser = (memory, other) if newer else (other, memory)
    winner, loser = lineage.latest(db, winner.id), memory_store.find(db, loser.id)
    if not loser.current or winner.id == loser.id:
        return "settled"
    if loser.pinned:
        _warn(db, loser, winner)
        return "pin_conflicts"
    superseding.supersede(db, loser, winner)
    for note in lineage.sources(db, loser.id):
        if note.layer == 1 and note.pinned and note.current and _restates(loser, note, winner):
            _warn(db, note, winner)  # It outlives its fact, at the top of the briefing.
    return "superseded"


def _warn(db: Database, pinned: Memory, newer: Memory) -> None:
    message = (
        f"The pinned memory {short_id(pinned.id)} conflicts with the newer "
        f"{short_id(newer.id)}. Compare them with 'nmem show', then edit or forget one."
    )
    warnings.put(db, warnings.about(pinned.id), message, pinned.project)


def _restates(fact: Memory, note: Memory, successor: Memory) -> bool:
    """Whether `fact` is the part of `note` that `successor` outdates. A note may say two things."""
    said, kept = _terms(note), _terms(fact)
    disputed = said & _terms(successor)
    return bool(disputed and disputed <= kept) or len(said & kept) >= 0.8 * len(said)


def _is_another_value(db: Database, one: Memory, other: Memory) -> bool:
    """Whether two facts from different times are about the same thing."""
    ours, theirs = ({term for term in _terms(each) if not term.isdigit()} for each in (one, other))
    alike = len(ours & theirs) >= 0.6 * len(ours | theirs)
    return alike and lineage.as_of(db, one) != lineage.as_of(db, other)


def _terms(memory: Memory) -> set[str]:
    return text.key_terms(memory.content)


def _successor(db: Database, stale: Memory, sources: Sequence[Memory]) -> Memory | None:
    """What was rebuilt from the same sources, or else the change that made the memory stale."""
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


def _trim_profile(db: Database, project: str) -> int:
    """L4 stays small even if a model only ever adds to it. What a person wrote or pinned stays."""
    distilled = [
        each
        for each in memory_store.newest(db, (project,), layer=TOP_LAYER, limit=1_000)
        if not (each.pinned or each.stale or lineage.is_firsthand(db, each.id))
        if lineage.newest_source(db, each.id)
    ]
    distilled.sort(key=lambda each: lineage.as_of(db, each), reverse=True)
    for each in distilled[MAX_PROFILE:]:
        superseding.retire(db, each, distilled[0])
    return len(distilled[MAX_PROFILE:])
