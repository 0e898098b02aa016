"""Tell whether the worker has work in a checkout. Hooks ask, so this starts no process."""

from nested_memory.context import Context
from nested_memory.store import anchors, checkouts


def is_due(ctx: Context) -> bool:
    """Return whether HEAD has moved or the project has new memories since the last check."""
    if not (ctx.checkout and ctx.project):
        return False
    if not ctx.checkout.head:  # There is no commit yet, or only git can read the refs.
        return (ctx.checkout.common / "reftable").is_dir()
    last = checkouts.get(ctx.db, ctx.checkout.root)
    here = ctx.project, ctx.checkout.branch, ctx.checkout.head
    if last is None or (last.project, last.branch, last.head) != here:
        return True
    return anchors.last_seq(ctx.db, ctx.project, last.seq) > last.seq
