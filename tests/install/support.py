"""Read and run what setup wrote, as a host would."""

import itertools
import json
import os
import shlex
import shutil
from contextlib import contextmanager

import anyio
from mcp import Client, StdioServerParameters

from scripts.harness.model_server import Answer

SERVER_EVENTS = [
    "SubagentStart",
    "UserPromptSubmit",
    "PreToolUse",
    "PostToolUse",
    "PostToolUseFailure",
    "Stop",
]
COMMAND_EVENTS = ["SessionStart", "StopFailure", "Interrupt", "PreCompact", "SessionEnd"]
EVENTS = [COMMAND_EVENTS[0], *SERVER_EVENTS, *COMMAND_EVENTS[1:]]

OBEYING = [shutil.which("setpriv"), "--bounding-set", "-dac_override"] if os.geteuid() == 0 else []
"""Runs a program so that file permissions bind it, as they do not bind root."""

_calls = itertools.count(1)


def read(path):
    return json.loads(path.read_bytes())


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else json.dumps(content).encode())
    return path


def script(path, body):
    write(path, f"#!/bin/sh\n{body}\n".encode()).chmod(0o755)
    return path


def snapshot(home):
    return {path: path.read_bytes() for path in home.path.rglob("*") if path.is_file()}


def settings_file(home):
    return home.path / ".claude/settings.json"


def server_entry(path):
    return read(path)["mcpServers"]["nested-memory"]


def hooks_for(path, event):
    return [hook for group in read(path)["hooks"][event] for hook in group["hooks"]]


def hook_commands(path, event):
    """Return each hook as a shell line that runs what the host would."""
    return [
        shlex.join([hook["command"], *hook["args"]]) if "args" in hook else hook["command"]
        for hook in hooks_for(path, event)
    ]


def run_hook(home, command, event="SessionStart", prompt="hello", **options):
    payload = {"session_id": "s1", "cwd": str(home.work), "hook_event_name": event}
    stdin = json.dumps(payload | {"source": "startup", "prompt": prompt})
    return home.run("-c", command, program=["/bin/sh"], stdin=stdin, **options)


def call_tool(home, entry, name, **arguments):
    """Start the server from its entry with none of the shell's variables, and call one tool."""
    env = {"HOME": str(home.path), "PATH": "", "NESTED_MEMORY_AUTOSTART": "0", **entry["env"]}
    server = StdioServerParameters(
        command=entry["command"], args=entry["args"], env=env, cwd=home.work
    )

    async def call():
        async with Client(server) as client:
            return await client.call_tool(name, arguments)

    return json.loads(anyio.run(call).content[0].text)


def first_request(model):
    return json.dumps(model.requests[0]["messages"], ensure_ascii=False)


def calling(name, **arguments):
    call = {"type": "tool_use", "id": f"toolu_{next(_calls)}", "name": name, "input": arguments}
    return Answer([call], stop_reason="tool_use")


@contextmanager
def read_only(home):
    """Take away the right to write in the home folder. Its subfolders keep theirs."""
    home.db.chmod(0o400)
    home.path.chmod(0o500)
    try:
        yield
    finally:
        home.path.chmod(0o700)
        home.db.chmod(0o600)


def breaking(home):
    """Break the set-up in one way after another, and yield what the user should be told."""
    with read_only(home):
        yield "read-only"
    home.config.write_text("daily_token = 1000\n")
    yield "daily_token"
    home.config.unlink()
    home.db.write_bytes(b"not a database" * 1_000)
    yield "not a database"
    home.db.unlink()
    yield ""
    home.env["PYTHONHOME"] = str(home.path / "dead")  # No Python starts, and so no server.
    yield ""
