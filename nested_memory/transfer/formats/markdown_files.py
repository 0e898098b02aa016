"""Find the Markdown files that belong together, as in Claude Code's own memory folder."""

import io
import os
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path

from nested_memory import paths, validate
from nested_memory.errors import InvalidInput, NestedMemoryError
from nested_memory.transfer import placing
from nested_memory.transfer.formats import lines, markdown, markdown_export
from nested_memory.transfer.records import Entry

_INDEX = "MEMORY.md"
# Never the whole tree: in a repository, that would take the README of every dependency.
_PATTERNS = ("*.md*", "memory/*.md", "*/memory/*.md", "rules/**/*.md*", ".cursor/rules/**/*.md*")
_SUFFIXES = (".md", ".mdc")
_RULES = (".mdc", ".cursorrules")


def in_folder(folder: Path) -> list[Path]:
    """Return its own files, its rules, or the memory of the projects in ~/.claude/projects."""
    for pattern in ("**/*.md*",) if folder.name == "rules" else _PATTERNS:
        found = [
            path for path in folder.glob(pattern) if path.suffix in _SUFFIXES and path.is_file()
        ]
        if found:
            return sorted(found)
    return []


def read(folder: Path, files: list[Path], encoding: str | None) -> Iterator[Entry]:
    names = frozenset(path.name for path in files)
    for path in files:
        name = path.relative_to(folder).as_posix()
        try:
            with path.open("rb") as file:
                document = lines.read_all(lines.open_text(file, encoding), markdown.MAX_DOCUMENT)
        except (OSError, UnicodeError, NestedMemoryError) as error:
            yield Entry(name, InvalidInput(str(error)))
            continue
        for entry in _entries(path, document, names):
            yield entry._replace(place=f"{name}, {entry.place}")


def read_one(path: Path, document: str, encoding: str | None) -> Iterator[Entry]:
    """Yield a file's entries. An index brings along the files beside it to which it points."""
    beside = in_folder(path.parent) if path.name == _INDEX else []
    named = markdown.linked_files(document) - {_INDEX}
    linked = [each for each in beside if each.name in named]
    yield from _entries(path, document, frozenset(each.name for each in linked))
    yield from read(path.parent, linked, encoding)


def _entries(path: Path, document: str, indexed: frozenset[str]) -> Iterator[Entry]:
    if document.startswith(markdown_export.TITLE):
        yield from markdown_export.read(io.StringIO(document))
        return
    assumed = {
        "source": validate.name(path.name, "source"),
        "created_at": datetime.fromtimestamp(int(path.stat().st_mtime), UTC),
    }
    dashed_name = placing.dashed_name(path)
    file = paths.as_text(path)

    def is_pointer(name: str) -> bool:
        return name in indexed or not os.path.exists(path.parent / name)

    for entry in markdown.read(document, is_pointer, rules=path.name.endswith(_RULES)):
        yield entry._replace(assumed=assumed, dashed_name=dashed_name, file=file)
