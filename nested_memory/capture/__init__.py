"""Turn conversations into L1 exchanges. Hooks ask for a capture here, and the worker runs it."""

import os
import time
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Literal, NamedTuple

from nested_memory import paths
from nested_memory.config import Settings
from nested_memory.context import Context
from nested_memory.model import GLOBAL
from nested_memory.repository.projects import GLOBAL_NAME, detect
from nested_memory.store import hookstate, projects
from nested_memory.store.connection import Database
from nested_memory.store.hookstate import Pause, Sighting

if TYPE_CHECKING:
    from nested_memory.store.jobs import JobArgs


def request(settings: Settings, project: str, args: "JobArgs") -> None:
    with hookstate.opened(settings.db) as state:
        if not os.path.isdir(args.get("folder", ".")):  # A worktree may go before its conversation.
            began = (e[1] for e in hookstate.watched(state) if e[0] == args.get("transcript"))
            project = next(began, project)
        hookstate.add_request(state, hookstate.Request(project, args))


def hand_over(ctx: Context, enqueue: Callable[..., object]) -> None:
    """Turn the waiting requests into jobs, through `enqueue`."""
    if not hookstate.path_for(ctx.settings.db).exists():
        return
    with hookstate.opened(ctx.settings.db) as state:
        _request_abandoned(ctx, state)
        for key, (project, args) in hookstate.requests(state).items():
            enqueue(ctx, "capture", project=project, args=args)
            hookstate.drop_request(state, key)
            if "transcript" in args and "head" in args:
                hookstate.note_size(state, args["transcript"], _stat(args["transcript"]).size)


def _request_abandoned(ctx: Context, state: Database) -> None:
    """Catch up on conversations whose last hook never came, as after a crash or on a full disk."""
    quiet_since = time.time() - ctx.settings.capture_pause_seconds
    for path, project, folder, captured_size in hookstate.watched(state):
        size, changed_at = _stat(path)
        if size > captured_size and changed_at < quiet_since:
            if ctx.settings.capture:
                args: JobArgs = {"transcript": path, "folder": folder, "ended": True}
                hookstate.add_request(state, hookstate.Request(project, args))
            hookstate.note_size(state, path, size)


class _Stat(NamedTuple):
    size: int = 0
    changed_at: float = 0


def _stat(path: str) -> _Stat:
    try:
        found = os.stat(path)
    except (OSError, ValueError):
        return _Stat()
    return _Stat(found.st_size, found.st_mtime)


# Off means never: record when capture was off, and let no later reading take those turns.
#
# A hook notes only how long the transcript was when it ran. The worker later reads each stretch
# that was written with capture off, and marks its turns as dealt with, which holds for any copy of
# them.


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
        size = _stat(transcript).size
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
            if (size := _stat(last.transcript).size) > last.size:
                hookstate.add_pause(state, Pause(last.transcript, last.size, size))
                hookstate.add_sighting(state, last._replace(size=size))
            elif last.size and not size:  # The host has deleted it.
                hookstate.add_sighting(state, last._replace(state="on"))
        return hookstate.pauses(state, name)


def _holds(outer: str, inner: str) -> bool:
    return Path(os.path.realpath(inner)).is_relative_to(os.path.realpath(paths.absolute(outer)))
