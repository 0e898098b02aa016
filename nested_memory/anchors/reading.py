"""Run git's read-only commands on a checkout, offline and in bounded memory."""

from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager
from typing import IO

from nested_memory import git
from nested_memory.checkout import Checkout

LOG = ("log", "--no-merges", "--no-show-signature", "--no-color", "--ignore-missing")

_CONFIG = {
    "protocol.allow": "never",  # A partial clone would fetch each blob that it lacks.
    "core.packedGitLimit": "6m",
    "core.packedGitWindowSize": "1m",
    "core.deltaBaseCacheLimit": "4m",
    "core.quotePath": "false",
}
_TIMEOUT = 600.0


def ask(checkout: Checkout, *arguments: str, given: Iterable[str] = ()) -> str:
    """Return git's output. `given` is its input, one item to a line."""
    return git.run(checkout.root, *arguments, stdin=_lines(given), config=_CONFIG)


def stream(
    checkout: Checkout, *arguments: str, given: Iterable[str] = ()
) -> AbstractContextManager[IO[bytes]]:
    return git.stream(
        checkout.root, *arguments, stdin=_lines(given), config=_CONFIG, timeout=_TIMEOUT
    )


def fields(checkout: Checkout, *arguments: str) -> Iterator[str]:
    """Yield the NUL-terminated fields of git's output."""
    with stream(checkout, *arguments) as output:
        rest = b""
        while chunk := output.read(65_536):
            *whole, rest = (rest + chunk).split(b"\0")
            yield from (each.decode(errors="replace") for each in whole)


def head(checkout: Checkout) -> str:
    """Return HEAD's commit, which is empty before the first one."""
    return ask(checkout, "rev-list", "--max-count=1", "--ignore-missing", "HEAD", "--")


def existing(checkout: Checkout, commits: Iterable[str]) -> set[str]:
    """Return those of the commits that this repository has."""
    arguments = ("rev-list", "--no-walk", "--ignore-missing", "--stdin")
    return set(ask(checkout, *arguments, given=commits).split())


def unreachable(checkout: Checkout, commits: Iterable[str], tip: str) -> set[str]:
    """Return those of the commits that are not in the history of `tip`, or of `--branches`."""
    wanted = set(commits)
    arguments = ("rev-list", "--ignore-missing", "--stdin", "--not", tip, "--")
    outside = ask(checkout, *arguments, given=wanted).split()
    return (wanted - existing(checkout, wanted)) | wanted.intersection(outside)


def is_file(mode: str) -> bool:
    """Return whether a tree's entry is a file, and not a folder, a link or a submodule."""
    return mode.startswith("100")


def _lines(items: Iterable[str]) -> bytes:
    return "".join(f"{item}\n" for item in items).encode()
