"""Answer the OpenClaw plugin, before, during and after each turn."""

import sqlite3
from contextlib import closing, suppress
from dataclasses import replace
from datetime import timedelta
from functools import partial
from pathlib import Path

from nested_memory import checkout
from nested_memory.config import is_off, load_settings
from nested_memory.connect import readonly
from nested_memory.context import Context
from nested_memory.errors import NestedMemoryError
from nested_memory.hooks import databases
from nested_memory.hooks.payload import text
from nested_memory.inject import briefing, files, log, recall
from nested_memory.inject.audience import Audience
from nested_memory.job import JobArgs
from nested_memory.model import Json
from nested_memory.store import hookstate, told
from nested_memory.store.connection import Database

_IN_VIEW = timedelta(hours=1)
"""A session can last for weeks, and we are not told when the host compacts it."""


def context(payload: Json) -> Json:
    """Return the briefing and recall. OpenClaw drops what it is told, so every turn gets both."""
    settings, session = load_settings(), text(payload, "session_id")
    if is_off() or not settings.db.exists():
        return {"context": ""}
    with readonly.reading(settings, text(payload, "cwd")) as ctx:
        audience = Audience(session, since=ctx.now() - _IN_VIEW)
        start = briefing.at_start(ctx, audience)
        briefed = {each.memory.id: each.whole for each in start.lines}
        audience = replace(audience, told=briefed, spent=len(start.text))
        found = recall.for_prompt(ctx, audience, text(payload, "prompt"))
    # The turn is worth more than its log.
    with (
        suppress(sqlite3.Error, NestedMemoryError),
        closing(hookstate.connect(settings.db)) as state,
    ):
        event = told.Event("start", session, "", ctx.project, ctx.now())
        log.record_turn(state, event, start)
        log.record_turn(state, event._replace(kind="prompt"), found)
    return {"context": "\n".join(filter(None, [start.text, found.text]))}


def file(payload: Json) -> Json:
    """Return what is tied to a file. It joins a tool's result, which stays, so it is told once."""
    settings, session, folder = load_settings(), text(payload, "session_id"), text(payload, "cwd")
    path = Path(folder, text(payload, "path"))

    def respond(ctx: Context, state: Database) -> str:
        event = told.Event("file", session, "", ctx.project, ctx.now())
        compose = partial(files.for_file, ctx, path=path, folder=folder)
        return log.tell(state, event, Audience(session), compose).text

    if is_off() or not settings.db.exists():
        return {"context": ""}
    return {"context": databases.use(settings, folder, respond, needs_log=True)}


def turn(payload: Json) -> Json:
    """Keep a conversation's new turns, and queue their capture."""
    from nested_memory.capture import openclaw, sources, withholding
    from nested_memory.connect.opening import open_context
    from nested_memory.hooks import enqueueing, switching

    settings, history = load_settings(), payload.get("messages")
    session_id, folder = text(payload, "session_id"), text(payload, "cwd")
    if not isinstance(history, list):
        return {}
    capturing = payload.get("capture") is not False and switching.is_capturing(settings, folder)
    events = openclaw.read(session_id, history, folder, by_owner=payload.get("owner") is not False)
    ctx = open_context(settings, timeout=10)  # The user is not waiting for this hook.
    with closing(ctx.db):
        if not capturing:  # The next turn brings the whole history again.
            withholding.withhold(ctx.db, events)
            return {}
        any_new = sources.Spool(ctx, session_id).add(events)
    if (ended := payload.get("ended") is True) or any_new:
        here = checkout.find(folder)
        args: JobArgs = {
            "conversation": session_id,
            "branch": here.branch if here else "",
            "head": here.head if here else "",
            "ended": ended,
        }
        enqueueing.enqueue(settings, folder, args)
    return {}
