"""Recognise what a file or folder holds, and open the reader for it."""

import io
import os
import re
import sqlite3
import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext
from pathlib import Path
from typing import NamedTuple, TextIO, cast

from nested_memory.errors import NestedMemoryError
from nested_memory.model import utc_now
from nested_memory.store import copies, foreign, original, schema
from nested_memory.store.connection import Database
from nested_memory.transfer import migration, records
from nested_memory.transfer.formats import (
    claude_mem,
    json_rows,
    lines,
    markdown,
    markdown_export,
    markdown_files,
)
from nested_memory.transfer.records import Entry

STDIN = Path("-")

_HEAD = 1 << 16
_KNOWN = (
    "Import reads JSON Lines, a JSON array, Markdown, Claude Code's memory folder, and the files "
    "of nested-memory, claude-mem, mcp-memory-service and the MCP memory server."
)
_MARKDOWN_NAMES = (".md", ".markdown", ".mdc", ".txt", ".cursorrules")
# Markdown may open with a bracket too: [a link](…), [](…) or [[a wiki link]].
_JSON_DOCUMENT = re.compile(r'\[\s*+(?:[{"]|\[(?!\w)|\](?!\()|\Z)|\{\s*?\n')
_ROW_OR_WRAPPER_KEY = re.compile(
    r'"(content|export_?metadata|exportedAt|memories|results)"\s*+:', re.IGNORECASE
)


class Source(NamedTuple):
    format: str
    entries: Iterator[Entry]
    share_read: Callable[[], float | None] = lambda: None


def open_source(path: Path, encoding: str | None = None) -> AbstractContextManager[Source]:
    if path != STDIN and path.is_dir():
        files = markdown_files.in_folder(path)
        if not files:
            raise NestedMemoryError(f"{path} holds no Markdown files. {_KNOWN}")
        return nullcontext(Source("Markdown folder", markdown_files.read(path, files, encoding)))
    return _open_file(path, encoding)


@contextmanager
def _open_file(path: Path, encoding: str | None) -> Iterator[Source]:
    name = sys.stdin.fileno() if path == STDIN else path
    try:
        file = cast(io.BufferedReader, open(name, "rb", _HEAD, closefd=path != STDIN))  # noqa: SIM115
    except OSError as error:
        raise NestedMemoryError(f"Cannot read {path}: {error.strerror}.") from error
    try:
        with file:
            if file.peek().startswith(b"SQLite format 3\0"):
                if path == STDIN:
                    raise NestedMemoryError("A database cannot be piped in. Name its file.")
                with closing(foreign.open_read_only(path)) as db:
                    yield _recognise_database(db)
            else:
                with lines.open_text(file, encoding) as stream:
                    yield _recognise_text(path, file, stream, encoding)
    except UnicodeError as error:
        raise NestedMemoryError(f"{path} is cut off or in another encoding: {error}.") from error


def _recognise_database(db: Database) -> Source:
    with _explained(db):
        if original.holds(db):
            name, entries = "original nested-memory", migration.entries(db, utc_now())
        elif foreign.is_claude_mem(db):
            name, entries = "claude-mem", claude_mem.read_database(db)
        elif schema.is_ours(db):
            current = _in_this_format(db)
            name = "nested-memory database"
            entries = (Entry(f"memory {row['id']}", row) for row in records.all_rows(current))
        else:
            raise NestedMemoryError(f"{db.path} is a database of an unknown kind. {_KNOWN}")

    def guarded() -> Iterator[Entry]:
        with _explained(db):
            yield from entries

    return Source(name, guarded())


def _in_this_format(db: Database) -> Database:
    """Return the database, or for a backup of an earlier release a migrated copy in memory."""
    if schema.is_readable(db):
        return db
    copy = copies.in_memory(db.path, db)
    schema.migrate(copy, schema.version(db))
    return copy


@contextmanager
def _explained(db: Database) -> Iterator[None]:
    """Name the source in its errors, which would otherwise seem to be about our own database."""
    try:
        yield
    except sqlite3.Error as error:
        raise NestedMemoryError(f"Cannot read {db.path}: {error}.") from error


def _recognise_text(
    path: Path, file: io.BufferedReader, stream: TextIO, encoding: str | None
) -> Source:
    start = file.peek().decode(stream.encoding, "replace").replace("\r", "\n").lstrip("\ufeff \t\n")
    suffix, size = path.suffix.lower(), os.fstat(file.fileno()).st_size

    def share_read() -> float | None:
        return file.tell() / size if size and file.seekable() else None

    if start.count("\0", 0, 100) > 2:
        raise NestedMemoryError(f"{path} is not text. {_KNOWN}")
    if start.startswith(markdown_export.TITLE):
        return Source("Markdown export", markdown_export.read(stream), share_read)
    if _JSON_DOCUMENT.match(start) or _wraps_rows(start):
        return Source("JSON", json_rows.read_document(stream))
    if start[:1] in ("{", "") or suffix in (".jsonl", ".ndjson", ".json"):
        return Source("JSON Lines", json_rows.read_lines(stream), share_read)
    if suffix in (".yaml", ".yml"):
        raise NestedMemoryError(f"{path} is YAML, which import does not read. {_KNOWN}")
    if path.name.lower().endswith(_MARKDOWN_NAMES) or start.startswith(("#", "-", "*", "<!--")):
        document = lines.read_all(stream, markdown.MAX_DOCUMENT)
        if path == STDIN:
            return Source("Markdown", markdown.read(document))
        return Source("Markdown", markdown_files.read_one(path, document, encoding))
    raise NestedMemoryError(f"{path} is in no format that is known here. {_KNOWN}")


def _wraps_rows(start: str) -> bool:
    """Return whether the first line is an object around a list of memories, and no memory."""
    key = _ROW_OR_WRAPPER_KEY.search(start.partition("\n")[0])
    return start.startswith("{") and key is not None and key[1].lower() != "content"
