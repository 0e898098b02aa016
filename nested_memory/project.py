"""Which project a folder belongs to. It reads git's files, since a hook has no time to run git."""

import os
import re
from pathlib import Path
from typing import NamedTuple

from nested_memory import checkout
from nested_memory.model import GLOBAL

EVERY_PROJECT = "all"
GLOBAL_NAME = "global"


class Project(NamedTuple):
    name: str
    """GLOBAL where there is no project."""
    former: str | None = None
    """What this repository was called before it had a remote."""


def detect(host_folder: str | os.PathLike[str] | None = None) -> Project:
    """The project of the folder that the host names, or else of the working folder.

    Outside git, only a folder named by the host is a project: a shell stands anywhere.
    """
    named = host_folder or os.environ.get("CLAUDE_PROJECT_DIR")
    try:
        folder = Path(os.path.realpath(named or os.getcwd()))
    except (OSError, ValueError):
        return Project(GLOBAL)
    home = Path(os.path.realpath(Path.home()))
    found = checkout.find(folder)
    if found is None:
        return Project(_label(folder) if named and folder not in (home, folder.parent) else GLOBAL)
    git = found.common
    local = _label(git.parent if git.name == ".git" else git)
    remote = _remote(git)
    return Project(remote, former=local) if remote else Project(local)


def named(name: str) -> str:
    """The project that a user means by `name`. A git remote's URL serves as one."""
    if name.lower() in (GLOBAL_NAME, EVERY_PROJECT):
        return GLOBAL
    is_url = "://" in name or ":" in name.partition("@")[2]
    return normalise_remote(name) if is_url else name


def normalise_remote(url: str) -> str:
    """`host/owner/repo`, whichever way the remote is spelt, and without credentials."""
    scheme, _, address = url.rpartition("://")
    address = re.split("[?#]", address.rpartition("@")[2])[0]
    address = re.sub(r":\d+/", "/", address) if scheme else address.replace(":", "/", 1)
    return re.sub("/+", "/", address).rstrip("/").removesuffix(".git").lower()


def _remote(git: Path) -> str:
    urls: dict[str, str] = {}
    section = ""
    for line in checkout.read_file(git / "config").splitlines():
        key, _, value = (part.strip() for part in line.partition("="))
        if key.startswith("["):
            section = key.lower()
        elif section.startswith("[remote") and key.lower() == "url":
            urls.setdefault(section, value.strip('"'))
    url = urls.get('[remote "origin"]') or next(iter(urls.values()), "")
    if url.startswith("."):  # The same relative path means something else in each repository.
        url = os.path.realpath(git.parent / url)
    return normalise_remote(url)


def _label(folder: Path) -> str:
    return os.fsencode(folder).decode(errors="replace")
