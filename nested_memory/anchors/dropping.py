"""Tell a commit that was dropped, as by `reset --hard`, from one that was folded into another."""

from collections.abc import Collection
from contextlib import suppress

from nested_memory.anchors import reading
from nested_memory.checkout import Checkout
from nested_memory.git import GitError

_PATCH = ("diff-tree", "-r", "-U0", "--no-renames", "--no-ext-diff", "--no-textconv")


def is_undone(checkout: Checkout, commit: str, files: Collection[str], head: str) -> bool:
    """Return whether `head` lacks most of the commit's change to its files."""
    if not reading.unreachable(checkout, [head], commit):  # It is from before the commit.
        return True
    if not files:
        return False
    paths = ["--", *(f":(literal){path}" for path in files)]
    with suppress(GitError):  # A partial clone lacks the contents.
        added, removed = _lines(checkout, "--root", commit, *paths)
        restored, lost = _lines(checkout, commit, head, *paths)
        made, undone = (added, lost) if added else (removed, restored)
        return 2 * len(made & undone) > len(made)
    return False


def _lines(checkout: Checkout, *arguments: str) -> tuple[set[int], set[int]]:
    """Return hashes of the lines that a diff adds, and of those that it removes."""
    lines: dict[bytes, set[int]] = {b"+": set(), b"-": set()}
    with reading.stream(checkout, *_PATCH, *arguments) as output:
        for line in output:
            if line[:1] in lines and not line.startswith((b"+++ ", b"--- ")) and line[1:].strip():
                lines[line[:1]].add(hash(line[1:].strip()))
    return lines[b"+"], lines[b"-"]
