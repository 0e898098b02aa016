"""Measure how often a command's failure was warned of beforehand, and write out the lessons.

python -m benchmarks.commands ENTIRE_CLI_REPOSITORY [--out LESSONS.jsonl]

It plays only the shell commands and edits of a repository's published conversations.
"""

import argparse
import io
import shutil
from collections import Counter
from pathlib import Path

from benchmarks import checkpoints, conversations
from benchmarks.support import print_table, write_lines
from nested_memory.capture import lessons as capture_lessons
from nested_memory.capture.lessons import CONVERSATIONS
from nested_memory.context import enter_project
from nested_memory.hosts.claude_code import transcripts as claude_code
from nested_memory.hosts.transcripts import Command, Edit
from nested_memory.model import short_id
from nested_memory.store import conversations as conversation_store
from nested_memory.store import lineage
from nested_memory.store import memories as memory_store
from nested_memory.text import failures


def work_in(transcript):
    events = claude_code.read(io.BytesIO(transcript.encode()))
    return [event for event, _ in events if isinstance(event, Command | Edit)]


def failures_in(ctx, transcript, briefing):
    """Return the key of each failure in a conversation, and whether its briefing had the lesson.

    Call it before the conversation is captured.
    """
    calls = (each for each in work_in(transcript) if isinstance(each, Command))
    found = (failures.find_failure(*each[:4]) for each in calls)
    lessons = {
        each.key: conversation_store.lesson(ctx.db, None, each.key) for each in found if each
    }
    return {key: bool(it and f"[{short_id(it.id)} " in briefing) for key, it in lessons.items()}


def warned(played):
    """Yield whether each failure was warned of, from the third conversation that has it on."""
    seen = Counter()
    for found in played:
        yield from (told for key, told in found.items() if seen[key] >= CONVERSATIONS)
        seen.update(found.keys())


def lessons(ctx):
    for each in memory_store.select(ctx.db, "WHERE layer = 3 AND origin = 'commands' ORDER BY seq"):
        evidence = [note.content for note in lineage.sources(ctx.db, each.id)]
        state = "rewritten" if each.superseded_by else "current" if each.current else "retired"
        date = str(each.created_at.date())
        yield {"lesson": each.content, "date": date, "state": state, "evidence": evidence}


def play(stage, transcripts):
    stage.git("init", "--quiet")
    ctx = enter_project(stage.ctx, stage.clone)
    for number, transcript in enumerate(transcripts):
        briefing = stage.send(str(number), "SessionStart", source="startup").text
        yield failures_in(ctx, transcript, briefing)
        with ctx.db.transaction():
            capture_lessons.learn(ctx, work_in(transcript))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("repository", type=Path)
    parser.add_argument("--out", type=Path, help="where to write the lessons and their evidence")
    given = parser.parse_args()
    git = shutil.which("git")
    source = checkpoints.Checkpoints(git, given.repository.resolve())
    with conversations.stage(git) as stage:
        transcripts = (source.transcript(each, stage.clone) for each in source.conversations())
        played, learned = list(play(stage, transcripts)), list(lessons(stage.ctx))
    outcomes = list(warned(played))
    rows = [
        ("Different failures", len({key for each in played for key in each})),
        (
            "Lessons written; current",
            f"{len(learned)}; {sum(e['state'] == 'current' for e in learned)}",
        ),
        ("Recurring failures warned of beforehand", f"{sum(outcomes)} of {len(outcomes)}"),
    ]
    print_table(("Measure", "Result"), rows)
    if given.out:
        write_lines(given.out, learned)


if __name__ == "__main__":
    main()
