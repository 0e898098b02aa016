"""The current decision wins: supersede a memory, follow the consequences, and trace its past."""

from collections.abc import Iterable

from nested_memory.model import TOP_LAYER, Memory
from nested_memory.search import text
from nested_memory.store import derivations, rows, warnings
from nested_memory.store.connection import Database

PROFILE_REBUILT_FROM = 20
"""A profile comes to rest on every procedure, and goes stale whenever one changes. Rebuilding it
from all of them would cost more each month, so only the newest are sent again."""


def supersede(db: Database, old: Memory, new: Memory) -> None:
    """Make `old` history, with the notes that said no more. `new` has its sources linked."""
    with db.transaction():
        retire(db, old, new)
        for note in derivations.sources(db, old.id):
            if _is_spent(db, note) and note.id != new.id:
                retire(db, note, new)


def retire(db: Database, old: Memory, new: Memory | None) -> None:
    """Make `old` history, and queue what rested on it for rebuilding."""
    rows.update(db, [old.id], status="superseded", superseded_by=new and new.id, stale=False)
    warnings.clear_about(db, old.id)
    _undermine_derived(db, old, new)


def as_of(db: Database, memory: Memory) -> rows.Position:
    """When the memory was last known to hold: the time of its newest evidence, or its own.

    A distilled memory has the time of a source, and then that source's place breaks the tie.
    """
    source = derivations.newest_source(db, memory.id)
    return rows.position(source if source and source.created_at >= memory.created_at else memory)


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
    left_out = {memory.id} | {
        source
        for version in found
        for source in derivations.source_ids(db, version)
        if source in found and found[source].superseded_by != version
    }
    others = [each for each in found.values() if each.id not in left_out]
    return sorted(others, key=rows.position, reverse=True)


def reopen(db: Database, memories: Iterable[Memory]) -> None:
    """Make memories pending again, so that what rested on them is rebuilt."""
    ids = [each.id for each in memories if each.current and each.digested_by != "excluded"]
    rows.update(db, ids, digested_at=None, digested_by=None)


def _is_spent(db: Database, note: Memory) -> bool:
    """Whether this is a note all of whose facts are superseded.

    A summary may cite a note of which it says nothing, and then the note is not outdated with it.
    """
    if note.layer != 1 or note.pinned or not note.current:
        return False
    facts = derivations.derived(db, note.id)
    covered = any(text.key_terms(note.content) & text.key_terms(fact.content) for fact in facts)
    return covered and not any(fact.current for fact in facts)


def _undermine_derived(db: Database, outdated: Memory, cause: Memory | None) -> None:
    """What rests on `outdated` is rebuilt from the sources that still stand, if there are any."""
    for each in derivations.derived(db, outdated.id):
        above = rows.find(db, each.id)  # An earlier turn of this loop may have reached it.
        exempt = above.pinned or derivations.is_firsthand(db, above.id)
        if exempt or not above.current or (cause and above.id == cause.id):
            continue
        standing = [source for source in derivations.sources(db, above.id) if source.current]
        if not standing:
            retire(db, above, cause)
        elif not above.stale:
            rows.update(db, [above.id], stale=True)
            reopen(db, standing[-PROFILE_REBUILT_FROM:] if above.layer == TOP_LAYER else standing)
            _undermine_derived(db, above, cause)
