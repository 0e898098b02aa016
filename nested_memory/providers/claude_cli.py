"""The `claude-cli` provider: `claude -p`, on the user's own subscription."""

import atexit
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from nested_memory.config import Settings
from nested_memory.model import Json
from nested_memory.providers import anthropic_api, base, credentials
from nested_memory.providers.base import (
    Hints,
    HttpError,
    Model,
    Outage,
    Rejected,
    Reply,
    Request,
    Spec,
    Variables,
)

# Whom `claude -p` will call and who will pay, by the user's own Claude Code settings.


TOKEN = "CLAUDE_CODE_OAUTH_TOKEN"
CLOUDS = {
    "CLAUDE_CODE_USE_BEDROCK": "Amazon Bedrock",
    "CLAUDE_CODE_USE_VERTEX": "Vertex AI",
    "CLAUDE_CODE_USE_FOUNDRY": "Microsoft Foundry",
}

_MANAGED = (
    Path("/etc/claude-code/managed-settings.json"),
    Path("/Library/Application Support/ClaudeCode/managed-settings.json"),
)


class Account(NamedTuple):
    description: str
    """Completes "Conversations and notes go to …"."""
    on_cloud: bool = False
    gateway_key: bool = False
    """The settings name a gateway with a key of its own. The login must not take its place."""


def account_of(environment: Variables) -> Account:
    """Return the account that Claude Code uses in this environment. Its settings beat that."""
    chosen = environment.get("CLAUDE_CONFIG_DIR")
    folder = Path(chosen).expanduser() if chosen else Path.home() / ".claude"
    files = [_read(each) for each in (folder / "settings.json", *_MANAGED)]
    own: Variables = {}
    for each in files:
        own |= each["env"] if isinstance(each.get("env"), dict) else {}
    variables = environment | {name: str(value) for name, value in own.items()}
    if cloud := cloud_switch(variables):
        return Account(f"`claude -p`, billed to your {CLOUDS[cloud]} account", on_cloud=True)
    address = credentials.without_password(variables.get(anthropic_api.BASE_URL, ""))
    has_key = any(map(own.get, anthropic_api.KEYS)) or any(e.get("apiKeyHelper") for e in files)
    if own.get(anthropic_api.BASE_URL) and has_key:
        said = f"`claude -p` and the gateway at {address}, billed to the key in its settings"
        return Account(said, gateway_key=True)
    state = _read((folder if chosen else Path.home()) / ".claude.json")
    by_console = state.get("primaryApiKey") and TOKEN not in variables
    payer = "billed to your Console account's API key" if by_console else "on your subscription"
    return Account(f"`claude -p`, {payer}" + f", through the gateway at {address}" * bool(address))


def cloud_switch(variables: Variables) -> str:
    """Return the variable that sends Claude Code to a cloud, if one is switched on."""
    off = ("", "0", "false")
    return next((name for name in CLOUDS if variables.get(name, "").lower() not in off), "")


def _read(path: Path) -> Json:
    with suppress(OSError, ValueError, TypeError):
        return dict(json.loads(path.read_bytes()))
    return {}


# No hook, MCP server, tool or transcript: the call must not act, nor be captured as a session.
_ISOLATION = (
    *("--safe-mode", "--tools", "", "--strict-mcp-config"),
    *("--no-session-persistence", "--disable-slash-commands"),
)
_ENVIRONMENT = {
    "CLAUDE_CODE_DISABLE_ATTACHMENTS": "1",  # Or else `@file` in a note would inline that file.
    "CLAUDE_CODE_MAX_RETRIES": "0",  # The queue waits, not the call.
}
_PINNED_MODELS = ("ANTHROPIC_DEFAULT_HAIKU_MODEL", "ANTHROPIC_DEFAULT_SONNET_MODEL")
_ALIASES = {Settings.fast_model: "haiku", Settings.strong_model: "sonnet"}
_CLOUD_VARIABLES = {
    "CLAUDE_CODE_USE_BEDROCK": anthropic_api.select_bedrock,
    "CLAUDE_CODE_USE_VERTEX": anthropic_api.select_vertex,
}
_CANNOT_PAY = r"spend(?:ing)?[ _](?:limit|cap)|credit balance"
_USAGE_LIMIT = r"usage limit|hit your (?:\S+ )?limit|(?:hour|weekly|session) limit|of extra usage"
_USAGE_LIMIT_WAIT = 1_800.0
_SIGNALLED = range(129, 160)
"""The exit statuses of a program that handles a signal and ends, such as 143 for SIGTERM."""

