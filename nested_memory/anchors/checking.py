"""Bring a project's memories up to date with a checkout. This is the worker's `git` job."""

from collections.abc import Iterable
from datetime import UTC, datetime, timedelta

from nested_memory.anchors import (
    attaching,
    branches,
    changes,
    drift,
    history,
    reading,
    standing,
    words,
)
from nested_memory.anchors.tree import Tree
from nested_memory.checkout import Checkout
from nested_memory.context import Context
from nested_memory.store import anchors, checkouts
from nested_memory.store.checkouts import Progress

_UNCOMMITTED_MEMORIES = 200
_UNCOMMITTED_FOR = timedelta(days=7)
"""A memory often names code before it is committed, so the last few are anchored again."""


def read_history(ctx: Context, checkout: Checkout, *, again: bool = False) -> history.Report:
    """Keep the commits made since the last reading or, with `again`, any that is missing."""
    head = reading.head(checkout)
    progress = checkouts.enter(ctx.db, checkout.root, ctx.project)
    if not head or (head == progress.history and not again):
        return history.Report()
    report = history.read(ctx, checkout, head, "" if again else progress.history)
    if progress.history and checkout.branch and checkout.branch == progress.branch:
        history.retire_dropped(ctx, checkout, head, progress.history)
    checkouts.advance(ctx.db, progress.id, history=head)
    return report


def limits(checkout: Checkout, report: history.Report) -> list[str]:
    """Return what kept a reading from reaching the first commit."""
    if report.read == history.MAX_COMMITS:
        return [f"Only the newest {history.MAX_COMMITS:,} commits are read."]
    if (checkout.common / "shallow").exists():
        return ["This clone is shallow. For older commits, run 'git fetch --unshallow' first."]
    return [] if report.read else ["This branch has no commits yet."]


def check(ctx: Context, checkout: Checkout) -> None:
    """Anchor and check the new memories, and check again those that a move of HEAD affects."""
    db = ctx.db
    head = reading.head(checkout)
    progress = checkouts.enter(db, checkout.root, ctx.project)
    last = anchors.last_seq(db, ctx.project, progress.seq)
    moved = (head, checkout.branch) != (progress.head, progress.branch)
    if head and last and (moved or last > progress.seq):
        tree = Tree(checkout, head)
        unanchored = _recent(ctx, tree, progress.seq) if moved else []
        unanchored += anchors.between(db, ctx.project, progress.seq, last)
        attaching.attach(ctx, tree, lambda: anchors.batches(db, unanchored), progress.seq)
        # If this is cut short, the drift is of no one commit, and the next check must cover all.
        checkouts.advance(db, progress.id, head="")
        changed = branches.check(db, checkout, progress, head)
        affected = _affected(ctx, tree, progress, changed)
        drift.check(ctx, tree, progress.id, sorted({*unanchored, *affected}))
        words.prune(ctx, tree.blobs)
    checkouts.advance(db, progress.id, branch=checkout.branch, head=head, seq=last)


def _affected(ctx: Context, tree: Tree, progress: Progress, changed: set[str]) -> Iterable[int]:
    """Return the checked memories that may stand differently now. `changed` are branches."""
    if not reading.existing(tree.checkout, filter(None, [progress.head])):
        return anchors.between(ctx.db, ctx.project, 0, progress.seq)
    switched = ({progress.branch} ^ {tree.checkout.branch}) - set(standing.TRUNKS)
    return changes.affected(ctx, tree.checkout, progress.head, tree.commit, changed | switched)


def _recent(ctx: Context, tree: Tree, until: int) -> list[int]:
    seconds = reading.ask(tree.checkout, "rev-list", "-1", "--timestamp", tree.commit, "--").split()
    earliest = min(int(seconds[0]), ctx.now().timestamp())
    since = datetime.fromtimestamp(earliest, UTC) - _UNCOMMITTED_FOR
    latest = anchors.latest(ctx.db, ctx.project, until, _UNCOMMITTED_MEMORIES)
    return [memory.seq for memory in latest if memory.created_at >= since]
