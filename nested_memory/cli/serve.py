"""Commands that offer the MCP tools."""

import gc
import json
import sys
import threading
from contextlib import suppress
from typing import TYPE_CHECKING, Annotated

import typer

from nested_memory.cli import output
from nested_memory.errors import InvalidInput, NestedMemoryError

if TYPE_CHECKING:
    from nested_memory.api import NestedMemory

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
    with NestedMemory() as memory:
        threading.Thread(target=_wake_worker, args=(memory,), daemon=True).start()
        if http:
            _serve_http(memory, host, port, allow_host or [])
        else:
            server.serve_stdio(memory)


@commands.command(hidden=True)
def tool(
    name: Annotated[str, typer.Argument(help="The tool's name.")] = "",
    describe: Annotated[bool, typer.Option("--list", help="Describe the tools.")] = False,
) -> None:
    """Run one MCP tool with the JSON arguments on stdin, for hosts that do not speak MCP."""
    from nested_memory.api import NestedMemory
    from nested_memory.mcp.calls import call
    from nested_memory.mcp.tools import TOOLS

    if describe:
        output.print_json([each.to_json() for each in TOOLS.values()])
        return
    try:
        arguments = dict(json.loads(sys.stdin.buffer.read() or "{}"))
    except (ValueError, TypeError, RecursionError) as error:
        raise InvalidInput("stdin takes the tool's arguments as a JSON object.") from error
    with NestedMemory() as memory:
        sys.stdout.buffer.write(call(memory, name, arguments).encode() + b"\n")


def _wake_worker(memory: "NestedMemory") -> None:
    """Start a worker for any overdue runs, which is how they happen where no service runs."""
    from nested_memory import workers

    with suppress(NestedMemoryError), memory.context() as ctx:  # The first call reports it.
        workers.wake(ctx)


def _serve_http(memory: "NestedMemory", host: str, port: int, other_names: list[str]) -> None:
    from nested_memory.mcp import http
    from nested_memory.web import server

    with memory.in_project("all").context() as ctx:  # An unusable database stops us here.
        token_file = http.token_path(ctx.settings)
    hosts = [*server.LOOPBACK, host, *(server.host_name(name) or name for name in other_names)]
    app = http.build(memory, http.load_token(token_file), hosts)
    listener = server.listen(host, port)
    address = f"[{host}]" if ":" in host else host
    print(f"http://{address}:{listener.getsockname()[1]}/mcp", flush=True)
    output.note(f"The bearer token is in {token_file}")
    if host not in server.LOOPBACK:
        output.note("This is plain HTTP: put TLS in front, and name it with --allow-host.")
    server.serve(app, listener)
