"""Describe how a host, which lacks the user's PATH and variables, starts this installation."""

import os
import re
import shlex
import shutil
import subprocess
import sys
import sysconfig
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path, PureWindowsPath

import nested_memory
from nested_memory import paths
from nested_memory.config import Settings, load_settings
from nested_memory.install.check import Check
from nested_memory.install.files import lookup
from nested_memory.model import Json

DB, CONFIG, LOG = "NESTED_MEMORY_DB", "NESTED_MEMORY_CONFIG", "NESTED_MEMORY_LOG"
_CARRIED = (DB, CONFIG, LOG, "PYTHONPATH")
"""The variables that setup looks after. Any other in a host's entry is the user's."""

RUN_SETUP = "Run `nmem setup`."

_PACKAGE = Path(nested_memory.__file__).absolute().parent
_HOOK_MODULE = ["-P", "-m", "nested_memory.hooks"]
_HOOK_IN_CLONE = [
    "-P",
    "-c",
    "import sys; sys.path.insert(0, sys.argv.pop(1)); from nested_memory.hooks import main; main()",
]
"""Python's arguments for the hook where nothing can set PYTHONPATH. The clone's path follows."""
_ASSIGNMENT = re.compile(r"(\w+)=(.*)", re.DOTALL)


@dataclass(frozen=True)
class Launcher:
    command: str
    args: list[str] = field(default_factory=list)
    env: dict[str, str] = field(default_factory=dict)

    @classmethod
    def from_json(cls, entry: Json) -> "Launcher":
        args = entry.get("args")
        return cls(
            str(entry.get("command", "")),
            [str(word) for word in args] if isinstance(args, list) else [],
            {name: str(value) for name, value in lookup(entry, "env").items()},
        )

    @classmethod
    def from_shell(cls, line: str) -> "Launcher":
        try:
            words = shlex.split(line)
        except ValueError:
            words = []
        env = {}
        while words and (assignment := _ASSIGNMENT.fullmatch(words[0])):
            env[assignment[1]] = assignment[2]
            del words[0]
        return cls(words[0] if words else "", words[1:], env)

    @classmethod
    def from_hook(cls, entry: Json) -> "Launcher":
        """Read a hook's entry, whether `to_hook` wrote it or it is a line for a shell."""
        if "args" not in entry:
            return cls.from_shell(str(entry.get("command", "")))
        found = cls.from_json(entry)
        words, env = found.args, {}
        if words[:3] == _HOOK_IN_CLONE and words[3:]:
            words, env = [*_HOOK_MODULE, *words[4:]], {"PYTHONPATH": words[3]}
        env |= {match[1]: match[2] for word in words if (match := _ASSIGNMENT.fullmatch(word))}
        return cls(found.command, [word for word in words if not _ASSIGNMENT.fullmatch(word)], env)

    def to_hook(self) -> Json:
        """Return the fields of a hook's entry that runs with no shell.

        Such an entry cannot set variables, so the hook takes them as NAME=VALUE arguments.
        """
        words, env = self.args, dict(self.env)
        if words == _HOOK_MODULE:
            words = [*_HOOK_IN_CLONE, env.pop("PYTHONPATH")]
        variables = [f"{name}={value}" for name, value in env.items()]
        return {"command": self.command, "args": [*words, *variables]}

    def in_place_of(self, former: "Launcher") -> "Launcher":
        """Return this one with the variables that the user gave the former."""
        theirs = {name: value for name, value in former.env.items() if name not in _CARRIED}
        return replace(self, env=theirs | self.env)

    def shell(self) -> str:
        assignments = [f"{name}={shlex.quote(value)}" for name, value in self.env.items()]
        return " ".join([*assignments, shlex.join([self.command, *self.args])])

    def fault(self, name: str, settings: Settings) -> Check | None:
        """Return what keeps a host that runs this from the user's memories, if anything does."""
        clone = self.env.get("PYTHONPATH")
        if not shutil.which(os.path.expanduser(os.path.expandvars(self.command))):
            return Check(name, "fail", f"it runs {self.command!r}, which is missing", RUN_SETUP)
        if clone and "-m" in self.args and not Path(clone, _PACKAGE.name).is_dir():
            return Check(name, "fail", f"it runs the clone in {clone}, which is gone", RUN_SETUP)
        db = paths.absolute(self.env[DB]) if DB in self.env else None
        if db != settings.db and (db or DB in _carried(settings)):
            detail = f"it uses {db or 'the default database'}, and this command uses {settings.db}"
            return Check(name, "warn", detail, "To share one, run `nmem setup --db FILE`.")
        return None


def nmem(settings: Settings, *words: str) -> Launcher:
    return _launcher(settings, ("nmem", "nested-memory"), "nested_memory", *words)


def hook(settings: Settings) -> Launcher:
    return _launcher(settings, ("nmem-hook",), "nested_memory.hooks")


def is_hook(found: Launcher) -> bool:
    """Tell whether a command is our hook and nothing else, from whichever installation."""
    if found.args:
        return found.args in (_HOOK_MODULE, _HOOK_MODULE[1:])
    return PureWindowsPath(found.command).name.lower() in ("nmem-hook", "nmem-hook.exe")


def _launcher(settings: Settings, scripts: tuple[str, ...], module: str, *words: str) -> Launcher:
    schemes = (sysconfig.get_default_scheme(), sysconfig.get_preferred_scheme("user"))
    folders = [sysconfig.get_path("scripts", scheme) for scheme in schemes]
    found = (shutil.which(script, path=folder) for folder in folders for script in scripts)
    program = next((path for path in found if path and _is_ours(Path(path))), None)
    if program and _is_installed():
        return Launcher(program, [*words], _carried(settings))
    # Not the path of a script: once that is gone Python exits with 2, which blocks every prompt.
    # -P keeps the modules of the user's project, which is the working folder, out of our way.
    env = _carried(settings) | {"PYTHONPATH": str(_PACKAGE.parent)}
    return Launcher(sys.executable, ["-P", "-m", module, *words], env)


def _is_ours(script: Path) -> bool:
    """Tell whether a script starts this package. Another product also has an `nmem`."""
    return _PACKAGE.name.encode() in script.read_bytes()


@cache
def _is_installed() -> bool:
    """Tell whether this Python finds this very package unaided. In a bare clone it does not."""
    probe = [sys.executable, "-P", "-c", "import nested_memory as n; print(ascii(n.__file__))"]
    env = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    found = subprocess.run(probe, env=env, capture_output=True).stdout
    return found.strip() == ascii(nested_memory.__file__).encode()


def _carried(settings: Settings) -> dict[str, str]:
    """Return the paths that a host would not find. It reads those in config.toml itself."""
    env = {}
    if os.environ.get(DB) or settings.db != load_settings().db:
        env[DB] = str(settings.db)
    if os.environ.get(CONFIG) or os.environ.get("XDG_CONFIG_HOME"):
        env[CONFIG] = str(settings.config)
    if os.environ.get(LOG) or os.environ.get("XDG_STATE_HOME"):
        env[LOG] = str(settings.log)
    return env
