"""Forget: the only operation that deletes."""

from typing import NamedTuple

from nested_memory import history
from nested_memory.context import Context
from nested_memory.model import Memory
from nested_memory.search import indexing
from nested_memory.store import connection, derivations, entities, rows, warnings
from nested_memory.store.connection import Database


class Forgotten(NamedTuple):
    memories: list[Memory]
    kept: list[Memory]
    """The sources and earlier versions of the memory, which may say the same."""
    scrubbed: bool
    """False if a reader kept the text from leaving the WAL."""


def reach(db: Database, prefix: str) -> list[Memory]:
    """What forgetting would delete: the memory itself, then all that was distilled from it."""
    memory = rows.find(db, prefix)
    return [memory, *derivations.descendants(db, memory.id)]


def forget(ctx: Context, prefix: str) -> Forgotten:
    db = ctx.db
    with db.transaction():
        target, *derived = doomed = reach(db, prefix)
        sources = derivations.sources(db, target.id)
        kept = [*sources, *rows.predecessors(db, target.id)]
        for memory in derived:
            history.reopen(db, derivations.sources(db, memory.id))
        # Distilling these again would bring back what the user has just removed.
        rows.update(
            db, [each.id for each in sources], digested_at=ctx.now(), digested_by="excluded"
        )
        for memory in doomed:
            _delete(db, memory)
        entities.drop_unmentioned(db)
        indexing.purge(db)
    kept = [each for each in kept if rows.get(db, each.id)]
    return Forgotten(doomed, kept, connection.scrub(db))


def _delete(db: Database, memory: Memory) -> None:
    """What the memory replaced stays history: forgetting must not revive an old decision."""
    successor = rows.find(db, memory.id).superseded_by
    earlier = [each.id for each in rows.predecessors(db, memory.id)]
    rows.update(db, earlier, superseded_by=successor)
    warnings.clear(db, warnings.about(memory.id))
    indexing.remove(db, [memory])
    rows.delete(db, [memory.id])
