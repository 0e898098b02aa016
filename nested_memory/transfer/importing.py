"""Import a file: read its rows, and store them a chunk at a time."""

import io
import os
import re
import sqlite3
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext, suppress
from datetime import timedelta
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple, TextIO, cast

from nested_memory import paths
from nested_memory.context import Context
from nested_memory.errors import InvalidInput, NestedMemoryError
from nested_memory.memories import writing
from nested_memory.model import utc_now
from nested_memory.repository import identity, projects
from nested_memory.store import connection, copies, schema
from nested_memory.store import projects as project_store
from nested_memory.store.connection import Database
from nested_memory.text.display import shorten
from nested_memory.transfer import exporting, markdown, merging, original, rows
from nested_memory.transfer.merging import Arrival, Merger, Report
from nested_memory.transfer.rows import Entry

# Recognise what a file or folder holds, and open the reader for it.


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
        files = markdown.in_folder(path)
        if not files:
            raise NestedMemoryError(f"{path} holds no Markdown files. {_KNOWN}")
        return nullcontext(Source("Markdown folder", markdown.read_files(path, files, encoding)))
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
                with closing(connection.open_read_only(path)) as db:
                    yield _recognise_database(db)
            else:
                with rows.open_lines(file, encoding) as stream:
                    yield _recognise_text(path, file, stream, encoding)
    except UnicodeError as error:
        raise NestedMemoryError(f"{path} is cut off or in another encoding: {error}.") from error


def _recognise_database(db: Database) -> Source:
    with _explained(db):
        if schema.is_original(db):
            name, entries = "original nested-memory", original.entries(db, utc_now())
        elif connection.is_claude_mem(db):
            name, entries = "claude-mem", rows.read_claude_mem(db)
        elif connection.is_ours(db):
            current = _in_this_format(db)
            name = "nested-memory database"
            entries = (Entry(f"memory {row['id']}", row) for row in rows.all_rows(current))
        else:
            raise NestedMemoryError(f"{db.path} is a database of an unknown kind. {_KNOWN}")

    def guarded() -> Iterator[Entry]:
        with _explained(db):
            yield from entries

    return Source(name, guarded())


def _in_this_format(db: Database) -> Database:
    """Return the database, or for a backup of an earlier release a migrated copy in memory."""
    if connection.is_readable(db):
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
    if start.startswith(exporting.TITLE):
        return Source("Markdown export", exporting.read_markdown(stream), share_read)
    if _JSON_DOCUMENT.match(start) or _wraps_rows(start):
        return Source("JSON", rows.read_document(stream))
    if start[:1] in ("{", "") or suffix in (".jsonl", ".ndjson", ".json"):
        return Source("JSON Lines", rows.read_lines(stream), share_read)
    if suffix in (".yaml", ".yml"):
        raise NestedMemoryError(f"{path} is YAML, which import does not read. {_KNOWN}")
    if path.name.lower().endswith(_MARKDOWN_NAMES) or start.startswith(("#", "-", "*", "<!--")):
        document = rows.read_all(stream, markdown.MAX_DOCUMENT)
        if path == STDIN:
            return Source("Markdown", markdown.read(document))
        return Source("Markdown", markdown.read_one(path, document, encoding))
    raise NestedMemoryError(f"{path} is in no format that is known here. {_KNOWN}")


def _wraps_rows(start: str) -> bool:
    """Return whether the first line is an object around a list of memories, and no memory."""
    key = _ROW_OR_WRAPPER_KEY.search(start.partition("\n")[0])
    return start.startswith("{") and key is not None and key[1].lower() != "content"


# Find our name for the project that another tool knows by its folder.


class Placer:
    """Decides the project of each row of one import."""

    def __init__(self, ctx: Context, report: Report) -> None:
        self._ctx = ctx
        self._report = report
        self._by_base_name = _by_base_name(ctx)
        self._by_dashed_name = cache(partial(_by_dashed_name, ctx))
        self.former_names = cache(partial(_former_names, ctx))

    def project_of(self, entry: Entry, stated: str | None) -> tuple[str, str]:
        """Return the name by which a later import will know the row again, and our name."""
        if entry.base_name:
            return entry.base_name, self._for_base_name(entry.base_name)
        if stated is not None:
            return stated, stated
        if entry.dashed_name:
            return entry.dashed_name, self._for_dashed_name(entry.dashed_name)
        return self._ctx.project, self._ctx.project

    def _for_base_name(self, name: str) -> str:
        name = name.partition("/")[0] or name  # claude-mem names a worktree "shop/fix-tax".
        if name.lower() not in self._by_base_name:
            self._report.note(
                f"{name!r} fits none or several of your projects, so it is one of its own. "
                "If it is a repository, import again from inside it to move its memories."
            )
        return self._by_base_name.get(name.lower(), projects.named(name))

    def _for_dashed_name(self, name: str) -> str:
        if self._ctx.settings.project:  # The user has named one.
            return self._ctx.project
        found = self._by_dashed_name(name)
        if found is None:
            here = self._ctx.project or projects.GLOBAL_NAME
            self._report.note(f"No folder on this machine fits {name}: its memories go to {here}.")
        return self._ctx.project if found is None else found


