"""How a host starts this installation: it has neither the user's PATH nor their variables."""

import os
import re
import shlex
import shutil
import subprocess
import sys
import sysconfig
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path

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
        while words and (assignment := re.fullmatch(r"(\w+)=(.*)", words[0], re.DOTALL)):
            env[assignment[1]] = assignment[2]
            del words[0]
        return cls(words[0] if words else "", words[1:], env)

    def in_place_of(self, former: "Launcher") -> "Launcher":
        """This one, with the variables that the user gave the former."""
        theirs = {name: value for name, value in former.env.items() if name not in _CARRIED}
        return replace(self, env=theirs | self.env)

    def shell(self) -> str:
        assignments = [f"{name}={shlex.quote(value)}" for name, value in self.env.items()]
        return " ".join([*assignments, shlex.join([self.command, *self.args])])

    def fault(self, name: str, settings: Settings) -> Check | None:
        """What stands between a host that runs this and the user's memories."""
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
    return _launcher(settings, "nmem", "nested_memory", *words)


def hook(settings: Settings) -> Launcher:
    return _launcher(settings, "nmem-hook", "nested_memory.hooks")


def is_hook(line: str) -> bool:
    """Whether a shell command is our hook and nothing else, from whichever installation."""
    found = Launcher.from_shell(line)
    if found.args:
        return found.args in (["-P", "-m", "nested_memory.hooks"], ["-m", "nested_memory.hooks"])
    return Path(found.command).name.lower() in ("nmem-hook", "nmem-hook.exe")


def _launcher(settings: Settings, script: str, module: str, *words: str) -> Launcher:
    schemes = (sysconfig.get_default_scheme(), sysconfig.get_preferred_scheme("user"))
    scripts = os.pathsep.join(sysconfig.get_path("scripts", scheme) for scheme in schemes)
    program = shutil.which(script, path=scripts)
    if program and _is_installed():
        return Launcher(program, [*words], _carried(settings))
    # Not the path of a script: once that is gone Python exits with 2, which blocks every prompt.
    # -P keeps the modules of the user's project, which is the working folder, out of our way.
    env = _carried(settings) | {"PYTHONPATH": str(_PACKAGE.parent)}
    return Launcher(sys.executable, ["-P", "-m", module, *words], env)


@cache
def _is_installed() -> bool:
    """Whether this Python finds this very package unaided. In a bare clone it does not."""
    probe = [sys.executable, "-P", "-c", "import nested_memory as n; print(ascii(n.__file__))"]
    env = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    found = subprocess.run(probe, env=env, capture_output=True).stdout
    return found.strip() == ascii(nested_memory.__file__).encode()


def _carried(settings: Settings) -> dict[str, str]:
    """The paths that a host would not find. Those in config.toml reach it by themselves."""
    env = {}
    if os.environ.get(DB) or settings.db != load_settings().db:
        env[DB] = str(settings.db)
    if os.environ.get(CONFIG) or os.environ.get("XDG_CONFIG_HOME"):
        env[CONFIG] = str(settings.config)
    if os.environ.get(LOG) or os.environ.get("XDG_STATE_HOME"):
        env[LOG] = str(settings.log)
    return env
