"""Forget: the only operation that deletes.

What is forgotten goes from every copy that we made: its earlier versions, the notes and exchanges
behind it, what was distilled from it, the hooks' file and the automatic backups. Its tombstone
takes it out of the sync remote, and keeps a restore or an import from bringing it back.
"""

import sqlite3
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

from nested_memory import model
from nested_memory.context import Context
from nested_memory.errors import NestedMemoryError
from nested_memory.memories import lifecycle, writing
from nested_memory.model import REPLY_LABEL, Memory, new_id, short_id
from nested_memory.search import indexing
from nested_memory.store import (
    connection,
    conversations,
    copies,
    hookstate,
    index,
    lineage,
    review,
    told,
    tombstones,
)
from nested_memory.store import memories as memory_store
from nested_memory.store.connection import Database
from nested_memory.text import comparing

_UNSCRUBBED = "unscrubbed"
_UNSCRUBBED_WARNING = (
    "Forgotten text may linger in the database file or a backup: the disk was full, or another "
    "program was using the file. The worker tries again. To try now, run 'nmem doctor --repair'."
)


class Plan(NamedTuple):
    """What a forget would do."""

    named: list[Memory]
    derived: list[Memory]
    versions: list[Memory]
    """The earlier versions of those that were named."""
    cuts: dict[Memory, Memory | None]
    """The notes and exchanges that hold the words, each with what is left of it."""
    spared: list[Memory]
    """What the user pinned, which only the user can delete."""

    @property
    def deleted(self) -> list[Memory]:
        emptied = [source for source, rest in self.cuts.items() if rest is None]
        return [*self.named, *self.derived, *self.versions, *emptied]

    @property
    def trimmed(self) -> list[Memory]:
        return [source for source, rest in self.cuts.items() if rest]

    def damaged_copies(self, database: Path) -> list[Path]:
        """Return the copies that must be deleted whole, since they cannot be edited."""
        texts = [each.content for each in (*self.deleted, *self.trimmed)]
        return copies.uneditable_with(database, texts)


class Forgotten(NamedTuple):
    plan: Plan
    kept: list[Memory]
    """What may say the same in other words: the facts under a procedure, later versions, pins."""
    scrubbed: bool = False
    """False if the text may linger in unused space or in a backup, until `finish` succeeds."""


def plan(ctx: Context, memories: Sequence[Memory]) -> Plan:
    """Work out what forgetting these memories takes along."""
    db, named = ctx.db, list(dict.fromkeys(memories))
    versions = lineage.earlier_versions(db, [each.id for each in named])
    targets = [*named, *versions]
    quoting = [m for each in targets for m in lineage.derived(db, each.id) if m.quote_found]
    above = lineage.descendants(db, [each.id for each in (*targets, *quoting)])
    derived = list(_except([*quoting, *above], targets))
    cuts = _cuts(db, targets, but_for=[*targets, *derived])
    spared = [
        each
        for each in (*derived, *cuts)
        if each.current and each.pinned_by_user and ctx.actor != "user"
    ]
    cuts = {source: cuts[source] for source in _except(cuts, spared)}
    derived += _except(_entries(db, targets, cuts), [*targets, *derived])
    return Plan(named, list(_except(derived, spared)), versions, cuts, spared)


def forget(ctx: Context, *ids: str) -> Forgotten:
    """Delete these memories from every copy on this machine."""
    with ctx.db.transaction():
        named = [memory_store.find(ctx.db, each) for each in ids]
        for each in named:
            if each.current and each.pinned_by_user:
                model.require_user(ctx.actor, f"forget {short_id(each.id)}, which they pinned")
        done = delete(ctx, named)
    return done._replace(scrubbed=finish(ctx.db))


def delete(ctx: Context, memories: Sequence[Memory]) -> Forgotten:
    """Delete within the caller's transaction, which `finish` must follow."""
    db, planned = ctx.db, plan(ctx, memories)
    doomed = [*planned.deleted, *planned.trimmed]
    if not doomed:
        return Forgotten(planned, [])
    connection.overwrite_deletions(db)
    related = _related(db, planned.named, doomed)
    for derived in planned.derived:
        lifecycle.reopen(db, lineage.sources(db, derived.id))
    repeated = {target: _withdraw(ctx, target) for target in planned.named}
    spared = [each.id for each in planned.spared]
    lineage.add_repeats(db, spared, None, None)
    _keep_edits_linked(db, doomed)
    _store_remainders(db, planned)
    changed = _remove(db, doomed)
    for source, rest in planned.cuts.items():
        if rest:
            tombstones.set_remainder(db, tombstones.key(source.id, source.content), rest.id)
    for target, ids in repeated.items():
        related += ids
        changed += ids + lifecycle.retire_spent(db, _existing(db, ids), target, None)
    lifecycle.refresh(db, [*changed, *spared])
    _erase_by_text(db.path, planned)
    return Forgotten(planned, _existing(db, [*spared, *related]))


def schedule_scrub(db: Database) -> None:
    """Note that `finish` is due, so that the worker does it if we are killed after the commit."""
    connection.put_meta(db, _UNSCRUBBED, new_id())


