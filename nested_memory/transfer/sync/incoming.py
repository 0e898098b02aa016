"""Merge the lines of one of the remote's files into the database."""

from collections import Counter
from dataclasses import replace

from nested_memory.context import Context
from nested_memory.errors import InvalidInput
from nested_memory.memories import forgetting, lifecycle, writing
from nested_memory.memories.writing import Draft
from nested_memory.model import Memory
from nested_memory.store import lineage, projects, review, sync, tombstones
from nested_memory.store import memories as memory_store
from nested_memory.store.connection import Database
from nested_memory.store.sync import Unsettled
from nested_memory.text.comparing import wording
from nested_memory.transfer.sync import records
from nested_memory.transfer.sync.records import REGISTERS, Conflict, Contents, Record, merge

_CARRIED = ("pinned", "muted", "project", "tags", "importance")
"""What a user sets on a memory passes to the version that another machine wrote meanwhile."""


def apply(ctx: Context, contents: Contents) -> Counter[str]:
    """Merge a file inside the caller's transaction, and count what changed here."""
    counts: Counter[str] = Counter()
    renamed = _renamed_projects(ctx.db, contents)
    for record in contents.records:
        try:
            draft = writing.clean(record.memory, mentions=record.entities)
        except InvalidInput:
            contents.damaged = True
            continue
        counts["received"] += _take(ctx, record, draft)
    for old, new in renamed.items():
        projects.rename(ctx.db, old, new, chosen=True)
    counts["forgotten"] = _forget(ctx, contents)
    return counts


def _renamed_projects(db: Database, contents: Contents) -> dict[str, str]:
    """Return the renames that move memories here. Our checkouts must follow their memories."""
    renamed = {}
    for theirs in contents.records if contents.aliases else ():
        here = sync.by_key(db, theirs.memory.id)
        if here and (ours := records.load(db, here)):
            old, new = here.project, theirs.memory.project
            is_news = theirs.version("project") > ours.version("project")
            if is_news and old and old != new and contents.aliases.get(old) == new:
                renamed[old] = new
    return renamed


def _forget(ctx: Context, contents: Contents) -> int:
    """Delete the memories that another machine forgot, and what was distilled from them here."""
    db = ctx.db
    sync.mark_tombstones_sent(db, contents.forgotten)
    found = [memory for key in contents.forgotten if (memory := sync.by_key(db, key))]
    derived = {each.id for memory in found for each in lineage.descendants(db, [memory.id])}
    # The notes behind a target are never distilled again; those behind a derived memory are.
    targets = [memory for memory in found if memory.id not in derived] or found
    return len(forgetting.delete(ctx, targets).plan.deleted)


def _take(ctx: Context, record: Record, draft: Draft) -> bool:
    """Store or merge one record, and return whether that changed anything."""
    db, key = ctx.db, record.memory.id
    if tombstones.has(db, key):
        tombstones.set_in_remote(db, [key], held=True)
        return False
    blank = replace(draft.memory, content="", seq=0, stale=False)
    standing = frozenset(each for each in record.sources if not tombstones.has(db, each))
    theirs = record.model_copy(update={"memory": blank, "sources": standing})
    if here := sync.by_key(db, key):
        return _merge(ctx, here, theirs, draft)
    if theirs.sources != record.sources and not record.firsthand:
        tombstones.add(db, [key])  # It was distilled there from something forgotten here.
        tombstones.set_in_remote(db, [key], held=True)
        return False
    memory = replace(_localise(ctx, theirs), content=draft.memory.content)
    (stored,) = writing.store(db, [draft._replace(memory=memory)])
    _link(db, stored, theirs)
    records.save(db, stored, theirs, unsent=False)
    if theirs.sources or theirs.overrides or theirs.repeats or not stored.current:
        sync.add_unsettled(db, stored.seq)
    return True


def _merge(ctx: Context, here: Memory, theirs: Record, draft: Draft) -> bool:
    db = ctx.db
    saved = sync.saved(db, here.seq)
    if saved is None:  # This machine made the same memory itself, and keeps it at home.
        return False
    ours = Record.model_validate_json(saved.record)
    merged = merge(ours, theirs)
    records.save(db, here, merged, unsent=saved.unsent and merged != theirs)
    _note_clashes(db, here.seq, ours, theirs)
    if merged == ours:
        return False
    local = _localise(ctx, merged)
    changed = [name for name in REGISTERS if merged.version(name) != ours.version(name)]
    if changes := {name: getattr(local, name) for each in changed for name in REGISTERS[each]}:
        lifecycle.assign(db, here, **changes)
    memory_store.mention(db, here.seq, draft.mentions)
    _link(db, here, merged)
    if merged.conflict == Conflict.REVIEWED:
        sync.drop_conflict(db, here.id)
    replaced = here.current and not local.current
    sync.add_unsettled(db, here.seq, "replaced" if replaced else "changed")
    return True


def _note_clashes(db: Database, seq: int, *records: Record) -> None:
    """Note what one machine did to a memory, unaware that the other had rewritten it."""
    earlier, later = sorted(records, key=lambda each: each.version("status"))
    dropped, successor = earlier.memory.superseded_by, later.memory.superseded_by
    if dropped and successor and dropped != successor:
        sync.add_unsettled(db, seq, "forked", dropped)
    elif successor and earlier.memory.current:
        for name in _CARRIED:
            differs = earlier.values(name) != later.values(name)
            if differs and earlier.version(name) > later.version(name):
                sync.add_unsettled(db, seq, "carried", name)


