"""Learn from the commands of a conversation's subagents, whose transcripts lie beside its own."""

from pathlib import Path

from nested_memory.capture import claude_code, commands
from nested_memory.capture.sources import open_transcript
from nested_memory.context import Context
from nested_memory.store import captured
from nested_memory.store.captured import Bookmark


def learn(ctx: Context, transcript: Path) -> None:
    """Read each subagent's transcript that has grown. No command is counted twice."""
    for path in sorted(transcript.with_suffix("").glob("subagents/*.jsonl")):
        if not path.is_file() or captured.bookmark(ctx.db, path).position == path.stat().st_size:
            continue
        with open_transcript(path) as file:
            work = list(claude_code.read_work(file, agent=path.stem))
            position = file.tell()
        with ctx.db.transaction():
            commands.learn(ctx, work)
            captured.set_bookmark(ctx.db, path, Bookmark(position))
