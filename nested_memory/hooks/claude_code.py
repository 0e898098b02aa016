"""Answer Claude Code's hook events. Each loads only what it needs: the user is waiting."""

import os
from collections.abc import Callable

from nested_memory import paths
from nested_memory.config import Settings, load_settings
from nested_memory.connect import readonly
from nested_memory.hooks.payload import text
from nested_memory.inject import recall
from nested_memory.model import Json, utc_now
from nested_memory.store import hook_errors, hookstate
from nested_memory.text.display import one_line

_NOTICE_CHARS = 600


def answer(payload: Json) -> Json:
    """The hook's output, which is empty if it has nothing to say."""
    event = text(payload, "hook_event_name")
    if event not in _HANDLERS:
        return {}
    try:
        return _HANDLERS[event](load_settings(), payload)
    except Exception as error:
        problem = hook_errors.record(event, error)
        # Said once in a conversation, and not with every prompt.
        return _notice(problem) if event == "SessionStart" else {}


def _brief(settings: Settings, payload: Json) -> Json:
    from nested_memory.inject import briefing

    if not settings.db.exists():
        return {}
    with readonly.reading(settings, _folder(payload)) as ctx:
        if not _is_ours_to_answer(settings, payload):
            return {}
        told = briefing.compose(ctx)
        fresh = text(payload, "source") != "resume"
        recall.note_briefing(ctx, text(payload, "session_id"), told.memory_ids, fresh=fresh)
    return _injected(payload, told.text) | _notice(" ".join(told.warnings))


def _recall(settings: Settings, payload: Json) -> Json:
    if not settings.db.exists():
        return {}
    with readonly.reading(settings, _folder(payload)) as ctx:
        if not _is_ours_to_answer(settings, payload):
            return {}
        found = recall.for_prompt(ctx, text(payload, "session_id"), text(payload, "prompt"))
    return _injected(payload, found)


def _capture(settings: Settings, payload: Json) -> Json:
    """Twin hooks need no claim here: equal jobs merge, and no turn is captured twice."""
    from nested_memory.hooks import enqueueing

    path, folder = text(payload, "transcript_path"), _folder(payload)
    if path and enqueueing.is_wanted(settings, folder):
        args = {"transcript": str(paths.absolute(path))}
        enqueueing.enqueue(settings, folder, args, at_once=payload["hook_event_name"] != "Stop")
    return {}


def _is_ours_to_answer(settings: Settings, payload: Json) -> bool:
    """The plugin and the user's settings may both run this hook. The first to get here answers."""
    origin = "plugin" if os.environ.get("CLAUDE_PLUGIN_ROOT") else "settings"
    event = " ".join(text(payload, key) for key in ("session_id", "hook_event_name", "prompt_id"))
    with hookstate.opened(settings.db) as state:
        return hookstate.claim(state, event, origin, utc_now())


def _folder(payload: Json) -> str:
    """The folder in which the host was launched, as the MCP server sees it: `cwd` follows `cd`."""
    return os.environ.get("CLAUDE_PROJECT_DIR") or text(payload, "cwd")


def _injected(payload: Json, context: str) -> Json:
    output = {"hookEventName": payload["hook_event_name"], "additionalContext": context}
    return {"hookSpecificOutput": output} if context else {}


def _notice(message: str) -> Json:
    """What the host shows to the user."""
    return (
        {"systemMessage": f"nested-memory: {one_line(message, _NOTICE_CHARS)}"} if message else {}
    )


_HANDLERS: dict[str, Callable[[Settings, Json], Json]] = {
    "SessionStart": _brief,
    "UserPromptSubmit": _recall,
    "Stop": _capture,
    "PreCompact": _capture,
    "SessionEnd": _capture,
}
