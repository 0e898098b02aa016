"""The command that opens the web UI."""

import os
import sys
import threading
from contextlib import suppress
from typing import Annotated

import typer

from nested_memory.cli import output

commands = typer.Typer()

_HOST = "127.0.0.1"


@commands.command()
def ui(
    port: Annotated[int, typer.Option(min=0, max=65_535, help="The port; 0 picks one.")] = 0,
    browser: Annotated[
        bool, typer.Option("--open/--no-open", help="Open the link in a browser.")
    ] = True,
) -> None:
    """See and correct what is remembered, in a web UI."""
    import secrets

    from nested_memory.api import NestedMemory
    from nested_memory.web import app, server

    with NestedMemory() as memory, server.listen(_HOST, port) as listener:
        memory.stats()  # An unusable database stops us here, and not in the browser.
        token, code = secrets.token_urlsafe(32), secrets.token_urlsafe(32)
        address = f"http://{_HOST}:{listener.getsockname()[1]}/"
        print(f"{address}?token={token}", flush=True)
        output.note("The link works on this machine, until you stop this with Ctrl+C.")
        if browser and _has_browser():
            # Other users can read a browser's command line, so it gets a code that works once.
            threading.Thread(target=_open, args=(f"{address}?code={code}",), daemon=True).start()
        with suppress(KeyboardInterrupt):
            server.serve(app.build(memory, token, code), listener)


def _has_browser() -> bool:
    """Return whether there is a desktop. With none, Python would start a text browser."""
    variables = ("BROWSER", "DISPLAY", "WAYLAND_DISPLAY")
    return sys.platform in ("darwin", "win32") or any(map(os.environ.get, variables))


def _open(link: str) -> None:
    """Open the link. Some browsers block until they are closed, so run this in a thread."""
    import webbrowser

    if not webbrowser.open(link):
        output.note("No browser answered. Open the link yourself.")
