"""Our entries in a host's settings: how it starts us, as a server and as a hook."""

import os
import re
import shlex
import shutil
import subprocess
import sys
import sysconfig
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from functools import cache
from pathlib import Path, PureWindowsPath
from typing import NamedTuple

import nested_memory
from nested_memory import paths
from nested_memory.config import Settings, load_settings
from nested_memory.hosts import files
from nested_memory.hosts.files import JSON, Check, Step, Syntax, lookup
from nested_memory.model import Json

# Describe how a host, which lacks the user's PATH and variables, starts this installation.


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


# Our entry among a host's MCP servers, which all hosts spell alike.


NAME = "nested-memory"

_ALLOWED = "add search list journal get update compress compress_status stats entities"
ALLOWED_TOOLS = [f"memory_{tool}" for tool in _ALLOWED.split()]
"""Every tool but forget, which cannot be undone."""


class ServerList(NamedTuple):
    """Where a host lists its servers."""

    path: Path
    syntax: Syntax = JSON
    key: str = "mcpServers"

    def register(self, host: str, settings: Settings, **extras: object) -> Step | None:
        server = nmem(settings, "serve")

        def change(document: Json) -> None:
            entry = files.member(files.member(document, self.key, dict), NAME, dict)
            entry.update(asdict(server.in_place_of(Launcher.from_json(entry))), **extras)

        # An entry that leads to another machine is the user's choice, and none of our business.
        if self.is_remote():
            return None
        summary = f"Add the MCP server to {host} in"
        return files.step(summary, self.path, change, [server.shell()], self.syntax)

    def unregister(self, host: str) -> Step | None:
        def change(document: Json) -> None:
            servers = files.lookup(document, self.key)
            if servers.pop(NAME, None) is not None and not servers:
                del document[self.key]

        if self.is_remote():
            return None
        summary = f"Remove the MCP server from {host} in"
        return files.step(summary, self.path, change, syntax=self.syntax)

    def registered(self) -> Launcher | None:
        entry = self.entry()
        return Launcher.from_json(entry) if "command" in entry else None

    def check(self, name: str, settings: Settings) -> Check:
        if self.is_remote():
            return Check(name, "ok", f"registered over HTTP in {self.path}")
        server = self.registered()
        if not server:
            return Check(name, "warn", f"not registered in {self.path}", RUN_SETUP)
        return server.fault(name, settings) or Check(name, "ok", f"registered in {self.path}")

    def is_remote(self) -> bool:
        return bool({"url", "httpUrl"} & self.entry().keys())

    def entry(self) -> Json:
        return files.lookup(files.read(self.path, self.syntax), self.key, NAME)


# Our entries under `hooks` in Claude Code's settings.


COMMAND_SECONDS = 10
SERVER_SECONDS = 30
"""Claude Code holds a hook this long for a server that is still starting."""

HOOK_TOOL = "hook"
_COMMON_FIELDS = ("hook_event_name", "session_id", "prompt_id", "agent_id", "cwd")
_TOOL_FIELDS = ("tool_name", "tool_use_id", "tool_input.command")
_FILE_FIELDS = ("tool_input.file_path", "tool_input.notebook_path")
_RESPONSE_FIELDS = tuple(
    f"tool_response.{each}" for each in ("stdout", "stderr", "bashEditDiff.changedFiles")
)


class Event(NamedTuple):
    matcher: str = ""
    fields: tuple[str, ...] | None = None
    """The payload's fields that the MCP server needs. None if only a command can answer."""


EVENTS = {
    "SessionStart": Event(),  # It fires before any server is started.
    "SubagentStart": Event(fields=()),
    "UserPromptSubmit": Event(fields=("prompt",)),
    "PreToolUse": Event("Bash|PowerShell", _TOOL_FIELDS),
    "PostToolUse": Event(  # A pipe hides a failure's exit status, so commands come here too.
        "Read|Edit|MultiEdit|Write|NotebookEdit|Bash|PowerShell",
        (*_TOOL_FIELDS, *_FILE_FIELDS, *_RESPONSE_FIELDS),
    ),
    "PostToolUseFailure": Event("Bash|PowerShell", (*_TOOL_FIELDS, "error")),
    "Stop": Event(fields=("transcript_path",)),
    "StopFailure": Event(),
    "Interrupt": Event(),
    "PreCompact": Event(),
    "SessionEnd": Event(),
}


def add_hooks(document: Json, command: Launcher, *, through_server: bool) -> None:
    """Register one hook for each event, in place of those of an earlier setup."""
    for name, event in EVENTS.items():
        hook = place_hook(document, name, event)
        own = command.in_place_of(Launcher.from_hook(hook))
        # The server would not see the variables that the user gave this hook.
        if through_server and event.fields is not None and own == command:
            _rewrite(hook, server_hook(event, NAME))
        else:
            _rewrite(hook, {"type": "command", **own.to_hook(), "timeout": COMMAND_SECONDS})


