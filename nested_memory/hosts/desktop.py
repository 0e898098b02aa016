"""Claude Desktop: it has no hooks, so it gets the MCP server alone."""

import os
from pathlib import Path

from nested_memory.config import Settings
from nested_memory.hosts.entries import Launcher, ServerList
from nested_memory.hosts.files import Check, Plan

NAME = "Claude Desktop"


def config_files() -> list[Path]:
    """Return the config file of each copy of the app that has made its folder."""
    home = Path.home()
    local = Path(os.environ.get("LOCALAPPDATA") or home / "AppData/Local")
    parents = [
        home / "Library/Application Support",
        Path(os.environ.get("APPDATA") or home / "AppData/Roaming"),
        *local.glob("Packages/Claude_*/LocalCache/Roaming"),  # From the Microsoft Store.
        Path(os.environ.get("XDG_CONFIG_HOME") or home / ".config"),
    ]
    found = [parent / "Claude" for parent in parents if (parent / "Claude").is_dir()]
    return [folder / "claude_desktop_config.json" for folder in found]


def is_present() -> bool:
    return bool(config_files())


def wire(plan: Plan, settings: Settings) -> None:
    for path in config_files():
        plan.add(ServerList(path).register(NAME, settings))


def unwire(plan: Plan, settings: Settings) -> None:
    for path in config_files():
        plan.add(ServerList(path).unregister(NAME))


def checks(settings: Settings) -> list[Check]:
    return [ServerList(path).check(NAME, settings) for path in config_files()]


def registered(settings: Settings) -> Launcher | None:
    return next(filter(None, (ServerList(path).registered() for path in config_files())), None)
