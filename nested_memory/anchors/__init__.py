"""Tie memories to the code that they name, check them against git, and read its history."""

from nested_memory.context import Context
from nested_memory.store import anchors


def is_due(ctx: Context) -> bool:
    """Return whether HEAD has moved or the project has new memories since the last check."""
    if not (ctx.checkout and ctx.project):
        return False
    if not ctx.checkout.head:  # There is no commit yet, or only git can read the refs.
        return (ctx.checkout.common / "reftable").is_dir()
    last = anchors.progress_of(ctx.db, ctx.checkout.root)
    here = ctx.project, ctx.checkout.branch, ctx.checkout.head
    if last is None or (last.project, last.branch, last.head) != here:
        return True
    return anchors.last_seq(ctx.db, ctx.project, last.seq) > last.seq