_INSTALL_HINT = "Install or update Claude Code, or set claude_command in config.toml to its path."
_PAY_HINT = "Raise the account's limit or wait for next month, then run 'nmem compress'."
_HINTS = Hints(
    "Claude Code's login",
    f"Run 'claude' and log in with /login, or set {TOKEN} and run 'nmem setup'. Then run "
    "'nmem compress'. To pay with an API key instead, run 'nmem setup --provider anthropic'.",
    "Set fast_model and strong_model in config.toml to models that your plan has.",
)


class ClaudeCli(Model):
    name = "claude-cli"

    def check(self) -> None:
        self._program()

    def pinned_settings(self) -> dict[str, str]:
        """Return the program's full path, since a service has a short PATH of its own."""
        return {"claude_command": self._program()}

    def model(self, request: Request) -> str:
        """Return the request's model. On a cloud, an alias leaves the version to the admin."""
        name = super().model(request)
        account = account_of(credentials.environment(self.settings, CLAUDE_CLI))
        return _ALIASES.get(name, name) if account.on_cloud else name

    def complete(self, request: Request) -> Reply:
        status, output = self._run(request)
        result = _result(output)
        if result is None:
            ending = f"Claude Code ended with status {status} and no result."
            stopped = status < 0 or status in _SIGNALLED
            raise Outage(ending) if stopped else Rejected(ending, _INSTALL_HINT)
        data = result.get("structured_output")
        if result.get("is_error"):
            _raise_for_account(result)
            data, problem = None, _problem(result, self.model(request))
        else:
            data = data if isinstance(data, dict) else base.read_object(str(result.get("result")))
            problem = base.NOT_JSON if data is None else None
        return Reply(data, problem, *base.token_counts(result.get("usage")))

    def _program(self) -> str:
        name = self.settings.claude_command
        if program := shutil.which(os.path.expanduser(name)):
            return os.path.abspath(program)
        raise Rejected(f"The program {name!r} was not found.", _INSTALL_HINT)

    def _run(self, request: Request) -> tuple[int, str]:
        program, ours = self._program(), _ENVIRONMENT | {"CLAUDE_CODE_EFFORT_LEVEL": request.effort}
        # Claude Code's settings can hold a key, an effort and a language too, even in safe mode.
        overrides: Json = {"env": ours | {"MAX_THINKING_TOKENS": ""}, "language": ""}
        environment = credentials.environment(self.settings, CLAUDE_CLI) | ours
        if account_of(environment).gateway_key:
            environment.pop(TOKEN, None)
        else:  # A key would beat the login, and be billed.
            overrides["env"] |= dict.fromkeys(anthropic_api.KEYS, "")
            overrides["apiKeyHelper"] = ""
        command = [
            *(program, "-p", *_ISOLATION, "--settings", json.dumps(overrides)),
            *("--model", self.model(request), "--system-prompt", request.system),
            *("--output-format", "json", "--json-schema", json.dumps(request.schema)),
        ]
        try:
            return _run_child(command, request.message, environment, base.TIMEOUT)
        except subprocess.TimeoutExpired:
            raise base.Unanswered(
                f"The model gave no answer in {base.TIMEOUT:.0f} seconds."
            ) from None
        except OSError as error:
            raise Rejected(f"Cannot run {program}: {error.strerror}.", _INSTALL_HINT) from None


