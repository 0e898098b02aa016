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


def _tool_use(payload: Json) -> ToolUse:
    from nested_memory.text import failures, shell

    tool, given = text(payload, "tool_name"), nested(payload, "tool_input")
    command, output = text(given, "command"), text(payload, "tool_response")
    if tool == "apply_patch":
        return ToolUse(changed=tuple(shell.patched(command)))
    use = ToolUse((), (), command, output, failures.UNKNOWN, text(given, "workdir"))
    return use if tool == "Bash" else ToolUse()


HOST = Host(CodexFiles, _tool_use)
