"""Word a memory as a rule or a skill that is fit to leave this machine."""

import re
import unicodedata
from collections.abc import Iterator
from itertools import count
from pathlib import Path
from typing import NamedTuple

from nested_memory.anchors.standing import Standing
from nested_memory.model import Json
from nested_memory.sharing.team import files
from nested_memory.sharing.team.files import Kind, Mark
from nested_memory.text.display import one_line, visible
from nested_memory.text.redaction import redact

KINDS: dict[int, Kind] = {2: "rule", 3: "skill"}
"""What a memory of each layer becomes. Notes and the profile are never shared."""

_NAME_WORDS = 6
_NAME_LENGTH = 48
_DESCRIPTION_LENGTH = 200
_HOMES = r"(?:/var|/usr)?/home|(?:(?:/mnt)?/[a-z])?/Users|/?[A-Za-z]:[\\/]+Users"
_ANY_HOME = rf"(?:\bfile://|(?<![\w./~-]))(?:{_HOMES})[\\/]+[^\s\\/`'\"]*[\w-]"
_CODE = r"(```.*?```|`[^`\n]*`)"


class Draft(NamedTuple):
    """A memory as it would be shared."""

    memory_id: str
    kind: Kind
    body: str
    files: tuple[str, ...]
    symbols: tuple[str, ...]


def draft(root: Path, memory: Standing, symbols: tuple[str, ...]) -> Draft:
    body = memory.content
    for old, new in memory.moved:
        body = re.sub(rf"(?<![\w./-]){re.escape(old)}(?![\w/-])", new.replace("\\", r"\\"), body)
    body = _as_plain_text(_without_local_paths(redact(body).text, root))
    present = tuple(path for path in memory.files if exists(root, path))
    return Draft(memory.id, KINDS[memory.layer], visible(body.strip()), present, symbols)


def exists(root: Path, path: str) -> bool:
    """Return whether the worktree has this path, which may come from anybody's file."""
    try:
        return (root / path).resolve(strict=True).is_relative_to(root)
    except (OSError, ValueError, RuntimeError):
        return False


def text_of(root: Path, draft: Draft, path: str) -> str:
    """Return the whole text of the draft's file at `path`."""
    settings: Json = {}
    if draft.kind == "skill":
        description = one_line(draft.body, _DESCRIPTION_LENGTH)
        settings = {"name": Path(path).parent.name, "description": description}
    elif draft.files:
        settings = {"paths": [_pattern(root, each) for each in draft.files]}
    mark = Mark(id=draft.memory_id, files=draft.files, symbols=draft.symbols)
    return files.render(settings, draft.body, mark)


def free_paths(root: Path, draft: Draft) -> Iterator[str]:
    """Yield paths that are named after the draft's first words, and that nothing has yet."""
    plain = unicodedata.normalize("NFKD", draft.body).encode("ascii", "ignore").decode()
    words = re.findall("[a-z0-9]+", plain.lower().replace("'", ""))[:_NAME_WORDS]
    stem = "-".join(words)[:_NAME_LENGTH].rstrip("-") or draft.kind
    for number in count(1):
        place = f"{files.FOLDERS[draft.kind]}/{stem}{f'-{number}' if number > 1 else ''}"
        place += ".md" if draft.kind == "rule" else ""
        if not ((root / place).exists() or (root / place).is_symlink()):
            yield place if draft.kind == "rule" else f"{place}/SKILL.md"


def _pattern(root: Path, path: str) -> str:
    literal = re.sub(r"([\[\]*?\\])", r"\\\1", path)
    literal = re.sub("[{},]", "?", literal)  # These would split the pattern into several.
    return f"{literal}/**" if (root / path).is_dir() else literal


def _without_local_paths(text: str, root: Path) -> str:
    """Make paths in the repository relative, and start those in a home folder with `~`."""
    text = re.sub(rf"(?<![\w.-]){re.escape(str(root))}[\\/](?=\w|\.\w)", "", text)
    for folder, short in ((root, "."), (Path.home(), "~")):
        if folder != folder.parent:
            text = re.sub(rf"(?<![\w.-]){re.escape(str(folder))}(?![\w-])", short, text)
    return re.sub(_ANY_HOME, "~", text)


def _as_plain_text(text: str) -> str:
    """Keep Claude Code from importing an `@path` or running a command marked with `!`."""
    parts = re.split(_CODE, text, flags=re.DOTALL)
    parts[::2] = (re.sub(r"(?<!\S)@[^\s`]*[\w/]", r"`\g<0>`", prose) for prose in parts[::2])
    return "".join(parts).replace("!`", "! `").replace("```!", "``` !")
