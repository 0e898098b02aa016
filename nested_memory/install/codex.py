"""Codex: the MCP server in config.toml, and the hooks in hooks.json."""

import shutil

from nested_memory import paths
from nested_memory.config import Settings
from nested_memory.install import files, servers
from nested_memory.install.check import Check
from nested_memory.install.launcher import RUN_SETUP, Launcher
from nested_memory.install.plan import Plan
from nested_memory.install.servers import ServerList
from nested_memory.install.shell_hooks import Event, ShellHooks
from nested_memory.install.syntaxes import TOML
from nested_memory.model import Json

NAME = "Codex"

_EVENTS = {  # In seconds. Codex warns of more than 3 for the last two.
    "SessionStart": Event(10),
    "SubagentStart": Event(10),
    "UserPromptSubmit": Event(10),
    "PostToolUse": Event(10, "Bash|apply_patch"),
    "Stop": Event(10),
    "Interrupt": Event(3),
    "SessionEnd": Event(3),
}
_TRUST = "Start Codex, type /hooks and trust ours. Until then it skips them in silence."


def is_present() -> bool:
    return bool(paths.codex_home().is_dir() or shutil.which("codex"))


def wire(plan: Plan, settings: Settings) -> None:
    # Codex waits only a second for a server that is not required, and goes on without its tools.
    extras: Json = {"required": True}
    if plan.allow_tools:
        chosen = files.lookup(_servers().entry(), "tools")
        allowed = {tool: {"approval_mode": "approve"} for tool in servers.ALLOWED_TOOLS}
        extras["tools"] = allowed | chosen
    plan.add(_servers().register(NAME, settings, **extras))
    if step := _hooks().register(NAME, settings):
        plan.add(step)
        plan.notes.append(_TRUST)


def unwire(plan: Plan, settings: Settings) -> None:
    plan.add(_servers().unregister(NAME))
    plan.add(_hooks().unregister(NAME))


def checks(settings: Settings) -> list[Check]:
    return [_check_server(settings), _check_hooks(settings)]


def registered(settings: Settings) -> Launcher | None:
    return _servers().registered()


def _check_server(settings: Settings) -> Check:
    found, entry = _servers().check(f"{NAME} server", settings), _servers().entry()
    if entry.get("enabled") is False:
        return Check(found.name, "warn", "it has `enabled = false`", "Remove that setting.")
    if found.state == "ok" and "command" in entry and not entry.get("required"):
        return Check(found.name, "warn", "without `required`, Codex does not wait", RUN_SETUP)
    return found


def _check_hooks(settings: Settings) -> Check:
    found, config = _hooks().check(f"{NAME} hooks", settings), files.read(_servers().path, TOML)
    if files.lookup(config, "features").get("hooks") is False:
        return Check(found.name, "warn", "`features.hooks` is off", "Remove that setting.")
    states = files.lookup(config, "hooks", "state")
    trusted = [key for key in states if "trusted_hash" in files.lookup(states, key)]
    if found.state == "ok" and not any(_hooks().path.name in key for key in trusted):
        return Check(found.name, "warn", "they are registered, but not trusted", _TRUST)
    return found


def _servers() -> ServerList:
    return ServerList(paths.codex_home() / "config.toml", TOML, "mcp_servers")


def _hooks() -> ShellHooks:
    return ShellHooks(paths.codex_home() / "hooks.json", _EVENTS)
