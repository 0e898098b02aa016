"""Let a changed Markdown file retire what an earlier import of it stored.

Which new line stands for which old one is a guess, so no line supersedes another. A line is retired
if others now stand in its place. One that was only removed stays, since people trim a file once
its rules are in memory.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence, Set
from dataclasses import replace
from typing import NamedTuple

from nested_memory.context import Context
from nested_memory.memories import superseding, writing
from nested_memory.model import Memory, new_id
from nested_memory.store import memories as memory_store
from nested_memory.store import transfers


class Statement(NamedTuple):
    """A memory that a file holds now."""

    file: str
    memory_id: str
    holds: bool
    """False for a decision that the file itself calls withdrawn."""


def apply(ctx: Context, statements: Sequence[Statement], *, until: int) -> int:
    """Retire the lines, stored up to `until`, that the files no longer have, and count them."""
    by_file: dict[tuple[str, str], list[Memory]] = defaultdict(list)
    for file, memory_id, _ in statements:
        if memory := memory_store.get(ctx.db, memory_id):
            by_file[file, memory.project].append(memory)
    holding = {each.memory_id for each in statements if each.holds}
    return sum(_revise(ctx, file, held, holding, until) for (file, _), held in by_file.items())


def _revise(ctx: Context, file: str, held: Sequence[Memory], holding: Set[str], until: int) -> int:
    with ctx.db.transaction():
        before = transfers.imported_from(ctx.db, file, held[0], until=until)
        earlier = {each.content: each for each in before}
        kept = earlier.keys() & {each.content for each in held}
        rewritten = {place for place, _ in _changed_lines(held, kept)}
        gone = [each for place, each in _changed_lines(before, kept) if place in rewritten]
        retired = [each for each in gone if each.current and not each.pinned]
        for each in retired:
            superseding.retire(ctx.db, each, None)

        def standing_for(line: Memory) -> Memory:
            has_returned = before and line.id in holding and not line.current
            return earlier.get(line.content) or (_store_again(ctx, line) if has_returned else line)

        transfers.record_import(ctx.db, file, held[0].project, [standing_for(m).id for m in held])
    return len(retired)


def _changed_lines(lines: Sequence[Memory], kept: Set[str]) -> Iterator[tuple[str, Memory]]:
    """Yield each line that only one version has, after the last line above it that both have."""
    place = ""
    for line in lines:
        if line.content in kept:
            place = line.content
        else:
            yield place, line


def _store_again(ctx: Context, memory: Memory) -> Memory:
    current = replace(
        memory, id=new_id(), created_at=ctx.now(), status="current", superseded_by=None
    )
    return writing.write(ctx.db, current).memory
