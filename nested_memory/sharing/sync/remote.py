"""Read and write the remote's files through a bare repository beside the database.

A commit only adds files with new names, on top of what was just fetched, so nothing is ever merged.
"""

import shutil
from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

from nested_memory import git
from nested_memory.errors import NestedMemoryError
from nested_memory.git import GitError
from nested_memory.model import new_id
from nested_memory.store.sync import File

BRANCH = "nested-memory"
FOLDER = "changes"

CONTACT_TIMEOUT = 20.0
TRANSFER_TIMEOUT = 300.0

_REF = f"refs/heads/{BRANCH}"
_DRAFT = "refs/draft"
_DIFF = ("diff-tree", "-r", "-z", "--no-renames", "--ignore-submodules")
_CONFIG = {"gc.autoDetach": "false", "core.logAllRefUpdates": "false"}


class PushRefused(NestedMemoryError):
    """The remote can be reached, and will not take the commit."""


class Difference(NamedTuple):
    files: list[File]
    complete: bool
    """Whether these are all of the remote's files, since it no longer has what it had."""


class Remote:
    def __init__(self, url: str, folder: Path) -> None:
        self.url = url
        self._folder = folder

    def head(self) -> str | None:
        """Ask the remote for the branch's commit. None means that nobody has pushed yet."""
        self._prepare()
        try:
            listed = self._git("ls-remote", "--", self.url, _REF, timeout=CONTACT_TIMEOUT)
        except GitError as error:
            raise NestedMemoryError(
                f"Cannot reach {self.url}. Check the network, and that git can read it without "
                f"asking for a password. {error}"
            ) from error
        return listed.split()[0] if listed else None

    def fetch(self) -> str | None:
        """Bring the local copy up to date, and return its commit."""
        head = self.head()
        if head is None or self._tip() == head:
            return head
        try:
            self._git("fetch", "--quiet", "--no-tags", "--", self.url, f"+{_REF}:{_REF}")
        except GitError as error:
            self.discard()  # The remote answers, so the fault may be in the copy.
            raise NestedMemoryError(f"Cannot fetch from {self.url}. {error}") from error
        return self._tip()

    def since(self, old: str | None, new: str | None) -> Difference:
        """List the files added between two commits, or all of them if any other change was made."""
        if old and old == new:
            return Difference([], complete=False)
        if new is None:
            return Difference([], complete=True)
        if old:
            with suppress(GitError):  # The old commit may be gone after a purge.
                changes = _changes(self._git(*_DIFF, old, new, "--", FOLDER))
                if all(status == "A" for status, _ in changes):
                    return Difference([file for _, file in changes], complete=False)
        empty_tree = self._local("mktree")
        changes = _changes(self._local(*_DIFF, empty_tree, new, "--", FOLDER))
        return Difference([file for _, file in changes], complete=True)

    def read(self, file: File, limit: int) -> str | None:
        """Return a file's content, or None if it has more than `limit` bytes."""
        too_large = int(self._local("cat-file", "-s", file.blob)) > limit
        return None if too_large else self._local("cat-file", "blob", file.blob)

    def commit(self, parent: str | None, files: Iterable[bytes], now: datetime) -> str:
        """Make a local commit that adds these files to `parent`, and return its id."""
        prefix = f"{FOLDER}/{now.astimezone(UTC):%Y-%m/%d/%H%M%S}-{new_id()}"
        committer = f"nested-memory <nested-memory@localhost> {int(now.timestamp())} +0000"
        header = f"commit {_DRAFT}\nmark :1\ncommitter {committer}\ndata 5\nSync\n"
        script = [(header + (f"from {parent}\n" if parent else "")).encode()]
        for number, data in enumerate(files):
            path = f"{prefix}-{number:04}.jsonl".encode()
            script.append(b"M 644 inline %b\ndata %d\n%b\n" % (path, len(data), data))
        script.append(b"\nget-mark :1\ndone\n")
        return self._local("fast-import", "--quiet", "--force", "--done", stdin=b"".join(script))

    def push(self, commit: str, expected: str | None) -> bool:
        """Move the branch from `expected` to `commit`. Return False if it has moved meanwhile."""
        lease = f"--force-with-lease={_REF}:{expected or ''}"
        try:
            self._git("push", "--quiet", "--no-verify", lease, "--", self.url, f"{commit}:{_REF}")
        except GitError as error:
            if self.head() != expected:
                return False
            raise PushRefused(f"{self.url} refused the push. {error}") from error
        self._local("update-ref", _REF, commit)
        return True

    def prune(self) -> None:
        """Delete from the local copy what the branch no longer holds."""
        self._local("update-ref", "-d", _DRAFT)
        self._local("gc", "--quiet", "--prune=now")

    def prune_remote(self) -> None:
        """Do the same in a remote that is a bare repository on this machine."""
        path = Path(self.url.removeprefix("file://"))
        if path.is_absolute() and (path / "objects").is_dir():
            with suppress(GitError):
                git.run(path, "--git-dir=.", "gc", "--quiet", "--prune=now", config=_CONFIG)

    def discard(self) -> None:
        """Delete the local copy. The next fetch makes another."""
        shutil.rmtree(self._folder, ignore_errors=True)

    def _prepare(self) -> None:
        """Create the local copy, or clear what a killed git left in it."""
        self._folder.mkdir(mode=0o700, exist_ok=True)
        for lock in (*self._folder.glob("*.lock"), *self._folder.glob("refs/**/*.lock")):
            lock.unlink(missing_ok=True)
        self._local("init", "--quiet", "--bare", "--template=")

    def _tip(self) -> str | None:
        with suppress(GitError):
            return self._git("rev-parse", "--verify", f"{_REF}^{{commit}}")
        return None

    def _local(self, *arguments: str, stdin: bytes = b"") -> str:
        """Run a command that fails only if the local copy is damaged."""
        try:
            return self._git(*arguments, stdin=stdin)
        except GitError:
            self.discard()
            raise

    def _git(self, *arguments: str, stdin: bytes = b"", timeout: float = TRANSFER_TIMEOUT) -> str:
        # Without --git-dir, git would take a repository above a damaged copy for the one we mean.
        return git.run(
            self._folder, "--git-dir=.", *arguments, stdin=stdin, config=_CONFIG, timeout=timeout
        )


def _changes(diff: str) -> list[tuple[str, File]]:
    """Parse the output of `git diff-tree -z` into each file and the letter for its change."""
    parts = diff.split("\0")[:-1]
    entries = zip(map(str.split, parts[::2]), parts[1::2], strict=True)
    return [(status, File(path, blob)) for (*_, blob, status), path in entries]
