"""Keep the commits that give a reason as memories, once each, whatever git does to them."""

import hashlib
import re
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import suppress
from datetime import UTC, datetime
from itertools import islice
from typing import NamedTuple

from nested_memory import validate
from nested_memory.context import Context
from nested_memory.errors import InvalidInput
from nested_memory.memories import lifecycle, visibility, writing
from nested_memory.model import Memory
from nested_memory.repository import git
from nested_memory.repository.checkout import Checkout, read_file
from nested_memory.repository.git import GitError
from nested_memory.store import anchors, tombstones
from nested_memory.store import memories as memory_store
from nested_memory.store.anchors import KeptCommit
from nested_memory.store.connection import Database
from nested_memory.text.terms import terms

# Read a commit message: drop its trailers, and tell whether it gives a reason.


_TRAILER = re.compile(
    r"(?:(?:\w+(?:-\w+)+|fixes|closes|resolves|refs?|see|cc|link|bug|issue|ticket): ?\S.*"
    r"|(?:fix(?:es|ed)?|close[sd]?|resolve[sd]?|refs?|see)(?:,? (?:[\w/.-]*#\d+|https?://\S+))+\.?"
    r"|\(cherry picked from commit \w+\)|[^\w\n]*generated with \[?claude code\b.*|-{3,})",
    re.IGNORECASE,
)
_SIGNATURE = re.compile(
    r"^[ \t]*(?:[\w-]+-by: .*@.*|[^\w\n]*generated with \[claude code\].*)\n?", re.I | re.M
)
_REVERTS = re.compile(
    r"^This reverts commit ([0-9a-f]{7,64})\b(?:, reversing\s+changes made to \w+)?\.?", re.M
)
_REVERTED_SUBJECT = re.compile(r'(?:Revert|Reapply) "(.*)"')
_PULL_NUMBER = re.compile(r" \([#!]\d+\)$", re.MULTILINE)
_SQUASH_HEADER = re.compile(
    r"^(?:Squashed commit of the following:|commit [0-9a-f]{40,}\nAuthor: .*\nDate: .*)\n+", re.M
)
_CHANGE = re.compile(
    r"^[ \t]*(?:[-*•]|\d+[.)])\s+(?:\w+(?:\(\S+\))?: |(?:add|adjust|bump|chang|clean|creat|delet"
    r"|document|drop|extract|fix|implement|improv|merg|mov|refactor|remov|renam|replac|simplif|test"
    r"|tidy|try|updat|use|wip)\w*\b).*(?:\n[ \t]+[^-*\s].*)*",
    re.IGNORECASE | re.MULTILINE,
)
"""An item in a list of what was done."""
_NOT_PROSE = re.compile(r"^.{0,40}:$|^#+ .*|https?://\S+", re.MULTILINE)
_CHECKLIST = r"(?m)^[ \t]*[-*] \[[ xX]\] .*|<!--[^>]{0,2000}-->"
"""What a pull request's template leaves."""
_CAUSE = re.compile(
    r"\b(?:because|since|so (?:that|we|it|they|the|a|an)|otherwise|due to|in order to|as it"
    r"|to (?:avoid|prevent|stop|keep|ensure|work around)|caus(?:es|ed|ing)|which (?:broke|breaks)"
    r"|weil|damit|parce que|porque)\b|因为|由于|为了|避免|否则|以免|ため",
    re.IGNORECASE,
)
_TEMPORARY = ("fixup!", "squash!", "amend!")
_FEWEST_TERMS = 4
"""A shorter body, such as "Minor cleanup", explains nothing."""


def without_trailers(message: str) -> str:
    """Return the message without sign-offs, ticket references and other lines meant for tools."""
    text = message.replace("\r\n", "\n")
    if _SQUASH_HEADER.match(text):
        text = re.sub(r"(?m)^ {4}", "", _SQUASH_HEADER.sub("", text))
    first, *others = _SIGNATURE.sub("", text).strip().split("\n\n")
    # A squash has trailers in its middle, and some tools put no blank line before theirs.
    kept = [each for each in others if not all(map(_is_trailer, each.splitlines()))]
    lines = "\n\n".join([first, *kept]).split("\n")
    while len(lines) > 1 and _is_trailer(lines[-1]):
        lines.pop()
    return "\n".join(lines).strip()


