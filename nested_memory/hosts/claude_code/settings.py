"""Claude Code: the MCP server in .claude.json, and the hooks and permissions in settings.json."""

import os
import re
import shutil
import subprocess
from contextlib import suppress
from pathlib import Path

from nested_memory import paths
from nested_memory.config import Settings
from nested_memory.errors import NestedMemoryError
from nested_memory.hosts import entries, files
from nested_memory.hosts.entries import RUN_SETUP, Launcher
from nested_memory.hosts.files import Check, Plan
from nested_memory.model import Json

NAME = "Claude Code"

_OLDEST = (2, 1, 139)
_UPDATE = "Run `claude update`, then `nmem setup`."

ALLOW_RULES = [f"mcp__{entries.NAME}__{tool}" for tool in entries.ALLOWED_TOOLS]


def settings_file() -> Path:
    return (_chosen_folder() or Path.home() / ".claude") / "settings.json"


def servers_file() -> Path:
    return (_chosen_folder() or Path.home()) / ".claude.json"


def is_present() -> bool:
    known = _chosen_folder() or settings_file().parent.exists() or servers_file().exists()
    return bool(known or shutil.which("claude"))


def wire(plan: Plan, settings: Settings) -> None:
    if problem := _too_old():
        raise NestedMemoryError(f"{problem} {_UPDATE}")
    hook = entries.hook(settings)
    through_server = not _servers().is_remote()

    def change(document: Json) -> None:
        entries.add_hooks(document, hook, through_server=through_server)
        if plan.allow_tools:
            _allow_tools(document)

    # Without alwaysLoad the model has to search for the tools before it can call them.
    plan.add(_servers().register(NAME, settings, type="stdio", alwaysLoad=True))
    details = [
        "they brief each conversation, recall at a prompt, a file or a failed command,",
        "and take notes from your prompts, Claude's replies and the commands that it runs:",
        hook.shell(),
    ]
    if plan.allow_tools:
        details.append("Also allow our tools, except memory_forget. --no-allow-tools skips this.")
    plan.add(files.step(f"Add hooks to {NAME} in", settings_file(), change, details))
    if _has_plugin(files.read(settings_file())):
        plan.notes.append("The plugin is on too. Its hooks will stand aside for these.")


def unwire(plan: Plan, settings: Settings) -> None:
    def change(document: Json) -> None:
        entries.remove_hooks(document)
        _disallow_tools(document)

    plan.add(_servers().unregister(NAME))
    summary = f"Remove our hooks and permissions from {NAME} in"
    plan.add(files.step(summary, settings_file(), change))
    if _has_plugin(files.read(settings_file())):
        plan.notes.append(
            "The plugin stays on. `claude plugin uninstall nested-memory` removes it."
        )


def checks(settings: Settings) -> list[Check]:
    document = files.read(settings_file())
    found = [_check_hooks(document, settings)]
    if not _has_plugin(document):
        return [_servers().check(f"{NAME} server", settings), *found]
    if _servers().registered():
        detail = "both the plugin and setup offer the tools, so the model sees them twice"
        remedy = "Run `claude plugin uninstall nested-memory`."
        return [Check(f"{NAME} server", "warn", detail, remedy), *found]
    return [_check_plugin(f"{NAME} server"), *found]


def registered(settings: Settings) -> Launcher | None:
    return _servers().registered()


def _too_old() -> str:
    """Return a complaint if the installed version cannot read our hooks. Some then drop all."""
    with suppress(OSError, subprocess.SubprocessError):
        asked = subprocess.run(["claude", "--version"], input=b"", capture_output=True, timeout=10)
        found = re.match(rb"(\d+)\.(\d+)\.(\d+)", asked.stdout)
        if found and tuple(map(int, found.groups())) < _OLDEST:
            return f"{NAME} {found[0].decode()} cannot run our hooks, which need 2.1.139."
    return ""


def _servers() -> entries.ServerList:
    return entries.ServerList(servers_file())


def _check_hooks(document: Json, settings: Settings) -> Check:
    name, path = f"{NAME} hooks", settings_file()
    if problem := _too_old():
        return Check(name, "fail", problem, _UPDATE)
    if document.get("disableAllHooks"):
        return Check(name, "warn", f"disableAllHooks is set in {path}", "Remove that setting.")
    ours = {event: entries.our_hooks(document, event) for event in entries.EVENTS}
    missing = [event for event, hooks in ours.items() if not hooks]
    if len(missing) == len(ours) and _has_plugin(document):
        return _check_plugin(name)
    if missing:
        due = "; they are due for an upgrade" if len(missing) < len(ours) else ""
        return Check(name, "warn", f"none for {', '.join(missing)} in {path}{due}", RUN_SETUP)
    present = [hook for hooks in ours.values() for hook in hooks]
    commands = [hook for hook in present if not entries.calls_server(hook)]
    if commands != present and not _servers().registered():
        detail = f"they call a local MCP server, and {servers_file()} has none"
        return Check(name, "fail", detail, RUN_SETUP)
    faults = (Launcher.from_hook(entry).fault(name, settings) for entry in commands)
    return next(filter(None, faults), Check(name, "ok", f"registered in {path}"))


def _check_plugin(name: str) -> Check:
    program = "nmem-hook"  # It comes with every installation, and no other product has one.
    if shutil.which(program) or shutil.which(program, path=Path.home() / ".local/bin"):
        return Check(name, "ok", "from the plugin")
    return Check(name, "fail", f"the plugin cannot find {program} on PATH", RUN_SETUP)


def _allow_tools(document: Json) -> None:
    allowed = files.member(files.member(document, "permissions", dict), "allow", list)
    allowed += [rule for rule in ALLOW_RULES if rule not in allowed]


def _disallow_tools(document: Json) -> None:
    permissions = files.lookup(document, "permissions")
    allowed = permissions.get("allow")
    if not (isinstance(allowed, list) and any(rule in allowed for rule in ALLOW_RULES)):
        return
    permissions["allow"] = [rule for rule in allowed if rule not in ALLOW_RULES]
    if not permissions["allow"]:
        del permissions["allow"]
    if not permissions:
        del document["permissions"]


def _has_plugin(document: Json) -> bool:
    plugins = files.lookup(document, "enabledPlugins").items()
    return any(enabled and name.startswith(f"{entries.NAME}@") for name, enabled in plugins)


def _chosen_folder() -> Path | None:
    chosen = os.environ.get("CLAUDE_CONFIG_DIR")
    return paths.absolute(chosen) if chosen else None
