"""The operations that share memories with a team, through files in the repository."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, TypedDict

from nested_memory import checkout, git, validate
from nested_memory.anchors import standing
from nested_memory.api import replies
from nested_memory.api.base import Client, Names
from nested_memory.api.types import MemoryJson
from nested_memory.checkout import Checkout
from nested_memory.context import Context
from nested_memory.errors import InvalidInput
from nested_memory.store import memories as memory_store

if TYPE_CHECKING:
    from nested_memory.sharing.team.changing import Change

_CANDIDATES = 10


class FileChange(TypedDict):
    action: str
    """`write`, `rewrite` or `remove`; `keep` if it is up to date; `skip` if it is left to you."""
    path: str
    text: str
    reason: str


class ShareReply(TypedDict):
    root: str
    changes: list[FileChange]
    ignored: bool
    """Whether git ignores a file that is written, so that it would never reach the team."""


class SharedFileJson(TypedDict):
    path: str
    id: str | None
    problem: str | None
    reason: str
    edited: bool


class SharedReply(TypedDict):
    files: list[SharedFileJson]
    candidates: list[MemoryJson]
    """The newest of this project's facts and procedures that are not shared."""


class ShareOperations(Client):
    def share(self, ids: Names, *, dry_run: bool = False) -> ShareReply:
        """Write facts to `.claude/rules/` and procedures to `.claude/skills/`. Commit nothing."""
        from nested_memory.sharing.team import changing

        with self.context() as ctx, _watched(ctx) as here:
            if not (memories := self._find_all(ctx, ids, "ids")):
                raise InvalidInput("Nothing to share. Give the id of a fact or a procedure.")
            return _carry_out(here, changing.plan_share(ctx, here, memories), dry_run)

    def update_shared(self, *, dry_run: bool = False) -> ShareReply:
        """Rewrite or remove the shared files that are out of date, unless a person edited them."""
        from nested_memory.sharing.team import changing

        with self._repository() as (ctx, here):
            return _carry_out(here, changing.plan_update(ctx, here), dry_run)

    def shared(self) -> SharedReply:
        """List this repository's shared files, each with its `problem` if it is out of date."""
        from nested_memory.sharing.team import checking

        with self._repository() as (ctx, here):
            files = [
                SharedFileJson(
                    path=each.file.path,
                    id=each.file.mark.id if each.file.mark else None,
                    problem=each.problem,
                    reason=each.reason,
                    edited=each.file.edited,
                )
                for each in checking.check(here, ctx)
            ]
            return {"files": files, "candidates": _candidates(ctx, files) if ctx else []}

    @contextmanager
    def _repository(self) -> Iterator[tuple[Context | None, Checkout]]:
        """Yield the checkout, and a context if there is a database. CI has none, and gets none."""
        if not self._pool.settings.db.exists():
            yield None, _required(checkout.find())
            return
        with self.context() as ctx, _watched(ctx) as here:
            yield ctx, here


@contextmanager
def _watched(ctx: Context) -> Iterator[Checkout]:
    """Check the anchors before an operation, and bring the review queue up to date after it."""
    from nested_memory.anchors import checking
    from nested_memory.sharing.team import watching

    here = _required(ctx.checkout)
    checking.check(ctx, here)
    yield here
    watching.watch(ctx, here)


def _required(here: Checkout | None) -> Checkout:
    if here is None:
        raise InvalidInput("Shared files live in the project's git repository. Run nmem inside it.")
    return here


def _carry_out(here: Checkout, changes: Sequence["Change"], dry_run: object) -> ShareReply:
    from nested_memory.sharing.team import changing

    if not validate.boolean(dry_run, "dry_run"):
        changing.apply(here.root, changes)
    return {
        "root": str(here.root),
        "changes": [
            FileChange(action=each.action, path=each.path, text=each.text, reason=each.reason)
            for each in changes
        ],
        "ignored": _any_ignored(here, [each.path for each in changes if each.action == "write"]),
    }


def _any_ignored(here: Checkout, paths: Sequence[str]) -> bool:
    try:
        return bool(paths and git.run(here.root, "check-ignore", "--", *paths))
    except git.GitError:  # It exits with 1 when none is.
        return False


def _candidates(ctx: Context, files: Sequence[SharedFileJson]) -> list[MemoryJson]:
    from nested_memory.sharing.team import changing

    shared = {each["id"] for each in files}
    newest = [
        memory
        for layer in (2, 3)
        for memory in memory_store.newest(ctx.db, (ctx.project,), layer=layer, limit=_CANDIDATES)
        if memory.id not in shared and not memory.guess
    ]
    here = standing.in_checkout(ctx.db, newest, ctx.checkout)
    return [replies.public(each) for each in here if not changing.why_not_shared(ctx, each)]
