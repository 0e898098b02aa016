"""The command that goes back to a backup."""

from pathlib import Path
from shlex import quote
from typing import Annotated

import typer

from nested_memory.cli import output
from nested_memory.text.display import counted

commands = typer.Typer()


@commands.command()
def restore(
    backup: Annotated[Path, typer.Argument(help="The backup to go back to.", metavar="BACKUP")],
    include_forgotten: Annotated[
        bool, typer.Option("--include-forgotten", help="Also bring back what you have forgotten.")
    ] = False,
    yes: output.Yes = False,
    as_json: output.AsJson = False,
) -> None:
    """Replace the database with a backup, and keep what it replaces. Safe while others write."""
    from nested_memory import paths
    from nested_memory.api import restoring
    from nested_memory.config import load_settings

    settings, backup = load_settings(), paths.absolute(backup)
    restoring.check_backup(settings, backup)
    output.confirm(f"Replace {settings.db} with {backup}? A copy of it will be kept.", yes=yes)
    done = restoring.restore(settings, backup, include_forgotten=include_forgotten)
    if as_json:
        output.print_json(done._asdict() | {"kept": done.kept and str(done.kept)})
        return
    output.say(f"Restored {counted(done.memories, 'memory', 'memories')} from {backup}.")
    if done.kept:
        output.say(f"What it replaced is kept as {done.kept}.")
    if done.dropped and done.kept:
        output.say(
            f"That holds {counted(done.dropped, 'memory', 'memories')} that the backup lacks. "
            f"To have both, run `nmem import {quote(str(done.kept))}`."
        )
    if done.forgotten:
        output.say(
            f"It left out {done.forgotten:,} that you have forgotten since. "
            "--include-forgotten brings them back."
        )
