"""Bring a project's memories up to date with a checkout. This is the worker's `git` job."""

import os
import re
from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from functools import cache, cached_property
from itertools import chain, pairwise

from nested_memory.anchors import history
from nested_memory.anchors.history import default_branch, refs, source_of
from nested_memory.context import Context
from nested_memory.memories import lifecycle, visibility
from nested_memory.model import Memory
from nested_memory.repository import git, symbols
from nested_memory.repository.checkout import Checkout
from nested_memory.repository.git import GitError
from nested_memory.repository.symbols import Name
from nested_memory.repository.tree import (
    Paths,
    Removal,
    Symbol,
    Tree,
    can_anchor,
    checksum,
    is_code,
    is_data,
    module_name,
    prune_words,
    removed_paths,
    removed_symbols,
    words_of,
)
from nested_memory.store import anchors, review
from nested_memory.store.anchors import Anchor, Branch, Drift, Progress
from nested_memory.store.connection import Database

_UNCOMMITTED_MEMORIES = 200
_UNCOMMITTED_FOR = timedelta(days=7)
"""A memory often names code before it is committed, so the last few are anchored again."""


def read_history(ctx: Context, checkout: Checkout, *, again: bool = False) -> history.Report:
    """Keep the commits made since the last reading or, with `again`, any that is missing."""
    head = git.head_commit(checkout)
    progress = anchors.enter_checkout(ctx.db, checkout.root, ctx.project)
    if not head or (head == progress.history and not again):
        return history.Report()
    report = history.read(ctx, checkout, head, "" if again else progress.history)
    if progress.history and checkout.branch and checkout.branch == progress.branch:
        history.retire_dropped(ctx, checkout, head, progress.history)
    anchors.advance_checkout(ctx.db, progress.id, history=head)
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
    head = git.head_commit(checkout)
    progress = anchors.enter_checkout(db, checkout.root, ctx.project)
    _follow_renames(ctx, checkout)
    last = anchors.last_seq(db, ctx.project, progress.seq)
    moved = (head, checkout.branch) != (progress.head, progress.branch)
    if head and last and (moved or last > progress.seq):
        tree = Tree(checkout, head)
        unanchored = _recent(ctx, tree, progress.seq) if moved else []
        unanchored += anchors.seqs_between(db, ctx.project, progress.seq, last)
        _attach(ctx, tree, lambda: anchors.batches(db, unanchored), progress.seq)
        # If this is cut short, the drift is of no one commit, and the next check must cover all.
        anchors.advance_checkout(db, progress.id, head="")
        changed = _check_branches(db, checkout, progress, head)
        affected = _affected(ctx, tree, progress, changed)
        _check_drift(ctx, tree, progress.id, sorted({*unanchored, *affected}))
        prune_words(ctx, tree.blobs)
    anchors.advance_checkout(db, progress.id, branch=checkout.branch, head=head, seq=last)


def _affected(ctx: Context, tree: Tree, progress: Progress, changed: set[str]) -> Iterable[int]:
    """Return the checked memories that may stand differently now. `changed` are branches."""
    if not git.existing_commits(tree.checkout, filter(None, [progress.head])):
        return anchors.seqs_between(ctx.db, ctx.project, 0, progress.seq)
    switched = ({progress.branch} ^ {tree.checkout.branch}) - set(visibility.TRUNKS)
    return _affected_by_move(ctx, tree.checkout, progress.head, tree.commit, changed | switched)


def _recent(ctx: Context, tree: Tree, until: int) -> list[int]:
    seconds = git.ask(tree.checkout, "rev-list", "-1", "--timestamp", tree.commit, "--").split()
    earliest = min(int(seconds[0]), ctx.now().timestamp())
    since = datetime.fromtimestamp(earliest, UTC) - _UNCOMMITTED_FOR
    latest = anchors.latest_memories(ctx.db, ctx.project, until, _UNCOMMITTED_MEMORIES)
    return [memory.seq for memory in latest if memory.created_at >= since]


