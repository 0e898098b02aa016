"""Claude Code: the MCP server in .claude.json, and the hooks in settings.json."""

import os
import shutil
from functools import partial
from pathlib import Path

from nested_memory import paths
from nested_memory.config import Settings
from nested_memory.install import files, launcher, servers
from nested_memory.install.check import Check
from nested_memory.install.launcher import RUN_SETUP, Launcher
from nested_memory.install.plan import Plan
from nested_memory.model import Json

NAME = "Claude Code"
EVENTS = ("SessionStart", "UserPromptSubmit", "Stop", "PreCompact", "SessionEnd")

_HOOK_SECONDS = 10


def settings_file() -> Path:
    return (_chosen_folder() or Path.home() / ".claude") / "settings.json"


def servers_file() -> Path:
    return (_chosen_folder() or Path.home()) / ".claude.json"


def is_present() -> bool:
    known = _chosen_folder() or settings_file().parent.exists() or servers_file().exists()
    return bool(known or shutil.which("claude"))


def wire(plan: Plan, settings: Settings) -> None:
    hook = launcher.hook(settings)
    add = partial(_add_hooks, hook=hook)
    # Without alwaysLoad the model has to search for the tools before it can call them.
    plan.add(servers.register(NAME, servers_file(), settings, type="stdio", alwaysLoad=True))
    details = [
        "they brief each conversation, and take notes from your prompts and Claude's replies",
        f"on {', '.join(EVENTS)}:",
        hook.shell(),
    ]
    plan.add(files.json_step(f"Add hooks to {NAME} in", settings_file(), add, details))
    if _has_plugin(files.read_json(settings_file())):
        plan.notes.append("The plugin is on too. Its hooks will stand aside for these.")


def unwire(plan: Plan, settings: Settings) -> None:
    plan.add(servers.unregister(NAME, servers_file()))
    plan.add(files.json_step(f"Remove the hooks from {NAME} in", settings_file(), _remove_hooks))
    if _has_plugin(files.read_json(settings_file())):
        plan.notes.append(
            "The plugin stays on. `claude plugin uninstall nested-memory` removes it."
        )


def checks(settings: Settings) -> list[Check]:
    document = files.read_json(settings_file())
    found = [_check_hooks(document, settings)]
    if not _has_plugin(document):
        return [servers.check(f"{NAME} server", servers_file(), settings), *found]
    if servers.registered(servers_file()):
        detail = "both the plugin and setup offer the tools, so the model sees them twice"
        remedy = "Run `claude plugin uninstall nested-memory`."
        return [Check(f"{NAME} server", "warn", detail, remedy), *found]
    return [_check_plugin(f"{NAME} server"), *found]


def _check_hooks(document: Json, settings: Settings) -> Check:
    name, path = f"{NAME} hooks", settings_file()
    if document.get("disableAllHooks"):
        return Check(name, "warn", f"disableAllHooks is set in {path}", "Remove that setting.")
    ours = {event: _our_hooks(document, event) for event in EVENTS}
    missing = [event for event in EVENTS if not ours[event]]
    if len(missing) == len(EVENTS) and _has_plugin(document):
        return _check_plugin(name)
    if missing:
        return Check(name, "warn", f"none for {', '.join(missing)} in {path}", RUN_SETUP)
    entries = (hook for hooks in ours.values() for hook in hooks)
    faults = (Launcher.from_hook(entry).fault(name, settings) for entry in entries)
    return next(filter(None, faults), Check(name, "ok", f"registered in {path}"))


def _check_plugin(name: str) -> Check:
    program = "nmem-hook"  # It comes with every installation, and no other product has one.
    if shutil.which(program) or shutil.which(program, path=Path.home() / ".local/bin"):
        return Check(name, "ok", "from the plugin")
    return Check(name, "fail", f"the plugin cannot find {program} on PATH", RUN_SETUP)


def _add_hooks(document: Json, hook: Launcher) -> None:
    hooks = files.member(document, "hooks", dict)
    for event in EVENTS:
        groups = files.member(hooks, event, list)
        present = _our_hooks(document, event)
        if len(present) == 1:  # Its place, matcher, timeout and variables may be the user's work.
            present[0].update(hook.in_place_of(Launcher.from_hook(present[0])).to_hook())
            continue
        _remove_from(groups)
        groups.append({"hooks": [{"type": "command", **hook.to_hook(), "timeout": _HOOK_SECONDS}]})


def _remove_hooks(document: Json) -> None:
    hooks = files.lookup(document, "hooks")
    for event in [event for event in hooks if _our_hooks(document, event)]:
        _remove_from(hooks[event])
        if not hooks[event]:
            del hooks[event]
        if not hooks:
            del document["hooks"]


def _remove_from(groups: list[Json]) -> None:
    """Take our hooks out, and each group that held nothing else."""
    for group in [group for group in groups if _ours_in(group)]:
        ours = _ours_in(group)
        group["hooks"] = [hook for hook in group["hooks"] if hook not in ours]
        if not group["hooks"]:
            groups.remove(group)


def _our_hooks(document: Json, event: str) -> list[Json]:
    groups = _objects(files.lookup(document, "hooks").get(event))
    return [hook for group in groups for hook in _ours_in(group)]


def _ours_in(group: object) -> list[Json]:
    hooks = _objects(files.lookup(group).get("hooks"))
    return [hook for hook in hooks if launcher.is_hook(Launcher.from_hook(hook))]


def _objects(value: object) -> list[Json]:
    return [each for each in value if isinstance(each, dict)] if isinstance(value, list) else []


def _has_plugin(document: Json) -> bool:
    plugins = files.lookup(document, "enabledPlugins").items()
    return any(enabled and name.startswith(f"{servers.NAME}@") for name, enabled in plugins)


def _chosen_folder() -> Path | None:
    chosen = os.environ.get("CLAUDE_CONFIG_DIR")
    return paths.absolute(chosen) if chosen else None
