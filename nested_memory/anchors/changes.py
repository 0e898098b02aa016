"""Find the memories that a move of HEAD can affect, so that only they are checked again."""

from collections.abc import Collection
from itertools import chain

from nested_memory.anchors import reading, source, words
from nested_memory.checkout import Checkout
from nested_memory.context import Context
from nested_memory.store import anchors, ties

_ABSENT = "000000"


def affected(
    ctx: Context, checkout: Checkout, old: str, new: str, branches: Collection[str]
) -> set[int]:
    """Return the memories whose paths or symbols came or went, and those from the branches."""
    paths, checksums = _between(ctx, checkout, old, new)
    named = anchors.symbols(ctx.db, ctx.project) if checksums else ()
    return {
        *ties.at(ctx.db, ctx.project, paths),
        *(seq for seq, name in named if words.checksum(name) in checksums),
        *anchors.from_branches(ctx.db, ctx.project, branches),
    }


def _between(ctx: Context, checkout: Checkout, old: str, new: str) -> tuple[list[str], set[int]]:
    """Return the paths that only one commit has, and the words that some file gained or lost."""
    paths: list[str] = []
    versions: list[list[str]] = []
    checksums: set[int] = set()
    fields = reading.fields(checkout, "diff-tree", "-r", "-t", "-z", "--no-renames", old, new)
    for about in fields:
        path = next(fields)
        old_mode, new_mode, old_blob, new_blob, _ = about.lstrip(":").split()
        if _ABSENT in (old_mode, new_mode):
            paths.append(path)
            checksums.add(words.checksum(source.module_name(path)))
        sides = (old_mode, old_blob), (new_mode, new_blob)
        if source.is_code(path):
            versions.append([blob for mode, blob in sides if reading.is_file(mode)])
    read = words.of(ctx, checkout, [*chain.from_iterable(versions)])
    for hashes in versions:
        used: set[int] = set()
        defined: set[int] = set()
        for _ in hashes:
            version = next(read)
            used.symmetric_difference_update(version.used)
            defined.symmetric_difference_update(version.defined)
        checksums |= used | defined
    return paths, checksums
