"""Forget: the only operation that deletes."""

import sqlite3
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
    """The sources and other versions of the memory, which may say the same."""
    scrubbed: bool
    """False if the text may linger in the file's unused space, until `finish` succeeds."""


def reach(db: Database, prefix: str) -> list[Memory]:
    """What forgetting would delete: the memory itself, then all that was distilled from it."""
    memory = memory_store.find(db, prefix)
    return [memory, *lineage.descendants(db, memory.id)]


def forget(ctx: Context, prefix: str) -> Forgotten:
    db = ctx.db
    scrubbing.overwrite_deletions(db)
    with db.transaction():
        target, *derived = doomed = reach(db, prefix)
        sources = lineage.sources(db, target.id)
        related = [each.id for each in (*sources, *lineage.versions(db, target))]
        for memory in derived:
            superseding.reopen(db, lineage.sources(db, memory.id))
        # Distilling these again would bring back what the user has just removed.
        below = [each.id for each in sources if each.layer < target.layer]
        memory_store.update(db, below, digested_at=ctx.now(), digested_by="excluded")
        for memory in doomed:
            _delete(db, memory)
        entities.drop_unmentioned(db)
        indexing.purge(db)
        meta.put(db, _UNSCRUBBED, new_id())  # If we are killed here, the worker finishes.
    kept = filter(None, (memory_store.get(db, each) for each in dict.fromkeys(related)))
    return Forgotten(doomed, list(kept), finish(db))


def finish(db: Database) -> bool:
    """Scrub the file if a forget has left that undone. True if no forgotten text lingers."""
    owed = meta.get(db, _UNSCRUBBED)
    if owed is None:
        return True
    scrubbed = scrubbing.scrub(db)
    # What stopped the scrub may stop this too. The debt then stays on record, which is safe.
    with suppress(sqlite3.OperationalError), db.transaction():
        if not scrubbed:
            warnings.put(db, _UNSCRUBBED, _UNSCRUBBED_WARNING)
        elif meta.get(db, _UNSCRUBBED) == owed:  # Or else another forget came in between.
            meta.drop(db, _UNSCRUBBED)
            warnings.clear(db, _UNSCRUBBED)
    return scrubbed


def _delete(db: Database, memory: Memory) -> None:
    """What the memory replaced stays history: forgetting must not revive an old decision."""
    successor = memory_store.find(db, memory.id).superseded_by
    earlier = [each.id for each in memory_store.predecessors(db, memory.id)]
    memory_store.update(db, earlier, superseded_by=successor)
    warnings.clear_about(db, memory.id)
    indexing.remove(db, [memory])
    memory_store.delete(db, [memory.id])
