"""OpenClaw: our plugin, installed through its own command, since its config file is JSON5.

Setup installs from a copy of the plugin beside config.toml. That copy has one file more,
which says how to start nmem and which memory plugin ours displaced.
"""

import json
import shutil
import subprocess
from dataclasses import asdict
from functools import partial
from importlib import resources
from importlib.resources.abc import Traversable
from pathlib import Path

from nested_memory import paths
from nested_memory.config import Settings
from nested_memory.errors import NestedMemoryError
from nested_memory.hosts import entries, files
from nested_memory.hosts.entries import RUN_SETUP, Launcher
from nested_memory.hosts.files import Check, Plan, Step
from nested_memory.model import Json
from nested_memory.text.display import one_line

NAME = "OpenClaw"

_ID = "nested-memory"
_PLUGIN = resources.files("nested_memory.integrations") / "openclaw"
_SLOT = "plugins.slots.memory"
_LAUNCHER = "launcher.json"
_TIMEOUT = 300
_REQUIRED = {
    # After an earlier uninstall, `plugins install` leaves the plugin off and out of the slot.
    _SLOT: _ID,
    f"plugins.entries.{_ID}.enabled": True,
    f"plugins.entries.{_ID}.hooks.allowConversationAccess": True,
    # Dreaming loads memory-core beside us, and its memory_search and memory_get shut ours out.
    f"plugins.entries.{_ID}.config.dreaming.enabled": False,
}


def is_present() -> bool:
    return bool(shutil.which("openclaw"))


def wire(plan: Plan, settings: Settings) -> None:
    files.ensure_writable(_copy(settings) / _LAUNCHER)
    details = [
        "it may read conversations, and takes the memory slot until `nmem uninstall`",
        "OpenClaw edits its own config, and keeps the old one as openclaw.json.bak",
        entries.nmem(settings).shell(),
    ]
    plan.add(Step(f"Install the plugin in {NAME}", partial(_install, settings), details))


def unwire(plan: Plan, settings: Settings) -> None:
    if not _copy(settings).exists():
        return
    if is_present():
        plan.add(Step(f"Remove the plugin from {NAME}", partial(_uninstall, settings)))
    else:
        plan.notes.append(
            "`openclaw` is not on PATH, so its plugin stays. Add it, and run this again."
        )


def checks(settings: Settings) -> list[Check]:
    plugins = _plugins()
    entry = files.lookup(plugins, "entries", _ID)
    if not entry.get("enabled"):
        return [Check(NAME, "warn", "the plugin is not installed, or is off", RUN_SETUP)]
    if _slot(plugins) != _ID:
        return [Check(NAME, "warn", "another plugin holds the memory slot", RUN_SETUP)]
    if not files.lookup(entry, "hooks").get("allowConversationAccess"):
        return [Check(NAME, "fail", "its hooks lack allowConversationAccess", RUN_SETUP)]
    if files.lookup(entry, "config", "dreaming").get("enabled"):
        return [Check(NAME, "warn", "dreaming is on, and hides two of our tools", RUN_SETUP)]
    return [_fault(entry, settings) or Check(NAME, "ok", "the plugin is installed and allowed")]


def registered(settings: Settings) -> Launcher | None:
    record = files.read(_copy(settings) / _LAUNCHER)
    return Launcher.from_json(record) if record else None


def _fault(entry: Json, settings: Settings) -> Check | None:
    started = registered(settings)
    if not started:  # Installed by hand.
        return None
    if not _contents(_PLUGIN).items() <= _contents(_copy(settings)).items():
        return Check(NAME, "warn", "the plugin is from another version of nmem", RUN_SETUP)
    if db := files.lookup(entry, "config").get("dbPath"):
        started.env[entries.DB] = db
    return started.fault(NAME, settings)


def _install(settings: Settings) -> None:
    copy = _copy(settings)
    displaced = _slot(_plugins())
    if displaced == _ID:
        displaced = files.read(copy / _LAUNCHER).get("displaced")
    record = asdict(entries.nmem(settings)) | {"displaced": displaced}
    paths.write_private(copy / _LAUNCHER, json.dumps(record, indent=2) + "\n")
    for name, content in _contents(_PLUGIN).items():
        (copy / name).write_bytes(content)
    _run("plugins", "install", str(copy), "--force", "--accept-capabilities")
    _set(_REQUIRED)


def _uninstall(settings: Settings) -> None:
    plugins = _plugins()
    # This marker is all that is left where the user has removed the plugin already.
    if files.lookup(plugins, "entries", _ID) not in ({}, {"enabled": False}):
        _run("plugins", "uninstall", _ID, "--force")
    displaced = files.read(_copy(settings) / _LAUNCHER).get("displaced")
    if displaced and _slot(plugins) == _ID:
        _set({_SLOT: displaced})
    shutil.rmtree(_copy(settings))


def _copy(settings: Settings) -> Path:
    return settings.config.with_name("openclaw-plugin")


def _contents(folder: Traversable) -> dict[str, bytes]:
    return {file.name: file.read_bytes() for file in folder.iterdir() if file.is_file()}


def _slot(plugins: Json) -> object:
    return files.lookup(plugins, "slots").get("memory")


def _plugins() -> Json:
    printed = _run("config", "get", "plugins", "--json", tolerate="valid but unset")
    try:
        return files.lookup(json.loads(printed or "{}"))
    except ValueError:
        raise NestedMemoryError(f"`openclaw` gave no JSON: {one_line(printed, 300)}") from None


def _set(values: Json) -> None:
    batch = [{"path": path, "value": value} for path, value in values.items()]
    _run("config", "set", "--batch-json", json.dumps(batch))


def _run(*words: str, tolerate: str | None = None) -> str:
    shown = f"`openclaw {words[0]} {words[1]}`"
    try:
        done = subprocess.run(
            [shutil.which("openclaw") or "openclaw", *words],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            timeout=_TIMEOUT,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise NestedMemoryError(f"{shown} did not run to its end: {error}") from error
    if not done.returncode:
        return done.stdout.strip()
    output = done.stderr + done.stdout
    if tolerate and tolerate in output:
        return ""
    raise NestedMemoryError(f"{shown} failed: {one_line(output, 600)}")
