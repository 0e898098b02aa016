"""The files and symbols that a repository has at a commit, in any programming language."""

import posixpath
import re
import string
import zlib
from array import array
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

from nested_memory.repository import git
from nested_memory.repository.checkout import Checkout
from nested_memory.repository.symbols import is_distinctive
from nested_memory.store import anchors
from nested_memory.store.anchors import Words
from nested_memory.store.connection import Database

_NOT_CODE = re.compile(
    r"\.(md|mdx|markdown|rst|adoc|org|tex|lock|sum|svg|map|jsonl|csv|tsv|log|po|snap|patch|diff)$"
    r"|(?<!CMakeLists)\.txt$|\.min\.\w+$|-lock\.\w+$|(^|/)(vendor|node_modules|third_party)/"
    r"|(^|/)(CHANGELOG|CHANGES|HISTORY|NEWS|README|LICENSE|NOTICE|AUTHORS)$"
)
_DATA = re.compile(r"\.(json[c5]?|ya?ml|toml|ini|cfg|xml|properties)$")
_TEST = re.compile(r"(^|[/_.-])(tests?|specs?|testdata|fixtures|mocks?)[/_.-]|[a-z]Tests?\.\w+$")
_COMMENT = re.compile(rb"\n[ \t]*(?://|/\*|\* |# |-- |;;)[^\n]*")
_DOCSTRING = re.compile(rb'(?:\A|:\r?\n)\s*r?""".*?"""', re.DOTALL)
_WORD_BYTES = (string.ascii_letters + string.digits + "_-").encode()
_SPACES = bytes(byte if byte in _WORD_BYTES else 32 for byte in range(256))
_DEFINITION = re.compile(
    rb"""\n(?:
      [ \t]* (?:[\w()#@]+[ ]){0,4}?  # modifiers, then a keyword
      \(?(?:def|defn|defp|defun|defmodule|\#define|fn|fun|func|function|sub|proc|class|struct|enum
         |union|trait|interface|protocol|record|object|module|type|TABLE|VIEW)
      [ ]+ (?:\([^()\n]*\)[ ])? (?:self\.)? (\w+)
    | (?:(?:export|pub|static|const|let|var|val|final)[ ])* (\w+)  # at the top level
      (?::[^=\n]{1,80})? [ ]* (?:=|<-|::)[^=]
    | [ \t]* (?!return\b|else\b|new\b|await\b|if\b|for\b|while\b|switch\b|go\b|defer\b)
      (?:[\w:<>\[\],*&?]+[ ]){1,6} [*&]? (?:\w+::)? (\w+)  # a C-like function
      \([^;()\n]*\) [\w ,:<>]* \s*\{
    )""",
    re.VERBOSE,
)
_DECLARATION = re.compile(rb"""["'](?:--)?([a-z][a-z0-9]*(?:-[a-z0-9]+)+)["'<>=~\[]""")
"""A flag or a dependency: a string that holds only a name with hyphens, and perhaps a version."""


def is_code(path: str) -> bool:
    """Return whether the file is the project's own code. A changelog keeps every old name."""
    return not _NOT_CODE.search(path)


def is_data(path: str) -> bool:
    """Return whether the file holds settings or data, and no program."""
    return bool(_DATA.search(path))


def module_name(path: str) -> str:
    return posixpath.basename(path).rsplit(".", 1)[0]


def is_test(path: str) -> bool:
    return bool(_TEST.search(path))


def used_words(code: bytes) -> set[bytes]:
    """Return the words outside comment lines and docstrings. `dry-run` gives three."""
    code = _DOCSTRING.sub(b"", code) if b'"""' in code else code
    words = set(_COMMENT.sub(b"", b"\n" + code).translate(_SPACES).split())
    for each in [word for word in words if b"-" in word]:
        words.remove(each)
        words.update([each.strip(b"-"), *each.split(b"-")])
    return words - {b""}


def defined_words(code: bytes) -> set[bytes]:
    """Return the symbols that the code defines, by the forms that most languages share."""
    definitions = map(b"".join, _DEFINITION.findall(b"\n" + code))
    return {*definitions, *_DECLARATION.findall(code)}


# The words in files of code. Each version of a file is read from git once, and then cached.


MAX_FILE_BYTES = 1_000_000
"""A larger file is generated, or is data."""

