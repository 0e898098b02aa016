"""Find the memories that repeat a value which is being corrected or forgotten.

What was distilled from a memory is known by its links. This adds what only the words can show: the
notes behind a fact, other versions of its relatives, and exchanges in which the assistant said it.
"""

from collections.abc import Sequence
from datetime import timedelta

from nested_memory.model import GLOBAL, Memory, Scope
from nested_memory.store import lineage, repeats
from nested_memory.store.connection import Database
from nested_memory.store.index import Filter, Postings
from nested_memory.text.changes import Change

_MAX_EXCHANGES = 500
_RECENT_CORRECTIONS = 50
_CONVERSATION_LENGTH = timedelta(days=1)


def find(db: Database, old: Memory, new: Memory | None) -> list[Memory]:
    """Return the current memories that still hold what `old` said. `new` is None for a forget."""
    change = Change(old.content, new.content if new else None)
    notes = [each for each in lineage.sources(db, old.id) if each.layer == 1]
    outdated = change.outdated_notes(each.content for each in notes)
    found = [each for each in notes if each.content in outdated]
    # A model that revises a procedure or a profile corrects nothing that they rest on.
    if new and (old.layer <= 2 or new.origin != "model"):
        relatives = lineage.relatives(db, old.id)
        found += [each for each in relatives if change.is_repeated_in(each.content, related=True)]
    if old.layer > 1 or old.origin != "conversation":
        found += exchanges(db, old, new, None if old.project == GLOBAL else (old.project,))
    exempt = {old.id, *([new.id, *lineage.source_ids(db, new.id)] if new else [])}
    return [each for each in dict.fromkeys(found) if each.current and each.id not in exempt]


def exchanges(db: Database, old: Memory, new: Memory | None, scope: Scope) -> list[Memory]:
    """Return the exchanges that repeat `old`, and the facts that took it over from them."""
    change = Change(old.content, new.content if new else None)
    postings = Postings(db, Filter(scope, layer=1))
    seqs = {
        seq
        for groups in change.index_queries()
        for seq in postings.matching(*groups, limit=_MAX_EXCHANGES)
    }
    found = [each for each in repeats.exchanges(db, seqs) if change.is_repeated_in(each.content)]
    facts = [fact for each in found for fact in lineage.derived(db, each.id)]
    return found + [
        fact
        for fact in facts
        if change.is_repeated_in(fact.content) and not lineage.is_firsthand(db, fact.id)
    ]


def record_arrivals(db: Database, arrivals: Sequence[Memory]) -> list[str]:
    """Record what newly stored memories repeat, and return the ids of those that repeat any.

    A conversation is captured after the fact, and goes on using what it was told at its start.
    """
    # An imported memory was marked where it came from, by a lineage that may not have come along.
    repeats.add(db, [each.id for each in arrivals if each.stale], None, None)
    captured = [
        each
        for each in arrivals
        if each.layer == 1 and each.origin == "conversation"
        if each.current
    ]
    if not captured:
        return []
    since = min(each.created_at for each in captured) - _CONVERSATION_LENGTH
    scope = (GLOBAL, *{each.project for each in captured})
    found = []
    for old in repeats.recently_corrected(db, scope, since, _RECENT_CORRECTIONS):
        new = lineage.latest(db, old.id)
        ids = [each.id for each in captured if _is_behind(each, old, new)]
        repeats.add(db, ids, old, new)
        found += ids
    return found


def _is_behind(exchange: Memory, old: Memory, new: Memory) -> bool:
    """Return whether an exchange holds the old value, without the user having gone back to it."""
    change = Change(old.content, new.content)
    if old.project not in (GLOBAL, exchange.project) or not change.is_repeated_in(exchange.content):
        return False
    users_words = exchange.content[: exchange.reply_start or None]
    return exchange.created_at < new.created_at or not change.names_old_value(users_words)
