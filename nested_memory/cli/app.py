"""Assemble the commands, and turn errors into messages and exit codes."""

import io
import os
import sys
from collections.abc import Sequence
from typing import Annotated, Any

import typer
from typer.core import TyperGroup, TyperOption

from nested_memory import __version__
from nested_memory.cli import capture, checkup, hosts, jobs, memories, output, serve, transfer, ui
from nested_memory.errors import InvalidInput, NestedMemoryError

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)
for module in (memories, jobs, capture, transfer, ui, serve, hosts, checkup):
    app.add_typer(module.commands)


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"nested-memory {__version__}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """Long-term memory for Claude Code that compresses itself."""


def build() -> Any:
    """The whole command tree."""
    command = typer.main.get_command(app)
    _accept_db(command)
    return command


def main(arguments: Sequence[str] | None = None) -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")  # A cp1252 console must not crash us.
    try:
        build()(arguments, prog_name="nmem")
    except (NestedMemoryError, OSError) as error:
        output.note(f"Error: {error}")
        sys.exit(2 if isinstance(error, InvalidInput) else 1)


def _accept_db(command: Any) -> None:
    """Let `--db` stand before or after any command."""
    command.params.append(
        TyperOption(
            param_decls=["--db"],
            metavar="FILE",
            help="The database, if not ~/.nested-memory.db.",
            callback=_choose_db,
            expose_value=False,
        )
    )
    if isinstance(command, TyperGroup):
        for subcommand in command.commands.values():
            _accept_db(subcommand)


def _choose_db(_context: object, _option: object, path: str | None) -> None:
    if path is None:
        return
    if not path.strip():
        raise InvalidInput("--db is blank. It takes the path of a file.")
    os.environ["NESTED_MEMORY_DB"] = path
