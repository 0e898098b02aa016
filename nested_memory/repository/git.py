"""Run git with a timeout, with no prompts, and on the named repository only."""

import os
import re
import shutil
import signal
import subprocess
import tempfile
import threading
from collections.abc import Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from datetime import datetime
from pathlib import Path
from typing import IO

from nested_memory.errors import NestedMemoryError
from nested_memory.repository.checkout import Checkout

TIMEOUT = 120.0

_NO_PROMPTS = {
    "GIT_TERMINAL_PROMPT": "0",
    "GIT_ASKPASS": "",
    "SSH_ASKPASS_REQUIRE": "never",
    "GCM_INTERACTIVE": "never",
    "GIT_EDITOR": "true",
    "GIT_OPTIONAL_LOCKS": "0",
    "LC_ALL": "C",
}
_OTHER_REPOSITORY = {
    "GIT_ALTERNATE_OBJECT_DIRECTORIES",
    "GIT_COMMON_DIR",
    "GIT_DEFAULT_HASH",
    "GIT_DEFAULT_REF_FORMAT",
    "GIT_DIR",
    "GIT_INDEX_FILE",
    "GIT_OBJECT_DIRECTORY",
    "GIT_PREFIX",
    "GIT_WORK_TREE",
}
"""A process started from a git hook inherits these, and they would override the folder."""


class GitError(NestedMemoryError):
    """git is missing, took too long, or failed."""

    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(message)
        self.status = status
        """git's exit status. None if it did not run to its end."""


def run(
    folder: Path,
    *arguments: str,
    stdin: bytes = b"",
    config: Mapping[str, str] | None = None,
    timeout: float = TIMEOUT,
) -> str:
    """Run git in the folder and return its output, without the final line break."""
    with stream(folder, *arguments, stdin=stdin, config=config, timeout=timeout) as output:
        return output.read().decode(errors="replace").removesuffix("\n")


@contextmanager
def stream(
    folder: Path,
    *arguments: str,
    stdin: bytes = b"",
    config: Mapping[str, str] | None = None,
    timeout: float = TIMEOUT,
) -> Iterator[IO[bytes]]:
    """Run git in the folder and yield its output, which the caller must read to the end."""
    name = next(each for each in arguments if not each.startswith("-"))
    options = [f"{key}={value}" for key, value in (config or {}).items()]
    command = [_program(), "-C", str(folder), *(part for each in options for part in ("-c", each))]
    inherited = {key: value for key, value in os.environ.items() if key not in _OTHER_REPOSITORY}
    with tempfile.TemporaryFile() as given, tempfile.TemporaryFile() as stderr:
        given.write(stdin)
        given.seek(0)
        with (
            subprocess.Popen(
                [*command, *arguments],
                stdin=given,
                stdout=subprocess.PIPE,
                stderr=stderr,
                env=inherited | _NO_PROMPTS,
                start_new_session=True,  # With no terminal, ssh cannot ask for a passphrase.
            ) as process,
            _deadline(process, timeout) as expired,
        ):
            assert process.stdout
            yield process.stdout
            status = process.wait()
        if status and expired.is_set():
            raise GitError(f"git {name} did not finish in {timeout:g} seconds.")
        if status:
            stderr.seek(0)
            said = " ".join(stderr.read(1_000).decode(errors="replace").split())
            raise GitError(f"git {name} failed: {said or f'status {status}'}", status)


def _program() -> str:
    program = shutil.which("git")
    if program is None:
        raise GitError("git is not installed, or is not on PATH. Install it and try again.")
    return program


@contextmanager
def _deadline(process: subprocess.Popen[bytes], timeout: float) -> Iterator[threading.Event]:
    """Kill the process when the time is up, or when the block ends before it does."""
    expired = threading.Event()

    def expire() -> None:
        expired.set()
        _kill(process)

    timer = threading.Timer(timeout, expire)
    timer.daemon = True
    timer.start()
    try:
        yield expired
    finally:
        timer.cancel()
        _kill(process)


def _kill(process: subprocess.Popen[bytes]) -> None:
    """Kill git with its children, such as ssh, which would keep the pipe open."""
    if process.returncode is None:
        with suppress(OSError):
            if hasattr(os, "killpg"):
                os.killpg(process.pid, signal.SIGKILL)
            process.kill()


# Run git's read-only commands on a checkout, offline and in bounded memory.


LOG = ("log", "--no-merges", "--no-show-signature", "--no-color", "--ignore-missing")

_READ_CONFIG = {
    "protocol.allow": "never",  # A partial clone would fetch each blob that it lacks.
    "core.packedGitLimit": "6m",
    "core.packedGitWindowSize": "1m",
    "core.deltaBaseCacheLimit": "4m",
    "core.quotePath": "false",
}
_SQUASH_COMMITS = 200
"""How many commits after a branch's fork are compared with it to find a squash or a rebase."""


_READ_TIMEOUT = 600.0


def ask(checkout: Checkout, *arguments: str, given: Iterable[str] = ()) -> str:
    """Return git's output. `given` is its input, one item to a line."""
    return run(checkout.root, *arguments, stdin=_lines(given), config=_READ_CONFIG)


