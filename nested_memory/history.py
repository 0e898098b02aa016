"""The current decision wins: supersede a memory, follow the consequences, and trace its past."""

from collections.abc import Iterable

from nested_memory.model import Memory
from nested_memory.store import derivations, rows, warnings
from nested_memory.store.connection import Database


def supersede(db: Database, old: Memory, new: Memory) -> None:
    """Make `old` history. `new` is stored, with its sources linked."""
    with db.transaction():
        _retire(db, old, new)
        for note in derivations.sources(db, old.id):
            if _is_spent(db, note) and note.id != new.id:
                _retire(db, note, new)
        for above in derivations.descendants(db, old.id):
            if above.current and not above.pinned and above.id != new.id:
                _undermine(db, above, new)


def latest(db: Database, memory_id: str) -> Memory:
    """The end of the chain of replacements that starts at this memory."""
    memory = rows.find(db, memory_id)
    seen = {memory.id}  # An imported file may hold a cycle.
    while memory.superseded_by and memory.superseded_by not in seen:
        seen.add(memory.superseded_by)
        memory = rows.get(db, memory.superseded_by) or memory
    return memory


def versions(db: Database, memory: Memory) -> list[Memory]:
    """What the memory replaced and what replaced it, newest first.

    Notes that became history with their fact are left out: they are that fact's sources.
    """
    found = {memory.id: memory}
    unvisited = [latest(db, memory.id)]
    visited: set[str] = set()
    while unvisited:
        version = unvisited.pop()
        if version.id not in visited:
            visited.add(version.id)
            found[version.id] = version
            unvisited += rows.predecessors(db, version.id)
    sources = {source for each in found for source in derivations.source_ids(db, each)}
    others = [each for each in found.values() if each.id != memory.id and each.id not in sources]
    return sorted(others, key=rows.position, reverse=True)


def reopen(db: Database, memories: Iterable[Memory]) -> None:
    """Make memories pending again, so that what rested on them is rebuilt."""
    ids = [each.id for each in memories if each.current and each.digested_by != "excluded"]
    rows.update(db, ids, digested_at=None, digested_by=None)


def _retire(db: Database, old: Memory, new: Memory) -> None:
    rows.update(db, [old.id], status="superseded", superseded_by=new.id)
    warnings.clear(db, warnings.about(old.id))


def _is_spent(db: Database, note: Memory) -> bool:
    """Whether this is a note all of whose facts are superseded."""
    if note.layer != 1 or note.pinned or not note.current:
        return False
    return not any(fact.current for fact in derivations.derived(db, note.id))


def _undermine(db: Database, memory: Memory, cause: Memory) -> None:
    """`memory` rests on something outdated. It is rebuilt from what still stands, if anything."""
    standing = [source for source in derivations.sources(db, memory.id) if source.current]
    if standing:
        rows.update(db, [memory.id], stale=True)
        reopen(db, standing)
    else:
        _retire(db, memory, cause)
