"""Tell which of the branches that memories come from are merged into a commit."""

from contextlib import suppress
from functools import cache

from nested_memory.anchors import reading, standing
from nested_memory.checkout import Checkout
from nested_memory.git import GitError
from nested_memory.store import checkouts
from nested_memory.store.checkouts import Branch
from nested_memory.store.connection import Database

_SQUASH_COMMITS = 200
"""How many commits after a branch's fork are compared with it to find a squash or a rebase."""


def check(db: Database, checkout: Checkout, progress: checkouts.Progress, head: str) -> set[str]:
    """Record whether each branch is merged, and return those for which anything has changed."""
    names = set(checkouts.branches_of_memories(db, progress.project)) - set(standing.TRUNKS)
    if not names:
        return set()
    before = checkouts.branches(db, progress.id)
    tips = _tips(checkout)
    default = _default_branch(checkout)
    advanced = bool(progress.head) and not reading.unreachable(checkout, [progress.head], head)
    named_by_merges = cache(lambda: _named_by_merges(checkout, head))
    found = {}
    for name in names:
        last = before.get(name)
        tip = tips.get(name) or (last.tip if last else "")
        # What is merged stays so while HEAD only gains commits.
        if last and last.tip == tip and (progress.head == head or (advanced and last.merged)):
            continue
        merged = name == default or (bool(tip) and _is_merged(checkout, tip, head))
        found[name] = Branch(tip, merged or (name not in tips and name in named_by_merges()))
    with db.transaction():
        checkouts.put_branches(db, progress.id, found)
    return {name for name, branch in found.items() if branch != before.get(name)}


def beyond_trunk(checkout: Checkout, head: str, limit: int) -> set[str]:
    """Return the commits of `head` that no trunk has. Without a trunk, there are none."""
    trunks = {*standing.TRUNKS, _default_branch(checkout)}
    tips = [tip for name, tip in _refs(checkout) if name in trunks]
    if not tips:
        return set()
    return set(reading.ask(checkout, "rev-list", f"-{limit}", head, "--not", *tips, "--").split())


def _refs(checkout: Checkout) -> list[tuple[str, str]]:
    """Return each branch's name and tip, local branches before those of remotes."""
    form = "--format=%(objectname) %(refname)"
    lines = reading.ask(checkout, "for-each-ref", form, "refs/heads", "refs/remotes").splitlines()
    return [
        (ref.split("/", 3 if ref.startswith("refs/remotes/") else 2)[-1], tip)
        for tip, _, ref in (line.partition(" ") for line in lines)
    ]


def _tips(checkout: Checkout) -> dict[str, str]:
    return dict(reversed(_refs(checkout)))


def _default_branch(checkout: Checkout) -> str:
    form = "--format=%(symref:lstrip=3)"
    return reading.ask(checkout, "for-each-ref", form, "refs/remotes/origin/HEAD")


def _is_merged(checkout: Checkout, tip: str, head: str) -> bool:
    with suppress(GitError):  # The tip may be pruned, or share no history with a shallow clone.
        fork = reading.ask(checkout, "merge-base", tip, head)
        return fork == tip or _is_squashed(checkout, fork, tip, head)
    return False


def _is_squashed(checkout: Checkout, fork: str, tip: str, head: str) -> bool:
    """Return whether the branch's change arrived as other commits: as one, or one by one."""
    diff = ("diff-tree", "-r", "--no-renames", "--no-ext-diff", "--no-textconv")
    files = reading.ask(checkout, *diff, "--name-only", fork, tip).splitlines()
    if not files:
        return False
    paths = ["--", *(f":(literal){path}" for path in files[:50])]
    since = reading.ask(checkout, "rev-list", "--reverse", f"{fork}..{head}", *paths).split()
    if not since:
        return False

    def patch_ids(*commits: str) -> set[str]:
        patches = reading.ask(checkout, *diff, "-U0", "--stdin", *paths, given=commits)
        ids = reading.ask(checkout, "patch-id", "--stable", given=[patches])
        return {line.split()[0] for line in ids.splitlines()}

    arrived = patch_ids(*since[:_SQUASH_COMMITS])
    if patch_ids(f"{tip} {fork}") & arrived:
        return True
    own = patch_ids(*reading.ask(checkout, "rev-list", f"{fork}..{tip}").split())
    return bool(own) and own <= arrived


def _named_by_merges(checkout: Checkout, head: str) -> set[str]:
    """Return the branches that merges' subjects name, which is all that a deleted one leaves."""
    log = ("log", "--merges", "--no-show-signature", "--format=%s", "-1000")
    subjects = reading.ask(checkout, *log, head, "--").splitlines()
    merged = (word.strip("'") for each in subjects for word in each.partition(" into ")[0].split())
    return {name for word in merged for name in (word, word.partition("/")[2])}
