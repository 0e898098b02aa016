"""The command that opens the local page."""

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
    """See and correct what is remembered, on a local page."""
    import secrets

    from nested_memory.api import NestedMemory
    from nested_memory.web import app, server

    with NestedMemory() as memory, server.listen(_HOST, port) as listener:
        memory.stats()  # An unusable database stops us here, and not in the browser.
        token = secrets.token_urlsafe(32)
        link = f"http://{_HOST}:{listener.getsockname()[1]}/?token={token}"
        print(link, flush=True)
        output.note("The link works on this machine, until you stop this with Ctrl+C.")
        if browser and _has_browser():
            threading.Thread(target=_open, args=(link,), daemon=True).start()
        with suppress(KeyboardInterrupt):
            server.serve(app.build(memory, token), listener)


def _has_browser() -> bool:
    """With no desktop, Python would hand the terminal over to a text browser."""
    signs = ("BROWSER", "DISPLAY", "WAYLAND_DISPLAY")
    return sys.platform in ("darwin", "win32") or any(map(os.environ.get, signs))


def _open(link: str) -> None:
    """Some browsers do not return until they are closed, so this has a thread of its own."""
    import webbrowser

    if not webbrowser.open(link):
        output.note("No browser answered. Open the link yourself.")
