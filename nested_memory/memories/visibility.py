"""Decide whether a memory may be told. This reads the database only, so hooks can use it.

A hidden memory is still found by a search, which shows the reason. SQL that picks candidates
filters by `MAY_BE_VISIBLE` of store/memories.py, and leaves the decision to `as_seen`.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

from nested_memory.context import Context
from nested_memory.model import GLOBAL, Json, Memory, short_id
from nested_memory.repository.checkout import Checkout
from nested_memory.store import anchors, lineage, review
from nested_memory.store import memories as memory_store
from nested_memory.store.connection import Database
from nested_memory.text.display import plain_words

TRUNKS = ("main", "master")
"""Branches whose memories hold on every other branch."""

_CHUNK = 20


@dataclass(frozen=True, kw_only=True, repr=False)
class Seen(Memory):
    """A memory as it is seen from one project and checkout. It must not be stored."""

    hidden: str = ""
    """Why it may not be told there."""
    outdated: str = ""
    """Which of the code that it names is gone there."""
    moved: tuple[tuple[str, str], ...] = ()
    """The old and new path of each of its files that was renamed."""
    changed: tuple[str, ...] = ()
    """Its `files` as they were stored, without those that it only names."""

    @property
    def acts(self) -> bool:
        return bool(self.changed or self.todos or self.commits or self.is_plan)

    def to_json(self) -> Json:
        marks = {"hidden": self.hidden, "outdated": self.outdated}
        return super().to_json() | {name: why for name, why in marks.items() if why}


def visible(ctx: Context, memories: Iterable[Memory]) -> Iterator[Seen]:
    """Yield the memories that may be told here, and read no further ahead than a chunk."""
    remaining = iter(memories)
    while chunk := list(islice(remaining, _CHUNK)):
        yield from (each for each in as_seen(ctx, chunk) if not each.hidden)


def as_seen(ctx: Context, memories: Sequence[Memory]) -> list[Seen]:
    """Return the memories, in order, as they are in the context's project and checkout.

    `files` gains the paths that a memory names, and follows renames. `branch` is kept only for
    another branch that is not merged.
    """
    db, seqs = ctx.db, [memory.seq for memory in memories]
    named = anchors.anchors_of(db, seqs)
    progress = ctx.checkout and anchors.progress_of(db, ctx.checkout.root)
    drifts = anchors.drift_of(db, progress.id, seqs) if progress else {}
    here_too = (GLOBAL, ctx.project if ctx.checkout else GLOBAL)
    if foreign := [each.seq for each in memories if each.project not in here_too]:
        drifts |= anchors.drift_elsewhere(db, foreign)
    reverts = anchors.branch_reverts(db, [each.id for each in memories if each.kind == "commit"])
    branches = {memory.branch for memory in memories} | {branch for _, branch in reverts}
    unmerged = unmerged_branches(db, branches, ctx.checkout)
    reverted = {memory_id for memory_id, branch in reverts if branch not in unmerged}
    dropped = _dropped_branches(ctx, unmerged)
    overridden = lineage.overridden_in(db, ctx.scope())
    muted = lineage.muted_relatives(db, [each.id for each in memories])
    for each in memories:
        muted[each.id] += _muted_facts_quoted(ctx, each)

    def seen(memory: Memory) -> Seen:
        outdated, moved = drifts.get(memory.seq, anchors.NO_DRIFT)
        if outdated and review.is_upheld(db, memory.id, against=outdated):
            outdated = ""
        outdated = "its commit is reverted here" if memory.id in reverted else outdated
        ended = f"its branch {memory.branch} was dropped" if memory.branch in dropped else ""
        paths = [*memory.files, *(anchor.path for anchor in named[memory.seq] if anchor.path)]
        here: Json = {
            "hidden": _why_hidden(
                ctx, memory, overridden.get(memory.id), muted[memory.id], outdated or ended
            ),
            "outdated": outdated,
            "changed": tuple(moved.get(path, path) for path in memory.files),
            "moved": tuple(moved.items()),
            "files": tuple(dict.fromkeys(moved.get(path, path) for path in paths)),
            "branch": memory.branch if memory.branch in unmerged else "",
        }
        return Seen(**vars(memory) | here)

    return [seen(memory) for memory in memories]


def _why_hidden(
    ctx: Context, memory: Memory, override: str | None, muted: Sequence[Memory], outdated: str
) -> str:
    """Return the first reason that applies. A pin outweighs only the last three."""
    reasons: list[tuple[object, str]] = [
        (not memory.current, "it is history"),
        (memory.until and memory.until < ctx.today().isoformat(), f"it ended on {memory.until}"),
        (memory.muted, "it is muted"),
        (memory.stale, "it holds a value that was corrected or forgotten"),
        (memory.guess, "it is only a guess from keywords"),
        (override, f"{short_id(override or '')} takes its place in this project"),
    ]
    if not memory.pinned:
        carried = next((each for each in muted if _carries(memory, each)), None)
        reasons += [
            (memory.kind == "evidence", "it is only evidence for a lesson"),
            (carried, f"it holds {short_id(carried.id if carried else '')}, which is muted"),
            (outdated, outdated),
        ]
    return next((why for applies, why in reasons if applies), "")


def _muted_facts_quoted(ctx: Context, memory: Memory) -> list[Memory]:
    """Return the muted facts that an exchange or a commit has word for word."""
    facts = memory_store.muted_facts(ctx.db, ctx.scope()) if memory.is_narrative else []
    words = f" {plain_words(memory.content)} " if facts else ""
    return [each for each in facts if f" {plain_words(each.content)} " in words]


def _carries(memory: Memory, muted: Memory) -> bool:
    """Tell whether a linked memory would carry a muted one back. A summary may omit a source."""
    from nested_memory.text.comparing import shares_rare_word

    return memory.layer == 1 or shares_rare_word(memory.content, muted.content)


def unmerged_branches(db: Database, names: set[str], checkout: Checkout | None) -> set[str]:
    """Return those of the branches whose work the checkout is not known to have."""
    others = names - {"", *TRUNKS, checkout.branch if checkout else ""}
    if not (others and checkout and (progress := anchors.progress_of(db, checkout.root))):
        return others
    return others - {
        name
        for name, branch in anchors.branches(db, progress.id).items()
        # A branch may have gained commits in another worktree since it was found merged.
        if name in others and branch.merged and checkout.tip(name) in ("", branch.tip)
    }


def _dropped_branches(ctx: Context, unmerged: set[str]) -> set[str]:
    """Return the branches that were deleted while nothing of their work had arrived."""
    here = ctx.checkout
    if not (unmerged and here and (progress := anchors.progress_of(ctx.db, here.root))):
        return set()
    known = anchors.branches(ctx.db, progress.id)
    return {name for name in unmerged & known.keys() if known[name].unused and not here.tip(name)}
