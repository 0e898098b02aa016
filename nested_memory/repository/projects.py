"""The names of projects: what a folder, a remote or a typed name is called."""

import os
import re
import unicodedata
from collections.abc import Iterator
from fnmatch import fnmatchcase
from pathlib import Path
from typing import NamedTuple

from nested_memory.errors import InvalidInput
from nested_memory.model import GLOBAL
from nested_memory.repository import checkout
from nested_memory.repository.checkout import Checkout, read_file
from nested_memory.store import projects
from nested_memory.store.connection import Database

# Read a repository's remotes, and give each one name however its URL is spelled.


_FORGES = ("github.com", "gitlab.com", "bitbucket.org", "codeberg.org")
_SERVICE_PREFIX = r"^(?:www|ssh|altssh)\.(?=[^.]+\.)"
_AZURE_SSH = r"^(?:dev\.azure\.com|vs-ssh\.visualstudio\.com)/v3/([^/]+)/([^/]+)/"
_AZURE_OLD = r"^([^./]+)\.visualstudio\.com/(?:defaultcollection/)?([^/]+)/_git/"
_INCLUDE_DEPTH = 3


def remote_urls(git_folder: Path) -> list[str]:
    """Return the URL of each remote, with origin's first."""
    found: dict[str, str] = {}
    for section, key, value in _git_settings(git_folder / "config"):
        if section.lower().startswith("remote") and key == "url":
            # The same relative path means something else in each repository.
            url = os.path.realpath(git_folder.parent / value) if value.startswith(".") else value
            found.setdefault(section.lower(), url)
    ordered = sorted(found, key=lambda section: section != 'remote "origin"')
    return [found[section] for section in ordered if found[section]]


def as_written(url: str) -> str:
    """Return `host/owner/repo` with the host as the URL has it, and without credentials."""
    scheme, _, address = url.rpartition("://")
    address = re.split("[?#]", address.rpartition("@")[2])[0]
    address = re.sub(r":\d+/", "/", address) if scheme else address.replace(":", "/", 1)
    return re.sub("/+", "/", address).rstrip("/").removesuffix(".git").lower()


def remote_name(url: str, git_folder: Path | None = None) -> str:
    """Return `host/owner/repo`, with the host's usual name in place of an alias."""
    host, slash, path = as_written(url).partition("/")
    if host and "." not in host:
        url = _expanded(url, git_folder)
        host, slash, path = as_written(url).partition("/")
    if host and host not in _FORGES and not url.lower().startswith("http"):
        host = _behind_ssh_alias(host)
    if host in _FORGES or not host:
        return host + slash + path
    address = _usual(host) + slash + path
    for spelling in (_AZURE_SSH, _AZURE_OLD):
        address = re.sub(spelling, r"dev.azure.com/\1/\2/_git/", address)
    return address


def may_be_same(one: str, other: str) -> bool:
    """Tell whether two names differ only in a host that may be an alias for the other's."""
    (host, _, path), (other_host, _, other_path) = one.partition("/"), other.partition("/")
    short, long = sorted((host, other_host), key=len)
    is_alias = "." not in short or "." not in long or long.endswith(f".{short}")
    return bool(short) and "/" in path and path == other_path and is_alias


def _usual(host: str) -> str:
    return re.sub(_SERVICE_PREFIX, "", host.rstrip("."))


def _behind_ssh_alias(alias: str) -> str:
    real = _usual(next(_ssh_host_names(alias, Path.home() / ".ssh/config"), "").lower())
    if not real:  # Such names as github-work and github.com-work are a convention.
        named = (each for each in _FORGES if re.fullmatch(_alias_pattern(each), alias))
        return next(named, alias)
    # A host with a full name of its own may be sent to an address or a gateway that https is not.
    return real if "." not in alias or real in _FORGES or real in alias else alias


def _alias_pattern(forge: str) -> str:
    word = forge.partition(".")[0]
    return rf"(?:\w+[-_])?{word}(?:[-_][\w-]+)?|{re.escape(forge)}[-_][\w-]+"


