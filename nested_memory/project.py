"""What a folder calls its project. identity/ decides whose memories that name leads to."""

import os
from pathlib import Path
from typing import NamedTuple

from nested_memory import checkout, remotes
from nested_memory.checkout import Checkout
from nested_memory.model import GLOBAL

EVERY_PROJECT = "all"
GLOBAL_NAME = "global"


class Project(NamedTuple):
    name: str
    """The remote's name, or else the folder's. GLOBAL where there is no project."""
    folder: str = ""
    """The main worktree, or outside git the folder itself."""
    as_written: str = ""
    """The name with no alias resolved and no space tidied, which version 1.0 stored."""
    remotes: tuple[str, ...] = ()
    checkout: Checkout | None = None


def detect(host_folder: str | os.PathLike[str] | None = None) -> Project:
    """Return the project of the folder that the host names, or else of the working folder.

    Outside git a folder is its own project, unless it is the home folder or the root.
    """
    named = host_folder or os.environ.get("CLAUDE_PROJECT_DIR")
    try:
        folder = Path(os.path.realpath(named or os.getcwd()))
    except (OSError, ValueError):
        return Project(GLOBAL)
    if found := checkout.find(folder):
        folder = found.common.parent if found.common.name == ".git" else found.common
    elif folder in (Path(os.path.realpath(Path.home())), folder.parent):
        return Project(GLOBAL)
    label = os.fsencode(folder).decode(errors="replace")
    if found and (urls := remotes.urls(found.common)):
        names = tuple(remotes.name(url, found.common) for url in urls)
        return Project(tidy(names[0]), label, remotes.as_written(urls[0]), names, found)
    return Project(tidy(label), label, label, checkout=found)


def folder_in_use(launched: str, current: str) -> str:
    """Return the folder whose project a conversation is in, which follows it when it moves.

    Outside git, the folders below the one in which it was launched still belong to that one.
    """
    if not (launched and current) or launched == current:
        return current or launched
    below = Path(os.path.realpath(current)).is_relative_to(os.path.realpath(launched))
    return launched if below and not checkout.find(current) and detect(launched).name else current


def superproject(inner: Checkout) -> Project | None:
    """Return the project that has this checkout as a submodule, if one does."""
    outer = (inner.root / ".git").is_file() and checkout.find(inner.root.parent)
    if not outer:
        return None
    lines = checkout.read_file(outer.root / ".gitmodules").splitlines()
    paths = [line.partition("=")[2].strip(' "') for line in lines if line.split()[:1] == ["path"]]
    return detect(outer.root) if outer.relative(inner.root) in paths else None


def named(name: str) -> str:
    """Return a project's name as it is stored. A git remote's URL serves as one."""
    if name.lower() in (GLOBAL_NAME, EVERY_PROJECT):
        return GLOBAL
    return remotes.name(name) if is_url(name) else name


def is_url(name: str) -> bool:
    return "://" in name or ":" in name.partition("@")[2]


def tidy(name: str) -> str:
    """Return the name with single plain spaces, as every argument and setting has them."""
    return " ".join(name.split())
