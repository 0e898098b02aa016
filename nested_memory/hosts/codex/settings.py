"""Codex: the MCP server in config.toml, and the hooks there or in hooks.json."""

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
_GRACE, _OUR_GRACE = "mcp_optional_startup_grace_ms", 9_500
"""By default Codex waits a second for a server, and then goes on without its tools."""
_TRUST = "Start Codex, type /hooks and trust ours. Until then it skips them in silence."


def is_present() -> bool:
    return bool(codex.home_folder().is_dir() or shutil.which("codex"))


def wire(plan: Plan, settings: Settings) -> None:
    extras: Json = {"required": False}  # Or else Codex would not start without us.
    if plan.allow_tools:
        chosen = files.lookup(_servers().entry(), "tools")
        allowed = {tool: {"approval_mode": "approve"} for tool in entries.ALLOWED_TOOLS}
        extras["tools"] = allowed | chosen
    plan.add(_servers().register(NAME, settings, **extras))
    if not _servers().is_remote():
        summary = f"Have {NAME} wait for slow MCP servers, in"
        plan.add(files.step(summary, _servers().path, _wait_for_servers, syntax=TOML))
    for unused in (each for each in _hook_files() if each != _hooks()):
        plan.add(unused.unregister(NAME))
    if step := _hooks().register(NAME, settings):
        plan.add(step)
        plan.notes.append(_TRUST)


def unwire(plan: Plan, settings: Settings) -> None:
    plan.add(_servers().unregister(NAME))
    plan.add(
        files.step(f"Restore {NAME}'s own wait in", _servers().path, _wait_no_more, syntax=TOML)
    )
    for each in _hook_files():
        plan.add(each.unregister(NAME))


def checks(settings: Settings) -> list[Check]:
    return [_check_server(settings), _check_hooks(settings)]


def registered(settings: Settings) -> Launcher | None:
    return _servers().registered()


def _wait_for_servers(config: Json) -> None:
    config.setdefault(_GRACE, _OUR_GRACE)


def _wait_no_more(config: Json) -> None:
    if config.get(_GRACE) == _OUR_GRACE:
        del config[_GRACE]


def _check_server(settings: Settings) -> Check:
    found, entry = _servers().check(f"{NAME} server", settings), _servers().entry()
    if entry.get("enabled") is False:
        return Check(found.name, "warn", "it has `enabled = false`", "Remove that setting.")
    if found.state == "ok" and entry.get("required"):
        return Check(found.name, "warn", "with `required`, its faults stop Codex", RUN_SETUP)
    return found


def _check_hooks(settings: Settings) -> Check:
    found, config = (_hooks().check(f"{NAME} hooks", settings), files.read(_servers().path, TOML))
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
    """Return the file in which the user keeps their hooks. Codex warns if both have some."""
    own, inline = _hook_files()
    events = files.lookup(files.read(inline.path, TOML), "hooks")
    return inline if any(isinstance(each, list) and each for each in events.values()) else own


def _hook_files() -> tuple[ShellHooks, ShellHooks]:
    own = ShellHooks(codex.home_folder() / "hooks.json", _EVENTS)
    return own, ShellHooks(_servers().path, _EVENTS, TOML)