def gives_reason(text: str) -> bool:
    """Return whether the text says why: by a word of cause, or in a body that is no mere list."""
    if text.startswith(_TEMPORARY):
        return False
    prose = _NOT_PROSE.sub(
        "", _CHANGE.sub("", _REVERTS.sub("", body(re.sub(_CHECKLIST, "", text))))
    )
    return bool(_CAUSE.search(re.sub(_CHECKLIST, "", text))) or len(terms(prose)) >= _FEWEST_TERMS


def subject(text: str) -> str:
    return text.partition("\n")[0]


def body(text: str) -> str:
    return text.partition("\n")[2].strip()


def normalised(text: str) -> str:
    """Return the text without what a merge changes: its wrapping, and a pull request's number."""
    return " ".join(_PULL_NUMBER.sub("", text).split())


def reverted_commits(text: str) -> list[str]:
    return _REVERTS.findall(text)


def reverted_subject(text: str) -> str:
    found = _REVERTED_SUBJECT.match(text)
    return found[1] if found else ""


def _is_trailer(line: str) -> bool:
    # `Side-effect: the cache is cold after a restart` is a sentence, whatever its shape.
    is_sentence = re.match(r"[\w-]+: (?:[a-z']+,? ){3}", line, re.IGNORECASE)
    return not line.strip() or bool(_TRAILER.fullmatch(line.strip()) and not is_sentence)


# Read commits from the log.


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


def _read_commits(checkout: Checkout, head: str, after: str, limit: int) -> Iterator[Commit]:
    """Yield the newest commits that `head` has and `after` lacks, oldest first, without merges."""
    log: tuple[str, ...] = (*git.LOG, "--format=%x01%H %at %an%n%B", "--encoding=UTF-8", "-z")
    is_treeless = "partialclonefilter = tree:" in read_file(checkout.common / "config")
    log += () if is_treeless else ("--name-status",)
    span = ("--no-renames", "--root", "--date-order", "--reverse", f"--max-count={limit}", head)
    fields = git.fields(checkout, *log, *span, *([f"^{after}"] if after else []), "--")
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
    return Commit(commit, authored, author, without_trailers(message), tuple(files))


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
    log = _read_commits(checkout, head, after, MAX_COMMITS)
    while batch := list(islice(log, _BATCH)):
        reverted = {each.hash: _reverted_hashes(checkout, each) for each in batch}
        with ctx.db.transaction():
            for commit in batch:
                keeper.take(commit, reverted[commit.hash])
    return Report(**keeper.counts)


def retire_dropped(ctx: Context, checkout: Checkout, head: str, before: str) -> None:
    """Make history of the commits that a branch lost, with their changes, on its way to `head`."""
    db = ctx.db
    if not git.existing_commits(checkout, [before]) or not git.unreachable(
        checkout, [before], head
    ):
        return
    recent = anchors.latest_commits(db, ctx.project, _RECENT)
    lost = git.unreachable(checkout, recent, "--branches")
    lost -= git.unreachable(checkout, lost, before)
    for commit, memory in recent.items():
        if commit in lost and is_undone(checkout, commit, memory.files, head):
            with db.transaction():
                if memory_store.get(db, memory.id):  # A forget may intervene.
                    _restore_reverted(db, memory)
                    lifecycle.retire(db, memory, None)
                    anchors.mark_dropped(db, memory.id)
    # Dropping a revert restores what it undid, which may have been dropped along with it.
    if anchors.latest_commits(db, ctx.project, _RECENT).keys() - recent.keys():
        retire_dropped(ctx, checkout, head, before)


