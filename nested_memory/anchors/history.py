"""Keep the commits that give a reason as memories, once each, whatever git does to them."""

import hashlib
from collections import Counter
from contextlib import suppress
from itertools import islice
from typing import NamedTuple

from nested_memory import validate
from nested_memory.anchors import branches, commits, dropping, messages, reading
from nested_memory.anchors.commits import Commit
from nested_memory.checkout import Checkout
from nested_memory.context import Context
from nested_memory.errors import InvalidInput
from nested_memory.git import GitError
from nested_memory.memories import staleness, superseding, writing
from nested_memory.model import Memory
from nested_memory.store import commits as commit_store
from nested_memory.store import memories as memory_store
from nested_memory.store import tombstones
from nested_memory.store.commits import Kept
from nested_memory.store.connection import Database

MAX_COMMITS = 10_000
"""How many commits are read at once. Older ones are about code that has mostly changed since."""

_BATCH = 200
_RECENT = 200
"""How many of the last commit memories are candidates for having been squashed or amended."""
_IMPORTANCE = 0.4


class Report(NamedTuple):
    read: int = 0
    added: int = 0
    known: int = 0
    """Commits that were kept before, perhaps under another hash, or were forgotten since."""
    reverted: int = 0


def read(ctx: Context, checkout: Checkout, head: str, after: str = "") -> Report:
    """Keep the commits that `head` has and `after` lacks."""
    keeper = _Keeper(ctx, checkout, head)
    log = commits.read(checkout, head, after, MAX_COMMITS)
    while batch := list(islice(log, _BATCH)):
        reverted = {each.hash: _reverted_hashes(checkout, each) for each in batch}
        with ctx.db.transaction():
            for commit in batch:
                keeper.take(commit, reverted[commit.hash])
    return Report(**keeper.counts)


def retire_dropped(ctx: Context, checkout: Checkout, head: str, before: str) -> None:
    """Make history of the commits that a branch lost, with their changes, on its way to `head`."""
    db = ctx.db
    if not reading.existing(checkout, [before]) or not reading.unreachable(
        checkout, [before], head
    ):
        return
    recent = commit_store.latest(db, ctx.project, _RECENT)
    lost = reading.unreachable(checkout, recent, "--branches")
    lost -= reading.unreachable(checkout, lost, before)
    for commit, memory in recent.items():
        if commit in lost and dropping.is_undone(checkout, commit, memory.files, head):
            with db.transaction():
                if memory_store.get(db, memory.id):  # A forget may intervene.
                    _restore_reverted(db, memory)
                    superseding.retire(db, memory, None)
                    commit_store.mark_dropped(db, memory.id)
    # Dropping a revert restores what it undid, which may have been dropped along with it.
    if commit_store.latest(db, ctx.project, _RECENT).keys() - recent.keys():
        retire_dropped(ctx, checkout, head, before)