def _result(output: str) -> Json | None:
    """Find the result. With `verbose` set, Claude Code prints an array of all its messages."""
    with suppress(ValueError, RecursionError):
        if isinstance(messages := json.loads(output), list):
            objects = (each for each in reversed(messages) if isinstance(each, dict))
            return next((each for each in objects if each.get("type") == "result"), None)
    return base.read_object(output)


def _raise_for_account(result: Json) -> None:
    """Raise if the call failed on the login, or on a limit of the account."""
    code, said = result.get("api_error"), str(result.get("result")).lower()
    if re.search(_CANNOT_PAY, said):
        raise Rejected("The Claude account has reached its spend cap or has no credit.", _PAY_HINT)
    if code == "usage_limit_reached" or re.search(_USAGE_LIMIT, said):
        raise Outage(
            "Your Claude subscription has reached its usage limit. Jobs wait until it resets.",
            _USAGE_LIMIT_WAIT,
        )
    if "revoked" in f"{code} {said}" or "expired" in f"{code} {said}":
        raise Rejected("Claude Code's login has expired or was revoked.", _HINTS.fix_credential)
    if code == "no_credential" or result.get("api_error_status") == 401 or "/login" in said:
        raise Rejected("Claude Code is not logged in.", _HINTS.fix_credential)


def _problem(result: Json, model: str) -> str | None:
    """Return what was wrong with this one batch, and raise any other fault."""
    status, said = result.get("api_error_status"), str(result.get("result")).lower()
    if isinstance(status, int):
        return base.interpret(HttpError(status, said), model, _HINTS).problem
    if result.get("stop_reason") == "refusal":
        return base.REFUSED
    if "output token maximum" in said or "prompt is too long" in said:
        return base.CUT_OFF
    if "structured_output" in str(result.get("subtype")):
        return base.NOT_JSON
    never_sent = re.search("unable to connect|econnrefused|enotfound", said)
    raise (base.Unreachable if never_sent else Outage)("Claude Code could not reach the model.")


def _select(variables: Variables) -> Variables:
    if cloud := cloud_switch(variables):
        skip = cloud.replace("_USE_", "_SKIP_") + "_AUTH"
        own = _CLOUD_VARIABLES[cloud](variables) if cloud in _CLOUD_VARIABLES else {}
        return own | credentials.only((cloud, skip, *_PINNED_MODELS), variables)
    # An address that comes with a key belongs to that key, and must not receive the login.
    if TOKEN not in variables and any(name in variables for name in anthropic_api.KEYS):
        return {}
    return credentials.only((TOKEN, anthropic_api.BASE_URL), variables)


CLAUDE_CLI = Spec(
    name=ClaudeCli.name,
    create=ClaudeCli,
    summary="Claude Code, on the account that it is logged in to",
    destination=lambda environment: account_of(environment).description,
    select=_select,
    keys=(TOKEN,),
)


# Run a program that cannot outlive the worker.


def _run_child(
    command: list[str], stdin: str, env: dict[str, str], timeout: float
) -> tuple[int, str]:
    """Run the command in an empty folder, and return its exit status and its output."""
    with (
        tempfile.TemporaryDirectory() as no_project,
        _process_group() as group,
        subprocess.Popen(
            command,
            cwd=no_project,
            env=env,
            process_group=group,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
        ) as child,
    ):
        stop = atexit.register(child.kill)
        try:
            output, _ = child.communicate(stdin.encode(), timeout=timeout)
        finally:
            atexit.unregister(stop)
            child.kill()
    return child.returncode, output.decode(errors="replace")


@contextmanager
def _process_group() -> Iterator[int | None]:
    """Yield a process group that is killed when the block ends, or this process does.

    Its leader waits on a pipe from us, which the system closes even after SIGKILL.
    """
    if sys.platform == "win32":  # pragma: no cover
        yield None
        return
    watchdog = ["/bin/sh", "-c", "trap '' HUP INT TERM; read line; kill -s KILL 0"]
    with subprocess.Popen(watchdog, stdin=subprocess.PIPE, process_group=0) as leader:
        yield leader.pid
