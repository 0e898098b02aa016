"""What differs between the hosts that follow Claude Code's hook protocol."""

from __future__ import annotations

import os
from collections.abc import Callable
from pathlib import PureWindowsPath
from typing import TYPE_CHECKING, NamedTuple

from nested_memory.hooks.payload import part, text
from nested_memory.inject.host_files import ClaudeFiles, CodexFiles, GeminiFiles, HostFiles
from nested_memory.text import gemini

if TYPE_CHECKING:
    from nested_memory.model import Json
    from nested_memory.text.failures import Failure

_FILE_READERS = ("cat", "head", "tail", "sed", "nl", "bat")


class ToolUse(NamedTuple):
    """A tool call that has ended."""

    paths: tuple[str, ...] = ()
    """The files that it read or changed."""
    command: str = ""
    output: str = ""
    failed: bool = False

    def failure(self) -> Failure | None:
        """Return how its command failed, if that is by its form, its tool or its environment."""
        if not self.command:
            return None
        from nested_memory.text import failures

        return failures.find(self.command, self.output, failed=self.failed)


class Dialect(NamedTuple):
    files: type[HostFiles]
    tool_use: Callable[[Json], ToolUse]
    prompt: Callable[[str], str] = str
    """Takes what the user typed out of the payload's prompt."""


def of(payload: Json) -> Dialect:
    """Return the dialect of the host that sent a payload. All run the same command."""
    is_rollout = PureWindowsPath(text(payload, "transcript_path")).name.startswith("rollout")
    is_ephemeral = payload.get("transcript_path", "") is None and "model" in payload
    if is_rollout or is_ephemeral or "turn_id" in payload:
        return CODEX
    return GEMINI if "timestamp" in payload else CLAUDE_CODE


def folder(payload: Json) -> str:
    """Return the folder whose project the conversation is in."""
    from nested_memory import project  # Most commands end their hook before this is needed.

    # Another host has the variable of the Claude Code that started it.
    launched = os.environ.get("CLAUDE_PROJECT_DIR") if of(payload) is CLAUDE_CODE else ""
    return project.folder_in_use(launched or "", text(payload, "cwd"))


def is_uneventful(payload: Json) -> bool:
    """Tell whether a payload is of a tool call with no file and no failure to tell of."""
    if "tool_name" not in payload or "hook_event_name" not in payload:
        return False
    use = of(payload).tool_use(payload)
    return not (use.paths or use.failure())


def _claude_tool_use(payload: Json) -> ToolUse:
    tool, given = text(payload, "tool_name"), part(payload, "tool_input")
    failed = payload["hook_event_name"] == "PostToolUseFailure"
    if tool in ("Read", "Edit", "MultiEdit", "Write", "NotebookEdit") and not failed:
        return ToolUse((text(given, "file_path") or text(given, "notebook_path"),))
    response = part(payload, "tool_response")
    output = text(payload, "error") or f"{text(response, 'stdout')}\n{text(response, 'stderr')}"
    return ToolUse((), text(given, "command"), output, failed) if tool == "Bash" else ToolUse()


def _codex_tool_use(payload: Json) -> ToolUse:
    from nested_memory.text import shell

    tool, command = text(payload, "tool_name"), text(part(payload, "tool_input"), "command")
    if tool == "apply_patch":
        return ToolUse(tuple(shell.patched(command)))
    if tool != "Bash":
        return ToolUse()
    # Codex reads files with the shell.
    reads = (each for each in shell.steps(command) if each.program in _FILE_READERS)
    paths = (shell.unquoted(word) for each in reads for word in each.words if shell.is_path(word))
    # It sends no exit status. A lesson is told only if its own error is in the output.
    return ToolUse(tuple(paths), command, text(payload, "tool_response"), failed=True)


def _gemini_tool_use(payload: Json) -> ToolUse:
    tool, given = text(payload, "tool_name"), part(payload, "tool_input")
    if tool in ("read_file", "replace", "write_file"):
        return ToolUse((text(given, "file_path"),))
    response = text(part(payload, "tool_response"), "llmContent")
    result = gemini.result(response) if tool == "run_shell_command" else None
    return ToolUse((), text(given, "command"), *result) if result else ToolUse()


CLAUDE_CODE = Dialect(ClaudeFiles, _claude_tool_use)
CODEX = Dialect(CodexFiles, _codex_tool_use)
GEMINI = Dialect(GeminiFiles, _gemini_tool_use, gemini.typed)
