"""Gemini CLI: the MCP server and the hooks in settings.json, and a policy that allows our tools."""

import shutil
from pathlib import Path

from nested_memory import paths
from nested_memory.config import Settings
from nested_memory.install import files, servers
from nested_memory.install.check import Check
from nested_memory.install.launcher import Launcher
from nested_memory.install.plan import Plan, Step
from nested_memory.install.servers import ServerList
from nested_memory.install.shell_hooks import Event, ShellHooks
from nested_memory.install.syntaxes import JSON_WITH_COMMENTS, TOML
from nested_memory.model import Json

NAME = "Gemini CLI"

_TIMEOUT_MS = 10_000
_EVENTS = {
    "SessionStart": Event(_TIMEOUT_MS),
    "BeforeAgent": Event(_TIMEOUT_MS),
    "AfterTool": Event(_TIMEOUT_MS, "^(read_file|replace|write_file|run_shell_command)$"),
    "AfterAgent": Event(_TIMEOUT_MS),
    "SessionEnd": Event(_TIMEOUT_MS),
}
_RULE = {
    "mcpName": servers.NAME,
    "toolName": servers.ALLOWED_TOOLS,
    "decision": "allow",
    "priority": 1,  # Any rule of the user's own comes first.
}


def is_present() -> bool:
    return bool(_settings_file().exists() or shutil.which("gemini"))


def wire(plan: Plan, settings: Settings) -> None:
    def allow(document: Json) -> None:
        document["rule"] = [_RULE]

    plan.add(_servers().register(NAME, settings))
    plan.add(_hooks().register(NAME, settings))
    if plan.allow_tools:  # `trust` in the server's entry would allow forget too.
        summary = f"Let {NAME} run our tools, except memory_forget, in"
        plan.add(files.step(summary, _policy_file(), allow, syntax=TOML))


def unwire(plan: Plan, settings: Settings) -> None:
    plan.add(_servers().unregister(NAME))
    plan.add(_hooks().unregister(NAME))
    if _policy_file().exists():
        plan.add(Step(f"Delete our policy for {NAME}, {_policy_file()}", _policy_file().unlink))


def checks(settings: Settings) -> list[Check]:
    hooks = _hooks().check(f"{NAME} hooks", settings)
    document = files.read(_settings_file(), JSON_WITH_COMMENTS)
    if files.lookup(document, "hooksConfig").get("enabled") is False:
        hooks = Check(hooks.name, "warn", "`hooksConfig.enabled` is off", "Remove that setting.")
    return [_servers().check(f"{NAME} server", settings), hooks]


def registered(settings: Settings) -> Launcher | None:
    return _servers().registered()


def _servers() -> ServerList:
    return ServerList(_settings_file(), JSON_WITH_COMMENTS)


def _hooks() -> ShellHooks:
    return ShellHooks(_settings_file(), _EVENTS, JSON_WITH_COMMENTS)


def _settings_file() -> Path:
    return paths.gemini_home() / "settings.json"


def _policy_file() -> Path:
    return paths.gemini_home() / "policies" / f"{servers.NAME}.toml"
