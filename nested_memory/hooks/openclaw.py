"""Answer the OpenClaw plugin, before and after each turn."""

from contextlib import closing
from datetime import timedelta

from nested_memory.config import load_settings
from nested_memory.connect import readonly
from nested_memory.hooks.payload import text
from nested_memory.inject import briefing, frame, recall
from nested_memory.model import Json
from nested_memory.store.hookstate import Conversation

_IN_VIEW = timedelta(hours=1)
"""A session can last for weeks, and we are not told when the host compacts it."""


def context(payload: Json) -> Json:
    """OpenClaw drops what it is told from its history, so every turn is told afresh."""
    settings = load_settings()
    if not settings.db.exists():
        return {"context": ""}
    with readonly.reading(settings, text(payload, "cwd")) as ctx:
        told = briefing.compose(ctx)
        source = frame.source("openclaw", text(payload, "session_id"))
        known = Conversation(told.memory_ids, since=ctx.now() - _IN_VIEW)
        found = recall.unseen(ctx, text(payload, "prompt"), known, source)
        return {"context": "\n".join(filter(None, [told.text, recall.framed(ctx, found)]))}


def turn(payload: Json) -> Json:
    from nested_memory.capture import openclaw, sources
    from nested_memory.connect.opening import open_context
    from nested_memory.hooks import enqueueing

    settings, history = load_settings(), payload.get("messages")
    session_id, folder = text(payload, "session_id"), text(payload, "cwd")
    if not (isinstance(history, list) and enqueueing.is_wanted(settings, folder)):
        return {}
    ctx = open_context(settings, timeout=10)  # The user is not waiting for this hook.
    with closing(ctx.db):
        any_new = sources.Spool(ctx, session_id).add(openclaw.read(session_id, history))
    if any_new:
        enqueueing.enqueue(settings, folder, {"conversation": session_id}, at_once=False)
    return {}
