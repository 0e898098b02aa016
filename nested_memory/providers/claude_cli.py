"""The `claude-cli` provider: `claude -p`, on the user's own subscription."""

import atexit
import json
import os
import shutil
import subprocess
import tempfile

from nested_memory.config import Settings
from nested_memory.model import Json
from nested_memory.providers import base, failures
from nested_memory.providers.base import Outage, Rejected, Reply, Request

# No hook, MCP server, tool or transcript: the call must not act, nor be captured as a session.
_ISOLATION = (
    *("--safe-mode", "--tools", "", "--strict-mcp-config"),
    *("--no-session-persistence", "--disable-slash-commands"),
)
_ENVIRONMENT = {
    "CLAUDE_CODE_DISABLE_ATTACHMENTS": "1",  # Or else `@file` in a note would inline that file.
    "CLAUDE_CODE_MAX_RETRIES": "0",  # The queue waits, not the call.
}
_LOGIN_HINT = "Run 'claude' and log in with /login, then run 'nmem compress'."
_INSTALL_HINT = "Install or update Claude Code, or set claude_command in config.toml to its path."


class ClaudeCli:
    name = "claude-cli"
    is_model = True

    def __init__(self, settings: Settings) -> None:
        self._settings = settings

    def complete(self, request: Request) -> Reply:
        status, output = self._run(request)
        result = base.read_object(output)
        if result is None:
            ending = f"Claude Code ended with status {status} and no result."
            raise Outage(ending) if status < 0 else Rejected(ending, _INSTALL_HINT)
        data = result.get("structured_output")
        if result.get("is_error"):
            data, problem = None, _problem(result, request.model(self._settings))
        else:
            data = data if isinstance(data, dict) else base.read_object(str(result.get("result")))
            problem = base.NOT_JSON if data is None else None
        return Reply(data, problem, *base.token_counts(result.get("usage")))

    def _run(self, request: Request) -> tuple[int, str]:
        program = locate(self._settings)
        if not program:
            name = self._settings.claude_command
            raise Rejected(f"The claude-cli provider cannot find {name!r}.", _INSTALL_HINT)
        command = [
            *(program, "-p", *_ISOLATION),
            *("--model", request.model(self._settings), "--system-prompt", request.system),
            *("--output-format", "json", "--json-schema", json.dumps(request.schema)),
        ]
        try:
            return _communicate(command, request.message)
        except subprocess.TimeoutExpired:
            raise base.TimedOut from None
        except OSError as error:
            raise Rejected(f"Cannot run {program}: {error.strerror}.", _INSTALL_HINT) from None


def locate(settings: Settings) -> str | None:
    """The full path of Claude Code, if it is installed."""
    program = shutil.which(os.path.expanduser(settings.claude_command))
    return program and os.path.abspath(program)


def _communicate(command: list[str], message: str) -> tuple[int, str]:
    """The exit status and the output. The child does not outlive a worker that shuts down."""
    with (
        tempfile.TemporaryDirectory() as no_project,
        subprocess.Popen(
            command,
            cwd=no_project,
            env=os.environ | _ENVIRONMENT,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
        ) as child,
    ):
        stop = atexit.register(child.kill)
        try:
            output, _ = child.communicate(message.encode(), timeout=base.TIMEOUT)
        finally:
            atexit.unregister(stop)
            child.kill()
    return child.returncode, output.decode(errors="replace")


def _problem(result: Json, model: str) -> str | None:
    """What was wrong with this one batch. Any other fault is raised."""
    status, said = result.get("api_error_status"), str(result.get("result")).lower()
    if status == 401 or result.get("api_error") == "no_credential" or "/login" in said:
        raise Rejected("Claude Code is not logged in.", _LOGIN_HINT)
    if isinstance(status, int):
        return failures.interpret(status, said, model).problem
    if result.get("stop_reason") == "refusal":
        return base.REFUSED
    if "output token maximum" in said or "prompt is too long" in said:
        return base.CUT_OFF
    if "structured_output" in str(result.get("subtype")):
        return base.NOT_JSON
    raise Outage("Claude Code could not reach the model, or has met its usage limit.")
