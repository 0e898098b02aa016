"""Forget: the only operation that deletes."""

import sqlite3
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from nested_memory.context import Context
from nested_memory.memories import superseding
from nested_memory.model import Memory, new_id
from nested_memory.search import indexing
from nested_memory.store import entities, lineage, meta, scrubbing, warnings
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
    """The sources and other versions of what was deleted, which may say the same."""
    scrubbed: bool
    """False if the text may linger in the file's unused space, until `finish` succeeds."""


def reach(db: Database, targets: Sequence[Memory]) -> list[Memory]:
    """Return what forgetting would delete: the targets, then all that was distilled from them."""
    derived = lineage.descendants(db, [each.id for each in targets])
    return [*targets, *derived]


def forget(ctx: Context, *ids: str) -> Forgotten:
    """Delete these memories and all that was distilled from them, and rewrite the file once."""
    db = ctx.db
    scrubbing.overwrite_deletions(db)
    with db.transaction():
        targets = list(dict.fromkeys(memory_store.find(db, each) for each in ids))
        doomed = reach(db, targets)
        related = _related(db, targets, doomed)
        for derived in doomed[len(targets) :]:
            superseding.reopen(db, lineage.sources(db, derived.id))
        for target in targets:
            # Distilling these again would bring back what the user has just removed.
            below = [
                each.id for each in lineage.sources(db, target.id) if each.layer < target.layer
            ]
            memory_store.update(db, below, digested_at=ctx.now(), digested_by="excluded")
        _delete(db, doomed)
    kept = filter(None, (memory_store.get(db, each) for each in related))
    return Forgotten(doomed, list(kept), finish(db))


def finish(db: Database) -> bool:
    """Scrub the file if a forget has left that undone, and return whether it is now clean."""
    marker = meta.get(db, _UNSCRUBBED)
    if marker is None:
        return True
    scrubbed = scrubbing.scrub(db)
    # What stopped the scrub may stop this too. The scrub is then tried again, which is safe.
    with suppress(sqlite3.OperationalError), db.transaction():
        if not scrubbed:
            warnings.put(db, _UNSCRUBBED, _UNSCRUBBED_WARNING)
        elif meta.get(db, _UNSCRUBBED) == marker:  # Or else another forget came in between.
            meta.drop(db, _UNSCRUBBED)
            warnings.clear(db, _UNSCRUBBED)
    return scrubbed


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


def _delete(db: Database, memories: Sequence[Memory]) -> None:
    """Delete memories. What they replaced stays history, so that no old decision comes back."""
    if not memories:
        return
    for memory in memories:
        successor = memory_store.find(db, memory.id).superseded_by
        earlier = [each.id for each in memory_store.predecessors(db, memory.id)]
        memory_store.update(db, earlier, superseded_by=successor)
        warnings.clear_about(db, memory.id)
    indexing.remove(db, memories)
    memory_store.delete(db, [each.id for each in memories])
    entities.drop_unmentioned(db)
    indexing.purge(db)
    meta.put(db, _UNSCRUBBED, new_id())  # If we are killed after the commit, the worker finishes.
