"""Read commits from the log."""

from collections.abc import Iterator
from datetime import UTC, datetime
from typing import NamedTuple

from nested_memory.anchors import messages, reading
from nested_memory.checkout import Checkout, read_file

MAX_FILES = 100
"""A commit that changes more, such as a reformatting, is about none of them in particular."""

_LAST_SECOND = 253_402_300_799


class Commit(NamedTuple):
    hash: str
    authored: datetime
    author: str
    text: str
    """The message without its trailers."""
    files: tuple[str, ...]


def source_of(commit: str) -> str:
    """Return the `source` of a commit's memory."""
    return f"git:{commit[:12]}"


def read(checkout: Checkout, head: str, after: str, limit: int) -> Iterator[Commit]:
    """Yield the newest commits that `head` has and `after` lacks, oldest first, without merges."""
    log = (*reading.LOG, "--format=%x01%H %at %an%n%B", "--encoding=UTF-8", "--name-status", "-z")
    span = ("--no-renames", "--root", "--date-order", "--reverse", f"--max-count={limit}", head)
    fields = reading.fields(checkout, *log, *span, *([f"^{after}"] if after else []), "--")
    # The first commits of a shallow clone seem to add every file.
    cut_off = set(read_file(checkout.common / "shallow").split())
    header = ""
    changes: list[tuple[str, str]] = []
    for field in fields:
        if field.startswith("\x01"):
            if header:
                yield _commit(header, changes, cut_off)
            header, changes = field[1:], []
        else:
            path = next(fields, "")
            if len(changes) <= MAX_FILES:
                changes.append((field.strip(), path))
    if header:
        yield _commit(header, changes, cut_off)


def _commit(header: str, changes: list[tuple[str, str]], cut_off: set[str]) -> Commit:
    first, _, message = header.partition("\n")
    commit, seconds, author = first.split(" ", 2)
    authored = datetime.fromtimestamp(min(int(seconds or 0), _LAST_SECOND), UTC)
    files = [path for status, path in changes if status != "D"] or [path for _, path in changes]
    if commit in cut_off or len(changes) > MAX_FILES:
        files = []
    return Commit(commit, authored, author, messages.without_trailers(message), tuple(files))