class _Keeper:
    def __init__(self, ctx: Context, checkout: Checkout, head: str) -> None:
        self.counts: Counter[str] = Counter()
        self._ctx, self._db, self._branch = ctx, ctx.db, checkout.branch
        self._unmerged = beyond_trunk(checkout, head, MAX_COMMITS)
        recent = anchors.latest_commits(ctx.db, ctx.project, _RECENT)
        # What a squash or an amend has replaced is no longer in the branch's history.
        self._orphans = [recent[each] for each in git.unreachable(checkout, recent, head)]
        abandoned = git.unreachable(checkout, recent, "--branches")
        self._abandoned = {recent[each].id for each in abandoned}

    def take(self, commit: Commit, reverted: list[str]) -> None:
        self.counts["read"] += 1
        undone = self._undone(commit, reverted)
        if known := anchors.commit_by_hash(self._db, self._ctx.project, commit.hash):
            self.counts["known"] += 1
            if memory := memory_store.get(self._db, known.memory_id or ""):
                self._meet_again(commit, memory, undone)
            return
        is_by_bot = commit.author.endswith("[bot]")
        if not undone and (is_by_bot or not gives_reason(commit.text)):
            return
        try:
            draft = writing.clean(self._memory(commit))
        except InvalidInput:  # The whole message is marked private.
            return
        memory = self._known(commit, draft.memory) or self._add(draft)
        digests = _digest(commit.text), _digest(subject(commit.text))
        kept = KeptCommit(commit.hash, *digests, memory.id if memory else None)
        anchors.add_commit(self._db, self._ctx.project, kept)
        if memory:
            self._undrop(memory)
            self._undo(commit, memory, undone)

    def _meet_again(self, commit: Commit, memory: Memory, undone: list[Memory]) -> None:
        """Restore a commit that was dropped, and apply a branch's revert that has been merged."""
        if self._undrop(memory):
            self._undo(commit, memory, undone)
        elif memory.current and undone:
            waiting = dict(anchors.branch_reverts(self._db, [each.id for each in undone]))
            self._undo(commit, memory, [each for each in undone if each.id in waiting])

    def _undrop(self, memory: Memory) -> bool:
        was_dropped = anchors.unmark_dropped(self._db, memory.id)
        if was_dropped:
            lifecycle.revive(self._db, [memory])
        return was_dropped

    def _undo(self, commit: Commit, revert: Memory, undone: list[Memory]) -> None:
        """Apply a revert. One on an unmerged branch leaves the trunk's commits current."""
        is_on_branch = bool(revert.branch) and commit.hash in self._unmerged
        own = {source_of(each) for each in self._unmerged} if undone else set()
        for each in undone:
            if is_on_branch and each.source not in own:
                anchors.add_branch_revert(self._db, each.id, revert.id)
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
            source=source_of(commit.hash),
            origin="commit",
            branch=self._branch if commit.hash in self._unmerged else "",
            files=commit.files,
            digested_at=self._ctx.now(),
            digested_by="excluded",
        )

    def _known(self, commit: Commit, new: Memory) -> Memory | None:
        """Return the memory that already says this, as after a rebase or a cherry-pick."""
        kept = anchors.commit_by_message(self._db, self._ctx.project, _digest(commit.text))
        old = memory_store.get(self._db, (kept and kept.memory_id) or new.id)
        if old is None:
            old = next((each for each in self._orphans if _contains(each, new)), None)
        else:
            self._update(old, new)
        self.counts["known"] += old is not None
        return old

    def _update(self, old: Memory, new: Memory) -> None:
        files = tuple(dict.fromkeys(old.files + new.files))[:MAX_FILES]
        branch = new.branch if old.branch else ""
        writing.annotate(self._db, old, source=new.source, branch=branch, files=files)
        self._orphans = [each for each in self._orphans if each.id != old.id]
        successor = memory_store.get(self._db, old.superseded_by or "")
        is_later = successor and new.created_at >= successor.created_at > old.created_at
        if successor and is_later and reverted_commits(successor.content):
            self._revert(successor, old)  # It was reverted, and has been committed again.

    def _add(self, draft: writing.Draft) -> Memory | None:
        new = draft.memory
        forgotten = anchors.commit_by_message(self._db, new.project, _digest(new.content))
        if forgotten or tombstones.has(self._db, new.id):
            self.counts["known"] += 1
            return None
        [new] = writing.store(self._db, [draft])
        self.counts["added"] += 1
        for old in list(self._orphans):
            if _contains(new, old) or (old.id in self._abandoned and _amends(new, old)):
                lifecycle.retire(self._db, old, new)
                self._orphans.remove(old)
        return new

    def _undone(self, commit: Commit, hashes: list[str]) -> list[Memory]:
        """Return the current memories of the commits that this one reverts."""
        db, project = self._db, self._ctx.project
        kept = [found for each in hashes if (found := anchors.commit_by_hash(db, project, each))]
        if not kept and (subject := reverted_subject(commit.text)):
            # It was rebased since.
            found = anchors.commit_by_subject(db, project, _digest(subject))
            kept = [found] if found else []
        memories = (memory_store.get(db, each.memory_id or "") for each in kept)
        return list({each.id: each for each in memories if each and each.current}.values())

    def _revert(self, old: Memory, revert: Memory) -> None:
        """Make a commit history. If it was a revert itself, what it undid holds again."""
        if old.id == revert.id:
            return
        _restore_reverted(self._db, old)
        lifecycle.retire(self._db, old, revert)
        self.counts["reverted"] += 1


