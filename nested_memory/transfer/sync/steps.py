"""Run a sync job, which reaches the remote through a bare repository beside the database.

A commit only adds files with new names, on top of what was just fetched, so git never merges.
"""

import json
import os
import shutil
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime, timedelta
from itertools import chain
from pathlib import Path
from typing import Literal, NamedTuple

from nested_memory.context import Context
from nested_memory.errors import NestedMemoryError
from nested_memory.memories import forgetting
from nested_memory.model import new_id
from nested_memory.repository import git
from nested_memory.repository.git import GitError
from nested_memory.store import connection, jobs, review, tombstones
from nested_memory.store import sync as sync_store
from nested_memory.store.jobs import Job, JobResult
from nested_memory.store.sync import File
from nested_memory.text.display import counted, one_line
from nested_memory.transfer import sync
from nested_memory.transfer.sync import incoming, records

BRANCH = "nested-memory"
FOLDER = "changes"

CONTACT_TIMEOUT = 20.0
TRANSFER_TIMEOUT = 300.0

_REF = f"refs/heads/{BRANCH}"
_DRAFT = "refs/draft"
_DIFF = ("diff-tree", "-r", "-z", "--no-renames", "--ignore-submodules")
_CONFIG = {
    **dict.fromkeys(("gc.autoDetach", "core.logAllRefUpdates", "push.gpgSign"), "false"),
    "core.hooksPath": os.devnull,
    "init.defaultObjectFormat": "sha1",
    "init.defaultRefFormat": "files",
    "push.pushOption": "",
}
"""The user's settings are for their own repositories. Only how to reach the remote carries over."""
_HASHES = {40: "sha1", 64: "sha256"}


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
        if len(head) != len(self._local("mktree")):
            self._start_over(_HASHES[len(head)])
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
            if "hash algorithm" in str(error):  # An empty remote shows it no sooner.
                self._start_over("sha256" if _HASHES[len(commit)] == "sha1" else "sha1")
                return False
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

    def _start_over(self, algorithm: str) -> None:
        self.discard()
        self._folder.mkdir(mode=0o700, exist_ok=True)
        self._local("init", "--quiet", "--bare", "--template=", f"--object-format={algorithm}")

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


# Run a sync job a step at a time: fetch, merge each file, settle, and push.
#
# Each step commits with the note of what it did, and merging a line twice changes nothing. So a
# worker may be killed anywhere.


MAX_FILE_BYTES = 16_000_000
MAX_FETCHES = 5
"""A push loses to another machine's at most this often in one job."""

CLAIM_DAYS = {1: 7, 2: 21, 3: 70}
"""How long another machine may take to distill each layer: more than two of its scheduled runs."""

_AFTER_PURGE = (
    "The remote's history was rewritten. A git host may keep the old commits for a while, and each "
    "other machine keeps them until its next sync. If a secret was pushed, change the secret."
)

Problem = Literal["damaged", "oversized", "newer"]


def step(ctx: Context, job: Job, *, has_model: bool) -> bool:
    """Do the next part of a sync, and return True while more remains."""
    url = sync_store.remote(ctx.db)
    return _Sync(ctx, job, url, has_model).step() if url else False


def leaves_scrub(ctx: Context, job: Job) -> bool:
    """Return whether the job has deleted memories from a file too large for it to rewrite."""
    return "forgotten" in job.result.get("synced", {}) and not connection.is_quick_to_scrub(ctx.db)


