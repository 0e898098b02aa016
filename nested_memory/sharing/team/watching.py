"""Keep the database in step with a repository's shared files."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

from nested_memory.capture import following
from nested_memory.capture.following import Passage
from nested_memory.checkout import Checkout
from nested_memory.context import Context
from nested_memory.model import TEAM_SOURCE
from nested_memory.sharing.team import checking, drafting, files
from nested_memory.sharing.team.files import Kind
from nested_memory.store import review

_LAYERS = {kind: layer for layer, kind in drafting.KINDS.items()}


def watch(ctx: Context, checkout: Checkout) -> None:
    """Follow the teammates' files, and put ours in the review queue if they are out of date."""
    _follow(ctx, checkout)
    _raise_for_review(ctx, checkout)


def _follow(ctx: Context, checkout: Checkout) -> None:
    """Store what teammates have shared, for the hosts that do not load those files."""
    # Following each worktree would store every rule once for each.
    root = checkout.common.parent if checkout.common.name == ".git" else checkout.root
    for kind, folder in files.FOLDERS.items():
        following.follow(ctx, root / folder, TEAM_SOURCE, partial(_passages, ctx, root, kind))


def _raise_for_review(ctx: Context, checkout: Checkout) -> None:
    """Make the review queue list exactly those of our shared files that are out of date."""
    findings = checking.check(checkout, ctx)
    with ctx.db.transaction():
        review.withdraw_shared(ctx.db, f"{checkout.root}/.claude")
        for each in findings:
            if each.problem == "forgotten":  # The file's name holds the forgotten words.
                folder = checkout.root / files.FOLDERS[each.file.kind]
                review.propose(ctx.db, "shared", None, ctx.now(), text=str(folder))
            elif each.problem and each.ours and each.file.mark:
                path = checkout.root / each.file.path
                review.propose(ctx.db, "shared", each.file.mark.id, ctx.now(), text=str(path))


def _passages(ctx: Context, root: Path, kind: Kind, path: Path) -> Iterator[Passage]:
    file = files.read(root, path, kind)
    if file and file.mark and not checking.is_ours(ctx, file.mark):
        present = tuple(each for each in file.mark.files if drafting.exists(root, each))
        yield Passage(file.body, _LAYERS[kind], present)