class _Keeper:
    def __init__(self, ctx: Context, checkout: Checkout, head: str) -> None:
        self.counts: Counter[str] = Counter()
        self._ctx, self._db, self._branch = ctx, ctx.db, checkout.branch
        self._unmerged = branches.beyond_trunk(checkout, head, MAX_COMMITS)
        recent = commit_store.latest(ctx.db, ctx.project, _RECENT)
        # What a squash or an amend has replaced is no longer in the branch's history.
        self._orphans = [recent[each] for each in reading.unreachable(checkout, recent, head)]
        abandoned = reading.unreachable(checkout, recent, "--branches")
        self._abandoned = {recent[each].id for each in abandoned}

    def take(self, commit: Commit, reverted: list[str]) -> None:
        self.counts["read"] += 1
        undone = self._undone(commit, reverted)
        if known := commit_store.by_hash(self._db, self._ctx.project, commit.hash):
            self.counts["known"] += 1
            if memory := memory_store.get(self._db, known.memory_id or ""):
                self._meet_again(commit, memory, undone)
            return
        is_by_bot = commit.author.endswith("[bot]")
        if not undone and (is_by_bot or not messages.gives_reason(commit.text)):
            return
        try:
            draft = writing.clean(self._memory(commit))
        except InvalidInput:  # The whole message is marked private.
            return
        memory = self._known(commit, draft.memory) or self._add(draft)
        digests = _digest(commit.text), _digest(messages.subject(commit.text))
        kept = Kept(commit.hash, *digests, memory.id if memory else None)
        commit_store.add(self._db, self._ctx.project, kept)
        if memory:
            self._undrop(memory)
            self._undo(commit, memory, undone)

    def _meet_again(self, commit: Commit, memory: Memory, undone: list[Memory]) -> None:
        """Restore a commit that was dropped, and apply a branch's revert that has been merged."""
        if self._undrop(memory):
            self._undo(commit, memory, undone)
        elif memory.current and undone:
            waiting = dict(commit_store.branch_reverts(self._db, [each.id for each in undone]))
            self._undo(commit, memory, [each for each in undone if each.id in waiting])

    def _undrop(self, memory: Memory) -> bool:
        was_dropped = commit_store.unmark_dropped(self._db, memory.id)
        if was_dropped:
            _restore(self._db, [memory.id])
        return was_dropped

    def _undo(self, commit: Commit, revert: Memory, undone: list[Memory]) -> None:
        """Apply a revert. One on an unmerged branch leaves the trunk's commits current."""
        is_on_branch = bool(revert.branch) and commit.hash in self._unmerged
        own = {commits.source_of(each) for each in self._unmerged} if undone else set()
        for each in undone:
            if is_on_branch and each.source not in own:
                commit_store.add_branch_revert(self._db, each.id, revert.id)
            else:
                self._revert(each, revert)

    def _memory(self, commit: Commit) -> Memory:
        """Return a commit's memory. Its id is the same on every machine that reads the commit."""
        return Memory(
            id=_digest(f"{self._ctx.project} {commit.text}").hex()[:16],
            content=commit.text[: validate.MAX_CONTENT],
            created_at=min(commit.authored, self._ctx.now()),
            project=self._ctx.project,
            importance=_IMPORTANCE,
            source=commits.source_of(commit.hash),
            origin="commit",
            branch=self._branch if commit.hash in self._unmerged else "",
            files=commit.files,
            digested_at=self._ctx.now(),
            digested_by="excluded",
        )

    def _known(self, commit: Commit, new: Memory) -> Memory | None:
        """Return the memory that already says this, as after a rebase or a cherry-pick."""
        kept = commit_store.by_message(self._db, self._ctx.project, _digest(commit.text))
        old = memory_store.get(self._db, (kept and kept.memory_id) or new.id)
        if old is None:
            old = next((each for each in self._orphans if _contains(each, new)), None)
        else:
            self._update(old, new)
        self.counts["known"] += old is not None
        return old

    def _update(self, old: Memory, new: Memory) -> None:
        files = tuple(dict.fromkeys(old.files + new.files))[: commits.MAX_FILES]
        branch = new.branch if old.branch else ""
        writing.annotate(self._db, old, source=new.source, branch=branch, files=files)
        self._orphans = [each for each in self._orphans if each.id != old.id]
        successor = memory_store.get(self._db, old.superseded_by or "")
        is_later = successor and new.created_at >= successor.created_at > old.created_at
        if successor and is_later and messages.reverted_commits(successor.content):
            self._revert(successor, old)  # It was reverted, and has been committed again.

    def _add(self, draft: writing.Draft) -> Memory | None:
        new = draft.memory
        forgotten = commit_store.by_message(self._db, new.project, _digest(new.content))
        if forgotten or tombstones.has(self._db, new.id):
            self.counts["known"] += 1
            return None
        [new] = writing.store(self._db, [draft])
        self.counts["added"] += 1
        for old in list(self._orphans):
            if _contains(new, old) or (old.id in self._abandoned and _amends(new, old)):
                superseding.retire(self._db, old, new)
                self._orphans.remove(old)
        return new

    def _undone(self, commit: Commit, hashes: list[str]) -> list[Memory]:
        """Return the current memories of the commits that this one reverts."""
        db, project = self._db, self._ctx.project
        kept = [found for each in hashes if (found := commit_store.by_hash(db, project, each))]
        if not kept and (subject := messages.reverted_subject(commit.text)):
            found = commit_store.by_subject(db, project, _digest(subject))  # It was rebased since.
            kept = [found] if found else []
        memories = (memory_store.get(db, each.memory_id or "") for each in kept)
        return list({each.id: each for each in memories if each and each.current}.values())

    def _revert(self, old: Memory, revert: Memory) -> None:
        """Make a commit history. If it was a revert itself, what it undid holds again."""
        if old.id == revert.id:
            return
        _restore_reverted(self._db, old)
        superseding.retire(self._db, old, revert)
        self.counts["reverted"] += 1


def _restore_reverted(db: Database, memory: Memory) -> None:
    """Make current what the memory's commit undid, if it is a revert."""
    if messages.reverted_commits(memory.content):
        _restore(db, [each.id for each in memory_store.predecessors(db, memory.id)])


def _restore(db: Database, ids: list[str]) -> None:
    memory_store.update(db, ids, status="current", superseded_by=None)
    staleness.refresh(db, ids)


def _reverted_hashes(checkout: Checkout, commit: Commit) -> list[str]:
    """Return the commits that this one reverts: for a merge, all that the merge brought."""
    hashes = []
    for named in messages.reverted_commits(commit.text):
        hashes.append(named)
        with suppress(GitError):  # A rebase or a shallow clone has lost it, or it has no parent.
            hashes += reading.ask(checkout, "rev-list", f"-{_RECENT}", f"{named}^-", "--").split()
    return hashes


def _contains(whole: Memory, part: Memory) -> bool:
    """Return whether one message holds the other's reason, as a squash's does."""
    said = messages.normalised(messages.body(part.content) or part.content)
    is_revert = messages.reverted_commits(whole.content)
    return not is_revert and said in messages.normalised(whole.content)


def _amends(new: Memory, old: Memory) -> bool:
    """Return whether the commit is the other, reworded: an amend keeps the author's date."""
    return new.created_at == old.created_at and not set(new.files).isdisjoint(old.files)


def _digest(text: str) -> bytes:
    return hashlib.sha256(messages.normalised(text).encode(errors="replace")).digest()[:16]