# Give memories their anchors: the paths and symbols that they name and the repository had.


Batches = Callable[[], Iterable[list[Memory]]]


def _attach(ctx: Context, tree: Tree, batches: Batches, checked: int) -> None:
    """Anchor the memories. They are read twice, so that git is asked once about all of them.

    The log is searched for code that has gone only on behalf of those after the seq `checked`.
    """
    db = ctx.db
    wanted: set[Name] = set()
    times = []
    for batch in batches():
        for memory in batch:
            if found := _names(memory):
                wanted.update(found)
                if memory.seq > checked:
                    times.append(_seconds(memory))
    if not wanted:
        return
    resolver = _Resolver(ctx, tree, wanted, since=min(times, default=None))
    for batch in batches():
        resolved = [(memory, resolver.anchors(memory)) for memory in batch]
        with db.transaction():
            # A forget may intervene.
            kept = anchors.existing_seqs(db, [memory.seq for memory in batch])
            for memory, its in resolved:
                if its and memory.seq in kept:
                    anchors.put_anchors(db, memory.seq, its)
                    anchors.link_files(
                        db, memory, [each.path for each in its if each.path], named=True
                    )


class _Resolver:
    """Finds names in the tree, and else among what the log shows to have gone since."""

    def __init__(self, ctx: Context, tree: Tree, wanted: set[Name], since: int | None) -> None:
        self._tree = tree
        symbols = {text for kind, text in wanted if kind == "symbol"}
        self._symbols = tree.locate(ctx, symbols)
        self._gone_symbols: dict[str, Removal] = {}
        self._gone_paths: dict[str, Removal] = {}
        if since is not None:
            missing = symbols - self._symbols.keys()
            self._gone_symbols = removed_symbols(tree.checkout, tree.commit, missing, since)
            if any(kind == "path" for kind, _ in wanted):
                self._gone_paths = removed_paths(tree.checkout, tree.commit, since)
        self._former_paths = Paths(self._gone_paths)

    def anchors(self, memory: Memory) -> list[Anchor]:
        found = (
            self._path(memory, text) if kind == "path" else self._symbol(memory, text)
            for kind, text in _names(memory)
        )
        return [anchor for anchor in found if anchor]

    def _symbol(self, memory: Memory, name: str) -> Anchor | None:
        if symbol := self._symbols.get(name):
            anchor = Anchor("symbol", name, symbol.home, self._tree.commit)
            return anchor if can_anchor(name, symbol) else None
        removal = self._gone_symbols.get(name)
        if removal and _came_after(removal, memory):
            return Anchor("symbol", name, removal.path, removal.commit)
        return None

    def _path(self, memory: Memory, name: str) -> Anchor | None:
        ending = (os.path.isabs(name) and self._tree.checkout.relative(name)) or name.lstrip("/")
        seen_at = {
            path: self._gone_paths[path].commit
            for path in self._former_paths.matching(ending)
            if _came_after(self._gone_paths[path], memory)
        } | dict.fromkeys(self._tree.paths.matching(ending), self._tree.commit)
        # Of several files with that name, it means the one that it spells out or has changed.
        meant = [path for path in seen_at if path == ending or path in memory.files] or [*seen_at]
        if len(meant) == 1 or ending in meant:
            path = ending if ending in meant else meant[0]
            return Anchor("path", name, path, seen_at[path])
        return None


def _names(memory: Memory) -> list[Name]:
    given = () if anchors.changed_files(memory) else memory.files
    return [*(Name("path", path) for path in given), *symbols.in_text(memory.content)]


def _came_after(removal: Removal, memory: Memory) -> bool:
    if memory.origin != "commit":
        return removal.committed >= _seconds(memory)
    # A rebase moves the committer's date, and a commit's memory has the author's.
    return removal.authored >= _seconds(memory) and memory.source != source_of(removal.commit)


def _seconds(memory: Memory) -> int:
    return int(memory.created_at.timestamp())


# Check anchors against a commit: follow renames, and mark the memories whose code is gone.


