"""Learn from the commands of a conversation's subagents, whose transcripts lie beside its own."""

from collections.abc import Callable, Iterator
from itertools import groupby
from pathlib import Path

from nested_memory.capture import claude_code, commands
from nested_memory.capture.events import Command
from nested_memory.capture.sources import open_transcript
from nested_memory.context import Context
from nested_memory.store import captured
from nested_memory.store.captured import Bookmark


def learn(ctx: Context, transcript: Path, place: Callable[[str], Context | None]) -> None:
    """Read each subagent's transcript that has grown. No command is counted twice."""
    for path in _files(transcript):
        if captured.bookmark(ctx.db, path).position == path.stat().st_size:
            continue
        with open_transcript(path) as file:
            work = list(claude_code.read_work(file, agent=path.stem))
            position = file.tell()
        with ctx.db.transaction():
            for here, run in groupby(work, key=lambda each: place(each.folder)):
                if here:
                    commands.learn(here, run)
            captured.set_bookmark(ctx.db, path, Bookmark(position))


def commands_of(transcript: Path) -> Iterator[Command]:
    for path in _files(transcript):
        with open_transcript(path) as file:
            work = claude_code.read_work(file, agent=path.stem)
            yield from (each for each in work if isinstance(each, Command))


def _files(transcript: Path) -> list[Path]:
    return sorted(filter(Path.is_file, transcript.with_suffix("").glob("subagents/*.jsonl")))