_BATCH = 500
_SPARE_VERSIONS = 2_000
"""How many more versions than a tree has files are cached, for other branches and worktrees."""


class Cache(Protocol):
    """Where the words are kept. A context serves as one."""

    @property
    def db(self) -> Database: ...

    @property
    def project(self) -> str: ...


def checksum(name: str) -> int:
    return zlib.crc32(name.encode())


def words_of(cache: Cache | None, checkout: Checkout, hashes: list[str]) -> Iterator[Words]:
    """Yield the words of each blob, in order. Without a cache, each is read from git."""
    held = git.held_objects(checkout, hashes)
    for start in range(0, len(hashes), _BATCH):
        batch = hashes[start : start + _BATCH]
        found = anchors.get_words(cache.db, cache.project, batch) if cache else {}
        if missing := [each for each in batch if each in held and each not in found]:
            read = {blob: _words(code) for blob, code in _contents(checkout, missing)}
            if cache:
                with cache.db.transaction():
                    anchors.put_words(cache.db, cache.project, read)
            found |= read
        yield from (found.get(each, Words()) for each in batch)  # A partial clone lacks some.


def prune_words(cache: Cache, hashes: Collection[str]) -> None:
    """Drop all but these blobs from the cache, once the others have piled up."""
    if anchors.count_blobs(cache.db, cache.project) > len(hashes) + _SPARE_VERSIONS:
        with cache.db.transaction():
            anchors.keep_blobs(cache.db, cache.project, hashes)


def _words(code: bytes) -> Words:
    used = used_words(code)
    return Words(_checksums(used), _checksums(defined_words(code) & used))


def _checksums(words: Iterable[bytes]) -> "array[int]":
    return array("I", map(zlib.crc32, words))


def _contents(checkout: Checkout, hashes: list[str]) -> Iterator[tuple[str, bytes]]:
    """Yield each blob that the clone has. One that is too large or is not text is empty."""
    with git.stream_from(checkout, "cat-file", "--batch", given=hashes) as output:
        for blob in hashes:
            size = output.readline().rpartition(b" ")[2].strip()
            if not size.isdigit():
                continue
            left, chunk = int(size) + 1, b""
            while left > 0 and (chunk := output.read(min(left, MAX_FILE_BYTES))):
                left -= len(chunk)
            yield blob, chunk if int(size) < MAX_FILE_BYTES and b"\0" not in chunk else b""


# The files and symbols that a repository has at one commit.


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
        product = [path for path in files if not is_test(path)] or files
        return product[0] if len(product) == 1 else ""

    @property
    def is_only_in_data(self) -> bool:
        return all(map(is_data, self.definers + self.users))


class Tree:
    def __init__(self, checkout: Checkout, commit: str) -> None:
        self.checkout, self.commit = checkout, commit
        code, paths = [], []
        for entry in git.fields(checkout, "ls-tree", "-r", "-t", "-z", commit):
            about, _, path = entry.partition("\t")
            mode, _, blob = about.split()
            paths.append(path)
            if git.is_file(mode) and is_code(path):
                code.append((path, blob))
        code.sort(key=lambda entry: (is_data(entry[0]), is_test(entry[0])))
        self._code = [path for path, _ in code]
        self.blobs = [blob for _, blob in code]
        self.paths = Paths(paths)

    def locate(self, cache: Cache | None, symbols: set[str]) -> dict[str, Symbol]:
        """Return where the code has each of the symbols. Those that it lacks are left out."""
        if not symbols:
            return {}
        found: defaultdict[str, Symbol] = defaultdict(Symbol)
        by_checksum = {checksum(name): name for name in symbols}
        wanted = set(by_checksum)
        for path, file in zip(self._code, words_of(cache, self.checkout, self.blobs), strict=True):
            for each in wanted.intersection(file.used):
                symbol = found[by_checksum[each]]
                symbol.users = [*symbol.users, path][:2]
                if each in file.defined:
                    symbol.definers.append(path)
                if len(symbol.definers) == 2:
                    wanted.remove(each)
        for path in self._code:  # A module is named by its file, and not in it.
            name = module_name(path)
            if name in symbols and not found[name].definers:
                found[name].definers.append(path)
        return dict(found)


