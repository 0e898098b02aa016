"""Codex: the MCP server in config.toml, and the hooks in hooks.json."""

import re
import shutil

from nested_memory.config import Settings
from nested_memory.hosts import codex, entries, files
from nested_memory.hosts.entries import RUN_SETUP, Launcher, ServerList, ShellEvent, ShellHooks
from nested_memory.hosts.files import TOML, Check, Plan
from nested_memory.model import Json

NAME = "Codex"

_EVENTS = {  # In seconds. Codex warns of more than 3 for the last two.
    "SessionStart": ShellEvent(10),
    "SubagentStart": ShellEvent(10),
    "UserPromptSubmit": ShellEvent(10),
    "PreToolUse": ShellEvent(10, "Bash"),
    "PostToolUse": ShellEvent(10, "Bash|apply_patch"),
    "Stop": ShellEvent(10),
    "Interrupt": ShellEvent(3),
    "SessionEnd": ShellEvent(3),
}
_TRUST = "Start Codex, type /hooks and trust ours. Until then it skips them in silence."


def is_present() -> bool:
    return bool(codex.home_folder().is_dir() or shutil.which("codex"))


def wire(plan: Plan, settings: Settings) -> None:
    # Codex waits only a second for a server that is not required, and goes on without its tools.
    extras: Json = {"required": True}
    if plan.allow_tools:
        chosen = files.lookup(_servers().entry(), "tools")
        allowed = {tool: {"approval_mode": "approve"} for tool in entries.ALLOWED_TOOLS}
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
    found, config = (
        _hooks().check(f"{NAME} hooks", settings),
        files.read(_servers().path, TOML),
    )
    if files.lookup(config, "features").get("hooks") is False:
        return Check(found.name, "warn", "`features.hooks` is off", "Remove that setting.")
    states = files.lookup(config, "hooks", "state")
    trusted = " ".join(key for key in states if "trusted_hash" in files.lookup(states, key))
    spelt = {event: re.sub("(?<=.)(?=[A-Z])", "_", event).lower() for event in _EVENTS}
    untrusted = [e for e in _EVENTS if f"{_hooks().path.name}:{spelt[e]}:" not in trusted]
    if found.state == "ok" and untrusted:
        return Check(found.name, "warn", f"not trusted yet: {', '.join(untrusted)}", _TRUST)
    return found


def _servers() -> ServerList:
    return ServerList(codex.home_folder() / "config.toml", TOML, "mcp_servers")


def _hooks() -> ShellHooks:
    return ShellHooks(codex.home_folder() / "hooks.json", _EVENTS)
