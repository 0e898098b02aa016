"""Read the JSON that a host sends."""

from __future__ import annotations

import json
from typing import TYPE_CHECKING

from nested_memory import decoding
from nested_memory.errors import InvalidInput

if TYPE_CHECKING:
    from nested_memory.model import Json


def parse(raw: bytes) -> Json:
    """Return the payload. Empty input is an empty one, to which no hook has anything to say."""
    try:
        payload = json.loads(decoding.decode(raw, "replace").strip() or "{}")
    except (ValueError, RecursionError):
        payload = None
    if not isinstance(payload, dict):
        raise InvalidInput("Its input is not a JSON object. Run `nmem setup` to register it again.")
    return payload


def text(payload: Json, name: str) -> str:
    """Return a field that should be text, or else nothing."""
    value = payload.get(name)
    return decoding.well_formed(value) if isinstance(value, str) else ""


def part(payload: Json, name: str) -> Json:
    """Return a field that should be an object, or else an empty one."""
    value = payload.get(name)
    return value if isinstance(value, dict) else {}
