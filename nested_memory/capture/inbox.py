"""Ask for a capture. The request is noted beside the database first, so no lock can lose it."""

import os
from collections.abc import Callable
from pathlib import Path

from nested_memory import paths, providers
from nested_memory.config import Settings
from nested_memory.context import Context
from nested_memory.model import GLOBAL, Json
from nested_memory.project import GLOBAL_NAME
from nested_memory.store import hookstate


def is_excluded(settings: Settings, project: str, folder: str | None) -> bool:
    """Whether `capture_exclude` names the project, or a folder that holds the conversation's."""
    name = (GLOBAL_NAME if project == GLOBAL else project).replace("\\", "/").lower()
    for entry in settings.capture_exclude:
        if f"/{name}".endswith("/" + entry.replace("\\", "/").strip("/").lower()):
            return True
        if folder and os.path.isabs(os.path.expanduser(entry)) and _holds(entry, folder):
            return True
    return False


def pause(settings: Settings) -> int:
    """Seconds to wait for the next turn. A model is paid by the call; the offline rule is free."""
    offline = providers.provider_name(settings) == "offline"
    return 0 if offline else settings.capture_pause_seconds


def request(settings: Settings, project: str, args: Json, delay_seconds: int) -> None:
    with hookstate.opened(settings.db) as state:
        hookstate.add_request(state, hookstate.Request(project, args, delay_seconds))


def hand_over(ctx: Context, submit: Callable[..., object]) -> None:
    """Turn the waiting requests into jobs, through `submit`."""
    if not hookstate.path_for(ctx.settings.db).exists():
        return
    with hookstate.opened(ctx.settings.db) as state:
        for key, (project, args, delay) in hookstate.requests(state).items():
            submit(ctx, "capture", project=project, args=args, delay_seconds=delay)
            hookstate.drop_request(state, key)


def _holds(outer: str, inner: str) -> bool:
    return Path(os.path.realpath(inner)).is_relative_to(os.path.realpath(paths.absolute(outer)))
