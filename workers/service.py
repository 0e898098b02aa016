"""Keep a worker running under launchd or systemd, for the current user."""

import os
import shlex
import sys
import time
from pathlib import Path
from typing import NamedTuple

from nested_memory.config import Settings
from nested_memory.errors import NestedMemoryError
from nested_memory.model import Json
from nested_memory.paths import write_private

from .units import FILE_NAMES, LABEL, Manager, location, render

__all__ = [
    "Installation",
    "Manager",
    "install",
    "installed",
    "location",
    "manager",
    "native",
    "render",
    "start_commands",
    "status",
    "uninstall",
]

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


def installed(settings: Settings) -> Path | None:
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


def uninstall(settings: Settings, which: Manager | None = None) -> list[Path]:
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
    query = (
        ("launchctl", "print", _job()) if which == "launchd" else (*_SYSTEMCTL, "is-active", _UNIT)
    )
    is_installed = location(which).is_file()
    return {
        "manager": which,
        "available": _answers(which),
        "file": str(location(which)),
        "installed": is_installed,
        "active": is_installed and not _run(*query),
    }


def start_commands(which: Manager) -> list[tuple[str, ...]]:
    if which == "launchd":
        load = ("launchctl", "bootstrap", _domain(), str(location(which)))
        return [("launchctl", "enable", _job()), load]
    verbs = (("daemon-reload",), ("enable", _UNIT), ("restart", _UNIT))
    return [(*_SYSTEMCTL, *words) for words in verbs]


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


def _run(*command: str) -> str:
    """Run a command. Returns what went wrong, which is nothing if it succeeded."""
    import subprocess

    try:
        done = subprocess.run(
            command, stdin=subprocess.DEVNULL, capture_output=True, errors="replace", timeout=60
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        return str(error)
    return (done.stderr.strip() or f"exit status {done.returncode}") if done.returncode else ""
