"""The API credential: from the environment, or from the file that a service reads instead."""

import json
import os
from collections.abc import Mapping
from pathlib import Path

from nested_memory import paths
from nested_memory.config import Settings

BASE_URL = "ANTHROPIC_BASE_URL"
KINDS = {
    "ANTHROPIC_API_KEY": "api_key",
    "ANTHROPIC_AUTH_TOKEN": "auth_token",
    "ANTHROPIC_PROFILE": "profile",
}
"""Each variable that can hold a credential, and the SDK's name for it. The first one set wins."""


def key_path(settings: Settings) -> Path:
    return settings.config.with_name("credentials.json")


def find(settings: Settings) -> dict[str, str]:
    """The credential and its base URL, by variable name. Empty if there is none."""
    return _pick(os.environ) or _pick(_saved(settings))


def save_key(settings: Settings) -> Path | None:
    """Keep the shell's credential for a worker that has no shell. None if there is none to keep."""
    found = _pick(os.environ)
    if not found:
        return None
    paths.write_private(key_path(settings), json.dumps(found, indent=2) + "\n")
    return key_path(settings)


def _pick(variables: Mapping[str, object]) -> dict[str, str]:
    given = {name: str(variables.get(name) or "").strip() for name in (*KINDS, BASE_URL)}
    kind = next((name for name in KINDS if given[name]), None)
    return {name: given[name] for name in (kind, BASE_URL) if given[name]} if kind else {}


def _saved(settings: Settings) -> Mapping[str, object]:
    try:
        saved = json.loads(key_path(settings).read_bytes())
    except (OSError, ValueError):
        return {}
    return saved if isinstance(saved, dict) else {}
