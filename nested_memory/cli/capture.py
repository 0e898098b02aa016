"""The commands of automatic memory: the briefing, backfill, and what the OpenClaw plugin calls."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from nested_memory.cli import output
from nested_memory.errors import InvalidInput
from nested_memory.job import JobArgs

if TYPE_CHECKING:
    from nested_memory.capture.backfill import Survey
    from nested_memory.config import Settings

commands = typer.Typer()
hook_commands = typer.Typer(help="What the OpenClaw plugin calls, with JSON on stdin.")
commands.add_typer(hook_commands, name="hook", hidden=True)


@commands.command()
def briefing(as_json: output.AsJson = False) -> None:
    """Show what an agent is told at the start of a conversation in this project."""
    from nested_memory.config import load_settings
    from nested_memory.connect.opening import opened
    from nested_memory.inject.briefing import compose

    with opened(load_settings()) as ctx:
        told = compose(ctx)
    if as_json:
        output.print_json(told._asdict())
    elif told.text:
        output.say(told.text)
    else:
        output.note("Nothing to tell yet. Try `nmem add` or `nmem capture --all`.")


@commands.command()
def capture(
    transcripts: Annotated[
        list[Path] | None, typer.Argument(help="Transcripts, or folders of them.")
    ] = None,
    everything: Annotated[
        bool, typer.Option("--all", help="Every conversation of Claude Code, Codex and Gemini CLI.")
    ] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only show the estimate.")] = False,
    yes: output.Yes = False,
    as_json: output.AsJson = False,
) -> None:
    """Capture past conversations, each under its own project and dates."""
    from nested_memory import tasks, workers
    from nested_memory.capture import backfill
    from nested_memory.config import load_settings
    from nested_memory.connect.opening import opened

    if everything == bool(transcripts):
        raise InvalidInput("Name one or more transcripts, or else pass --all.")
    with opened(load_settings()) as ctx:
        surveys, problems = (
            (backfill.named(ctx, transcripts), []) if transcripts else backfill.history(ctx)
        )
        for problem in problems:
            output.note(f"Passed over: {problem}")
        tokens = _show_estimate(ctx.settings, surveys)
        wanted = {} if dry_run else backfill.by_project(surveys)
        if wanted and tokens and everything and sys.stdin.isatty():
            output.confirm("Go ahead?", yes=yes)
        named: JobArgs = {"named": True} if transcripts and ctx.settings.project else {}
        job_ids = [
            tasks.enqueue(ctx, "capture", project=project, args={"backfill": paths, **named}).id
            for project, paths in wanted.items()
        ]
        if job_ids:
            workers.wake(ctx)
    if as_json:
        turns = sum(each.turns for each in surveys)
        output.print_json({"turns": turns, "estimated_tokens": tokens, "job_ids": job_ids})
    elif job_ids:
        output.say("\n".join(job_ids))
        output.note("Queued. `nmem jobs` shows the progress.")


@hook_commands.command()
def context() -> None:
    """Print the briefing, and the memories that bear on a prompt."""
    from nested_memory.hooks import guarded, openclaw, payload

    reply = guarded(
        "OpenClaw recall", lambda: openclaw.context(payload.parse(sys.stdin.buffer.read()))
    )
    output.print_json(reply or {"context": ""})


@hook_commands.command()
def file() -> None:
    """Print the memories that are tied to a file."""
    from nested_memory.hooks import guarded, openclaw, payload

    reply = guarded(
        "OpenClaw recall", lambda: openclaw.file(payload.parse(sys.stdin.buffer.read()))
    )
    output.print_json(reply or {"context": ""})


@hook_commands.command()
def turn() -> None:
    """Queue the new turns of a conversation for capture."""
    from nested_memory.hooks import guarded, openclaw, payload

    guarded("OpenClaw capture", lambda: openclaw.turn(payload.parse(sys.stdin.buffer.read())))
    output.print_json({})


def _show_estimate(settings: "Settings", surveys: list["Survey"]) -> int:
    from nested_memory import providers
    from nested_memory.capture import backfill

    turns = sum(each.turns for each in surveys)
    excluded = sum(each.excluded for each in surveys)
    left_out = f", {excluded:,} left out by capture_exclude" if excluded else ""
    output.note(f"Transcripts: {len(surveys):,}{left_out}. New turns: {turns:,}.")
    if providers.provider_name(settings) == "offline":
        output.note("Estimate: 0 tokens, since capture is offline and uses no model.")
        return 0
    tokens = backfill.estimate_tokens(surveys)
    output.note(f"Estimate: {tokens:,} tokens, of at most {settings.daily_tokens:,} a day.")
    return tokens
