"""Whom `claude -p` will call and who will pay, by the user's own Claude Code settings."""

import json
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from nested_memory.model import Json
from nested_memory.providers import anthropic_api, credentials
from nested_memory.providers.base import Variables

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


def of(environment: Variables) -> Account:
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
