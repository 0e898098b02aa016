"""Commands that serve an agent or a browser."""

import gc
import json
import os
import sys
import threading
from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import cache
from typing import TYPE_CHECKING, Annotated

import typer

from nested_memory.cli import output
from nested_memory.errors import InvalidInput, NestedMemoryError, record_hook_error

if TYPE_CHECKING:
    from nested_memory.api import NestedMemory


# Commands that offer the MCP tools.


commands = typer.Typer()


@commands.command()
def serve(
    http: Annotated[bool, typer.Option("--http", help="Use streamable HTTP, not stdio.")] = False,
    host: Annotated[str, typer.Option(help="With --http: the address to bind.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(help="With --http: the port; 0 picks one.")] = 8765,
    allow_host: Annotated[
        list[str] | None,
        typer.Option(help="With --http: another name by which clients reach it. Repeatable."),
    ] = None,
) -> None:
    """Run the MCP server."""
    gc.disable()  # Importing the SDK makes many objects and no garbage.
    from nested_memory.api import NestedMemory
    from nested_memory.mcp import server

    gc.freeze()
    gc.enable()
    with ExitStack() as stack:
        # Made on first use: with a bad setting the host still starts, and the tools name it.
        memory = cache(lambda: stack.enter_context(NestedMemory()))
        threading.Thread(target=_wake_worker, args=(memory,), daemon=True).start()
        if http:
            _serve_http(memory(), host, port, allow_host or [])
        else:
            server.serve_stdio(memory)


@commands.command(hidden=True)
def tool(
    name: Annotated[str, typer.Argument(help="The tool's name.")] = "",
    describe: Annotated[bool, typer.Option("--list", help="Describe the tools.")] = False,
) -> None:
    """Run one MCP tool with the JSON arguments on stdin, for hosts that do not speak MCP."""
    from nested_memory.api import NestedMemory
    from nested_memory.mcp.tools import MAX_MESSAGE, TOOLS, call

    if describe:
        output.print_json([each.to_json() for each in TOOLS.values()])
        return
    try:
        arguments = dict(json.loads(sys.stdin.buffer.read(MAX_MESSAGE) or "{}"))
    except (ValueError, TypeError, RecursionError) as error:
        raise InvalidInput(
            f"stdin takes the tool's arguments as a JSON object of up to {MAX_MESSAGE:,} bytes."
        ) from error
    with NestedMemory() as memory:
        sys.stdout.buffer.write(call(memory, name, arguments).encode() + b"\n")


def _wake_worker(memory: Callable[[], "NestedMemory"]) -> None:
    """Start a worker for any overdue runs, which is how they happen where no service runs."""
    from nested_memory import workers

    with suppress(NestedMemoryError), memory().context() as ctx:  # The first call reports it.
        workers.wake(ctx)


def _serve_http(memory: "NestedMemory", host: str, port: int, other_names: list[str]) -> None:
    from nested_memory.mcp import http
    from nested_memory.web import server as web_server

    with memory.in_project("all").context() as ctx:  # An unusable database stops us here.
        token_file = http.token_path(ctx.settings)
    hosts = [
        *web_server.LOOPBACK,
        host,
        *(web_server.host_name(name) or name for name in other_names),
    ]
    app = http.build(memory, http.load_token(token_file), hosts)
    listener = web_server.listen(host, port)
    address = f"[{host}]" if ":" in host else host
    print(f"http://{address}:{listener.getsockname()[1]}/mcp", flush=True)
    output.note(f"The bearer token is in {token_file}")
    if host not in web_server.LOOPBACK:
        output.note("This is plain HTTP: put TLS in front, and name it with --allow-host.")
    web_server.serve(app, listener)


# The command that opens the web UI.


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
    from nested_memory.web import app
    from nested_memory.web import server as web_server

    with NestedMemory() as memory, web_server.listen(_HOST, port) as listener:
        memory.stats()  # An unusable database stops us here, and not in the browser.
        token, code = secrets.token_urlsafe(32), secrets.token_urlsafe(32)
        address = f"http://{_HOST}:{listener.getsockname()[1]}/"
        print(f"{address}?token={token}", flush=True)
        output.note("The link works on this machine, until you stop this with Ctrl+C.")
        if browser and _has_browser():
            # Other users can read a browser's command line, so it gets a code that works once.
            threading.Thread(target=_open, args=(f"{address}?code={code}",), daemon=True).start()
        with suppress(KeyboardInterrupt):
            web_server.serve(app.build(memory, token, code), listener)


def _has_browser() -> bool:
    """Return whether there is a desktop. With none, Python would start a text browser."""
    variables = ("BROWSER", "DISPLAY", "WAYLAND_DISPLAY")
    return sys.platform in ("darwin", "win32") or any(map(os.environ.get, variables))


def _open(link: str) -> None:
    """Open the link. Some browsers block until they are closed, so run this in a thread."""
    import webbrowser

    if not webbrowser.open(link):
        output.note("No browser answered. Open the link yourself.")


# The commands that the OpenClaw plugin calls.


hook_commands = typer.Typer(help="What the OpenClaw plugin calls, with JSON on stdin.")
commands.add_typer(hook_commands, name="hook", hidden=True)


@hook_commands.command()
def context() -> None:
    """Print the briefing, and the memories that bear on a prompt."""
    _answer_openclaw("context")


@hook_commands.command()
def file() -> None:
    """Print the memories that are tied to a file."""
    _answer_openclaw("file")


@hook_commands.command()
def turn() -> None:
    """Queue the new turns of a conversation for capture."""
    _answer_openclaw("turn")


def _answer_openclaw(name: str) -> None:
    from nested_memory.hooks import events
    from nested_memory.hosts import base

    try:
        reply = events.OPENCLAW[name](base.read_payload(sys.stdin.buffer))
    except Exception as error:
        reply = {"context": "", "problem": record_hook_error(f"OpenClaw {name}", error)[0]}
    output.print_json(reply)