_MAX_RENAMES = 50


def _check_drift(ctx: Context, tree: Tree, checkout_id: int, wanted: Sequence[int]) -> None:
    """Record the drift of the memories with these seqs."""
    db = ctx.db
    symbols = tree.locate(ctx, anchors.symbols_of(db, wanted))
    survey = _Survey(tree, symbols, anchors.commits_of(db, wanted))
    for batch in anchors.batches(db, wanted):
        seqs = [memory.seq for memory in batch]
        named, before = anchors.anchors_of(db, seqs), anchors.drift_of(db, checkout_id, seqs)
        unmerged = visibility.unmerged_branches(db, {each.branch for each in batch}, tree.checkout)
        changes = []
        for memory in batch:
            was = before.get(memory.seq, anchors.NO_DRIFT)
            now = survey.drift(memory, named[memory.seq], was)
            if memory.branch in unmerged:  # Its code may just not be here yet.
                now = now._replace(outdated="")
            homes = survey.new_homes(named[memory.seq])
            if now != was or homes:
                changes.append((memory, was, now, homes))
        with db.transaction():
            kept = anchors.existing_seqs(db, seqs)
            for memory, was, now, homes in changes:
                if memory.seq in kept:
                    anchors.link_files(db, memory, homes, named=True)
                    _record(ctx, checkout_id, memory, was, now)


def _record(ctx: Context, checkout_id: int, memory: Memory, was: Drift, now: Drift) -> None:
    anchors.put_drift(ctx.db, checkout_id, memory.seq, now)
    for old, new in now.moved.items():
        anchors.follow_rename(ctx.db, memory.seq, old, new)
    if now.outdated != was.outdated:
        review.withdraw_outdated(ctx.db, memory.id)
        if now.outdated and memory.current and memory.layer in (2, 3) and not memory.guess:
            review.propose(ctx.db, "outdated", memory.id, ctx.now(), text=now.outdated)


class _Survey:
    """Where a set of anchors stands in one tree."""

    def __init__(self, tree: Tree, symbols: dict[str, Symbol], commits: Iterable[str]) -> None:
        self._tree = tree
        self._symbols = symbols
        # An anchor seen in a commit that this repository lacks belongs to some other clone.
        self._commits = git.existing_commits(tree.checkout, commits)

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
        return Drift(symbols.why_outdated(memory.content, named, gone, defined), moved)

    def new_homes(self, named: Iterable[Anchor]) -> set[str]:
        """Return the files to which symbols have moved."""
        return {home for each in named if (home := self._home(each)) and home != each.path}

    def _is_lost(self, anchor: Anchor) -> bool:
        """Return whether a symbol is gone. A glossary or a fixture keeps no function alive."""
        symbol = self._symbols.get(anchor.name)
        was_in_program = bool(anchor.path) and not is_data(anchor.path)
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
        return removed_paths(self._tree.checkout, self._tree.commit)


# Find the memories that a move of HEAD can affect, so that only they are checked again.


_ABSENT = "000000"


def _affected_by_move(
    ctx: Context, checkout: Checkout, old: str, new: str, branches: Collection[str]
) -> set[int]:
    """Return the memories whose paths or symbols came or went, and those from the branches."""
    paths, checksums = _between(ctx, checkout, old, new)
    named = anchors.named_symbols(ctx.db, ctx.project) if checksums else ()
    return {
        *anchors.linked_to(ctx.db, ctx.project, paths),
        *(seq for seq, name in named if checksum(name) in checksums),
        *anchors.from_branches(ctx.db, ctx.project, branches),
    }


