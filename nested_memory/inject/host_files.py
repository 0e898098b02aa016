"""What each host loads by itself, which we must not tell it again."""

from __future__ import annotations

import json
import os
import re
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from nested_memory import checkout, decoding, paths

if TYPE_CHECKING:
    from nested_memory.model import Memory

AUTO_MEMORY = "claude-code-memory"
"""Opens the `source` of what is followed from Claude Code's own memory folder."""
ROUTINE_TAG = "routine"
"""Marks the lesson on how a project is tested and built. Its cues are the commands."""

_INSTRUCTIONS = ("CLAUDE.md", "CLAUDE.local.md", ".claude/CLAUDE.md")
_SHARED_ID = r"\nnested-memory:\s+id: ['\"]?([^\s'\"]+)"
_CONTEXT_FILES = r'(?m)^[^/\n]*"fileName"\s*:\s*(\[[^\]]*|"[^"]*")'
_INDEX_LINES = 200
_MAX_BYTES = 100_000
_MAX_RULES = 50


def auto_memory_folder(folder: Path) -> Path:
    """Return where Claude Code keeps its own memory of the project in `folder`."""
    for settings in (folder / ".claude/settings.local.json", _config_folder() / "settings.json"):
        with suppress(OSError, ValueError, LookupError, TypeError):
            return paths.absolute(json.loads(settings.read_bytes())["autoMemoryDirectory"])
    here = checkout.find(folder)  # Worktrees share the main one's memory.
    root = (here.common.parent if here.common.name == ".git" else here.root) if here else folder
    dashed = re.sub("[^A-Za-z0-9]", "-", str(root))
    return _config_folder() / "projects" / dashed / "memory"


class HostFiles:
    """The instruction files of one folder. They are read only if there is something to tell."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def hold(self, memory: Memory) -> bool:
        """Tell whether the host has this memory in a file of its own."""
        if memory.origin == "commands" and ROUTINE_TAG in memory.tags:
            return self._names_most(memory.cues)
        if memory.origin == "file" and any(memory.source == e.name for e in self._instructions):
            return True
        return not memory.is_exchange and _words(memory.content) in self._sentences

    def _candidates(self) -> list[Path]:
        """Return where the host looks for instructions."""
        raise NotImplementedError

    def _lines(self) -> list[str]:
        return [line for path in self._instructions for line in _read(path).splitlines()]

    def _up_to_the_root(self) -> list[Path]:
        here, folder = checkout.find(self._folder), Path(os.path.realpath(self._folder))
        above = (each for each in folder.parents if here and each.is_relative_to(here.root))
        return [folder, *above]

    def _names_most(self, commands: tuple[str, ...]) -> bool:
        """Tell whether the instructions name at least half of these commands."""
        texts = [_read(path) for path in self._instructions]
        if any("@AGENTS.md" in each for each in texts):
            texts.append(_read(self._folder / "AGENTS.md"))
        said = f" {_words(' '.join(texts))} "
        named = [each for each in commands if f" {_words(each.rpartition('&&')[2])} " in said]
        return 2 * len(named) >= len(commands) > 0

    @cached_property
    def _instructions(self) -> list[Path]:
        return list(filter(os.path.isfile, self._candidates()))

    @cached_property
    def _sentences(self) -> set[str]:
        """Return the words of each line and sentence. "Never use X" must not pass for "use X"."""
        lines = self._lines()
        parts = (part for line in lines for part in (line, *re.split(r"(?<=[.!]) | [—–] ", line)))
        return set(map(_words, parts)) - {""}


class ClaudeFiles(HostFiles):
    """CLAUDE.md, the rules and skills in .claude/, and Claude Code's own memory."""

    def hold(self, memory: Memory) -> bool:
        if memory.from_team or memory.id in self._shared_ids:
            return True
        kind, _, name = memory.source.partition(":")
        saved = memory.origin == "file" and kind == AUTO_MEMORY and self._saved(name, memory)
        return saved or super().hold(memory)

    def _candidates(self) -> list[Path]:
        folders = (self._folder, *self._folder.parents)
        above = [each / name for each in folders for name in _INSTRUCTIONS]
        return [*above, _config_folder() / "CLAUDE.md"]

    def _lines(self) -> list[str]:
        rules = sorted((self._folder / ".claude/rules").rglob("*.md"))[:_MAX_RULES]
        index = _read(auto_memory_folder(self._folder) / "MEMORY.md").splitlines()[:_INDEX_LINES]
        ruled = [line for path in rules for line in _read(path).splitlines()]
        return [*index, *super()._lines(), *ruled]

    def _saved(self, name: str, memory: Memory) -> bool:
        """Return whether this machine's file has it. It may have been synced from another's."""
        ending = _words(memory.content.rpartition(": ")[2].rpartition("\n")[2])
        return ending in _words(_read(auto_memory_folder(self._folder) / name))

    @cached_property
    def _shared_ids(self) -> set[str]:
        """Return the ids of what the user has shared here as rules and skills."""
        here = checkout.find(self._folder)
        claude = (here.root if here else self._folder) / ".claude"
        found = (claude.glob("rules/**/*.md"), claude.glob("skills/*/SKILL.md"))
        texts = (_read(path) for each in found for path in sorted(each)[:_MAX_RULES])
        return {each for text in texts for each in re.findall(_SHARED_ID, text)}


class CodexFiles(HostFiles):
    """AGENTS.md, or the AGENTS.override.md that takes its place."""

    def _candidates(self) -> list[Path]:
        folders = (*self._up_to_the_root(), paths.codex_home())
        overrides = (each / "AGENTS.override.md" for each in folders)
        return [each if os.path.isfile(each) else each.with_name("AGENTS.md") for each in overrides]


class GeminiFiles(HostFiles):
    """GEMINI.md, and the files that the setting `context.fileName` names."""

    def _candidates(self) -> list[Path]:
        home = paths.gemini_home()
        settings = _read(self._folder / ".gemini/settings.json") + _read(home / "settings.json")
        chosen = re.search(_CONTEXT_FILES, settings)
        names = ["GEMINI.md", *re.findall(r'"([^"]+)"', chosen[1] if chosen else "")]
        return [each / name for each in (*self._up_to_the_root(), home) for name in names]


def _words(text: str) -> str:
    return " ".join(re.findall(r"\w+", text.lower()))


def _config_folder() -> Path:
    return paths.absolute(os.environ.get("CLAUDE_CONFIG_DIR") or "~/.claude")


def _read(path: Path) -> str:
    try:
        with path.open("rb") as file:
            return decoding.decode(file.read(_MAX_BYTES), "replace")
    except OSError:
        return ""
