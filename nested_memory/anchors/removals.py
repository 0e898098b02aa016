"""Learn from the log when paths and symbols went, and what renamed paths became."""

import posixpath
from collections.abc import Collection, Iterator
from typing import NamedTuple

from nested_memory.anchors import names, reading, source
from nested_memory.checkout import Checkout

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


def of_paths(checkout: Checkout, head: str, since: int = 0) -> dict[str, Removal]:
    """Return the latest deletion or rename of each file, and of the folders above it."""
    similarity = "-M100%" if _is_partial(checkout) else _SIMILARITY
    log = (*reading.LOG, _FORMAT, "--name-status", "-z", "--diff-filter=DR", similarity)
    fields = reading.fields(checkout, *log, *_span(checkout, head, PATH_COMMITS, since))
    removals: dict[str, Removal] = {}
    header = ""
    for field in fields:
        if field.startswith("\x01"):
            header = field
            continue
        old = next(fields, "")
        new = next(fields, "") if field.strip().startswith("R") else ""
        while old and old not in removals:
            removals[old] = _removal(header, old, new)
            # A folder was renamed with its file only if the file kept its name.
            (old, old_name), (new, new_name) = posixpath.split(old), posixpath.split(new)
            new = new if old_name == new_name else ""
    return removals


def of_symbols(
    checkout: Checkout, head: str, symbols: Collection[str], since: int
) -> dict[str, Removal]:
    """Return the latest commit since that time to remove each symbol from the code."""
    wanted = {symbol.encode() for symbol in symbols}
    removals: dict[str, Removal] = {}
    if not wanted or _is_partial(checkout):
        return removals
    for header, path, code in _removed_code(checkout, head, since):
        used = source.used(code) & wanted
        defined = source.defined(code) if used else set()
        for each in used:
            name = each.decode()
            if each in defined:
                removal = removals.get(name) or _removal(header, path)
                removals[name] = removal._replace(path=path)
                wanted.remove(each)
            elif names.is_distinctive(name):
                removals.setdefault(name, _removal(header, ""))
    return removals


def _removed_code(checkout: Checkout, head: str, since: int) -> Iterator[tuple[str, str, bytes]]:
    """Yield a commit's header, a file of code and the lines that it lost, newest commit first."""
    log = (*reading.LOG, _FORMAT)
    patch = ("-U0", "--no-prefix", "--no-ext-diff", "--no-textconv", "-M", "--diff-filter=a")
    header = path = ""
    lines: list[bytes] = []
    span = _span(checkout, head, SYMBOL_COMMITS, since)
    with reading.stream(checkout, *log, *patch, *span) as output:
        while line := output.readline(_MAX_LINE_BYTES):
            if line.startswith((b"\x01", b"diff --git ")):
                if lines and source.is_code(path):
                    yield header, path, b"".join(lines)
                path, lines = "", []
                header = line.decode(errors="replace") if line[0] == 1 else header
            elif not path and line.startswith(b"--- "):
                path = line[4:].decode(errors="replace").strip()
            elif line.startswith(b"-") and len(lines) < _MAX_REMOVED_LINES:
                lines.append(line[1:])
    if lines and source.is_code(path):
        yield header, path, b"".join(lines)


def _span(checkout: Checkout, head: str, count: int, since: int) -> list[str]:
    """Return the range of the last commits. `--max-count` would count only those that match."""
    oldest = reading.ask(checkout, "rev-list", f"--skip={count}", "--max-count=1", head, "--")
    return [f"--max-age={max(since, 1)}", head, *([f"^{oldest}"] if oldest else []), "--"]


def _is_partial(checkout: Checkout) -> bool:
    """Return whether the clone lacks the contents of old files."""
    return any((checkout.common / "objects" / "pack").glob("*.promisor"))


def _removal(header: str, path: str, renamed_to: str = "") -> Removal:
    commit, authored, committed = header[1:].split()
    return Removal(commit, int(authored or 0), int(committed or 0), path, renamed_to)
