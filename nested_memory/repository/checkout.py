"""Read a git checkout from git's own files, since a hook has no time to run git.

Git is asked only for what its files do not plainly say.
"""

import os
import re
from pathlib import Path
from typing import NamedTuple

_BRANCHES = "refs/heads/"
_REFTABLE = "refs/heads/.invalid"
"""What the HEAD file names in a repository that keeps its refs in binary tables."""


class Origin(NamedTuple):
    former_names: tuple[str, ...]
    parent: str = ""
    """The branch from which it was forked."""
    commit: str = ""
    """The commit at which it was, and the time in seconds."""
    seconds: int = 0
    is_empty: bool = False
    """Whether nothing has been committed on it since."""


class Checkout(NamedTuple):
    root: Path
    """The top folder of the worktree."""
    common: Path
    """The git folder that all worktrees of the repository share."""
    branch: str
    """Empty when HEAD is detached."""
    head: str
    """HEAD's commit. Empty before the first commit."""

    def tip(self, branch: str) -> str:
        """Return the commit of a local branch, which is empty if there is no such branch."""
        return _resolve(self.common, _BRANCHES + branch)

    def remote_tip(self, branch: str) -> str:
        return _resolve(self.common, f"refs/remotes/origin/{branch}")

    def origin_of(self, branch: str) -> Origin:
        """Return how a local branch came to be, as far as its reflog tells."""
        log = _reflog(self.common, _BRANCHES + branch)
        created = re.match(r"0+ (\w+) .*> (\d+) \S+\tbranch: Created from (.+)", log)
        former = tuple(re.findall(rf"\tBranch: renamed {_BRANCHES}(\S+) to ", log))
        if not created:
            return Origin(former)
        commit, seconds, parent = created.groups()
        if parent == "HEAD":
            first = re.escape((*former, branch)[0])
            moves = _reflog(self.common, "HEAD")
            parent = "".join(
                re.findall(
                    rf"> {seconds} \S+\tcheckout: moving from (\S+) to {first}$", moves, re.M
                )[:1]
            )
        is_empty = "/" + branch not in parent and not re.search(
            r"\t(?:commit|cherry-pick|am)\b", log
        )
        return Origin(former, parent.removeprefix(_BRANCHES), commit, int(seconds), is_empty)

    def relative(self, path: str | os.PathLike[str]) -> str | None:
        """Return a path as git spells it, or None if it lies outside the worktree.

        A relative path is taken from the root. The file need not exist.
        """
        full = self.root / path
        for spelling in (os.path.normpath(full), os.path.realpath(full)):
            if Path(spelling).is_relative_to(self.root):
                return Path(spelling).relative_to(self.root).as_posix()
        return None


def find(folder: str | os.PathLike[str] | None = None) -> Checkout | None:
    """Return the checkout that holds the folder, by default the host's or else the working one."""
    try:
        start = Path(os.path.realpath(folder or os.environ.get("CLAUDE_PROJECT_DIR") or "."))
    except (OSError, ValueError):
        return None
    home = Path(os.path.realpath(Path.home()))
    for root in (start, *start.parents):
        # Dotfiles kept in git must not make one checkout of everything in the home folder.
        if (root != home or start == home) and os.path.exists(root / ".git"):
            return _open(root)
    return None


def read_file(path: Path) -> str:
    """Return the text of one of git's files, which is empty if the file cannot be read."""
    try:
        return path.read_text(encoding="utf-8", errors="replace").strip()
    except (OSError, ValueError):
        return ""


def ask_git(git_folder: Path, *arguments: str) -> str:
    """Return git's answer, which is empty if it has none."""
    import subprocess

    command = ["git", f"--git-dir={git_folder}", *arguments]
    try:
        asked = subprocess.run(command, input="", capture_output=True, errors="replace", timeout=2)
    except (OSError, subprocess.TimeoutExpired):
        return ""
    return "" if asked.returncode else asked.stdout.strip()


def _open(root: Path) -> Checkout:
    git = root / ".git"
    if git.is_file():  # A worktree or a submodule points to its real git folder.
        git = root / read_file(git).removeprefix("gitdir:").strip()
    common = Path(os.path.realpath(git / read_file(git / "commondir")))
    head = read_file(git / "HEAD")
    if not head.startswith("ref:"):
        return Checkout(root, common, "", head)
    ref = head.removeprefix("ref:").strip()
    if ref == _REFTABLE:
        branch = ask_git(git, "branch", "--show-current")
        return Checkout(root, common, branch, ask_git(git, "rev-parse", "--verify", "HEAD"))
    return Checkout(root, common, ref.removeprefix(_BRANCHES), _resolve(common, ref))


def _reflog(common: Path, ref: str) -> str:
    """Return a ref's log, oldest first and in the form of git's own file."""
    if not (common / "reftable").is_dir():
        return read_file(common / "logs" / ref)
    lines = ask_git(common, "reflog", "show", "--date=raw", "--format=0 %H %gd%x09%gs", ref, "--")
    return re.sub(r"@\{(\d+ \S+)\}", r"> \1", "\n".join(reversed(lines.split("\n"))))


def _resolve(common: Path, ref: str) -> str:
    if (common / "reftable").is_dir():
        return ask_git(common, "rev-parse", "--verify", ref)
    if loose := read_file(common / ref):
        return loose
    before, found, _ = f"{read_file(common / 'packed-refs')}\n".partition(f" {ref}\n")
    return before.rpartition("\n")[2] if found else ""
