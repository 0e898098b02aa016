"""Follow the consequences of merged changes, once every file is in.

What is decided here is an ordinary local change, and travels like one.
"""

from nested_memory.context import Context
from nested_memory.memories import staleness, superseding, writing
from nested_memory.model import Memory
from nested_memory.sharing.sync import outgoing
from nested_memory.sharing.sync.records import REGISTERS, Conflict, Record
from nested_memory.store import lineage, overrides, repeats, review, tombstones
from nested_memory.store import memories as memory_store
from nested_memory.store import sync as sync_store
from nested_memory.store.connection import Database
from nested_memory.store.sync import Unsettled
from nested_memory.text.comparing import wording


def settle(ctx: Context, unsettled: Unsettled) -> bool:
    """Settle one merged memory, and return whether that raised a conflict for review."""
    db = ctx.db
    _repair_chain(db, memory_store.find(db, unsettled.memory_id))
    memory = memory_store.find(db, unsettled.memory_id)
    if unsettled.event == "forked":
        other = sync_store.by_key(db, unsettled.other)
        return other is not None and _join_versions(ctx, memory, other)
    if unsettled.event == "replaced":
        _replace_here(db, memory)
    elif unsettled.event == "carried":
        _carry_over(db, memory, unsettled.other)
    if record := outgoing.load(db, memory):
        _link_corrections(db, memory, record)
    staleness.refresh(db, [memory.id])
    return _ask_for_review(ctx, memory)


def _replace_here(db: Database, old: Memory) -> None:
    """Carry a supersession to what the other machine could not see, such as our exchanges."""
    new = memory_store.get(db, old.superseded_by or "")
    if new is None or old.current:
        return
    rebuilt = set(lineage.source_ids(db, old.id)) & set(lineage.source_ids(db, new.id))
    is_correction = old.layer == new.layer and not rebuilt
    (superseding.supersede if is_correction else superseding.retire)(db, old, new)


def _carry_over(db: Database, old: Memory, name: str) -> None:
    """Give an edited version what the old one was given elsewhere, such as a pin."""
    new = lineage.latest(db, old.id)
    if new.current and new.layer == old.layer and new.origin in ("user", "agent"):
        writing.annotate(db, new, **{each: getattr(old, each) for each in REGISTERS[name]})
        staleness.refresh(db, [new.id])


def _link_corrections(db: Database, memory: Memory, record: Record) -> None:
    """Store the links that need both of their memories to be here."""
    for key in record.overrides:
        if overridden := sync_store.by_key(db, key):
            overrides.add(db, memory.id, overridden.id)
    known = [original for original, _ in repeats.of(db, memory.id)]
    for original in {sync_store.by_key(db, key) for key in record.repeats}.difference(known):
        latest = original and lineage.latest(db, original.id)
        repeats.add(db, [memory.id], original, None if latest == original else latest)


def _repair_chain(db: Database, memory: Memory) -> None:
    """Drop a link to a forgotten successor, and open a cycle at its newest memory.

    A cycle forms when two machines choose opposite winners. It would leave nothing current.
    """
    chain = [memory]
    while successor_id := chain[-1].superseded_by:
        successor = memory_store.get(db, successor_id)
        if successor is None:
            if tombstones.has(db, successor_id):
                memory_store.update(db, [chain[-1].id], superseded_by=None)
            return
        if successor in chain:
            winner = max(chain[chain.index(successor) :], key=_rank)
            memory_store.update(db, [winner.id], status="current", superseded_by=None)
            sync_store.add_unsettled(db, winner.seq)
            return
        chain.append(successor)


def _join_versions(ctx: Context, old: Memory, other: Memory) -> bool:
    """Make one of two successors of `old` the history of the other."""
    db = ctx.db
    first = memory_store.get(db, old.superseded_by or "")
    if first is None or _fell_with_another(db, old, first, other):
        return False
    loser, winner = sorted((lineage.latest(db, each.id) for each in (first, other)), key=_rank)
    if loser == winner or not (loser.current and winner.current):
        return False
    superseding.supersede(db, loser, winner)
    record = outgoing.load(db, loser)
    if record is None or wording(loser.content) == wording(winner.content):
        return False
    outgoing.save(db, loser, record.model_copy(update={"conflict": Conflict.OPEN}), unsent=True)
    return _ask_for_review(ctx, memory_store.find(db, loser.id))


def _fell_with_another(db: Database, old: Memory, *successors: Memory) -> bool:
    """Return whether `old` only became history along with a memory above or below it.

    Its successors are then that memory's, and need not be about one thing.
    """
    linked = lineage.source_ids(db, old.id) or lineage.derived(db, old.id)
    return bool(linked) and all(each.layer != old.layer for each in successors)


def _ask_for_review(ctx: Context, loser: Memory) -> bool:
    record = outgoing.load(ctx.db, loser)
    winner = memory_store.get(ctx.db, loser.superseded_by or "")
    if not (record and record.conflict == Conflict.OPEN and winner):
        return False
    review.propose(ctx.db, "conflict", winner.id, ctx.now(), other_id=loser.id)
    return True


def _rank(memory: Memory) -> tuple[object, ...]:
    """Order versions alike on every machine: a pin, then the user's own words, then the later."""
    return memory.pinned, memory.origin == "user", memory.created_at, memory.content, memory.id