def _localise(ctx: Context, record: Record) -> Memory:
    """Return the record's memory as this machine stores it. Another's claim starts now."""
    memory = record.memory
    successor = memory.superseded_by and _local_id(ctx.db, memory.superseded_by)
    digested_at = ctx.now() if memory.digested_by == "elsewhere" else memory.digested_at
    return replace(memory, superseded_by=successor, digested_at=digested_at)


def _link(db: Database, memory: Memory, record: Record) -> None:
    lineage.link(db, memory.id, [_local_id(db, key) for key in record.sources])
    sync.unlink(db, memory.id, [_local_id(db, key) for key in record.unlinked])
    if record.firsthand:
        lineage.mark_firsthand(db, memory.id)


def _local_id(db: Database, key: str) -> str:
    memory = sync.by_key(db, key) if ":" in key else None
    return memory.id if memory else key


# Follow the consequences of merged changes, once every file is in.
#
# What is decided here is an ordinary local change, and travels like one.


def settle(ctx: Context, unsettled: Unsettled) -> bool:
    """Settle one merged memory, and return whether that raised a conflict for review."""
    db = ctx.db
    _repair_chain(db, memory_store.find(db, unsettled.memory_id))
    memory = memory_store.find(db, unsettled.memory_id)
    if unsettled.event == "forked":
        other = sync.by_key(db, unsettled.other)
        return other is not None and _join_versions(ctx, memory, other)
    if unsettled.event == "replaced":
        _replace_here(db, memory)
    elif unsettled.event == "carried":
        _carry_over(db, memory, unsettled.other)
    if record := records.load(db, memory):
        _link_corrections(db, memory, record)
    lifecycle.refresh(db, [memory.id])
    return _ask_for_review(ctx, memory)


def _replace_here(db: Database, old: Memory) -> None:
    """Carry a supersession to what the other machine could not see, such as our exchanges."""
    new = memory_store.get(db, old.superseded_by or "")
    if new is None or old.current:
        return
    rebuilt = set(lineage.source_ids(db, old.id)) & set(lineage.source_ids(db, new.id))
    is_correction = old.layer == new.layer and not rebuilt
    (lifecycle.supersede if is_correction else lifecycle.retire)(db, old, new)


def _carry_over(db: Database, old: Memory, name: str) -> None:
    """Give an edited version what the old one was given elsewhere, such as a pin."""
    new = lineage.latest(db, old.id)
    if new.current and new.layer == old.layer and new.origin in ("user", "agent"):
        writing.annotate(db, new, **{each: getattr(old, each) for each in REGISTERS[name]})
        lifecycle.refresh(db, [new.id])


def _link_corrections(db: Database, memory: Memory, record: Record) -> None:
    """Store the links that need both of their memories to be here."""
    for key in record.overrides:
        if overridden := sync.by_key(db, key):
            lineage.add_override(db, memory.id, overridden.id)
    known = [original for original, _ in lineage.repeats_of(db, memory.id)]
    for original in {sync.by_key(db, key) for key in record.repeats}.difference(known):
        latest = original and lineage.latest(db, original.id)
        lineage.add_repeats(db, [memory.id], original, None if latest == original else latest)


def _repair_chain(db: Database, memory: Memory) -> None:
    """Drop a link to a forgotten successor, and open a cycle at its newest memory.

    A cycle forms when two machines choose opposite winners. It would leave nothing current.
    """
    chain = [memory]
    while successor_id := chain[-1].superseded_by:
        successor = memory_store.get(db, successor_id)
        if successor is None:
            if tombstones.has(db, successor_id):
                lifecycle.set_successor(db, chain[-1:], None)
            return
        if successor in chain:
            winner = max(chain[chain.index(successor) :], key=_rank)
            lifecycle.revive(db, [winner])
            sync.add_unsettled(db, winner.seq)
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
    lifecycle.supersede(db, loser, winner)
    record = records.load(db, loser)
    if record is None or wording(loser.content) == wording(winner.content):
        return False
    records.save(db, loser, record.model_copy(update={"conflict": Conflict.OPEN}), unsent=True)
    return _ask_for_review(ctx, memory_store.find(db, loser.id))


def _fell_with_another(db: Database, old: Memory, *successors: Memory) -> bool:
    """Return whether `old` only became history along with a memory above or below it.

    Its successors are then that memory's, and need not be about one thing.
    """
    linked = lineage.source_ids(db, old.id) or lineage.derived(db, old.id)
    return bool(linked) and all(each.layer != old.layer for each in successors)


def _ask_for_review(ctx: Context, loser: Memory) -> bool:
    record = records.load(ctx.db, loser)
    winner = memory_store.get(ctx.db, loser.superseded_by or "")
    if not (record and record.conflict == Conflict.OPEN and winner):
        return False
    review.propose(ctx.db, "conflict", winner.id, ctx.now(), other_id=loser.id)
    return True


def _rank(memory: Memory) -> tuple[object, ...]:
    """Order versions alike on every machine: a pin, then the user's own words, then the later."""
    return memory.pinned, memory.origin == "user", memory.created_at, memory.content, memory.id
