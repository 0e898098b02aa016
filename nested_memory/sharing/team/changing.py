"""Plan which shared files to write, rewrite or remove, and carry a plan out."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from nested_memory.anchors import standing
from nested_memory.anchors.standing import Standing
from nested_memory.checkout import Checkout
from nested_memory.context import Context
from nested_memory.errors import InvalidInput
from nested_memory.model import GLOBAL, Memory, short_id
from nested_memory.sharing.team import checking, drafting, files
from nested_memory.sharing.team.checking import Finding
from nested_memory.sharing.team.files import SharedFile
from nested_memory.store import anchors, lineage

Action = Literal["write", "rewrite", "remove", "keep", "skip"]
"""A file is kept if it is up to date, and skipped if it is not but is not ours to change."""


@dataclass(frozen=True)
class Change:
    action: Action
    path: str
    text: str = ""
    reason: str = ""
    existing: SharedFile | None = field(default=None, repr=False)


def plan_share(ctx: Context, checkout: Checkout, memories: Sequence[Memory]) -> list[Change]:
    """Plan a file for each memory. A file of an earlier version of it is brought up to date."""
    findings = checking.check(checkout, ctx)
    planner = _Planner(ctx, checkout.root)
    changes: list[Change] = []
    for memory in standing.in_checkout(ctx.db, memories, checkout):
        if why_not := why_not_shared(ctx, memory):
            raise InvalidInput(f"{short_id(memory.id)} {why_not}")
        known = [
            each
            for each in findings
            if each.file.mark and each.problem != "forgotten" and each.ours
            if lineage.latest(ctx.db, each.file.mark.id).id == memory.id
        ]
        updates = [change for each in known for change in planner.update(each)]
        changes += updates or [planner.create(memory)]
    return changes


def plan_update(
    ctx: Context | None, checkout: Checkout, within: Path | None = None
) -> list[Change]:
    """Plan what brings each out-of-date file into line, or only those `within` a path."""
    findings = [
        each
        for each in checking.check(checkout, ctx)
        if each.problem and (checkout.root / each.file.path).is_relative_to(within or checkout.root)
    ]
    if ctx is None:
        return [_not_ours(each) for each in findings]
    planner = _Planner(ctx, checkout.root)
    return [change for each in findings for change in planner.update(each)]


def apply(root: Path, changes: Sequence[Change]) -> None:
    for change in changes:
        if change.action in ("write", "rewrite"):
            files.write(root, change.path, change.text, new=change.action == "write")
        elif change.action == "remove" and change.existing:
            files.remove(root, change.existing)


def why_not_shared(ctx: Context, memory: Standing) -> str:
    """Return the end of a sentence that says why the memory cannot be shared, or nothing."""
    if memory.layer not in drafting.KINDS:
        return (
            "is no fact or procedure. Notes and the profile are never shared; "
            "`nmem move ID --layer 2` makes it a fact."
        )
    if not memory.current or memory.stale:
        return "was superseded, or rests on something that was. `nmem show ID` says by what."
    if memory.outdated:
        return f"is outdated: {memory.outdated}."
    if memory.project not in (ctx.project, GLOBAL):
        return f"belongs to {memory.project}. Share it from that repository."
    return "comes from a shared file already." if memory.from_team else ""


class _Planner:
    """Plans changes, and remembers the paths and memories that earlier ones took."""

    def __init__(self, ctx: Context, root: Path) -> None:
        self._ctx, self._root = ctx, root
        self._taken: set[str] = set()
        self._placed = {each.mark.id for each in files.scan(root) if each.mark}

    def create(self, memory: Standing, reason: str = "") -> Change:
        draft = self._draft(memory)
        path = next(p for p in drafting.free_paths(self._root, draft) if p not in self._taken)
        self._taken.add(path)
        return Change("write", path, drafting.text_of(self._root, draft, path), reason)

    def update(self, finding: Finding) -> Iterator[Change]:
        file, memory = finding.file, finding.replacement
        if not finding.problem:
            yield Change("keep", file.path, reason="it is shared already")
        elif not finding.ours:
            yield _not_ours(finding)
        elif file.edited:
            advice = f"Correct it and delete its `{files.KEY}` key, or delete the file."
            yield Change("skip", file.path, reason=f"{finding.reason}, but it was edited. {advice}")
        else:
            if memory and finding.problem == "superseded":
                if memory.id in self._placed or why_not_shared(self._ctx, memory):
                    memory = None
                else:
                    self._placed.add(memory.id)
            yield from self._replace(file, memory, finding.reason)

    def _replace(self, file: SharedFile, memory: Standing | None, reason: str) -> Iterator[Change]:
        if memory and drafting.KINDS[memory.layer] == file.kind:
            text = drafting.text_of(self._root, self._draft(memory), file.path)
            yield Change("rewrite", file.path, text, reason)
            return
        yield Change("remove", file.path, reason=reason, existing=file)
        if memory:
            yield self.create(memory, f"it takes the place of {file.path}")

    def _draft(self, memory: Standing) -> drafting.Draft:
        named = anchors.of(self._ctx.db, [memory.seq])[memory.seq]
        symbols = tuple(each.name for each in named if each.kind == "symbol")
        return drafting.draft(self._root, memory, symbols)


def _not_ours(finding: Finding) -> Change:
    advice = "No memory here is behind it, so edit or delete it yourself."
    return Change("skip", finding.file.path, reason=f"{finding.reason}. {advice}")
