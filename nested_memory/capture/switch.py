"""Off means never: record when capture was off, and let no later reading take those turns.

A hook notes only how long the transcript was when it ran. The worker later reads each stretch that
was written with capture off, and marks its turns as dealt with, which holds for any copy of them.
"""

import os
from pathlib import Path
from typing import Literal

from nested_memory import paths
from nested_memory.config import Settings
from nested_memory.context import Context
from nested_memory.model import GLOBAL
from nested_memory.project import GLOBAL_NAME, detect
from nested_memory.store import hookstate, projects
from nested_memory.store.connection import Database
from nested_memory.store.hookstate import Pause, Sighting

Moment = Literal["start", "prompt", "stop", "end"]


def is_excluded(settings: Settings, project: str, folder: str | None) -> bool:
    """Tell whether `capture_exclude` names the project, or a folder above the conversation's."""
    name = (GLOBAL_NAME if project == GLOBAL else project).replace("\\", "/").lower()
    for entry in settings.capture_exclude:
        if f"/{name}".endswith("/" + entry.replace("\\", "/").strip("/").lower()):
            return True
        if folder and os.path.isabs(os.path.expanduser(entry)) and _holds(entry, folder):
            return True
    return False


def excludes(ctx: Context, folder: str) -> bool:
    """Tell whether `capture_exclude` covers a folder of this project, under any of its names."""
    if not ctx.settings.capture_exclude:
        return False
    own = [detect(folder).name] if folder and not ctx.settings.project else []
    names = (ctx.project, *projects.aliases(ctx.db, ctx.project), *own)
    return any(is_excluded(ctx.settings, each, folder) for each in names)


def observe(
    state: Database, conversation: str, transcript: str, moment: Moment, *, capturing: bool
) -> None:
    """Note whether capture is on, and whether it was since the last hook."""
    with state.transaction():
        last = hookstate.last_sighting(state, conversation, transcript)
        if not (transcript := transcript or last.transcript):
            return
        size = _size(transcript)
        # A turn is off if either of its hooks says so.
        was_off = last.state != "on" if moment == "start" else last.state == "off" or not capturing
        if was_off and size > last.size:
            hookstate.add_pause(state, Pause(transcript, last.size, size))
        now: hookstate.Switch = "off between turns" if moment == "stop" else "off"
        now = "on" if capturing or moment == "end" else now
        hookstate.add_sighting(state, Sighting(conversation, transcript, size, now))


def pauses(state: Database, name: str) -> dict[int, Pause]:
    """Return the stretches that were written with capture off, up to now where it still is."""
    with state.transaction():
        for last in hookstate.switched_off(state):
            if (size := _size(last.transcript)) > last.size:
                hookstate.add_pause(state, Pause(last.transcript, last.size, size))
                hookstate.add_sighting(state, last._replace(size=size))
            elif last.size and not size:  # The host has deleted it.
                hookstate.add_sighting(state, last._replace(state="on"))
        return hookstate.pauses(state, name)


def _size(path: str) -> int:
    try:
        return os.stat(path).st_size
    except (OSError, ValueError):
        return 0


def _holds(outer: str, inner: str) -> bool:
    return Path(os.path.realpath(inner)).is_relative_to(os.path.realpath(paths.absolute(outer)))