def stream_from(
    checkout: Checkout, *arguments: str, given: Iterable[str] = ()
) -> AbstractContextManager[IO[bytes]]:
    return stream(
        checkout.root, *arguments, stdin=_lines(given), config=_READ_CONFIG, timeout=_READ_TIMEOUT
    )


def fields(checkout: Checkout, *arguments: str) -> Iterator[str]:
    """Yield the NUL-terminated fields of git's output."""
    with stream_from(checkout, *arguments) as output:
        rest = b""
        while chunk := output.read(65_536):
            *whole, rest = (rest + chunk).split(b"\0")
            yield from (each.decode(errors="replace") for each in whole)


def head_commit(checkout: Checkout) -> str:
    """Return HEAD's commit, which is empty before the first one."""
    return ask(checkout, "rev-list", "--max-count=1", "--ignore-missing", "HEAD", "--")


def existing_commits(checkout: Checkout, commits: Iterable[str]) -> set[str]:
    """Return those of the commits that this repository has."""
    arguments = ("rev-list", "--no-walk", "--ignore-missing", "--stdin")
    return set(ask(checkout, *arguments, given=commits).split())


def unreachable(checkout: Checkout, commits: Iterable[str], tip: str) -> set[str]:
    """Return those of the commits that are not in the history of `tip`, or of `--branches`."""
    wanted = set(commits)
    arguments = ("rev-list", "--ignore-missing", "--stdin", "--not", tip, "--")
    outside = ask(checkout, *arguments, given=wanted).split()
    return (wanted - existing_commits(checkout, wanted)) | wanted.intersection(outside)


def changed_between(checkout: Checkout, old: str, new: str) -> list[str]:
    return list(fields(checkout, "diff-tree", "-r", "-z", "--name-only", old, new))


def is_merged(checkout: Checkout, tip: str, head: str) -> bool:
    """Tell whether `head` has the work of a branch, by a merge, a rebase or a squash."""
    with suppress(GitError):  # The tip may be pruned, or share no history with a shallow clone.
        fork = ask(checkout, "merge-base", tip, head)
        return fork == tip or _is_squashed(checkout, fork, tip, head)
    return False


def _is_squashed(checkout: Checkout, fork: str, tip: str, head: str) -> bool:
    """Return whether the branch's change arrived as other commits: as one, or one by one."""
    diff = ("diff-tree", "-r", "--no-renames", "--no-ext-diff", "--no-textconv")
    files = ask(checkout, *diff, "--name-only", fork, tip).splitlines()
    if not files:
        return False
    paths = ["--", *(f":(literal){path}" for path in files[:50])]
    since = ask(checkout, "rev-list", "--reverse", f"{fork}..{head}", *paths).split()
    if not since:
        return False

    def patch_ids(*commits: str) -> set[str]:
        patches = ask(checkout, *diff, "-U0", "--stdin", *paths, given=commits)
        ids = ask(checkout, "patch-id", "--stable", given=[patches])
        return {line.split()[0] for line in ids.splitlines()}

    arrived = patch_ids(*since[:_SQUASH_COMMITS])
    if patch_ids(f"{tip} {fork}") & arrived:
        return True
    own = patch_ids(*ask(checkout, "rev-list", f"{fork}..{tip}").split())
    return bool(own) and own <= arrived


def merged_requests(checkout: Checkout, tips: Iterable[str], since: datetime) -> set[str]:
    """Return the pull requests that were merged since, by the subjects that GitHub gives them."""
    limits = ("--first-parent", f"--max-age={since.timestamp():.0f}", "--max-count=1000")
    with suppress(GitError):
        subjects = ask(checkout, "rev-list", "--format=%s", *limits, *tips)
        found = re.findall(r"(?m)^Merge pull request (#\d+) |\((#\d+)\)$", subjects)
        return set(map("".join, found))
    return set()


def is_partial(checkout: Checkout) -> bool:
    """Tell whether the clone leaves some objects on its remote."""
    return any((checkout.common / "objects" / "pack").glob("*.promisor"))


def held_objects(checkout: Checkout, hashes: Iterable[str]) -> set[str]:
    """Return those of the objects that a clone has. To ask for another would fetch it."""
    if not is_partial(checkout):
        return set(hashes)
    listing = ("cat-file", "--batch-all-objects", "--unordered", "--batch-check=%(objectname)")
    with stream_from(checkout, *listing) as output:
        return set(hashes).intersection([line.decode().strip() for line in output])


def log_fields(checkout: Checkout, *arguments: str) -> Iterator[str]:
    """Yield the fields of a log of changes, as far back as a partial clone has the trees."""
    with suppress(GitError) if is_partial(checkout) else nullcontext():
        yield from fields(checkout, *arguments)


def is_file(mode: str) -> bool:
    """Return whether a tree's entry is a file, and not a folder, a link or a submodule."""
    return mode.startswith("100")


def _lines(items: Iterable[str]) -> bytes:
    return "".join(f"{item}\n" for item in items).encode()
