"""Gemini CLI: its events, and the files that it loads by itself."""

from __future__ import annotations

import os
import re
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from nested_memory.hosts.base import Host, HostFiles, ToolUse, nested, read_text, text
from nested_memory.paths import absolute

if TYPE_CHECKING:
    from nested_memory.model import Json


def home_folder() -> Path:
    return absolute(os.environ.get("GEMINI_CLI_HOME") or "~") / ".gemini"


_ADDED = r"(?s)<hook_context>.*?</hook_context>|\n--- Content from referenced files ---.*"
_RESULT = (
    r"(?s)(?:<untrusted_context>\n)?Output: (.*?)(?:\nExit Code: (-?\d{1,9}))?(\nSignal: \w+)?"
    r"(?:\nBackground PIDs: [\d, ]+)?(?:\nProcess Group PGID: \d+)?(?:\n</untrusted_context>)?"
    r"(?:\n\n<hook_context>.*)?"
)


class Result(NamedTuple):
    output: str
    status: int


def typed(prompt: str) -> str:
    """Return a prompt without the hooks' context and the contents of the files that it names."""
    return re.sub(_ADDED, "", prompt).strip()


def command_result(response: str) -> Result | None:
    """Return how a command ended, or None if it was cancelled, killed or left running."""
    found = re.fullmatch(_RESULT, response)
    if not found or found[3]:
        return None
    return Result("" if found[1] == "(empty)" else found[1], abs(int(found[2] or 0)))


_CONTEXT_FILES = r'(?m)^[^/\n]*"fileName"\s*:\s*(\[[^\]]*|"[^"]*")'


class GeminiFiles(HostFiles):
    """GEMINI.md, and the files that the setting `context.fileName` names."""

    def _candidates(self) -> list[Path]:
        home = home_folder()
        settings = read_text(self._folder / ".gemini/settings.json") + read_text(
            home / "settings.json"
        )
        chosen = re.search(_CONTEXT_FILES, settings)
        names = ["GEMINI.md", *re.findall(r'"([^"]+)"', chosen[1] if chosen else "")]
        return [each / name for each in (*self._up_to_the_root(), home) for name in names]


def _tool_use(payload: Json) -> ToolUse:
    tool, given = text(payload, "tool_name"), nested(payload, "tool_input")
    paths = (text(given, "file_path"),)
    if tool in ("read_file", "replace", "write_file"):
        return ToolUse(paths) if tool == "read_file" else ToolUse(changed=paths)
    result = command_result(text(nested(payload, "tool_response"), "llmContent")) or Result("", 0)
    use = ToolUse((), (), text(given, "command"), *result, text(given, "dir_path"))
    return use if tool == "run_shell_command" else ToolUse()


HOST = Host(GeminiFiles, _tool_use, typed, lambda reason: {"decision": "deny", "reason": reason})
