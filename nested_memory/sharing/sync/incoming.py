"""Merge the lines of one of the remote's files into the database."""

from collections import Counter
from dataclasses import replace

from nested_memory.context import Context
from nested_memory.errors import InvalidInput
from nested_memory.memories import forgetting, writing
from nested_memory.memories.writing import Draft
from nested_memory.model import Memory
from nested_memory.search import indexing
from nested_memory.sharing.sync import outgoing
from nested_memory.sharing.sync.records import REGISTERS, Conflict, Contents, Record, merge
from nested_memory.store import entities, lineage, projects, tombstones
from nested_memory.store import memories as memory_store
from nested_memory.store import sync as sync_store
from nested_memory.store.connection import Database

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
        here = sync_store.by_key(db, theirs.memory.id)
        if here and (ours := outgoing.load(db, here)):
            old, new = here.project, theirs.memory.project
            is_news = theirs.version("project") > ours.version("project")
            if is_news and old and old != new and contents.aliases.get(old) == new:
                renamed[old] = new
    return renamed


def _forget(ctx: Context, contents: Contents) -> int:
    """Delete the memories that another machine forgot, and what was distilled from them here."""
    db = ctx.db
    sync_store.mark_tombstones_sent(db, contents.forgotten)
    found = [memory for key in contents.forgotten if (memory := sync_store.by_key(db, key))]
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
    if here := sync_store.by_key(db, key):
        return _merge(ctx, here, theirs, draft)
    if theirs.sources != record.sources and not record.firsthand:
        tombstones.add(db, [key])  # It was distilled there from something forgotten here.
        tombstones.set_in_remote(db, [key], held=True)
        return False
    memory = replace(_localise(ctx, theirs), content=draft.memory.content)
    (stored,) = writing.store(db, [draft._replace(memory=memory)])
    _link(db, stored, theirs)
    outgoing.save(db, stored, theirs, unsent=False)
    if theirs.sources or theirs.overrides or theirs.repeats or not stored.current:
        sync_store.add_unsettled(db, stored.seq)
    return True


def _merge(ctx: Context, here: Memory, theirs: Record, draft: Draft) -> bool:
    db = ctx.db
    saved = sync_store.saved(db, here.seq)
    if saved is None:  # This machine made the same memory itself, and keeps it at home.
        return False
    ours = Record.model_validate_json(saved.record)
    merged = merge(ours, theirs)
    outgoing.save(db, here, merged, unsent=saved.unsent and merged != theirs)
    _note_clashes(db, here.seq, ours, theirs)
    if merged == ours:
        return False
    local = _localise(ctx, merged)
    changed = [name for name in REGISTERS if merged.version(name) != ours.version(name)]
    if changes := {name: getattr(local, name) for each in changed for name in REGISTERS[each]}:
        indexing.remove(db, [here])
        memory_store.update(db, [here.id], **changes)
        indexing.add(db, [replace(here, **changes)])
    entities.mention(db, here.seq, draft.mentions)
    _link(db, here, merged)
    if merged.conflict == Conflict.REVIEWED:
        sync_store.drop_conflict(db, here.id)
    replaced = here.current and not local.current
    sync_store.add_unsettled(db, here.seq, "replaced" if replaced else "changed")
    return True


def _note_clashes(db: Database, seq: int, *records: Record) -> None:
    """Note what one machine did to a memory, unaware that the other had rewritten it."""
    earlier, later = sorted(records, key=lambda each: each.version("status"))
    dropped, successor = earlier.memory.superseded_by, later.memory.superseded_by
    if dropped and successor and dropped != successor:
        sync_store.add_unsettled(db, seq, "forked", dropped)
    elif successor and earlier.memory.current:
        for name in _CARRIED:
            differs = earlier.values(name) != later.values(name)
            if differs and earlier.version(name) > later.version(name):
                sync_store.add_unsettled(db, seq, "carried", name)


def _localise(ctx: Context, record: Record) -> Memory:
    """Return the record's memory as this machine stores it. Another's claim starts now."""
    memory = record.memory
    successor = memory.superseded_by and _local_id(ctx.db, memory.superseded_by)
    digested_at = ctx.now() if memory.digested_by == "elsewhere" else memory.digested_at
    return replace(memory, superseded_by=successor, digested_at=digested_at)


def _link(db: Database, memory: Memory, record: Record) -> None:
    lineage.link(db, memory.id, [_local_id(db, key) for key in record.sources])
    sync_store.unlink(db, memory.id, [_local_id(db, key) for key in record.unlinked])
    if record.firsthand:
        lineage.mark_firsthand(db, memory.id)


def _local_id(db: Database, key: str) -> str:
    memory = sync_store.by_key(db, key) if ":" in key else None
    return memory.id if memory else key