def can_anchor(name: str, symbol: Symbol) -> bool:
    """Return whether the name means this code. One that could be prose must be defined there."""
    return bool(symbol.definers) or is_distinctive(name)


# Learn from the log when paths and symbols went, and what renamed paths became.


PATH_COMMITS = 10_000
SYMBOL_COMMITS = 2_000
"""How far back each search goes. Finding a symbol takes the whole diff of each commit."""

_SIMILARITY = "-M40%"
"""A file is often reworked as it is renamed, and git's own 50% then sees a deletion."""
_MAX_LINE_BYTES = 10_000
_MAX_REMOVED_LINES = 20_000
_FORMAT = "--format=%x01%H %at %ct"


class Removal(NamedTuple):
    commit: str
    authored: int
    committed: int
    """Both in seconds since 1970."""
    path: str
    """The path that went, or the file that lost the symbol."""
    renamed_to: str = ""


def removed_paths(checkout: Checkout, head: str, since: int = 0) -> dict[str, Removal]:
    """Return the latest deletion or rename of each file, and of the folders above it."""
    similarity = "-M100%" if git.is_partial(checkout) else _SIMILARITY
    log = (*git.LOG, _FORMAT, "--name-status", "-z", "--diff-filter=DR", similarity)
    fields = git.log_fields(checkout, *log, *_span(checkout, head, PATH_COMMITS, since))
    removals: dict[str, Removal] = {}
    header = ""
    for status in fields:
        if status.startswith("\x01"):
            header = status
            continue
        old = next(fields, "")
        new = next(fields, "") if status.strip().startswith("R") else ""
        while old and old not in removals:
            removals[old] = _removal(header, old, new)
            # A folder was renamed with its file only if the file kept its name.
            (old, old_name), (new, new_name) = posixpath.split(old), posixpath.split(new)
            new = new if old_name == new_name else ""
    return removals


def removed_symbols(
    checkout: Checkout, head: str, symbols: Collection[str], since: int
) -> dict[str, Removal]:
    """Return the latest commit since that time to remove each symbol from the code."""
    wanted = {symbol.encode() for symbol in symbols}
    removals: dict[str, Removal] = {}
    if not wanted or git.is_partial(checkout):
        return removals
    for header, path, code in _removed_code(checkout, head, since):
        used = used_words(code) & wanted
        defined = defined_words(code) if used else set()
        for each in used:
            name = each.decode()
            if each in defined:
                removal = removals.get(name) or _removal(header, path)
                removals[name] = removal._replace(path=path)
                wanted.remove(each)
            elif is_distinctive(name):
                removals.setdefault(name, _removal(header, ""))
    return removals


def _removed_code(checkout: Checkout, head: str, since: int) -> Iterator[tuple[str, str, bytes]]:
    """Yield a commit's header, a file of code and the lines that it lost, newest commit first."""
    log = (*git.LOG, _FORMAT)
    patch = ("-U0", "--no-prefix", "--no-ext-diff", "--no-textconv", "-M", "--diff-filter=a")
    header = path = ""
    lines: list[bytes] = []
    span = _span(checkout, head, SYMBOL_COMMITS, since)
    with git.stream_from(checkout, *log, *patch, *span) as output:
        while line := output.readline(_MAX_LINE_BYTES):
            if line.startswith((b"\x01", b"diff --git ")):
                if lines and is_code(path):
                    yield header, path, b"".join(lines)
                path, lines = "", []
                header = line.decode(errors="replace") if line[0] == 1 else header
            elif not path and line.startswith(b"--- "):
                path = line[4:].decode(errors="replace").strip()
            elif line.startswith(b"-") and len(lines) < _MAX_REMOVED_LINES:
                lines.append(line[1:])
    if lines and is_code(path):
        yield header, path, b"".join(lines)


def _span(checkout: Checkout, head: str, count: int, since: int) -> list[str]:
    """Return the range of the last commits. `--max-count` would count only those that match."""
    oldest = git.ask(checkout, "rev-list", f"--skip={count}", "--max-count=1", head, "--")
    return [f"--max-age={max(since, 1)}", head, *([f"^{oldest}"] if oldest else []), "--"]


def _removal(header: str, path: str, renamed_to: str = "") -> Removal:
    commit, authored, committed = header[1:].split()
    return Removal(commit, int(authored or 0), int(committed or 0), path, renamed_to)
