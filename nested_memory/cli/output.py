"""Results go to stdout and the rest to stderr. Users' text is never read as markup or escapes."""

import json
import os
import shlex
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, TypeVar

import typer

from nested_memory import paths
from nested_memory.errors import InvalidInput, NestedMemoryError
from nested_memory.text.display import visible

if TYPE_CHECKING:
    from rich.console import Console
    from rich.progress import Progress

    from nested_memory.api import NestedMemory


Reply = TypeVar("Reply")

AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Yes = Annotated[bool, typer.Option("--yes", "-y", help="Do not ask.")]

_PIPE_WIDTH = 10_000  # Nothing wraps in a pipe, so grep finds whole phrases.


def say(text: str = "") -> None:
    print(visible(text))


def note(text: str) -> None:
    print(visible(text), file=sys.stderr)


def print_json(value: object) -> None:
    """Print one line of JSON, which any console's encoding can hold."""
    utf8 = (sys.stdout.encoding or "").lower().replace("-", "") == "utf8"
    text = json.dumps(value, ensure_ascii=not utf8, separators=(",", ":"))
    print(text if visible(text) == text else json.dumps(value, separators=(",", ":")))


def reply(value: Reply, view: Callable[[Reply], None], as_json: bool) -> None:
    """Print a reply as JSON, or through `view` for people."""
    if as_json:
        print_json(value)
    else:
        view(value)


def console(*, stderr: bool = False) -> "Console":
    from rich.console import Console

    width = None if (sys.stderr if stderr else sys.stdout).isatty() else _PIPE_WIDTH
    return Console(stderr=stderr, width=width, markup=False, emoji=False, highlight=False)


def table(headers: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print a table in which only the last column wraps."""
    from rich.table import Table

    grid = Table(box=None, pad_edge=False, header_style="dim")
    for header in headers:
        grid.add_column(header, no_wrap=header != headers[-1], overflow="fold")
    for row in rows:
        grid.add_row(*(visible(str(cell)) for cell in row))
    screen = console()
    with screen.capture() as drawn:
        screen.print(grid)
    print("\n".join(line.rstrip() for line in drawn.get().splitlines()))


def progress() -> "Progress":
    """Return a progress bar on stderr. It draws only on a terminal."""
    from rich.progress import Progress

    return Progress(console=console(stderr=True), transient=True, disable=not sys.stderr.isatty())


def agrees(question: str) -> bool:
    print(f"{visible(question)} [y/N] ", end="", file=sys.stderr, flush=True)
    return sys.stdin.readline().strip().lower() in ("y", "yes")


def confirm(question: str, *, yes: bool) -> None:
    """Return if the user agrees, and otherwise exit with 1."""
    if not (yes or agrees(question)):
        note("\nNothing was changed. Pass --yes to go ahead without being asked.")
        raise typer.Exit(1)


def open_memory(project: str | None = None) -> "NestedMemory":
    from nested_memory.api import NestedMemory

    return NestedMemory(project=project)


def edit_text(text: str) -> str:
    editor = os.environ.get("VISUAL") or os.environ.get("EDITOR")
    if not editor and not sys.stdin.isatty():
        raise InvalidInput("Give --content, --tags, --importance or --pin, or set EDITOR.")
    on_windows = sys.platform == "win32"
    command = shlex.split(editor or ("notepad" if on_windows else "vi"), posix=not on_windows)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "memory.txt")
        path.write_text(text + "\n", encoding="utf-8")
        if subprocess.run([*command, path]).returncode:
            raise NestedMemoryError(f"{command[0]} failed, so nothing was changed.")
        return paths.decode(path.read_bytes(), "replace").replace("\r\n", "\n").removesuffix("\n")


def joined(repeated: list[str] | None) -> list[str]:
    """Return the values of an option that may be repeated, and may hold a list each time."""
    from nested_memory import validate

    return [name for value in repeated or () for name in validate.names(value, "An option")]
