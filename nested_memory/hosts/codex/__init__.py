"""Codex: its events, and the files that it loads by itself."""

from __future__ import annotations

import os
from pathlib import Path
from typing import TYPE_CHECKING

from nested_memory.hosts.base import Host, HostFiles, ToolUse, nested, text
from nested_memory.paths import absolute

if TYPE_CHECKING:
    from nested_memory.model import Json


def home_folder() -> Path:
    return absolute(os.environ.get("CODEX_HOME") or "~/.codex")


class CodexFiles(HostFiles):
    """AGENTS.md, or the AGENTS.override.md that takes its place."""

    def _candidates(self) -> list[Path]:
        folders = (*self._up_to_the_root(), home_folder())
        overrides = (each / "AGENTS.override.md" for each in folders)
        return [each if os.path.isfile(each) else each.with_name("AGENTS.md") for each in overrides]


_FILE_READERS = ("cat", "head", "tail", "sed", "nl", "bat")


def _tool_use(payload: Json) -> ToolUse:
    from nested_memory.text import shell

    tool, command = text(payload, "tool_name"), text(nested(payload, "tool_input"), "command")
    if tool == "apply_patch":
        return ToolUse(tuple(shell.patched(command)))
    if tool != "Bash":
        return ToolUse()
    # Codex reads files with the shell.
    reads = (each for each in shell.steps_of(command) if each.program in _FILE_READERS)
    paths = (shell.unquoted(word) for each in reads for word in each.words if shell.is_path(word))
    # It sends no exit status. A lesson is told only if its own error is in the output.
    return ToolUse(tuple(paths), command, text(payload, "tool_response"), failed=True)


HOST = Host(CodexFiles, _tool_use)