def finish(db: Database) -> bool:
    """Scrub the file if a forget has left that undone, and return whether it is now clean."""
    marker = connection.get_meta(db, _UNSCRUBBED)
    if marker is None:
        return True
    purged = False
    connection.overwrite_deletions(db)
    with suppress(sqlite3.OperationalError, OSError, NestedMemoryError):
        with db.transaction():
            index.purge(db)
        _erase_by_key(db)
        purged = True
    scrubbed = connection.scrub(db) and purged
    # What stopped the scrub may stop this too. The scrub is then tried again, which is safe.
    with suppress(sqlite3.OperationalError), db.transaction():
        if not scrubbed:
            review.warn(db, _UNSCRUBBED, _UNSCRUBBED_WARNING)
        # Or else another forget came in between.
        elif connection.get_meta(db, _UNSCRUBBED) == marker:
            connection.drop_meta(db, _UNSCRUBBED)
            review.clear_warning(db, _UNSCRUBBED)
    return scrubbed


def _entries(db: Database, targets: Sequence[Memory], cut: Iterable[Memory]) -> list[Memory]:
    """Return what a model wrote of the conversations that lose words. It may have them too."""
    copies = (e for each in targets for e in lifecycle.containing(db, each) if e.kind == "entry")
    names = {each.conversation for each in (*targets, *cut, *copies)} - {""}
    return [entry for name in sorted(names) for entry in conversations.entries(db, name)]


def _cuts(
    db: Database, targets: Sequence[Memory], but_for: Sequence[Memory]
) -> dict[Memory, Memory | None]:
    """Return what is left of each note behind the targets, and of each word-for-word copy."""
    gave: dict[Memory, list[str]] = {}
    copied: dict[Memory, list[str]] = {}
    for target in targets:
        notes = [each for each in lineage.sources(db, target.id) if each.layer == 1 < target.layer]
        for note in (*notes, *lineage.earlier_versions(db, [each.id for each in notes])):
            gave.setdefault(note, []).append(target.content)
        for each in lifecycle.find_repeats(db, target, None):
            if each.is_exchange:
                copied.setdefault(each, []).append(target.content)
    texts = {each: comparing.cut_from_copy(each.content, words) for each, words in copied.items()}
    texts |= {each: comparing.cut_from_source(each.content, words) for each, words in gave.items()}
    return {
        each: _remainder(each, texts[each])
        for each in _except(texts, but_for)
        if texts[each] != each.content
    }


def _remainder(source: Memory, text: str) -> Memory | None:
    """Return the rest under a new id, so that the old one's tombstone reaches every copy."""
    if comparing.is_all_cut(text):
        return None
    reply_start = source.reply_start and (text.find(f"\n{REPLY_LABEL}") + 1 or len(text))
    return replace(
        source, id=new_id(), content=text, reply_start=reply_start, stale=False, made=(), todos=()
    )


def _store_remainders(db: Database, planned: Plan) -> None:
    """Store what is left of each source, for its other facts to rest on."""
    for source, rest in planned.cuts.items():
        if rest:
            writing.write(db, rest)
            lineage.relink(db, lineage.derived_ids(db, source.id), source.id, rest.id)


def _except(memories: Iterable[Memory], others: Sequence[Memory]) -> Iterable[Memory]:
    left_out = {each.id for each in others}
    return {each.id: each for each in memories if each.id not in left_out}.values()


def _erase_by_text(database: Path, planned: Plan) -> None:
    """Clear the places in which the text lies under no id, while it is still at hand."""
    for each in planned.damaged_copies(database):
        each.unlink(missing_ok=True)
    texts = [each.content for each in planned.deleted]
    with hookstate.opened(database) as state:
        hookstate.rewrite_turns(state, partial(comparing.cut_from_copy, forgotten=texts))
        parts = (
            e
            for each in (*planned.deleted, *planned.trimmed)
            for e in (each.content, each.quote, *each.todos)
        )
        told.drop_lines(state, comparing.Quotations(parts).occur_in)


def _erase_by_key(db: Database) -> None:
    forgotten = copies.forgotten_keys(db)
    with hookstate.opened(db.path) as state:
        hookstate.keep_forgotten(state, forgotten)
        told.drop_forgotten(state, db)
    copies.erase_from_automatic(db.path, forgotten, copies.remainders(db))


def _withdraw(ctx: Context, target: Memory) -> list[str]:
    """Keep the target's value from coming back, and return the ids of what repeats it."""
    db = ctx.db
    below = [
        each
        for each in lineage.sources(db, target.id)
        if 1 < each.layer < target.layer and each.digested_by != "excluded"
    ]
    lifecycle.mark_distilled(db, below, "excluded", ctx.now())
    # What repeats an earlier version was recorded when that was corrected.
    ids = [each.id for each in lifecycle.find_repeats(db, target, None)] if target.current else []
    lineage.add_repeats(db, ids, None, None)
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
        lifecycle.set_successor(db, memory_store.predecessors(db, memory.id), successor)
        warned += review.clear_warnings_about(db, memory.id)
    indexing.remove(db, memories)
    review.drop_steps_naming(db, {each.id for each in memories})
    memory_store.delete(db, [each.id for each in memories])
    memory_store.drop_unmentioned_entities(db)
    schedule_scrub(db)
    return warned
