"""The doctor's check that git can read the working folder's repository."""

from nested_memory.anchors import reading
from nested_memory.context import Context
from nested_memory.git import GitError
from nested_memory.install.check import Check


def check(ctx: Context) -> Check | None:
    """Return a warning if memories cannot be checked against the code, and else nothing."""
    try:
        if ctx.checkout and ctx.checkout.head:
            reading.head(ctx.checkout)
    except GitError as error:
        remedy = "Until then, commits are not read and memories are not checked against the code."
        return Check("git", "warn", str(error), remedy)
    return None
