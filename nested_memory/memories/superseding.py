"""Make a memory history, and record what else held its value."""

from collections.abc import Iterable

from nested_memory.memories import repeating, staleness
from nested_memory.model import GLOBAL, Memory
from nested_memory.store import lineage, meta, overrides, repeats, warnings
from nested_memory.store import memories as memory_store
from nested_memory.store.connection import Database
from nested_memory.text.changes import Change, says_more

_UNCHECKED_HISTORY = "unchecked_history"


def supersede(db: Database, old: Memory, new: Memory) -> None:
    """Correct `old` with `new`, whose sources are linked already.

    A project's memory corrects a global one only in that project.
    """
    with db.transaction():
        if old.current and old.project == GLOBAL != new.project:
            _override(db, old, new)
            return
        change = Change(old.content, new.content)
        if old.layer == new.layer == 1:
            facts = lineage.derived(db, old.id)
            spared = [f.id for f in facts if f.current and change.spares(f.content, new.content)]
            lineage.relink(db, spared, old.id, new.id)
        repeated = repeating.find(db, old, new)
        repeats.add(db, [each.id for each in repeated], old, new)
        changed = _make_history(db, old, new)
        notes = [
            each
            for each in lineage.sources(db, old.id)
            # A summary may cite a note of which it says nothing.
            if each.id != new.id and change.touches(each.content)
        ]
        changed += retire_spent(db, notes, old, new)
        staleness.refresh(db, [*changed, *(each.id for each in repeated)])


def retire(db: Database, old: Memory, new: Memory | None) -> None:
    """Make `old` history without saying that it was wrong, as when it has been rebuilt."""
    with db.transaction():
        if new and old.muted:
            memory_store.update(db, [new.id], muted=True)
        staleness.refresh(db, _make_history(db, old, new))


def retire_spent(
    db: Database, notes: Iterable[Memory], old: Memory, new: Memory | None
) -> list[str]:
    """Make history of the notes that said no more than `old`. Return the ids to refresh."""
    spent = [each for each in notes if _is_spent(db, each, old)]
    return [changed for note in spent for changed in _make_history(db, note, new)]


def check_history(db: Database) -> None:
    """Find what still holds a value that was corrected in format 1. It runs once."""
    if meta.get(db, _UNCHECKED_HISTORY) is None:
        return
    with db.transaction():
        for old in lineage.superseded_with_current_links(db):
            new = lineage.latest(db, old.id)
            if old.layer == new.layer == 2 and new.current:
                repeats.add(db, [each.id for each in repeating.find(db, old, new)], old, new)
            staleness.refresh(db, [old.id])
        meta.drop(db, _UNCHECKED_HISTORY)


def _make_history(db: Database, old: Memory, new: Memory | None) -> list[str]:
    """Set the memory's status, and return the ids of the memories to refresh."""
    successor = new.id if new else None
    memory_store.update(db, [old.id], status="superseded", superseded_by=successor)
    if new:
        overrides.inherit(db, old.id, new.id)
    return [
        old.id,
        *warnings.clear_about(db, old.id),
        *repeats.redirect(db, old.id, successor),
    ]


def _override(db: Database, old: Memory, new: Memory) -> None:
    overrides.add(db, new.id, old.id)
    found = repeating.exchanges(db, old, new, (new.project,))
    ids = [each.id for each in found if each.project == new.project and each.id != new.id]
    repeats.add(db, ids, None, new)
    staleness.refresh(db, ids)


def _is_spent(db: Database, note: Memory, old: Memory) -> bool:
    if note.layer != 1 or note.pinned or not note.current:
        return False
    others = [each for each in lineage.derived(db, note.id) if each.id != old.id]
    if any(each.current for each in others):
        return False
    return not says_more(note.content, [each.content for each in (old, *others)])
