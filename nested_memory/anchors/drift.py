"""Check anchors against a commit: follow renames, and mark the memories whose code is gone."""

from collections.abc import Iterable, Sequence
from functools import cached_property

from nested_memory.anchors import reading, removals, source, standing, verdict
from nested_memory.anchors.removals import Removal
from nested_memory.anchors.tree import Symbol, Tree
from nested_memory.context import Context
from nested_memory.model import Memory
from nested_memory.store import anchors, drift, review, ties
from nested_memory.store.anchors import Anchor
from nested_memory.store.drift import Drift

_MAX_RENAMES = 50


def check(ctx: Context, tree: Tree, checkout_id: int, wanted: Sequence[int]) -> None:
    """Record the drift of the memories with these seqs."""
    db = ctx.db
    symbols = tree.locate(ctx, anchors.symbols_of(db, wanted))
    survey = _Survey(tree, symbols, anchors.commits_of(db, wanted))
    for batch in anchors.batches(db, wanted):
        seqs = [memory.seq for memory in batch]
        named, before = anchors.of(db, seqs), drift.of(db, checkout_id, seqs)
        unmerged = standing.unmerged_branches(db, {each.branch for each in batch}, tree.checkout)
        changes = []
        for memory in batch:
            was = before.get(memory.seq, drift.NONE)
            now = survey.drift(memory, named[memory.seq], was)
            if memory.branch in unmerged:  # Its code may just not be here yet.
                now = now._replace(outdated="")
            homes = survey.new_homes(named[memory.seq])
            if now != was or homes:
                changes.append((memory, was, now, homes))
        with db.transaction():
            kept = anchors.existing(db, seqs)
            for memory, was, now, homes in changes:
                if memory.seq in kept:
                    ties.add(db, memory, homes, named=True)
                    _record(ctx, checkout_id, memory, was, now)


def _record(ctx: Context, checkout_id: int, memory: Memory, was: Drift, now: Drift) -> None:
    drift.put(ctx.db, checkout_id, memory.seq, now)
    for old, new in now.moved.items():
        ties.follow(ctx.db, memory.seq, old, new)
    if now.outdated != was.outdated:
        drift.withdraw_review(ctx.db, memory.id)
        if now.outdated and memory.current and memory.layer in (2, 3) and not memory.guess:
            review.propose(ctx.db, "outdated", memory.id, ctx.now(), text=now.outdated)


class _Survey:
    """Where a set of anchors stands in one tree."""

    def __init__(self, tree: Tree, symbols: dict[str, Symbol], commits: Iterable[str]) -> None:
        self._tree = tree
        self._symbols = symbols
        # An anchor seen in a commit that this repository lacks belongs to some other clone.
        self._commits = reading.existing(tree.checkout, commits)

    def drift(self, memory: Memory, named: Sequence[Anchor], before: Drift) -> Drift:
        paths = {*memory.files, *(each.path for each in named if each.path)}
        missing = sorted(path for path in paths if path not in self._tree.paths)
        moved = {
            old: new
            for old in missing
            if (new := self._renamed(old, before) or self._rewritten(old, named))
        }
        gone = [
            each
            for each in named
            if each.seen_at in self._commits
            and (
                each.path in missing and each.path not in moved
                if each.kind == "path"
                else self._is_lost(each)
            )
        ]
        defined = [each for each in named if self._is_defined(each)]
        return Drift(verdict.reason(memory.content, named, gone, defined), moved)

    def new_homes(self, named: Iterable[Anchor]) -> set[str]:
        """Return the files to which symbols have moved."""
        return {home for each in named if (home := self._home(each)) and home != each.path}

    def _is_lost(self, anchor: Anchor) -> bool:
        """Return whether a symbol is gone. A glossary or a fixture keeps no function alive."""
        symbol = self._symbols.get(anchor.name)
        was_in_program = bool(anchor.path) and not source.is_data(anchor.path)
        return not symbol or (was_in_program and symbol.is_only_in_data and not symbol.definers)

    def _is_defined(self, anchor: Anchor) -> bool:
        """Return whether the code defines the symbol or, if it is gone, had one file for it."""
        symbol = self._symbols.get(anchor.name)
        return anchor.kind == "symbol" and bool(symbol.definers if symbol else anchor.path)

    def _home(self, anchor: Anchor) -> str:
        symbol = self._symbols.get(anchor.name) if anchor.kind == "symbol" else None
        return symbol.home if symbol and symbol.definers else ""

    def _renamed(self, path: str, before: Drift) -> str:
        """Follow git's renames, from the last known one if the log no longer reaches the first."""
        if path not in self._removals:
            path = before.moved.get(path, "")
        for _ in range(_MAX_RENAMES):
            if path in self._tree.paths:
                return path
            if path not in self._removals:
                break
            path = self._removals[path].renamed_to
        return ""

    def _rewritten(self, path: str, named: Sequence[Anchor]) -> str:
        """Return where a file went that changed too much for git: to where its symbols are now."""
        homes = self.new_homes(each for each in named if each.path == path)
        return homes.pop() if len(homes) == 1 else ""

    @cached_property
    def _removals(self) -> dict[str, Removal]:
        return removals.of_paths(self._tree.checkout, self._tree.commit)
