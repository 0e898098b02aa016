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
    """Tell whether a payload is of a tool call with no file and no failure to tell of."""
    if "tool_name" not in payload or "hook_event_name" not in payload:
        return False
    use = of(payload).tool_use(payload)
    return not (use.paths or use.failure())
