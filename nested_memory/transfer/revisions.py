"""Let a changed Markdown file correct what an earlier import of it stored.

A statement that was only removed stays, since people trim a file once its rules are in memory.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache
from typing import NamedTuple

from nested_memory.context import Context
from nested_memory.memories import superseding, writing
from nested_memory.model import Memory, new_id
from nested_memory.store import lineage, transfers
from nested_memory.store import memories as memory_store
from nested_memory.text.terms import terms

_SAME_STATEMENT = 0.5
"""The share of their words that two versions of a statement have in common."""
_MAX_COMPARISONS = 250_000


class Statement(NamedTuple):
    """A memory that a file holds now."""

    file: str
    heading: str
    memory_id: str


class _Held(NamedTuple):
    heading: str
    memory: Memory


def apply(ctx: Context, statements: Sequence[Statement], *, until: int) -> int:
    """Supersede the statements' earlier versions, stored up to `until`, and count them."""
    by_file: dict[tuple[str, str], list[_Held]] = defaultdict(list)
    for file, heading, memory_id in statements:
        if memory := memory_store.get(ctx.db, memory_id):
            by_file[file, memory.project].append(_Held(heading, memory))
    return sum(_revise(ctx, file, held, until) for (file, _), held in by_file.items())


def _revise(ctx: Context, file: str, held: Sequence[_Held], until: int) -> int:
    with ctx.db.transaction():
        before = transfers.imported_from(ctx.db, file, held[0].memory, until=until)
        texts_before, texts_now = {m.content for m in before}, {h.memory.content for h in held}
        gone = [each for each in before if each.content not in texts_now]
        came = [each for each in held if each.memory.content not in texts_before]
        ids = {each.memory.id for each in came} | {m.id for m in before if m.content in texts_now}
        replaced = 0
        for old, new in _pairs(gone, came, held):
            if (latest := lineage.latest(ctx.db, old.id)).current and latest.id != new.id:
                if new.superseded_by:  # The file has gone back to an earlier wording.
                    ids.remove(new.id)
                    new = _store_again(ctx, new)
                    ids.add(new.id)
                superseding.supersede(ctx.db, latest, new)
                replaced += 1
        transfers.record_import(ctx.db, file, held[0].memory.project, ids)
    return replaced


def _pairs(
    gone: Sequence[Memory], came: Sequence[_Held], held: Sequence[_Held]
) -> Iterator[tuple[Memory, Memory]]:
    """Pair old statements with new ones, the closest first, and each at most once."""
    if len(gone) * len(came) > _MAX_COMPARISONS:  # It is another file under the same name.
        return
    siblings = Counter(each.heading for each in held)
    words = cache(lambda text, heading: set(terms(text.removeprefix(f"{heading}: "))))
    scored = []
    for heading, new in came:
        under = [old for old in gone if not heading or old.content.startswith(f"{heading}: ")]
        for old in gone:
            ours, theirs = words(old.content, heading), words(new.content, heading)
            likeness = 2 * len(ours & theirs) / (len(ours) + len(theirs) or 1)
            # The only statement of a section or a file replaces the one that was there.
            if likeness >= _SAME_STATEMENT or (siblings[heading] == 1 and under == [old]):
                scored.append((likeness, old, new))
    taken: set[str] = set()
    for _, old, new in sorted(scored, key=lambda each: each[0], reverse=True):
        if taken.isdisjoint((old.id, new.id)):
            taken |= {old.id, new.id}
            yield old, new


def _store_again(ctx: Context, memory: Memory) -> Memory:
    current = replace(
        memory, id=new_id(), created_at=ctx.now(), status="current", superseded_by=None
    )
    return writing.write(ctx.db, current).memory
