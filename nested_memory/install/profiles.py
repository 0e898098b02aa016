"""The host folders in which setup has run, so that uninstall can undo all of them."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from nested_memory import paths
from nested_memory.config import Settings
from nested_memory.install import files

Profile = dict[str, str]
"""The variables that move the hosts' settings. An empty value means the usual folder."""

_VARIABLES = ("CLAUDE_CONFIG_DIR", "CODEX_HOME", "GEMINI_CLI_HOME")


def path(settings: Settings) -> Path:
    return settings.config.with_name("profiles.json")


def record(settings: Settings) -> None:
    """Note this shell's profile."""
    known = _recorded(settings)
    if any(_here().values()) and _here() not in known:
        paths.write_private(path(settings), json.dumps({"profiles": [*known, _here()]}))


def every(settings: Settings) -> list[Profile]:
    return [_here(), dict.fromkeys(_VARIABLES, ""), *_recorded(settings)]


@contextmanager
def chosen(profile: Profile) -> Iterator[None]:
    """Let the hosts' modules see another profile's folders."""
    before = {name: os.environ[name] for name in _VARIABLES if name in os.environ}
    os.environ.update(profile)
    try:
        yield
    finally:
        for name in profile:
            os.environ.pop(name)
        os.environ.update(before)


def _here() -> Profile:
    given = {name: os.environ.get(name, "") for name in _VARIABLES}
    return {name: value and str(paths.absolute(value)) for name, value in given.items()}


def _recorded(settings: Settings) -> list[Profile]:
    return list(files.read(path(settings)).get("profiles", []))