def _between(ctx: Context, checkout: Checkout, old: str, new: str) -> tuple[list[str], set[int]]:
    """Return the paths that only one commit has, and the words that some file gained or lost."""
    paths: list[str] = []
    versions: list[list[str]] = []
    checksums: set[int] = set()
    fields = git.fields(checkout, "diff-tree", "-r", "-t", "-z", "--no-renames", old, new)
    for about in fields:
        path = next(fields)
        old_mode, new_mode, old_blob, new_blob, _ = about.lstrip(":").split()
        if _ABSENT in (old_mode, new_mode):
            paths.append(path)
            checksums.add(checksum(module_name(path)))
        sides = (old_mode, old_blob), (new_mode, new_blob)
        if is_code(path):
            versions.append([blob for mode, blob in sides if git.is_file(mode)])
    read = words_of(ctx, checkout, [*chain.from_iterable(versions)])
    for hashes in versions:
        used: set[int] = set()
        defined: set[int] = set()
        for _ in hashes:
            version = next(read)
            used.symmetric_difference_update(version.used)
            defined.symmetric_difference_update(version.defined)
        checksums |= used | defined
    return paths, checksums


# Tell which of the branches that memories come from are merged into a commit.


def _check_branches(
    db: Database, checkout: Checkout, progress: anchors.Progress, head: str
) -> set[str]:
    """Record whether each branch is merged, and return those for which anything has changed."""
    names = set(anchors.branches_of_memories(db, progress.project)) - set(visibility.TRUNKS)
    if not names:
        return set()
    before = anchors.branches(db, progress.id)
    tips = _tips(checkout)
    default = default_branch(checkout)
    advanced = bool(progress.head) and not git.unreachable(checkout, [progress.head], head)
    named_by_merges = cache(lambda: _named_by_merges(checkout, head))
    left_at = cache(lambda: _left_at(checkout))
    found = {}
    for name in names:
        last = before.get(name)
        tip = tips.get(name) or left_at().get(name) or (last.tip if last else "")
        # What is merged stays so while HEAD only gains commits.
        if last and last.tip == tip and (progress.head == head or (advanced and last.merged)):
            continue
        merged = name == default or (bool(tip) and git.is_merged(checkout, tip, head))
        merged = merged or (name not in tips and name in named_by_merges())
        found[name] = Branch(
            tip, merged, bool(tip) and not merged and _is_unused(checkout, tip, head)
        )
    with db.transaction():
        anchors.put_branches(db, progress.id, found)
    return {name for name, branch in found.items() if branch != before.get(name)}


def _follow_renames(ctx: Context, checkout: Checkout) -> None:
    """Give the memories of a renamed branch its new name, unless the old one is in use again."""
    for old in checkout.origin_of(checkout.branch).former_names:
        if not checkout.tip(old):
            lifecycle.rename_branch(ctx.db, ctx.project, old, checkout.branch)


def _tips(checkout: Checkout) -> dict[str, str]:
    return dict(reversed(refs(checkout)))


def _left_at(checkout: Checkout) -> dict[str, str]:
    """Return the commit at which HEAD last left each branch, which outlasts a deleted branch."""
    log = git.ask(
        checkout, "log", "-g", "--no-show-signature", "--format=%H %gs", "-1000", "HEAD", "--"
    )
    left = {}
    for earlier, later in pairwise(reversed(log.splitlines())):
        if move := re.search(r" checkout: moving from (\S+) to ", later):
            left[move[1]] = earlier.split()[0]
    return left


def _is_unused(checkout: Checkout, tip: str, head: str) -> bool:
    """Tell whether HEAD lacks a branch's work. A squash with later changes is not recognised."""
    with suppress(GitError):
        ours, theirs = (
            set(git.ask(checkout, "diff", "--name-only", "--no-renames", f"{a}...{b}").splitlines())
            for a, b in ((head, tip), (tip, head))
        )
        return 2 * len(ours & theirs) <= len(ours)
    return False


def _named_by_merges(checkout: Checkout, head: str) -> set[str]:
    """Return the branches that merges' subjects name, which is all that a deleted one leaves."""
    log = ("log", "--merges", "--no-show-signature", "--format=%s", "-1000")
    subjects = git.ask(checkout, *log, head, "--").splitlines()
    merged = (word.strip("'") for each in subjects for word in each.partition(" into ")[0].split())
    return {name for word in merged for name in (word, word.partition("/")[2])}
