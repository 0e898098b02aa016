"""import, export and backup."""

import io
import os
import sys
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from nested_memory.cli import output, views
from nested_memory.cli.access import open_memory
from nested_memory.config import load_settings
from nested_memory.errors import InvalidInput
from nested_memory.project import EVERY_PROJECT, GLOBAL_NAME
from nested_memory.text.display import counted

if TYPE_CHECKING:
    from nested_memory.config import Settings
    from nested_memory.transfer.report import Report

commands = typer.Typer()


class Format(StrEnum):
    jsonl = "jsonl"
    markdown = "markdown"


@commands.command("import")
def import_(
    file: Annotated[
        str | None,
        typer.Argument(help="A file, a folder of Markdown, or - for stdin.", metavar="FILE"),
    ] = None,
    git: Annotated[
        bool, typer.Option("--git", help="Read this repository's commit messages instead.")
    ] = False,
    no_distill: Annotated[
        bool, typer.Option("--no-distill", help="Make the rows searchable; give none to a model.")
    ] = False,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Say what would happen, and change nothing.")
    ] = False,
    include_forgotten: Annotated[
        bool, typer.Option("--include-forgotten", help="Also bring back rows that you forgot.")
    ] = False,
    project: Annotated[
        str | None, typer.Option(help="The project of rows that name none, if not this one.")
    ] = None,
    everywhere: Annotated[
        bool, typer.Option("--global", help="Rows that name no project apply in all.")
    ] = False,
    encoding: Annotated[
        str | None, typer.Option(help="For a file that is not Unicode, such as cp1252 or gbk.")
    ] = None,
    as_json: output.AsJson = False,
) -> None:
    """Bring in memories from JSON Lines, JSON, Markdown or another memory tool."""
    from nested_memory import tasks, transfer, workers
    from nested_memory.connect.dry_run import opened as opened_dry
    from nested_memory.connect.opening import opened

    if everywhere and project:
        raise InvalidInput("--global and --project contradict each other. Give one.")
    if git:
        if file is not None or dry_run or encoding or include_forgotten:
            raise InvalidInput(
                "--git reads this repository. It takes no FILE, --dry-run, --encoding or "
                "--include-forgotten."
            )
        with open_memory(GLOBAL_NAME if everywhere else project) as memory:
            output.reply(memory.import_git(), views.imported_commits, as_json)
        return
    if file is None:
        raise typer.BadParameter("Give a file, a folder or --git.", param_hint="FILE")
    if not file.strip():
        raise InvalidInput("FILE is blank. It takes the path of a file or a folder.")
    settings = load_settings(project=GLOBAL_NAME if everywhere else project)
    with opened_dry(settings) if dry_run else opened(settings) as ctx:
        with output.progress() as bar:
            task = bar.add_task("Importing", total=None)
            report = transfer.import_file(
                ctx,
                file,
                distill=not no_distill,
                dry_run=dry_run,
                include_forgotten=include_forgotten,
                encoding=encoding,
                on_progress=lambda rows, share: bar.update(
                    task, description=f"{rows:,} rows", completed=share, total=share and 1
                ),
            )
        if report.imported and not dry_run:
            tasks.enqueue_due(ctx, None)
            workers.wake(ctx)
    _show(report, settings, as_json=as_json)
    if report.rejected:
        raise typer.Exit(1)


@commands.command()
def export(
    form: Annotated[
        Format, typer.Option("--format", case_sensitive=False, help="Both can be imported again.")
    ] = Format.jsonl,
    project: Annotated[
        str, typer.Option(help="Only this project and the global memories.")
    ] = EVERY_PROJECT,
) -> None:
    """Print every memory, with its history, lineage and entities."""
    from contextlib import closing

    from nested_memory.connect.opening import opened
    from nested_memory.transfer import exporting

    if isinstance(sys.stdout, io.TextIOWrapper):  # It is a file's content, whatever the console.
        sys.stdout.reconfigure(encoding="utf-8", newline="\n")
    write = exporting.markdown if form is Format.markdown else exporting.json_lines
    with (
        opened(load_settings()) as ctx,
        closing(write(ctx.db, ctx.within(project).scope())) as lines,
    ):
        sys.stdout.writelines(f"{line}\n" for line in lines)
        sys.stdout.flush()  # A full disk must fail the command.
        exporting.note_export(ctx, Path(os.path.realpath("/dev/stdout")))


@commands.command()
def backup(
    file: Annotated[Path, typer.Argument(help="The copy to make.", metavar="FILE")],
    force: Annotated[bool, typer.Option("--force", help="Replace FILE if it exists.")] = False,
    as_json: output.AsJson = False,
) -> None:
    """Copy the database to a file that only you can read. Safe while others write."""
    from nested_memory import paths
    from nested_memory.connect.opening import opened
    from nested_memory.transfer import backups

    target = paths.absolute(file)
    with opened(load_settings()) as ctx:
        backups.save(ctx.db, target, overwrite=force)
    if as_json:
        output.print_json({"backup": str(target), "bytes": target.stat().st_size})
    else:
        output.say(f"Backed up to {target}")


def _show(report: "Report", settings: "Settings", *, as_json: bool) -> None:
    for line in (*report.problems, *report.notes):
        output.note(line)
    if unlisted := report.rejected - len(report.problems):
        output.note(f"… and {unlisted:,} more bad rows.")
    if as_json:
        output.print_json(report.to_json())
        return
    counts = {
        "already here": report.duplicates,
        "of those updated": report.updated,
        "retired since the file no longer has them": report.replaced,
        "forgotten earlier": report.forgotten,
        "with secrets redacted": report.redacted,
        "rejected": report.rejected,
    }
    verb = "Would import" if report.dry_run else "Imported"
    rest = "".join(f", {n:,} {what}" for what, n in counts.items() if n)
    output.say(f"{verb} {counted(report.imported, 'memory', 'memories')} ({report.format}){rest}.")
    for name, n in report.projects.most_common():
        output.say(f"  {n:>7,}  {name or GLOBAL_NAME}")
    if report.pending:
        advice = " With --no-distill they cost none." if report.dry_run else ""
        output.say(_cost(report.estimated_tokens, settings.daily_tokens) + advice)


def _cost(tokens: int, daily_tokens: int) -> str:
    days = -(-tokens // daily_tokens) if daily_tokens else 0
    spread = f", over {days:,} days at {daily_tokens:,} a day" if days > 1 else ""
    return f"Distilling them with a model costs about {tokens:,} tokens{spread}."
