"""The current decision wins: supersede a memory and follow the consequences."""

from collections.abc import Iterable

from nested_memory.model import TOP_LAYER, Memory
from nested_memory.store import lineage, warnings
from nested_memory.store import memories as memory_store
from nested_memory.store.connection import Database
from nested_memory.text import terms as text

PROFILE_REBUILT_FROM = 20
"""A profile comes to rest on every procedure, and goes stale whenever one changes. Rebuilding it
from all of them would cost more each month, so only the newest are sent again."""


def supersede(db: Database, old: Memory, new: Memory) -> None:
    """Make `old` history, with the notes that said no more. `new` has its sources linked."""
    with db.transaction():
        retire(db, old, new)
        for note in lineage.sources(db, old.id):
            if _is_spent(db, note) and note.id != new.id:
                retire(db, note, new)


def retire(db: Database, old: Memory, new: Memory | None) -> None:
    """Make `old` history, and queue what rested on it for rebuilding."""
    memory_store.update(
        db, [old.id], status="superseded", superseded_by=new and new.id, stale=False
    )
    warnings.clear_about(db, old.id)
    _undermine_derived(db, old, new)


def reopen(db: Database, memories: Iterable[Memory]) -> None:
    """Make memories pending again, so that what rested on them is rebuilt."""
    ids = [each.id for each in memories if each.current and each.digested_by != "excluded"]
    memory_store.update(db, ids, digested_at=None, digested_by=None)


def _is_spent(db: Database, note: Memory) -> bool:
    """Whether this is a note all of whose facts are superseded.

    A summary may cite a note of which it says nothing, and then the note is not outdated with it.
    """
    if note.layer != 1 or note.pinned or not note.current:
        return False
    facts = lineage.derived(db, note.id)
    covered = any(text.key_terms(note.content) & text.key_terms(fact.content) for fact in facts)
    return covered and not any(fact.current for fact in facts)


def _undermine_derived(db: Database, outdated: Memory, cause: Memory | None) -> None:
    """What rests on `outdated` is rebuilt from the sources that still stand, if there are any."""
    for each in lineage.derived(db, outdated.id):
        above = memory_store.find(db, each.id)  # An earlier turn of this loop may have reached it.
        exempt = above.pinned or lineage.is_firsthand(db, above.id)
        if exempt or not above.current or (cause and above.id == cause.id):
            continue
        standing = [source for source in lineage.sources(db, above.id) if source.current]
        if not standing:
            retire(db, above, cause)
        elif not above.stale:
            memory_store.update(db, [above.id], stale=True)
            reopen(db, standing[-PROFILE_REBUILT_FROM:] if above.layer == TOP_LAYER else standing)
            _undermine_derived(db, above, cause)
