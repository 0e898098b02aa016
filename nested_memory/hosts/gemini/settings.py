"""Gemini CLI: the MCP server and the hooks in settings.json, and a policy that allows our tools."""

import shutil
from pathlib import Path

from nested_memory.config import Settings
from nested_memory.hosts import entries, files, gemini
from nested_memory.hosts.entries import Launcher, ServerList, ShellEvent, ShellHooks
from nested_memory.hosts.files import JSON_WITH_COMMENTS, TOML, Check, Plan, Step
from nested_memory.model import Json

NAME = "Gemini CLI"

_TIMEOUT_MS = 10_000
_EVENTS = {
    "SessionStart": ShellEvent(_TIMEOUT_MS),
    "BeforeAgent": ShellEvent(_TIMEOUT_MS),
    "BeforeTool": ShellEvent(_TIMEOUT_MS, "^run_shell_command$"),
    "AfterTool": ShellEvent(_TIMEOUT_MS, "^(read_file|replace|write_file|run_shell_command)$"),
    "AfterAgent": ShellEvent(_TIMEOUT_MS),
    "SessionEnd": ShellEvent(_TIMEOUT_MS),
}
_RULE = {
    "mcpName": entries.NAME,
    "toolName": entries.ALLOWED_TOOLS,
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
    return gemini.home_folder() / "settings.json"


def _policy_file() -> Path:
    return gemini.home_folder() / "policies" / f"{entries.NAME}.toml"