class _Sync:
    def __init__(self, ctx: Context, job: Job, url: str, has_model: bool) -> None:
        self._ctx, self._db, self._job = ctx, ctx.db, job
        self._claims = has_model
        self._remote = Remote(url, sync.copy_folder(ctx.db.path))
        self._result: JobResult = {**job.result}
        self._counts = Counter(job.result.get("synced", {}))
        # With another remote or other settings, what was sent before says nothing.
        self._setup = [url, ctx.settings.sync_exchanges, sorted(ctx.settings.sync_exclude)]
        cursor = json.loads(connection.get_meta(ctx.db, sync_store.CURSOR) or "{}")
        self._is_known = cursor.get("setup") == self._setup
        self._commit: str | None = cursor["commit"] if self._is_known else None

    def step(self) -> bool:
        if not (self._result.get("fetched") and self._is_known):
            self._fetch()
        elif records.record_batch(self._ctx, claims=self._claims):
            self._save_progress()
        elif file := sync_store.next_file(self._db):
            self._merge(file)
        elif not self._settle():
            if connection.is_quick_to_scrub(self._db):
                forgetting.finish(self._db)
            if self._push():
                self._finish()
                return False
        return True

    def _fetch(self) -> None:
        if self._counts["fetches"] >= MAX_FETCHES:
            raise NestedMemoryError(f"Other machines pushed first, {MAX_FETCHES} times in a row.")
        sync.note_start(self._ctx)
        for layer, days in CLAIM_DAYS.items():
            sync_store.release_claims(self._db, layer, self._ctx.now() - timedelta(days=days))
        try:
            head = self._remote.fetch()
        except NestedMemoryError:
            if tombstones.in_remote(self._db):  # The local copy need not wait for the network.
                self._remote.discard()
            raise
        difference = self._remote.since(self._commit, head)
        if difference.complete and self._commit:  # Another machine may have purged the remote.
            self._remote.prune()
        with self._db.transaction():
            if difference.complete:
                sync_store.start_over(self._db)
            sync_store.queue_files(self._db, difference.files)
            self._move_cursor(head)
            self._result["fetched"] = True
            self._counts["fetches"] += 1
            self._save_progress()

    def _merge(self, file: File) -> None:
        data = self._remote.read(file, MAX_FILE_BYTES)
        contents = records.parse(data or "")
        with self._merging():
            self._counts += incoming.apply(self._ctx, contents)
            problem: Problem | None = "damaged" if contents.damaged else None
            problem = "oversized" if data is None else "newer" if contents.newer else problem
            sync_store.finish_file(self._db, file.path, problem)

    def _settle(self) -> bool:
        """Settle a batch of merged memories, and return False if there were none."""
        with self._merging():
            batch = sync_store.take_unsettled(self._db, records.BATCH)
            self._counts["conflicts"] += sum(incoming.settle(self._ctx, each) for each in batch)
        return bool(batch)

    @contextmanager
    def _merging(self) -> Iterator[None]:
        """Open a transaction that tells the user's own changes from those that the merge makes."""
        with self._db.transaction():
            records.record_all(self._ctx, claims=self._claims)
            yield
            records.record_all(self._ctx, claims=self._claims, timed=False)
            self._save_progress()

    def _push(self) -> bool:
        """Send what the remote lacks. Return False if another machine pushed first."""
        if not self._must_purge():
            return self._send(purge=False)
        try:
            return self._send(purge=True)
        except PushRefused as error:
            self._send(purge=False)  # The other machines can still learn of it.
            message = (
                "Forgotten text is still in the sync remote's history. Allow force pushes to its "
                f"branch {BRANCH}, then run `nmem sync`. {error}"
            )
            review.warn(self._db, sync.UNPURGED, message)
            raise NestedMemoryError(message) from error

    def _must_purge(self) -> bool:
        """Tell whether to rewrite the history. After a refusal, only a request does."""
        refused = self._job.automatic and sync.UNPURGED in review.warnings_by_key(self._db, None)
        return bool(self._job.args.get("purge") or (tombstones.in_remote(self._db) and not refused))

    def _send(self, *, purge: bool) -> bool:
        """Push a commit: with `purge`, one of all that may travel, in place of the history."""
        if purge:
            self._refuse_newer_format()
        erased = tombstones.in_remote(self._db) if purge else []
        outbox = records.Outbox(self._ctx, everything=purge)
        files = outbox.files()
        head = self._commit
        if (first := next(files, None)) or (purge and head):
            parent = None if purge else head
            head = self._remote.commit(parent, chain(filter(None, [first]), files), self._ctx.now())
            if not self._remote.push(head, expected=self._commit):
                self._result["fetched"] = False
                self._save_progress()
                return False
        with self._db.transaction():
            sync_store.mark_records_sent(self._db)
            sync_store.mark_tombstones_sent(self._db, outbox.forgotten)
            tombstones.set_in_remote(self._db, erased, held=False)
            self._move_cursor(head)
            self._counts.update(sent=outbox.records, tombstones=len(outbox.forgotten))
            if purge:
                sync_store.empty_inbox(self._db)
                review.clear_warning(self._db, sync.UNPURGED)
                self._result["hint"] = _AFTER_PURGE
            self._save_progress()
        if purge:
            self._remote.prune()
            self._remote.prune_remote()
        return True

    def _finish(self) -> None:
        self._refuse_newer_format()
        with self._db.transaction():
            review.clear_warning(self._db, sync.UNREADABLE_FILES)
            if problems := sync_store.problems(self._db):
                path, problem = next(iter(problems.items()))
                self._result["hint"] = (
                    f"Sync could not read all of {counted(len(problems), 'file')} in the remote: "
                    f"{one_line(path, 100)} is {problem}. The machine that wrote it sends its "
                    "memories again at its next sync. Then `nmem sync --purge` removes the file."
                )
                review.warn(self._db, sync.UNREADABLE_FILES, self._result["hint"])
            sync.note_success(self._ctx)
            self._save_progress()

    def _refuse_newer_format(self) -> None:
        if "newer" in sync_store.problems(self._db).values():
            raise NestedMemoryError(
                "Another machine writes a newer sync format than this release reads. Its changes "
                "wait in the remote. Upgrade nested-memory here."
            )

    def _move_cursor(self, commit: str | None) -> None:
        connection.put_meta(
            self._db, sync_store.CURSOR, json.dumps({"setup": self._setup, "commit": commit})
        )

    def _save_progress(self) -> None:
        done = self._job.done + 1
        self._result["synced"] = dict(+self._counts)
        total = done + sync_store.files_waiting(self._db)
        jobs.advance(self._db, self._job.id, done=done, total=total, result=self._result)
