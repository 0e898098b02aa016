"""The files and symbols that a repository has at one commit."""

import posixpath
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from nested_memory.anchors import names, reading, source
from nested_memory.checkout import Checkout

MAX_FILE_BYTES = 1_000_000
"""A larger file is generated, or is data."""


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


class Tree:
    def __init__(self, checkout: Checkout, commit: str) -> None:
        self.checkout, self.commit = checkout, commit
        self._code: list[tuple[str, str]] = []
        paths = []
        for entry in reading.fields(checkout, "ls-tree", "-r", "-t", "-z", commit):
            about, _, path = entry.partition("\t")
            mode, _, blob = about.split()
            paths.append(path)
            if mode.startswith("100") and source.is_code(path):
                self._code.append((path, blob))
        self._code.sort(key=lambda entry: source.is_test(entry[0]))
        self.paths = Paths(paths)

    def locate(self, symbols: set[str]) -> dict[str, Symbol]:
        """Return where the code has each of the symbols. Those that it lacks are left out."""
        found: defaultdict[str, Symbol] = defaultdict(Symbol)
        wanted = {symbol.encode() for symbol in symbols}
        for path, code in self._contents() if wanted else ():
            used = source.used(code, wanted)
            defined = source.defined(code) if used else set()
            for each in used:
                symbol = found[each.decode()]
                symbol.users = [*symbol.users, path][:2]
                if each in defined:
                    symbol.definers.append(path)
                if len(symbol.definers) == 2:
                    wanted.remove(each)
        for path, _ in self._code:  # A module is named by its file, and not in it.
            name = posixpath.splitext(posixpath.basename(path))[0]
            if name in symbols and not found[name].definers:
                found[name].definers.append(path)
        return dict(found)

    def _contents(self) -> Iterator[tuple[str, bytes]]:
        blobs = (blob for _, blob in self._code)
        with reading.stream(self.checkout, "cat-file", "--batch", given=blobs) as output:
            for path, _ in self._code:
                size = output.readline().rpartition(b" ")[2].strip()
                if not size.isdigit():
                    continue
                left = int(size) + 1
                while left > 0 and (chunk := output.read(min(left, MAX_FILE_BYTES))):
                    left -= len(chunk)
                    if int(size) < MAX_FILE_BYTES and b"\0" not in chunk:
                        yield path, chunk


def can_anchor(name: str, symbol: Symbol) -> bool:
    """Return whether the name means this code. One that could be prose must be defined there."""
    return bool(symbol.definers) or names.is_distinctive(name)
