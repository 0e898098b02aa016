"""Show memories as they stand in a checkout. This reads the database only, so hooks can use it."""

from collections.abc import Sequence
from dataclasses import dataclass

from nested_memory.checkout import Checkout
from nested_memory.model import Json, Memory
from nested_memory.store import anchors, checkouts, commits, drift, review
from nested_memory.store.connection import Database

TRUNKS = ("main", "master")
"""Branches whose memories hold on every other branch."""


@dataclass(frozen=True, kw_only=True)
class Standing(Memory):
    """A memory as it stands in one checkout. It is for showing, and must not be stored."""

    outdated: str = ""
    """Why it no longer holds there. Empty if it does."""
    moved: tuple[tuple[str, str], ...] = ()
    """The old and new path of each of its files that was renamed."""

    def to_json(self) -> Json:
        return super().to_json() | ({"outdated": self.outdated} if self.outdated else {})


def in_checkout(
    db: Database, memories: Sequence[Memory], checkout: Checkout | None
) -> list[Standing]:
    """Return the memories, in order, with `outdated`, `moved`, `files` and `branch` as of there.

    `files` gains the paths that a memory names, and follows renames. `branch` is kept only for
    another branch that is not merged.
    """
    seqs = [memory.seq for memory in memories]
    named = anchors.of(db, seqs)
    progress = checkout and checkouts.get(db, checkout.root)
    drifts = drift.of(db, progress.id, seqs) if progress else {}
    reverts = commits.branch_reverts(db, [each.id for each in memories if each.origin == "commit"])
    branches = {memory.branch for memory in memories} | {branch for _, branch in reverts}
    unmerged = unmerged_branches(db, branches, checkout)
    reverted = {memory_id for memory_id, branch in reverts if branch not in unmerged}

    def standing(memory: Memory) -> Standing:
        outdated, moved = drifts.get(memory.seq, drift.NONE)
        if outdated and review.is_upheld(db, memory.id, against=outdated):
            outdated = ""
        paths = [*memory.files, *(anchor.path for anchor in named[memory.seq] if anchor.path)]
        there: Json = {
            "outdated": "its commit is reverted here" if memory.id in reverted else outdated,
            "moved": tuple(moved.items()),
            "files": tuple(dict.fromkeys(moved.get(path, path) for path in paths)),
            "branch": memory.branch if memory.branch in unmerged else "",
        }
        return Standing(**vars(memory) | there)

    return [standing(memory) for memory in memories]


def unmerged_branches(db: Database, names: set[str], checkout: Checkout | None) -> set[str]:
    """Return those of the branches whose work the checkout is not known to have."""
    others = names - {"", *TRUNKS, checkout.branch if checkout else ""}
    if not (others and checkout and (progress := checkouts.get(db, checkout.root))):
        return others
    return others - {
        name
        for name, branch in checkouts.branches(db, progress.id).items()
        # A branch may have gained commits in another worktree since it was found merged.
        if name in others and branch.merged and checkout.tip(name) in ("", branch.tip)
    }
