"""Find the shared files that are out of date, from the memories behind them or from the code."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from nested_memory.anchors import reading, standing, verdict
from nested_memory.anchors.standing import Standing
from nested_memory.anchors.tree import Tree
from nested_memory.checkout import Checkout
from nested_memory.context import Context
from nested_memory.model import short_id
from nested_memory.sharing.team import drafting, files
from nested_memory.sharing.team.files import Mark, SharedFile
from nested_memory.store import lineage, tombstones
from nested_memory.store import memories as memory_store
from nested_memory.store.anchors import Anchor

Problem = Literal["superseded", "forgotten", "outdated", "moved", "unreadable"]


class Finding(NamedTuple):
    file: SharedFile
    problem: Problem | None = None
    reason: str = ""
    ours: bool = False
    """Whether it was shared from a memory that this database has or had."""
    replacement: Standing | None = None
    """What the file should now say, if anything."""


def check(checkout: Checkout, ctx: Context | None) -> list[Finding]:
    """Return a finding for each shared file. With no database, only the anchors are checked."""
    shared = list(files.scan(checkout.root))
    gone = _missing_symbols(checkout, shared)
    by_code = [_against_code(checkout, each, gone) for each in shared]
    return [_against_memory(ctx, checkout, each) for each in by_code] if ctx else by_code


def is_ours(ctx: Context, mark: Mark) -> bool:
    return bool(memory_store.get(ctx.db, mark.id)) or tombstones.has_id(ctx.db, mark.id)


def _missing_symbols(checkout: Checkout, shared: Sequence[SharedFile]) -> set[str]:
    wanted = {symbol for each in shared if each.mark for symbol in each.mark.symbols}
    head = wanted and reading.head(checkout)
    return wanted - Tree(checkout, head).locate(None, wanted).keys() if head else set()


def _against_code(checkout: Checkout, file: SharedFile, gone_symbols: set[str]) -> Finding:
    if file.mark is None:
        return Finding(file, "unreadable", f"its front matter under `{files.KEY}` cannot be read")
    missing = [path for path in file.mark.files if not drafting.exists(checkout.root, path)]
    symbols = [Anchor("symbol", symbol, "", "") for symbol in file.mark.symbols]
    named = [*(Anchor("path", path, path, "") for path in file.mark.files), *symbols]
    gone = [each for each in named if each.name in (*missing, *gone_symbols)]
    if reason := verdict.reason(file.body, named, gone, defined=symbols):
        return Finding(file, "outdated", reason)
    if missing:
        return Finding(file, "moved", f"{missing[0]} is no longer there")
    return Finding(file)


def _against_memory(ctx: Context, checkout: Checkout, by_code: Finding) -> Finding:
    file = by_code.file
    if not (file.mark and is_ours(ctx, file.mark)):
        return by_code
    if (memory := memory_store.get(ctx.db, file.mark.id)) is None:
        return Finding(file, "forgotten", "its memory was forgotten", ours=True)
    (latest,) = standing.in_checkout(ctx.db, [lineage.latest(ctx.db, memory.id)], checkout)
    holds = latest.current and not (latest.stale or latest.outdated)
    replacement = latest if holds and latest.layer in drafting.KINDS else None
    if not memory.current:
        successor = f" by {short_id(latest.id)}" if latest.current else ""
        return Finding(
            file, "superseded", f"its memory was superseded{successor}", True, replacement
        )
    if latest.outdated:
        return Finding(file, "outdated", latest.outdated, ours=True)
    if latest.stale:
        return Finding(file, "superseded", "what its memory rests on was corrected", ours=True)
    renamed = [f"{old} is now {new}" for old, new in latest.moved if old in file.mark.files]
    if renamed:
        return Finding(file, "moved", renamed[0], True, replacement)
    return by_code._replace(
        ours=True, replacement=replacement if by_code.problem == "moved" else None
    )
