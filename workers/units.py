"""Fill in the templates of deploy/ for this user, Python and database."""

import os
import re
from html import escape
from pathlib import Path
from string import Template
from typing import Literal

from nested_memory import paths
from nested_memory.config import ENV_PREFIX, Settings
from nested_memory.errors import NestedMemoryError

from .launch import COMMAND, FOLDER, paths_environment

Manager = Literal["launchd", "systemd"]

LABEL = "com.nested-memory.worker"
FILE_NAMES: dict[Manager, str] = {"launchd": f"{LABEL}.plist", "systemd": "nested-memory.service"}

_TEMPLATES = Path(__file__).parent.parent / "deploy"
_CARRIED = ("PATH", "TZ", "SSL_CERT_FILE", "SSL_CERT_DIR", "CLAUDE_CONFIG_DIR", "HF_HOME")
_PROXIES = ("HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY")
_OF_ONE_SHELL = (f"{ENV_PREFIX}PROJECT", f"{ENV_PREFIX}AUTOSTART")


def location(manager: Manager) -> Path:
    if manager == "launchd":
        return Path.home() / "Library/LaunchAgents" / FILE_NAMES[manager]
    config = paths.absolute(os.environ.get("XDG_CONFIG_HOME") or "~/.config")
    return config / "systemd/user" / FILE_NAMES[manager]


def render(settings: Settings, manager: Manager) -> str:
    command = [*COMMAND, "--service", "--db", str(settings.db)]
    environment = _environment(settings)
    for text in (*command, str(FOLDER), *environment.values()):
        if re.search("[\x00-\x1f\x7f\ud800-\udfff]", text):
            raise NestedMemoryError(f"A service file cannot hold {text!r}. Use a plainer name.")
    fill = _for_launchd if manager == "launchd" else _for_systemd
    template = (_TEMPLATES / manager / FILE_NAMES[manager]).read_text(encoding="utf-8")
    errors = escape(str(settings.log.with_name("service.err")))
    return Template(template).substitute(fill(command, environment), errors=errors)


def _environment(settings: Settings) -> dict[str, str]:
    """Return what the worker needs of this shell, without secrets such as a proxy's password."""
    carried = {
        name: value
        for name, value in sorted(os.environ.items())
        if name in _CARRIED
        or (name.upper() in _PROXIES and "@" not in value)
        or (name.startswith(ENV_PREFIX) and name not in _OF_ONE_SHELL)
    }
    return carried | paths_environment(settings)


def _for_launchd(command: list[str], environment: dict[str, str]) -> dict[str, str]:
    return {
        "command": "\n    ".join(f"<string>{escape(word)}</string>" for word in command),
        "folder": escape(str(FOLDER)),
        "environment": "\n    ".join(
            f"<key>{escape(name)}</key><string>{escape(value)}</string>"
            for name, value in environment.items()
        ),
    }


def _for_systemd(command: list[str], environment: dict[str, str]) -> dict[str, str]:
    if re.search(r"""["'\\$]""", command[0]):  # systemd takes these in an argument only.
        command = ["/usr/bin/env", *command]
    return {
        "command": " ".join(_quoted(word).replace("$", "$$") for word in command),
        # This one takes no quotes. The slash keeps a last space or backslash from being syntax.
        "folder": str(FOLDER).replace("%", "%%") + "/",
        "environment": "\n".join(
            f"Environment={_quoted(f'{name}={value}')}" for name, value in environment.items()
        ),
    }


def _quoted(word: str) -> str:
    if re.fullmatch(r"[\w/.:=-]+", word):
        return word
    return '"' + re.sub(r'(["\\])', r"\\\1", word).replace("%", "%%") + '"'
