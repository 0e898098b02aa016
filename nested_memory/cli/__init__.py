"""The `nmem` command. Each command imports what it needs when it runs, so that all start fast."""

import errno
import io
import os
import re
import sys
from collections.abc import Iterator, Sequence
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from nested_memory import __version__
from nested_memory.cli import jobs, memories, output, serve, setup, steering, transfer
from nested_memory.errors import InvalidInput, NestedMemoryError

# Group the commands in `nmem --help` by what the user wants to do.


TOPICS = {
    "Set up": ("setup", "doctor", "demo", "uninstall"),
    "Remember and find": ("add", "search", "list", "show", "journal", "entities"),
    "See what Claude is told": ("briefing", "why", "stats", "ui"),
    "Correct": ("review", "edit", "wrong", "mute", "undo", "move", "forget", "projects"),
    "Move and share": ("capture", "import", "export", "backup", "restore", "sync", "share"),
    "Run": ("compress", "enqueue", "jobs", "status", "logs", "worker", "service", "serve"),
}


class ByTopic(TyperGroup):
    def format_commands(self, ctx: Any, formatter: Any) -> None:
        for topic, names in TOPICS.items():
            with formatter.section(topic):
                formatter.write_dl(
                    [(f"{name:9}", self.commands[name].get_short_help_str()) for name in names]
                )


app = typer.Typer(
    cls=ByTopic,
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for module in (memories, steering, jobs, transfer, serve, setup):
    app.add_typer(module.commands)


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"nested-memory {__version__}")
        raise typer.Exit


def _choose_db(path: str | None) -> None:
    if path is None:
        return
    if not path.strip():
        raise InvalidInput("--db is blank. It takes the path of a file.")
    os.environ["NESTED_MEMORY_DB"] = path


@app.callback()
def _root(
    db: Annotated[
        str | None,
        typer.Option(
            metavar="FILE", callback=_choose_db, help="The database, if not ~/.nested-memory.db."
        ),
    ] = None,
    version: Annotated[
        bool,
        typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """Long-term memory for Claude Code that compresses itself."""


def build() -> Any:
    """Return the whole command tree."""
    command: Any = typer.main.get_command(app)
    db = next(option for option in command.params if option.name == "db")
    db.expose_value = False  # So that it can follow any command, and none need declare it.
    for subcommand in _below(command):
        subcommand.params.append(db)
        subcommand.short_help = (subcommand.help or "").partition("\n")[0]  # Wrapped, not cut.
    return command


def main(arguments: Sequence[str] | None = None) -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")  # A cp1252 console must not crash us.
    try:
        command = build()
        given = sys.argv[1:] if arguments is None else arguments
        command(_with_text_marked(command, given), prog_name="nmem")
    except (NestedMemoryError, OSError) as error:
        is_full = isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EFBIG)
        advice = ". Free some disk space and try again. What was stored is safe." * is_full
        output.note(f"Error: {error}{advice}")
        sys.exit(2 if isinstance(error, InvalidInput) else 1)


def _with_text_marked(command: Any, arguments: Sequence[str]) -> list[str]:
    """Move a text such as "- a bullet" behind `--`, unless it is the value of an option."""
    options = (option for each in (command, *_below(command)) for option in each.params)
    take_values = {
        name
        for option in options
        if option.param_type_name == "option" and not option.is_flag
        for name in option.opts
    }
    for at in range(1, 0 if "--" in arguments else len(arguments)):
        if re.match(r"-[^=\s]*\s", arguments[at]) and arguments[at - 1] not in take_values:
            return [*arguments[:at], *arguments[at + 1 :], "--", arguments[at]]
    return list(arguments)


def _below(group: Any) -> Iterator[Any]:
    for command in group.commands.values():
        yield command
        if isinstance(command, TyperGroup):
            yield from _below(command)
