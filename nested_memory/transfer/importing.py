"""Import a file: read its rows, and store them a chunk at a time."""

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from datetime import timedelta

from nested_memory import paths
from nested_memory.context import Context
from nested_memory.errors import InvalidInput, NestedMemoryError
from nested_memory.memories import writing
from nested_memory.text.display import shorten
from nested_memory.transfer import formats, records, revisions
from nested_memory.transfer.merging import Arrival, Merger
from nested_memory.transfer.placing import Placer
from nested_memory.transfer.records import Entry
from nested_memory.transfer.report import Report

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
    path = formats.STDIN if path == "-" else paths.absolute(path)
    with suppress(OSError):  # Either may be missing.
        if path.samefile(ctx.db.path):
            raise NestedMemoryError(f"{path} is the database in use: its memories are here.")
    with formats.open_source(path, encoding) as source:
        report = Report(source.format, dry_run)
        file = "" if path == formats.STDIN else paths.as_text(path)
        merger = Merger(ctx, report, file, include_forgotten=include_forgotten)
        arrivals = _arrivals(ctx, source.entries, distill, report)
        for chunk in _chunks(arrivals):
            merger.take(chunk)
            if on_progress:
                on_progress(report.rows, source.share_read())
        merger.finish()
    if not dry_run:
        report.replaced = revisions.apply(ctx, merger.statements, until=merger.last_old_seq)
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
        if entry.row is records.NO_ROW:
            continue
        try:
            given, sources, mentions, firsthand, replaced, ignored = records.read(entry.row)
            theirs, ours = placer.project_of(entry, given.get("project"))
            values = {**entry.assumed, **given, "project": ours}
            memory = records.to_memory(values, now, distill=distill)
            memory = memory if ctx.actor == "user" else records.as_agents(memory)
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
