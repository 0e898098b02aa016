"""Our entries under `hooks` in Claude Code's settings."""

from typing import NamedTuple

from nested_memory.install import files, launcher, servers
from nested_memory.install.launcher import Launcher
from nested_memory.model import Json

COMMAND_SECONDS = 10
SERVER_SECONDS = 30
"""Claude Code holds a hook this long for a server that is still starting."""

_TOOL = "hook"
_COMMON_FIELDS = ("hook_event_name", "session_id", "prompt_id", "agent_id", "cwd")
_TOOL_FIELDS = ("tool_name", "tool_use_id", "tool_input.command")
_FILE_FIELDS = ("tool_input.file_path", "tool_input.notebook_path")


class Event(NamedTuple):
    matcher: str = ""
    fields: tuple[str, ...] | None = None
    """The payload's fields that the MCP server needs. None if only a command can answer."""


EVENTS = {
    "SessionStart": Event(),  # It fires before any server is started.
    "SubagentStart": Event(fields=()),
    "UserPromptSubmit": Event(fields=("prompt",)),
    "PostToolUse": Event(
        "Read|Edit|MultiEdit|Write|NotebookEdit|Bash",  # A pipe hides a failure's exit status.
        (*_TOOL_FIELDS, *_FILE_FIELDS, "tool_response.stdout", "tool_response.stderr"),
    ),
    "PostToolUseFailure": Event("Bash", (*_TOOL_FIELDS, "error")),
    "Stop": Event(),
    "StopFailure": Event(),
    "Interrupt": Event(),
    "PreCompact": Event(),
    "SessionEnd": Event(),
}


def add(document: Json, command: Launcher, *, through_server: bool) -> None:
    """Register one hook for each event, in place of those of an earlier setup."""
    for name, event in EVENTS.items():
        hook = place(document, name, event)
        own = command.in_place_of(Launcher.from_hook(hook))
        # The server would not see the variables that the user gave this hook.
        if through_server and event.fields is not None and own == command:
            _rewrite(hook, server_hook(event, servers.NAME))
        else:
            _rewrite(hook, {"type": "command", **own.to_hook(), "timeout": COMMAND_SECONDS})


def place(document: Json, name: str, event: Event) -> Json:
    """Return our one hook for an event, which is empty if it is new.

    An earlier one is kept, since its place, matcher, timeout and variables may be the user's work.
    """
    groups = files.member(files.member(document, "hooks", dict), name, list)
    if len(present := ours(document, name)) != 1:
        _remove_from(groups)
        present = [{}]
        groups.append(group_for(event, present[0]))
    return present[0]


def remove(document: Json) -> None:
    hooks = files.lookup(document, "hooks")
    for event in [event for event in hooks if ours(document, event)]:
        _remove_from(hooks[event])
        if not hooks[event]:
            del hooks[event]
        if not hooks:
            del document["hooks"]


def ours(document: Json, event: str) -> list[Json]:
    groups = _objects(files.lookup(document, "hooks").get(event))
    return [hook for group in groups for hook in _ours_in(group)]


def group_for(event: Event, hook: Json) -> Json:
    return ({"matcher": event.matcher} if event.matcher else {}) | {"hooks": [hook]}


def server_hook(event: Event, server: str) -> Json:
    """Return a hook that calls the server, with arguments in the shape of a command's payload."""
    payload: Json = {}
    for field in (*_COMMON_FIELDS, *(event.fields or ())):
        parent, _, name = field.rpartition(".")
        (payload.setdefault(parent, {}) if parent else payload)[name] = f"${{{field}}}"
    call = {"server": server, "tool": _TOOL, "input": payload}
    return {"type": "mcp_tool", **call, "timeout": SERVER_SECONDS}


def calls_server(hook: Json) -> bool:
    found = hook.get("type"), hook.get("server"), hook.get("tool")
    return found == ("mcp_tool", servers.NAME, _TOOL)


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
    return [
        each for each in hooks if calls_server(each) or launcher.is_hook(Launcher.from_hook(each))
    ]


def _objects(value: object) -> list[Json]:
    return [each for each in value if isinstance(each, dict)] if isinstance(value, list) else []