def place_hook(document: Json, name: str, event: Event) -> Json:
    """Return our one hook for an event, which is empty if it is new.

    An earlier one is kept, since its place, matcher, timeout and variables may be the user's work.
    """
    groups = files.member(files.member(document, "hooks", dict), name, list)
    if len(present := our_hooks(document, name)) != 1:
        _remove_from(groups)
        present = [{}]
        groups.append(group_for(event, present[0]))
    return present[0]


def remove_hooks(document: Json) -> None:
    hooks = files.lookup(document, "hooks")
    for event in [event for event in hooks if our_hooks(document, event)]:
        _remove_from(hooks[event])
        if not hooks[event]:
            del hooks[event]
        if not hooks:
            del document["hooks"]


def our_hooks(document: Json, event: str) -> list[Json]:
    groups = _objects(files.lookup(document, "hooks").get(event))
    return [hook for group in groups for hook in _ours_in(group)]


def group_for(event: Event, hook: Json) -> Json:
    return ({"matcher": event.matcher} if event.matcher else {}) | {"hooks": [hook]}


def server_hook(event: Event, server: str) -> Json:
    """Return a hook that calls the server, with arguments in the shape of a command's payload."""
    payload: Json = {}
    for path in (*_COMMON_FIELDS, *(event.fields or ())):
        *parents, name = path.split(".")
        inner = payload
        for parent in parents:
            inner = inner.setdefault(parent, {})
        inner[name] = f"${{{path}}}"
    call = {"server": server, "tool": HOOK_TOOL, "input": payload}
    return {"type": "mcp_tool", **call, "timeout": SERVER_SECONDS}


def calls_server(hook: Json) -> bool:
    found = hook.get("type"), hook.get("server"), hook.get("tool")
    return found == ("mcp_tool", NAME, HOOK_TOOL)


def _rewrite(hook: Json, wanted: Json) -> None:
    """Update a hook in place, keeping the keys and the timeout that the user gave it."""
    if hook.get("timeout", COMMAND_SECONDS) not in (COMMAND_SECONDS, SERVER_SECONDS):
        wanted = wanted | {"timeout": hook["timeout"]}
    for key in {"command", "args", "server", "tool", "input"} - wanted.keys():
        hook.pop(key, None)
    hook.update(wanted)


def _remove_from(groups: list[Json]) -> None:
    """Take our hooks out, and each group that held nothing else."""
    for group in [group for group in groups if _ours_in(group)]:
        found = _ours_in(group)
        group["hooks"] = [hook for hook in group["hooks"] if hook not in found]
        if not group["hooks"]:
            groups.remove(group)


def _ours_in(group: object) -> list[Json]:
    hooks = _objects(files.lookup(group).get("hooks"))
    return [each for each in hooks if calls_server(each) or is_hook(Launcher.from_hook(each))]


def _objects(value: object) -> list[Json]:
    return [each for each in value if isinstance(each, dict)] if isinstance(value, list) else []


# Our hooks in a host that lists them as Claude Code does, but takes only a line for a shell.


class ShellEvent(NamedTuple):
    timeout: int
    """In the host's own unit."""
    matcher: str = ""


class ShellHooks(NamedTuple):
    path: Path
    events: Mapping[str, ShellEvent]
    syntax: Syntax = JSON

    def register(self, host: str, settings: Settings) -> Step | None:
        command = hook(settings)

        def change(document: Json) -> None:
            for name, event in self.events.items():
                hook = place_hook(document, name, Event(event.matcher))
                line = command.in_place_of(Launcher.from_hook(hook)).shell()
                hook.update(type="command", command=line)
                hook.setdefault("timeout", event.timeout)

        details = ["they brief, recall and take notes:", command.shell()]
        return files.step(f"Add hooks to {host} in", self.path, change, details, self.syntax)

    def unregister(self, host: str) -> Step | None:
        summary = f"Remove our hooks from {host} in"
        return files.step(summary, self.path, remove_hooks, syntax=self.syntax)

    def check(self, name: str, settings: Settings) -> Check:
        document = files.read(self.path, self.syntax)
        ours = {event: our_hooks(document, event) for event in self.events}
        if missing := [event for event, hooks in ours.items() if not hooks]:
            return Check(name, "warn", f"none for {', '.join(missing)} in {self.path}", RUN_SETUP)
        entries = (hook for hooks in ours.values() for hook in hooks)
        faults = (Launcher.from_hook(entry).fault(name, settings) for entry in entries)
        return next(filter(None, faults), Check(name, "ok", f"registered in {self.path}"))
