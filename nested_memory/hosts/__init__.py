"""The agents that use the memory, with a package for each: its events, transcripts and settings."""

from __future__ import annotations

import os
from pathlib import PureWindowsPath
from typing import TYPE_CHECKING

from nested_memory.hosts import claude_code, codex, gemini
from nested_memory.hosts.base import Host, text

if TYPE_CHECKING:
    from nested_memory.model import Json


def of(payload: Json) -> Host:
    """Return the dialect of the host that sent a payload. All run the same command."""
    is_rollout = PureWindowsPath(text(payload, "transcript_path")).name.startswith("rollout")
    is_ephemeral = payload.get("transcript_path", "") is None and "model" in payload
    if is_rollout or is_ephemeral or "turn_id" in payload:
        return codex.HOST
    return gemini.HOST if "timestamp" in payload else claude_code.HOST


def folder(payload: Json) -> str:
    """Return the folder whose project the conversation is in."""
    from nested_memory.repository import projects

    # Another host has the variable of the Claude Code that started it.
    launched = os.environ.get("CLAUDE_PROJECT_DIR") if of(payload) is claude_code.HOST else ""
    return projects.folder_in_use(launched or "", text(payload, "cwd"))


def is_uneventful(payload: Json) -> bool:
    """Tell whether a payload is of a command that has only looked around, and at no file."""
    if payload.get("hook_event_name") not in ("PostToolUse", "AfterTool"):
        return False
    from nested_memory.text import failures, shell

    read, changed, line, output, status, _ = of(payload).tool_use(payload)
    if (
        read
        or changed
        or any(each.program not in shell.INSPECTORS for each in shell.steps_of(line))
    ):
        return False
    files = shell.files_read(line, "") or shell.files_changed(line, "")
    return not (files or failures.find_failure(line, output, status))
