"""The unlisted tool through which Claude Code's `mcp_tool` hooks reach the running server."""

import json
from collections.abc import Mapping

from nested_memory.hooks import claude_code, dialects
from nested_memory.model import Json
from nested_memory.store.hook_errors import guarded

TOOL = "hook"
EVENTS = ("SubagentStart", "UserPromptSubmit", "PostToolUse", "PostToolUseFailure")

_MODEL_CALL = "claudecode/toolUseId"


def is_call(name: str, meta: Mapping[str, object] | None) -> bool:
    """Tell whether a call comes from a hook. Claude Code marks those that the model makes."""
    return name == TOOL and _MODEL_CALL not in (meta or {})


def folder(payload: Json) -> str:
    """Return the folder that the conversation is in, which the tools follow too."""
    return dialects.folder(payload)


def answer(payload: Json) -> str:
    """Return the hook's output as JSON. A failure is left for doctor, as that of `nmem-hook` is."""
    if payload.get("hook_event_name") not in EVENTS:
        return "{}"
    return json.dumps(guarded("nmem serve", lambda: claude_code.answer(payload)) or {})