def _ssh_host_names(alias: str, config: Path, depth: int = 0) -> Iterator[str]:
    """Yield each HostName that ssh's config gives the alias. The first one counts."""
    applies = True
    for line in read_file(config).splitlines():
        keyword, *values = [word.strip('"') for word in line.replace("=", " ", 1).split()] or [""]
        keyword = keyword.lower()
        if keyword in ("host", "match"):
            matched = [each for each in values if fnmatchcase(alias, each.lower().lstrip("!"))]
            applies = keyword == "host" and bool(matched) and "!" not in "".join(matched)
        elif applies and keyword == "hostname" and values:
            yield values[0].replace("%h", alias)
        elif applies and keyword == "include" and depth < _INCLUDE_DEPTH:
            from glob import glob

            for pattern in values:
                for each in sorted(glob(str(Path.home() / ".ssh" / os.path.expanduser(pattern)))):
                    yield from _ssh_host_names(alias, Path(each), depth + 1)


def _expanded(url: str, git_folder: Path | None) -> str:
    """Replace a shorthand that git's `insteadOf` defines, such as `gh:`."""
    xdg = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config")
    configs = [xdg / "git/config", Path.home() / ".gitconfig"]
    shorthands = {
        value: section.partition(" ")[2].strip('"')
        for config in (*configs, *([git_folder / "config"] if git_folder else []))
        for section, key, value in _git_settings(config)
        if key == "insteadof" and url.startswith(value)
    }
    longest = max(shorthands, key=len, default="")
    return shorthands.get(longest, "") + url.removeprefix(longest)


def _git_settings(config: Path) -> Iterator[tuple[str, str, str]]:
    """Yield the section, key and value of each setting in one of git's config files."""
    section, text = "", read_file(config)
    if config.name == "config" and "[include" in text.lower():
        listed = checkout.ask_git(config.parent, "config", "-f", str(config), "--includes", "-l")
        named = re.findall(r"(?m)^(\w+)\.(.+?)\.(\w+)=(.*)", listed)
        yield from ((f'{kind} "{name}"', key, value) for kind, name, key, value in named)
    for line in text.splitlines():
        key, _, value = (part.strip() for part in line.partition("="))
        if key.startswith("["):
            section = key[1:].partition("]")[0]
        else:
            yield section, key.lower(), value.strip('"')


# What a folder calls its project. identity.py decides whose memories that name leads to.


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
    if found and (urls := remote_urls(found.common)):
        names = tuple(remote_name(url, found.common) for url in urls)
        return Project(tidy(names[0]), label, as_written(urls[0]), names, found)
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
    return remote_name(name) if is_url(name) else name


def is_url(name: str) -> bool:
    return "://" in name or ":" in name.partition("@")[2]


def tidy(name: str) -> str:
    """Return the name with single plain spaces, as every argument and setting has them."""
    return " ".join(name.split())


# Resolve the name that a user or an agent gives a project. Every front end comes here.


def resolve(db: Database, given: str, current: str) -> str:
    """Return the project that a name means to someone in `current`, or else the name itself.

    An exact name wins, then an alias. After those, case and spacing do not count, and the last
    parts of a name are enough.
    """
    name = without_secrets(named(given))
    if name in (GLOBAL, current) or projects.exists(db, name):
        return name
    if is_url(given) and projects.exists(db, as_written(given)):
        return as_written(given)
    if alias := projects.alias(db, name):
        return alias.project
    known = {each: each for each in (*projects.names(db), current) if each}
    known = projects.every_alias(db) | known
    wanted = _folded(name)
    same = {target for each, target in known.items() if _folded(each) == wanted}
    ending = {target for each, target in known.items() if _folded(each).endswith(f"/{wanted}")}
    matches = same or ending
    if current in matches:
        return current
    if len(matches) > 1:
        raise InvalidInput(
            f"{given!r} fits {' and '.join(sorted(matches))}. Give more of the name."
        )
    return matches.pop() if matches else name


def without_secrets(name: str) -> str:
    """Return the name with a digest in place of any secret, the same for writing and reading."""
    if not re.search(r"[\w-]{20}|[=<@]|: ", name):  # Spare the hooks the imports below.
        return name
    import hashlib

    from nested_memory.text.secrets import MARK, redact

    cleaned, removed = redact(name)
    digest = hashlib.sha256(ascii(name).encode()).hexdigest()[:8]
    return cleaned.replace(MARK, f"[redacted-{digest}]") if removed else name


def last_part(name: str) -> str:
    return os.path.basename(_folded(name))


def _folded(name: str) -> str:
    folded = tidy(unicodedata.normalize("NFC", name)).casefold().replace("\\", "/")
    return re.sub(r"(?:\.git)?/*$", "", folded, count=1)
