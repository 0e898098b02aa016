"""Claude Code: its events, and the files that it loads by itself."""

from __future__ import annotations

import json
import os
import re
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from nested_memory import paths
from nested_memory.hosts.base import Host, HostFiles, ToolUse, exit_status, nested, read_text, text
from nested_memory.repository import checkout
from nested_memory.text.display import plain_words

if TYPE_CHECKING:
    from nested_memory.model import Json, Memory


AUTO_MEMORY = "claude-code-memory"
"""Opens the `source` of what is followed from Claude Code's own memory folder."""

EDITING_TOOLS = ("Edit", "MultiEdit", "Write", "NotebookEdit")
SHELL_TOOLS = ("Bash", "PowerShell")

_INSTRUCTIONS = ("CLAUDE.md", "CLAUDE.local.md", ".claude/CLAUDE.md")
_SHARED_ID = r"\nnested-memory:\s+id: ['\"]?([^\s'\"]+)"
_INDEX_LINES = 200
_MAX_RULES = 50


def auto_memory_folder(folder: Path) -> Path:
    """Return where Claude Code keeps its own memory of the project in `folder`."""
    for settings in (folder / ".claude/settings.local.json", home_folder() / "settings.json"):
        with suppress(OSError, ValueError, LookupError, TypeError):
            return paths.absolute(json.loads(settings.read_bytes())["autoMemoryDirectory"])
    here = checkout.find(folder)  # Worktrees share the main one's memory.
    root = (here.common.parent if here.common.name == ".git" else here.root) if here else folder
    dashed = re.sub("[^A-Za-z0-9]", "-", str(root))
    return home_folder() / "projects" / dashed / "memory"


class ClaudeFiles(HostFiles):
    """CLAUDE.md or else AGENTS.md, the rules and skills in .claude/, and its own memory."""

    def hold(self, memory: Memory) -> bool:
        if memory.from_team or memory.id in self._shared_ids:
            return True
        kind, _, name = memory.source.partition(":")
        saved = memory.origin == "file" and kind == AUTO_MEMORY and self._saved(name, memory)
        return saved or super().hold(memory)

    def _candidates(self) -> list[Path]:
        folders = (self._folder, *self._folder.parents)
        above = [each / name for each in folders for name in _INSTRUCTIONS]
        if not any(map(os.path.isfile, above)):
            above = [each / "AGENTS.md" for each in folders]
        return [*above, home_folder() / "CLAUDE.md"]

    def _lines(self) -> list[str]:
        rules = sorted((self._folder / ".claude/rules").rglob("*.md"))[:_MAX_RULES]
        index = read_text(auto_memory_folder(self._folder) / "MEMORY.md").splitlines()[
            :_INDEX_LINES
        ]
        ruled = [line for path in rules for line in read_text(path).splitlines()]
        return [*index, *super()._lines(), *ruled]

    def _saved(self, name: str, memory: Memory) -> bool:
        """Return whether this machine's file has it. It may have been synced from another's."""
        ending = plain_words(memory.content.rpartition(": ")[2].rpartition("\n")[2])
        return ending in plain_words(read_text(auto_memory_folder(self._folder) / name))

    @cached_property
    def _shared_ids(self) -> set[str]:
        """Return the ids of what the user has shared here as rules and skills."""
        here = checkout.find(self._folder)
        claude = (here.root if here else self._folder) / ".claude"
        found = (claude.glob("rules/**/*.md"), claude.glob("skills/*/SKILL.md"))
        texts = (read_text(path) for each in found for path in sorted(each)[:_MAX_RULES])
        return {each for text in texts for each in re.findall(_SHARED_ID, text)}


def home_folder() -> Path:
    return paths.absolute(os.environ.get("CLAUDE_CONFIG_DIR") or "~/.claude")


def changed_by_shell(result: Json) -> tuple[str, ...]:
    """Return the files that Claude Code saw a command change. The server gets them as text."""
    listed = nested(result, "bashEditDiff").get("changedFiles")
    with suppress(ValueError, RecursionError):
        listed = json.loads(listed) if isinstance(listed, str) else listed
    return (
        tuple(each for each in listed if isinstance(each, str)) if isinstance(listed, list) else ()
    )


def _tool_use(payload: Json) -> ToolUse:
    tool, given = text(payload, "tool_name"), nested(payload, "tool_input")
    failed = payload["hook_event_name"] == "PostToolUseFailure"
    path = text(given, "file_path") or text(given, "notebook_path")
    if tool in ("Read", *EDITING_TOOLS) and not failed:
        return ToolUse((path,)) if tool == "Read" else ToolUse(changed=(path,))
    if tool not in SHELL_TOOLS:
        return ToolUse()
    response = nested(payload, "tool_response")
    output = text(payload, "error") or f"{text(response, 'stdout')}\n{text(response, 'stderr')}"
    status = failed and (exit_status(output) or 1)
    return ToolUse((), changed_by_shell(response), text(given, "command"), output, status)


HOST = Host(ClaudeFiles, _tool_use)
