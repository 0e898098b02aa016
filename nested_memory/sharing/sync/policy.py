"""Decide which memories leave this machine, and when a sync is due."""

from collections import Counter
from datetime import datetime, timedelta
from fnmatch import fnmatchcase
from typing import Literal

from nested_memory.config import Settings
from nested_memory.context import Context
from nested_memory.model import Memory
from nested_memory.project import GLOBAL_NAME, named
from nested_memory.store import meta
from nested_memory.store import sync as sync_store
from nested_memory.store.connection import to_db_time

Reason = Literal["excluded", "exchange", "rebuilt"]
"""Why a memory stays at home."""

_STARTED = "sync.started"
_FINISHED = "sync.finished"


def stays_home(settings: Settings, memory: Memory) -> Reason | None:
    """Return why the memory must not leave this machine, or None if it travels."""
    project = memory.project or GLOBAL_NAME
    if any(fnmatchcase(project, named(each) or each) for each in settings.sync_exclude):
        return "excluded"
    if memory.origin in ("commit", "commands") or memory.from_team:
        return "rebuilt"
    captured = memory.is_exchange or memory.guess  # A guess is a prompt, word for word.
    return "exchange" if captured and not settings.sync_exchanges else None


def census(ctx: Context) -> tuple[Counter[str], Counter[Reason]]:
    """Count the memories that travel by project, and those that stay by reason."""
    leaving: Counter[str] = Counter()
    staying: Counter[Reason] = Counter()
    for memory in sync_store.every_memory(ctx.db):
        if reason := stays_home(ctx.settings, memory):
            staying[reason] += 1
        else:
            leaving[memory.project or GLOBAL_NAME] += 1
    return leaving, staying


def is_due(ctx: Context) -> bool:
    """Return whether the interval has passed, or something changed since a sync that worked."""
    if not (ctx.settings.sync_minutes and sync_store.remote(ctx.db)):
        return False
    started = meta.get(ctx.db, _STARTED)
    interval = timedelta(minutes=ctx.settings.sync_minutes)
    if not started or abs(ctx.now() - datetime.fromisoformat(started)) >= interval:
        return True
    return started == meta.get(ctx.db, _FINISHED) and sync_store.has_outgoing(ctx.db)


def note_start(ctx: Context) -> None:
    meta.put(ctx.db, _STARTED, to_db_time(ctx.now()))
    meta.drop(ctx.db, _FINISHED)


def note_success(ctx: Context) -> None:
    meta.put(ctx.db, _FINISHED, meta.get(ctx.db, _STARTED) or "")
