"""Give memories their anchors: the paths and symbols that they name and the repository had."""

import os
from collections.abc import Callable, Iterable

from nested_memory.anchors import names, removals
from nested_memory.anchors.commits import source_of
from nested_memory.anchors.names import Name
from nested_memory.anchors.removals import Removal
from nested_memory.anchors.tree import Paths, Tree, can_anchor
from nested_memory.context import Context
from nested_memory.model import Memory
from nested_memory.store import anchors, ties
from nested_memory.store.anchors import Anchor

Batches = Callable[[], Iterable[list[Memory]]]


def attach(ctx: Context, tree: Tree, batches: Batches, checked: int) -> None:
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
            kept = anchors.existing(db, [memory.seq for memory in batch])  # A forget may intervene.
            for memory, its in resolved:
                if its and memory.seq in kept:
                    anchors.put(db, memory.seq, its)
                    ties.add(db, memory, [each.path for each in its if each.path], named=True)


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
            self._gone_symbols = removals.of_symbols(tree.checkout, tree.commit, missing, since)
            if any(kind == "path" for kind, _ in wanted):
                self._gone_paths = removals.of_paths(tree.checkout, tree.commit, since)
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
    given = () if ties.changed_files(memory) else memory.files
    return [*(Name("path", path) for path in given), *names.in_text(memory.content)]


def _came_after(removal: Removal, memory: Memory) -> bool:
    if memory.origin != "commit":
        return removal.committed >= _seconds(memory)
    # A rebase moves the committer's date, and a commit's memory has the author's.
    return removal.authored >= _seconds(memory) and memory.source != source_of(removal.commit)


def _seconds(memory: Memory) -> int:
    return int(memory.created_at.timestamp())
