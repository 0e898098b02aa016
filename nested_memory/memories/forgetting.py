"""Forget: the only operation that deletes."""

import sqlite3
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from nested_memory.context import Context
from nested_memory.memories import repeating, staleness, superseding
from nested_memory.model import Memory, new_id
from nested_memory.search import indexing
from nested_memory.store import (
    entities,
    hookstate,
    lineage,
    meta,
    repeats,
    scrubbing,
    told,
    undo,
    warnings,
)
from nested_memory.store import memories as memory_store
from nested_memory.store.connection import Database

_UNSCRUBBED = "unscrubbed"
_UNSCRUBBED_WARNING = (
    "Forgotten text may linger in the database file: its disk was full, or another program was "
    "using it. Each compress job tries again: run 'nmem compress'."
)


class Forgotten(NamedTuple):
    memories: list[Memory]
    kept: list[Memory]
    """What may say the same: sources, other versions, and exchanges that repeated it."""
    scrubbed: bool
    """False if the text may linger in the file's unused space, until `finish` succeeds."""


def reach(db: Database, targets: Sequence[Memory]) -> list[Memory]:
    """Return what forgetting would delete: the targets, then all that was distilled from them."""
    derived = lineage.descendants(db, [each.id for each in targets])
    return [*targets, *derived]


def forget(ctx: Context, *ids: str) -> Forgotten:
    """Delete these memories and all that was distilled from them, and rewrite the file once."""
    with ctx.db.transaction():
        deleted, kept = delete(ctx, [memory_store.find(ctx.db, each) for each in ids])
    return Forgotten(deleted, kept, finish(ctx.db))


def delete(ctx: Context, memories: Sequence[Memory]) -> tuple[list[Memory], list[Memory]]:
    """Delete within the caller's transaction, which `finish` must follow.

    Every deletion passes through here. It returns what was deleted, and what was kept though it
    may say the same.
    """
    db, targets = ctx.db, list(dict.fromkeys(memories))
    scrubbing.overwrite_deletions(db)
    doomed = reach(db, targets)
    related = _related(db, targets, doomed)
    for derived in doomed[len(targets) :]:
        staleness.reopen(db, lineage.sources(db, derived.id))
    repeated = {target: _withdraw(ctx, target) for target in targets}
    _keep_edits_linked(db, doomed)
    changed = _remove(db, doomed)
    for target, ids in repeated.items():
        related += ids
        changed += ids + superseding.retire_spent(db, _existing(db, ids), target, None)
    staleness.refresh(db, changed)
    return doomed, _existing(db, related)


def schedule_scrub(db: Database) -> None:
    """Note that `finish` is due, so that the worker does it if we are killed after the commit."""
    meta.put(db, _UNSCRUBBED, new_id())


def finish(db: Database) -> bool:
    """Scrub the file if a forget has left that undone, and return whether it is now clean."""
    marker = meta.get(db, _UNSCRUBBED)
    if marker is None:
        return True
    purged = False
    scrubbing.overwrite_deletions(db)
    with suppress(sqlite3.OperationalError):
        with db.transaction():
            indexing.purge(db)
        _purge_log(db)
        purged = True
    scrubbed = scrubbing.scrub(db) and purged
    # What stopped the scrub may stop this too. The scrub is then tried again, which is safe.
    with suppress(sqlite3.OperationalError), db.transaction():
        if not scrubbed:
            warnings.put(db, _UNSCRUBBED, _UNSCRUBBED_WARNING)
        elif meta.get(db, _UNSCRUBBED) == marker:  # Or else another forget came in between.
            meta.drop(db, _UNSCRUBBED)
            warnings.clear(db, _UNSCRUBBED)
    return scrubbed


def _purge_log(db: Database) -> None:
    if hookstate.path_for(db.path).exists():
        with hookstate.opened(db.path) as state:
            told.drop_forgotten(state, db)


def _withdraw(ctx: Context, target: Memory) -> list[str]:
    """Keep the target's value from coming back, and return the ids of what repeats it."""
    db = ctx.db
    below = [
        each.id
        for each in lineage.sources(db, target.id)
        if each.layer < target.layer and each.digested_by != "excluded"
    ]
    memory_store.update(db, below, digested_at=ctx.now(), digested_by="excluded")
    # What repeats an earlier version was recorded when that was corrected.
    ids = [each.id for each in repeating.find(db, target, None)] if target.current else []
    repeats.add(db, ids, None, None)
    return ids


def _related(db: Database, targets: Sequence[Memory], doomed: Sequence[Memory]) -> list[str]:
    """Return the ids of the targets' sources, and of the other versions of all that is deleted."""
    related = dict.fromkeys(
        each for target in targets for each in lineage.source_ids(db, target.id)
    )
    versions: dict[str, None] = {}
    for memory in doomed:
        if memory.id not in versions:  # Or else its chain has been read already.
            versions |= dict.fromkeys(each.id for each in lineage.versions(db, memory))
    return list(related | versions)


def _keep_edits_linked(db: Database, doomed: Sequence[Memory]) -> None:
    """Link each edited procedure or profile to what its deleted version rested on.

    That version was its only tie to those facts, and a later correction has to reach it.
    """
    deleted = {each.id for each in doomed}
    below: dict[str, set[str]] = {}
    for memory in sorted((each for each in doomed if each.layer > 2), key=lambda m: m.layer):
        sources = lineage.source_ids(db, memory.id)
        below[memory.id] = {*sources, *(each for s in sources for each in below.get(s, ()))}
        edited = lineage.latest(db, memory.id)
        is_edit = lineage.is_firsthand(db, edited.id) or not lineage.source_ids(db, edited.id)
        if is_edit and edited.layer == memory.layer and edited.id not in deleted:
            standing = (lineage.latest(db, m.id) for m in _existing(db, sorted(below[memory.id])))
            ids = [m.id for m in standing if m.layer < edited.layer and m.id not in deleted]
            lineage.mark_firsthand(db, edited.id)
            lineage.link(db, edited.id, ids)


def _existing(db: Database, ids: Sequence[str]) -> list[Memory]:
    return [memory for each in dict.fromkeys(ids) if (memory := memory_store.get(db, each))]


def _remove(db: Database, memories: Sequence[Memory]) -> list[str]:
    """Delete rows, and return the ids of the memories whose warnings named them.

    What they replaced stays history, so that no old decision comes back.
    """
    if not memories:
        return []
    warned = []
    for memory in memories:
        successor = memory_store.find(db, memory.id).superseded_by
        earlier = [each.id for each in memory_store.predecessors(db, memory.id)]
        memory_store.update(db, earlier, superseded_by=successor)
        warned += warnings.clear_about(db, memory.id)
    indexing.remove(db, memories)
    undo.drop_naming(db, {each.id for each in memories})
    memory_store.delete(db, [each.id for each in memories])
    entities.drop_unmentioned(db)
    schedule_scrub(db)
    return warned
