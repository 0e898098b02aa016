"""Learn how a project is tested, linted and built from the commands that keep working."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from nested_memory.capture import command_lessons, command_wording
from nested_memory.capture.command_remedies import Run
from nested_memory.capture.events import Command
from nested_memory.context import Context
from nested_memory.inject.host_files import ROUTINE_TAG
from nested_memory.memories import writing
from nested_memory.store import commands as command_store
from nested_memory.store import lineage
from nested_memory.store.commands import Routine
from nested_memory.text import shell

CONVERSATIONS = 3
"""In how many of the latest a command must have been used."""

_KEY = "routines"
_LATEST = 30
_IMPORTANCE = 0.5
_PURPOSES = {
    "tested": r"tests?(?:[:_-]\S+)?|pytest|unittest|vitest|jest|rspec|phpunit|tox|nextest|ctest",
    "linted": r"lint(?:[:_-]\S+)?|eslint|ruff|clippy|flake8|golangci-lint|rubocop|biome",
    "built": r"build(?:[:_-]\S+)?|compile|xcodebuild|assemble",
}
_RUNNERS = (
    r"npm|pnpm|yarn|bunx?|npx|deno|uvx?|poetry|pdm|hatch|pipenv|python[\d.]*|mise|make|just|task"
    r"|go|cargo|bundle|rake|rails|mix|dotnet|swift|mvnw?|gradlew?|bazel|turbo|nx|composer|docker"
    r"|flutter|dart|zig|bash|sh"
)
_NOT_RUNNING = frozenset(
    ("install", "add", "remove", "show", "why", "--help", "--version", "format")
)
_FILTERS = frozenset(("-run", "-k", "-t", "--filter", "--grep"))
"""A run of a few tests is often not how the project runs them all."""


def note(ctx: Context, command: Command, proven: Sequence[Run], root: str) -> bool:
    """Count the routine commands among these steps, and tell whether any count rose."""
    at, rose = min(command.at or ctx.now(), ctx.now()), False
    for run in proven:
        if (found := _routine(run)) and not run.folder.startswith(".."):
            purpose, usual = found
            routine = Routine(
                purpose, command_wording.command(usual.line(), root), command.source, at
            )
            rose |= bool(routine.command) and command_store.add_routine(
                ctx.db, ctx.project, routine
            )
    return rose


def review(ctx: Context) -> None:
    """Bring the one line about the project's routines up to date."""
    present = command_store.lesson(ctx.db, (ctx.project,), _KEY)
    if command_store.is_forgotten(ctx.db, ctx.project, _KEY):
        return
    if present and not command_lessons.is_ours(present):
        return
    told = present.cues if present else ()
    usual = [each for purpose in _PURPOSES if (each := _usual(ctx, purpose, told))]
    commands = tuple(dict.fromkeys(each.command for each in usual))
    if not usual or commands == told:
        return
    *others, last = (f"{each.purpose} with `{each.command}`" for each in usual)
    text = f"This project is {' and '.join(filter(None, [', '.join(others), last]))}."
    lesson = replace(
        command_lessons.memory(ctx, text, max(each.at for each in usual), layer=3),
        source=command_store.source(_KEY),
        importance=_IMPORTANCE,
        tags=(ROUTINE_TAG,),
        cues=commands,
    )
    kept = {each.cues: each.id for each in lineage.sources(ctx.db, present.id)} if present else {}
    evidence = [kept.get((each.command,)) or _evidence(ctx, each) for each in usual]
    command_lessons.publish(ctx, lesson, evidence, present)


def _usual(ctx: Context, purpose: str, told: Sequence[str]) -> Routine | None:
    """Return the latest use of the usual command. One that is told stays until it is outrun."""
    uses = command_store.routines(ctx.db, ctx.project, purpose, _LATEST)
    counts = Counter(each.command for each in uses)
    frequent = [
        each for each in uses if counts[each.command] >= CONVERSATIONS or each.command in told
    ]
    return max(
        frequent,
        key=lambda each: counts[each.command] * (2 if each.command in told else 1),
        default=None,
    )


def _evidence(ctx: Context, routine: Routine) -> str:
    text = f"`{routine.command}` ran in this and at least {CONVERSATIONS - 1} other conversations."
    note = command_lessons.memory(ctx, text, routine.at, layer=1)
    note = replace(note, source=routine.source, cues=(routine.command,))
    return writing.write(ctx.db, note).memory.id


def _routine(run: Run) -> tuple[str, Run] | None:
    """Return a step's purpose, and the step up to the word that shows it."""
    words = run.step.words
    names = [re.sub(r"^.*/|\.(?:sh|py)$", "", each) for each in words[:6]]
    if run.step.program in shell.INSPECTORS or (_NOT_RUNNING | _FILTERS) & set(words):
        return None
    for at, name in enumerate(names):
        purpose = next((key for key, word in _PURPOSES.items() if re.fullmatch(word, name)), "")
        is_file = "/" in words[at] and at and not words[at].endswith(".sh")
        if purpose and not is_file and (not at or re.fullmatch(_RUNNERS, names[0])):
            end = at + 1 + (words[at + 1 : at + 2] in (("run",), ("check",), ("./...",), (".",)))
            if purpose == "built" and words[end:]:  # It builds a part, or for an experiment.
                return None
            return purpose, run._replace(step=run.step._replace(words=words[:end]))
    return None
