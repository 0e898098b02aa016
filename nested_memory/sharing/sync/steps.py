"""Run a sync job a step at a time: fetch, merge each file, settle, and push.

Each step commits with the note of what it did, and merging a line twice changes nothing. So a
worker may be killed anywhere.
"""

import json
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from itertools import chain
from typing import Literal

from nested_memory.context import Context
from nested_memory.errors import NestedMemoryError
from nested_memory.job import Job, JobResult
from nested_memory.memories import forgetting
from nested_memory.sharing.sync import incoming, joining, outgoing, policy, records, settling
from nested_memory.sharing.sync.remote import BRANCH, PushRefused, Remote
from nested_memory.store import jobs, meta, scrubbing, tombstones, warnings
from nested_memory.store import sync as sync_store
from nested_memory.store.sync import File
from nested_memory.text.display import counted, one_line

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
    return "forgotten" in job.result.get("synced", {}) and not scrubbing.is_quick(ctx.db)


class _Sync:
    def __init__(self, ctx: Context, job: Job, url: str, has_model: bool) -> None:
        self._ctx, self._db, self._job = ctx, ctx.db, job
        self._claims = has_model
        self._remote = Remote(url, joining.folder(ctx.db.path))
        self._result: JobResult = {**job.result}
        self._counts = Counter(job.result.get("synced", {}))
        # With another remote or other settings, what was sent before says nothing.
        self._setup = [url, ctx.settings.sync_exchanges, sorted(ctx.settings.sync_exclude)]
        cursor = json.loads(meta.get(ctx.db, sync_store.CURSOR) or "{}")
        self._is_known = cursor.get("setup") == self._setup
        self._commit: str | None = cursor["commit"] if self._is_known else None

    def step(self) -> bool:
        if not (self._result.get("fetched") and self._is_known):
            self._fetch()
        elif outgoing.record_batch(self._ctx, claims=self._claims):
            self._save_progress()
        elif file := sync_store.next_file(self._db):
            self._merge(file)
        elif not self._settle():
            if scrubbing.is_quick(self._db):
                forgetting.finish(self._db)
            if self._push():
                self._finish()
                return False
        return True

    def _fetch(self) -> None:
        if self._counts["fetches"] >= MAX_FETCHES:
            raise NestedMemoryError(f"Other machines pushed first, {MAX_FETCHES} times in a row.")
        policy.note_start(self._ctx)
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
            batch = sync_store.take_unsettled(self._db, outgoing.BATCH)
            self._counts["conflicts"] += sum(settling.settle(self._ctx, each) for each in batch)
        return bool(batch)

    @contextmanager
    def _merging(self) -> Iterator[None]:
        """Open a transaction that tells the user's own changes from those that the merge makes."""
        with self._db.transaction():
            outgoing.record_all(self._ctx, claims=self._claims)
            yield
            outgoing.record_all(self._ctx, claims=self._claims, timed=False)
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
            warnings.put(self._db, joining.UNPURGED, message)
            raise NestedMemoryError(message) from error

    def _must_purge(self) -> bool:
        """Tell whether to rewrite the history. After a refusal, only a request does."""
        refused = self._job.automatic and joining.UNPURGED in warnings.by_key(self._db, None)
        return bool(self._job.args.get("purge") or (tombstones.in_remote(self._db) and not refused))

    def _send(self, *, purge: bool) -> bool:
        """Push a commit: with `purge`, one of all that may travel, in place of the history."""
        if purge:
            self._refuse_newer_format()
        erased = tombstones.in_remote(self._db) if purge else []
        outbox = outgoing.Outbox(self._ctx, everything=purge)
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
                warnings.clear(self._db, joining.UNPURGED)
                self._result["hint"] = _AFTER_PURGE
            self._save_progress()
        if purge:
            self._remote.prune()
            self._remote.prune_remote()
        return True

    def _finish(self) -> None:
        self._refuse_newer_format()
        with self._db.transaction():
            warnings.clear(self._db, joining.UNREADABLE_FILES)
            if problems := sync_store.problems(self._db):
                path, problem = next(iter(problems.items()))
                self._result["hint"] = (
                    f"Sync could not read all of {counted(len(problems), 'file')} in the remote: "
                    f"{one_line(path, 100)} is {problem}. The machine that wrote it sends its "
                    "memories again at its next sync. Then `nmem sync --purge` removes the file."
                )
                warnings.put(self._db, joining.UNREADABLE_FILES, self._result["hint"])
            policy.note_success(self._ctx)
            self._save_progress()

    def _refuse_newer_format(self) -> None:
        if "newer" in sync_store.problems(self._db).values():
            raise NestedMemoryError(
                "Another machine writes a newer sync format than this release reads. Its changes "
                "wait in the remote. Upgrade nested-memory here."
            )

    def _move_cursor(self, commit: str | None) -> None:
        meta.put(self._db, sync_store.CURSOR, json.dumps({"setup": self._setup, "commit": commit}))

    def _save_progress(self) -> None:
        done = self._job.done + 1
        self._result["synced"] = dict(+self._counts)
        total = done + sync_store.files_waiting(self._db)
        jobs.advance(self._db, self._job.id, done=done, total=total, result=self._result)
