"""Keep a worker running under launchd or systemd, for the current user."""

import os
import re
import shlex
import sys
import time
from html import escape
from pathlib import Path
from string import Template
from typing import Literal, NamedTuple

from nested_memory import paths
from nested_memory.config import ENV_PREFIX, Settings
from nested_memory.errors import NestedMemoryError
from nested_memory.model import Json
from nested_memory.paths import write_private
from nested_memory.providers.credentials import PROXIES

from .launch import COMMAND, FOLDER, paths_environment

# Fill in the templates of deploy/ for this user, Python and database.


Manager = Literal["launchd", "systemd"]

LABEL = "com.nested-memory.worker"
FILE_NAMES: dict[Manager, str] = {"launchd": f"{LABEL}.plist", "systemd": "nested-memory.service"}

_TEMPLATES = Path(__file__).parent.parent / "deploy"
_CARRIED = (
    "PATH",
    "TZ",
    "SSL_CERT_FILE",
    "SSL_CERT_DIR",
    "NODE_EXTRA_CA_CERTS",
    "CLAUDE_CONFIG_DIR",
    "HF_HOME",
)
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
        or (name.upper() in PROXIES and "@" not in value)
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


_SYSTEMCTL = ("systemctl", "--user")
_UNIT = FILE_NAMES["systemd"]


class Installation(NamedTuple):
    manager: Manager
    file: Path
    started: bool
    """False if the manager does not answer, as in most containers."""


def native() -> Manager:
    if sys.platform == "win32":  # pragma: no cover
        raise NestedMemoryError("Windows has no service. A worker starts on demand instead.")
    return "launchd" if sys.platform == "darwin" else "systemd"


def manager() -> Manager | None:
    """Return the service manager that answers for this user."""
    return next(filter(_answers, FILE_NAMES), None)


def installed() -> Path | None:
    """Return the service's file, if there is one."""
    return next((path for path in map(location, FILE_NAMES) if path.is_file()), None)


def install(settings: Settings, which: Manager | None = None) -> Installation:
    """Write the service's file and start it, or restart it with the new file."""
    which = which or manager() or native()
    text = render(settings, which)
    settings.log.parent.mkdir(parents=True, exist_ok=True)  # launchd makes no folders.
    write_private(location(which), text)
    if started := _answers(which):
        if which == "launchd":
            _unload()
        for command in start_commands(which):
            if stderr := _run(*command):
                raise NestedMemoryError(
                    f"Wrote {location(which)}, but `{shlex.join(command)}` failed: {stderr}"
                )
    return Installation(which, location(which), started)


def uninstall(which: Manager | None = None) -> list[Path]:
    """Stop the service and remove its file. The key stays, for workers started on demand."""
    present = [each for each in FILE_NAMES if which in (None, each) and location(each).is_file()]
    for each in present:
        if each == "launchd":
            _unload()
            location(each).unlink()
        else:
            _run(*_SYSTEMCTL, "disable", "--now", _UNIT)
            location(each).unlink()
            _run(*_SYSTEMCTL, "daemon-reload")
    return [location(each) for each in present]


def status(which: Manager | None = None) -> Json:
    present = (each for each in FILE_NAMES if location(each).is_file())
    which = which or next(present, None) or manager() or native()
    is_installed = location(which).is_file()
    return {
        "manager": which,
        "available": _answers(which),
        "file": str(location(which)),
        "installed": is_installed,
        "active": is_installed and _is_running(which),
    }


def start_commands(which: Manager) -> list[tuple[str, ...]]:
    if which == "launchd":
        load = ("launchctl", "bootstrap", _domain(), str(location(which)))
        return [("launchctl", "enable", _job()), load]
    verbs = (("daemon-reload",), ("enable", _UNIT), ("restart", _UNIT))
    return [(*_SYSTEMCTL, *words) for words in verbs]


def _is_running(which: Manager) -> bool:
    if which == "launchd":  # It also prints a job that is only loaded.
        return not _run("launchctl", "print", _job(), expecting="state = running")
    return not _run(*_SYSTEMCTL, "is-active", _UNIT)


def _answers(which: Manager) -> bool:
    if sys.platform == "win32":  # pragma: no cover
        return False
    if which == "launchd":
        return not _run("launchctl", "print", _domain())
    return not _run(*_SYSTEMCTL, "show-environment")


def _unload() -> None:
    """Stop the service and wait: `bootout` may return early, and `bootstrap` then fails."""
    if not _run("launchctl", "bootout", _job()):
        deadline = time.monotonic() + 5
        while not _run("launchctl", "print", _job()) and time.monotonic() < deadline:
            time.sleep(0.25)


def _domain() -> str:
    return f"gui/{os.getuid()}"


def _job() -> str:
    return f"{_domain()}/{LABEL}"


def _run(*command: str, expecting: str = "") -> str:
    """Run a command. Returns what went wrong, which is nothing if it succeeded."""
    import subprocess

    try:
        done = subprocess.run(
            command, stdin=subprocess.DEVNULL, capture_output=True, errors="replace", timeout=60
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        return str(error)
    has_failed = done.returncode or expecting not in done.stdout
    return (done.stderr.strip() or f"exit status {done.returncode}") if has_failed else ""
