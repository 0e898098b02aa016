"""Read a repository's remotes, and give each one name however its URL is spelled."""

import os
import re
from collections.abc import Iterator
from fnmatch import fnmatchcase
from pathlib import Path

from nested_memory.checkout import read_file

_FORGES = ("github.com", "gitlab.com", "bitbucket.org", "codeberg.org")
_SERVICE_PREFIX = r"^(?:www|ssh|altssh)\.(?=[^.]+\.)"
_AZURE_SSH = r"^(?:dev\.azure\.com|vs-ssh\.visualstudio\.com)/v3/([^/]+)/([^/]+)/"
_AZURE_OLD = r"^([^./]+)\.visualstudio\.com/(?:defaultcollection/)?([^/]+)/_git/"
_INCLUDE_DEPTH = 3


def urls(git_folder: Path) -> list[str]:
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


def name(url: str, git_folder: Path | None = None) -> str:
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
    section = ""
    for line in read_file(config).splitlines():
        key, _, value = (part.strip() for part in line.partition("="))
        if key.startswith("["):
            section = key[1:].partition("]")[0]
        else:
            yield section, key.lower(), value.strip('"')