def _restore_reverted(db: Database, memory: Memory) -> None:
    """Make current what the memory's commit undid, if it is a revert."""
    if reverted_commits(memory.content):
        lifecycle.revive(db, memory_store.predecessors(db, memory.id))


def _reverted_hashes(checkout: Checkout, commit: Commit) -> list[str]:
    """Return the commits that this one reverts: for a merge, all that the merge brought."""
    hashes = []
    for named in reverted_commits(commit.text):
        hashes.append(named)
        with suppress(GitError):  # A rebase or a shallow clone has lost it, or it has no parent.
            hashes += git.ask(checkout, "rev-list", f"-{_RECENT}", f"{named}^-", "--").split()
    return hashes


def _contains(whole: Memory, part: Memory) -> bool:
    """Return whether one message holds the other's reason, as a squash's does."""
    said = normalised(body(part.content) or part.content)
    is_revert = reverted_commits(whole.content)
    return not is_revert and said in normalised(whole.content)


def _amends(new: Memory, old: Memory) -> bool:
    """Return whether the commit is the other, reworded: an amend keeps the author's date."""
    return new.created_at == old.created_at and not set(new.files).isdisjoint(old.files)


def _digest(text: str) -> bytes:
    return hashlib.sha256(normalised(text).encode(errors="replace")).digest()[:16]


# Tell a commit that was dropped, as by `reset --hard`, from one that was folded into another.


_PATCH = ("diff-tree", "-r", "-U0", "--no-renames", "--no-ext-diff", "--no-textconv")


def is_undone(checkout: Checkout, commit: str, files: Collection[str], head: str) -> bool:
    """Return whether `head` lacks most of the commit's change to its files."""
    if not git.unreachable(checkout, [head], commit):  # It is from before the commit.
        return True
    if not files:
        return False
    paths = ["--", *(f":(literal){path}" for path in files)]
    with suppress(GitError):  # A partial clone lacks the contents.
        added, removed = _lines(checkout, "--root", commit, *paths)
        restored, lost = _lines(checkout, commit, head, *paths)
        made, undone = (added, lost) if added else (removed, restored)
        return 2 * len(made & undone) > len(made)
    return False


def _lines(checkout: Checkout, *arguments: str) -> tuple[set[int], set[int]]:
    """Return hashes of the lines that a diff adds, and of those that it removes."""
    lines: dict[bytes, set[int]] = {b"+": set(), b"-": set()}
    with git.stream_from(checkout, *_PATCH, *arguments) as output:
        for line in output:
            if line[:1] in lines and not line.startswith((b"+++ ", b"--- ")) and line[1:].strip():
                lines[line[:1]].add(hash(line[1:].strip()))
    return lines[b"+"], lines[b"-"]


def beyond_trunk(checkout: Checkout, head: str, limit: int) -> set[str]:
    """Return the commits of `head` that no trunk has. Without a trunk, there are none."""
    trunks = {*visibility.TRUNKS, default_branch(checkout)}
    tips = [tip for name, tip in refs(checkout) if name in trunks]
    if not tips:
        return set()
    return set(git.ask(checkout, "rev-list", f"-{limit}", head, "--not", *tips, "--").split())


def refs(checkout: Checkout) -> list[tuple[str, str]]:
    """Return each branch's name and tip, local branches before those of remotes."""
    form = "--format=%(objectname) %(refname)"
    lines = git.ask(checkout, "for-each-ref", form, "refs/heads", "refs/remotes").splitlines()
    return [
        (ref.split("/", 3 if ref.startswith("refs/remotes/") else 2)[-1], tip)
        for tip, _, ref in (line.partition(" ") for line in lines)
    ]


def default_branch(checkout: Checkout) -> str:
    form = "--format=%(symref:lstrip=3)"
    return git.ask(checkout, "for-each-ref", form, "refs/remotes/origin/HEAD")
