"""Decide whether a hook may capture, and leave a record for whoever reads the transcript later."""

import sqlite3
from contextlib import suppress

from nested_memory import paths
from nested_memory.capture import switch
from nested_memory.config import Settings, is_off, load_settings, switched_off
from nested_memory.connect import readonly
from nested_memory.errors import DatabaseUnusable, NestedMemoryError
from nested_memory.hooks import databases, dialects
from nested_memory.hooks.payload import text
from nested_memory.model import Json
from nested_memory.store import hookstate

_MOMENTS: dict[str, switch.Moment] = {
    "SessionStart": "start",
    **dict.fromkeys(("UserPromptSubmit", "BeforeAgent"), "prompt"),
    **dict.fromkeys(("Stop", "StopFailure", "Interrupt", "AfterAgent"), "stop"),
    "SessionEnd": "end",
}


def is_capturing(settings: Settings, folder: str) -> bool:
    if is_off() or not settings.capture:
        return False
    if settings.capture_exclude and settings.db.exists():
        with suppress(DatabaseUnusable), readonly.reading(settings, folder) as ctx:
            return not switch.excludes(ctx, folder)
    name = readonly.project_of(settings, folder) if settings.capture_exclude else ""
    return not switch.is_excluded(settings, name, folder)


def observed_settings(payload: Json) -> Settings:
    """Load the settings and note the switch. A file that cannot be read may well say "off"."""
    try:
        settings = load_settings()
    except NestedMemoryError:
        _observe(switched_off(), payload)
        raise
    _observe(settings, payload)
    return settings


def _observe(settings: Settings, payload: Json) -> None:
    """Note whether capture is on, if the event opens or closes a turn."""
    moment = _MOMENTS.get(text(payload, "hook_event_name"))
    if not moment or text(payload, "agent_id"):
        return
    path = text(payload, "transcript_path")
    seen = text(payload, "session_id"), path and str(paths.absolute(path)), moment
    if not is_capturing(settings, dialects.folder(payload)):
        with hookstate.opened(settings.db) as state:
            switch.observe(state, *seen, capturing=False)
    else:
        # The user is waiting, and without this note a turn is at worst left out.
        with suppress(sqlite3.Error, DatabaseUnusable), databases.hooks_file(settings) as state:
            switch.observe(state, *seen, capturing=True)
