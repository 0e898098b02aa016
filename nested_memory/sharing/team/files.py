"""Read and write the shared files: Markdown, with the memory's id in the front matter."""

import hashlib
import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import yaml
from pydantic import BaseModel

from nested_memory import decoding
from nested_memory.errors import NestedMemoryError
from nested_memory.model import Json

Kind = Literal["rule", "skill"]

KEY = "nested-memory"
"""The key in the front matter that marks a file as shared from a memory."""
FOLDERS: dict[Kind, str] = {"rule": ".claude/rules", "skill": ".claude/skills"}

_PATTERNS: dict[Kind, str] = {"rule": "**/*.md", "skill": "*/SKILL.md"}
_FRONT_MATTER = re.compile(r"\A---[ \t]*\n(.*?\n)---[ \t]*(?:\n|\Z)", re.DOTALL)
_COMMENT = re.compile(r"""^[^'"\n]*(?<!\S)#""", re.MULTILINE)
_MAX_BYTES = 1_000_000


class Mark(BaseModel, frozen=True, coerce_numbers_to_str=True):
    """What the front matter says under our key."""

    id: str
    checksum: str = ""
    """Of the rest of the file as it was written, to tell whether a person has edited it."""
    files: tuple[str, ...] = ()
    symbols: tuple[str, ...] = ()


@dataclass(frozen=True)
class SharedFile:
    path: str
    """From the repository's root, with forward slashes."""
    kind: Kind
    mark: Mark | None
    """None if the front matter names us but cannot be read."""
    body: str = ""
    edited: bool = True


def render(settings: Json, body: str, mark: Mark) -> str:
    """Return a file's text. `settings` is the part of the front matter that Claude Code reads."""
    signed = mark.model_copy(update={"checksum": _checksum(settings, body)})
    front = settings | {KEY: signed.model_dump(mode="json", exclude_defaults=True)}
    dumped = yaml.safe_dump(front, sort_keys=False, allow_unicode=True, width=9_999)
    return f"---\n{dumped}---\n\n{body}\n"


def scan(root: Path) -> Iterator[SharedFile]:
    """Yield the repository's shared files. Rules and skills that people wrote are left out."""
    for kind, folder in FOLDERS.items():
        for path in sorted((root / folder).glob(_PATTERNS[kind])):
            if shared := read(root, path, kind):
                yield shared


def read(root: Path, path: Path, kind: Kind) -> SharedFile | None:
    if not (path.is_file() and path.resolve().is_relative_to(root)):
        return None
    with path.open("rb") as file:
        text = re.sub(r"\r\n?", "\n", decoding.decode(file.read(_MAX_BYTES), "replace"))
    front = _FRONT_MATTER.match(text)
    if not (front and re.search(f"^{KEY}:", front[1], re.MULTILINE)):
        return None
    name, body = path.relative_to(root).as_posix(), text[front.end() :].strip()
    try:
        settings = yaml.safe_load(front[1])
        mark = Mark.model_validate(settings.pop(KEY))
        # We write no comments, and the checksum cannot see one.
        edited = mark.checksum != _checksum(settings, body) or bool(_COMMENT.search(front[1]))
        return SharedFile(name, kind, mark, body, edited)
    except (yaml.YAMLError, ValueError, TypeError, KeyError, AttributeError, RecursionError):
        return SharedFile(name, kind, None)


def write(root: Path, path: str, text: str, *, new: bool) -> None:
    target = root / path
    if not target.resolve().is_relative_to(root):
        raise NestedMemoryError(f"{path} leads out of the repository through a link.")
    target.parent.mkdir(parents=True, exist_ok=True)
    with target.open("x" if new else "w", encoding="utf-8", newline="\n") as file:
        file.write(text)


def remove(root: Path, file: SharedFile) -> None:
    """Delete the file, and a skill's folder if nothing else is in it."""
    target = root / file.path
    target.unlink()
    if file.kind == "skill" and not any(target.parent.iterdir()):
        target.parent.rmdir()


def _checksum(settings: Json, body: str) -> str:
    """Digest what a file says. Line endings, wrapping and YAML quotes make no difference."""
    said = json.dumps([settings, body.split()], sort_keys=True)
    return hashlib.sha256(said.encode()).hexdigest()[:12]