def _former_names(ctx: Context, name: str) -> tuple[str, ...]:
    """Return the names by which an earlier import may have known the project."""
    here = projects.detect()  # Version 1.0 kept no alias when a repository gained its remote.
    folder = [here.folder] if here.remotes and name == ctx.project else []
    return (*project_store.aliases(ctx.db, name), *folder)


def _by_base_name(ctx: Context) -> dict[str, str]:
    """Map each folder name that only one of our projects has, in lower case, to that project."""
    matches: dict[str, set[str]] = {}
    for name in {ctx.project, *project_store.names(ctx.db)}:
        base = re.split(r"[/\\]", name)[-1]
        # A bare name may be left from an earlier import, made before the project was known.
        if name and (base != name or name == ctx.project):
            matches.setdefault(base.lower(), set()).add(name)
    return {base: names.pop() for base, names in matches.items() if len(names) == 1}


def _by_dashed_name(ctx: Context, dashed: str) -> str | None:
    """Return the project of the folder that Claude Code names so, if exactly one exists."""
    root = Path("/" if dashed.startswith("-") else f"{dashed[0]}:/")
    found = list(_folders_named(dashed.removeprefix(_dashed(str(root))), root))
    if len(found) != 1:
        return None
    return identity.identify(ctx.db, projects.detect(found[0])).names(ctx.db)[0]


def _folders_named(rest: str, parent: Path) -> Iterator[Path]:
    """Search the disk for the folder, since a dash may have been a slash, a dot or a dash."""
    with suppress(OSError):
        for child in parent.iterdir():
            name = _dashed(child.name)
            if rest == name and child.is_dir():
                yield child
            elif rest.startswith(name + "-"):
                yield from _folders_named(rest[len(name) + 1 :], child)


def _dashed(name: str) -> str:
    return re.sub("[^A-Za-z0-9]", "-", name)


# Each chunk is read and redacted outside the write lock, which is when other writers get it.
_CHUNK_ROWS = 500
_CHUNK_CHARACTERS = 200_000
_CLOCK_SKEW = timedelta(days=1)

OnProgress = Callable[[int, float | None], None]
"""Takes the number of rows so far, and the share of the file that they make if that is known."""


def import_file(
    ctx: Context,
    path: str | os.PathLike[str],
    *,
    distill: bool = True,
    dry_run: bool = False,
    include_forgotten: bool = False,
    encoding: str | None = None,
    on_progress: OnProgress | None = None,
) -> Report:
    """Add what is not here yet. Rows that name no project go to that of `ctx`. `-` is stdin.

    A bad row is counted in the report, and the others go in. An interrupted import keeps what
    it had stored, and the next one adds the rest.
    """
    path = STDIN if path == "-" else paths.absolute(path)
    with suppress(OSError):  # Either may be missing.
        if path.samefile(ctx.db.path):
            raise NestedMemoryError(f"{path} is the database in use: its memories are here.")
    with open_source(path, encoding) as source:
        report = Report(source.format, dry_run)
        file = "" if path == STDIN else paths.as_text(path)
        merger = Merger(ctx, report, file, include_forgotten=include_forgotten)
        arrivals = _arrivals(ctx, source.entries, distill, report)
        for chunk in _chunks(arrivals):
            merger.take(chunk)
            if on_progress:
                on_progress(report.rows, source.share_read())
        merger.finish()
    if not dry_run:
        report.replaced = merging.revise(ctx, merger.statements, until=merger.last_old_seq)
    if not report.rows:
        report.note(f"{path} holds no memories.")
    return report


def _arrivals(
    ctx: Context, entries: Iterable[Entry], distill: bool, report: Report
) -> Iterator[Arrival]:
    """Yield each entry as a memory that is ready to store, and report the invalid ones."""
    placer, now = Placer(ctx, report), ctx.now()
    for entry in entries:
        for note in entry.notes:
            report.note(f"{entry.place}: {note}")
        if entry.row is rows.NO_ROW:
            continue
        try:
            given, sources, mentions, firsthand, replaced, ignored = rows.read_row(entry.row)
            theirs, ours = placer.project_of(entry, given.get("project"))
            values = {**entry.assumed, **given, "project": ours}
            memory = rows.to_memory(values, now, distill=distill)
            memory = memory if ctx.actor == "user" else rows.as_agents(memory)
            draft = writing.clean(memory, sources=sources, mentions=mentions)
        except InvalidInput as error:
            report.reject(entry.place, str(error))
        except RecursionError:
            report.reject(entry.place, "nested too deeply to be a memory.")
        else:
            for key in ignored:
                report.note(f"The field {shorten(key, 60)!r} is unknown here, and is left out.")
            if memory.created_at > now + _CLOCK_SKEW:
                report.note(f"{entry.place}: its date is in the future.")
            stated, former = frozenset(given), placer.former_names(theirs)
            yield Arrival(draft, stated, theirs, former, firsthand, replaced, entry.file)


def _chunks(arrivals: Iterable[Arrival]) -> Iterator[list[Arrival]]:
    chunk: list[Arrival] = []
    characters = 0
    for arrival in arrivals:
        chunk.append(arrival)
        characters += len(arrival.draft.memory.content)
        if len(chunk) >= _CHUNK_ROWS or characters >= _CHUNK_CHARACTERS:
            yield chunk
            chunk, characters = [], 0
    if chunk:
        yield chunk
