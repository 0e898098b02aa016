"""The files and symbols that a repository has at one commit."""

import posixpath
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field

from nested_memory.anchors import names, reading, source, words
from nested_memory.checkout import Checkout
from nested_memory.context import Context


class Paths:
    """A set of paths that can be looked up by their last parts, as people write them."""

    def __init__(self, paths: Iterable[str]) -> None:
        self._all = set(paths)
        self._by_name = sorted(self._all, key=posixpath.basename)

    def __contains__(self, path: str) -> bool:
        return path in self._all

    def matching(self, name: str) -> list[str]:
        if name in self._all:
            return [name]
        last = posixpath.basename(name)
        start = bisect_left(self._by_name, last, key=posixpath.basename)
        end = bisect_right(self._by_name, last, start, key=posixpath.basename)
        return [path for path in self._by_name[start:end] if path.endswith(f"/{name}")]


@dataclass
class Symbol:
    """Where a symbol occurs. Two files of each sort are enough to tell one from several."""

    users: list[str] = field(default_factory=list)
    definers: list[str] = field(default_factory=list)

    @property
    def home(self) -> str:
        """Return the one file that defines it, or else the one that uses it, or else nothing."""
        files = self.definers or self.users
        product = [path for path in files if not source.is_test(path)] or files
        return product[0] if len(product) == 1 else ""

    @property
    def is_only_in_data(self) -> bool:
        return all(map(source.is_data, self.definers + self.users))


class Tree:
    def __init__(self, checkout: Checkout, commit: str) -> None:
        self.checkout, self.commit = checkout, commit
        code, paths = [], []
        for entry in reading.fields(checkout, "ls-tree", "-r", "-t", "-z", commit):
            about, _, path = entry.partition("\t")
            mode, _, blob = about.split()
            paths.append(path)
            if reading.is_file(mode) and source.is_code(path):
                code.append((path, blob))
        code.sort(key=lambda entry: (source.is_data(entry[0]), source.is_test(entry[0])))
        self._code = [path for path, _ in code]
        self.blobs = [blob for _, blob in code]
        self.paths = Paths(paths)

    def locate(self, ctx: Context | None, symbols: set[str]) -> dict[str, Symbol]:
        """Return where the code has each of the symbols. Those that it lacks are left out."""
        if not symbols:
            return {}
        found: defaultdict[str, Symbol] = defaultdict(Symbol)
        by_checksum = {words.checksum(name): name for name in symbols}
        wanted = set(by_checksum)
        for path, file in zip(self._code, words.of(ctx, self.checkout, self.blobs), strict=True):
            for each in wanted.intersection(file.used):
                symbol = found[by_checksum[each]]
                symbol.users = [*symbol.users, path][:2]
                if each in file.defined:
                    symbol.definers.append(path)
                if len(symbol.definers) == 2:
                    wanted.remove(each)
        for path in self._code:  # A module is named by its file, and not in it.
            name = source.module_name(path)
            if name in symbols and not found[name].definers:
                found[name].definers.append(path)
        return dict(found)


def can_anchor(name: str, symbol: Symbol) -> bool:
    """Return whether the name means this code. One that could be prose must be defined there."""
    return bool(symbol.definers) or names.is_distinctive(name)
