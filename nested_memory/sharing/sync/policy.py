"""Decide which memories leave this machine, and when a sync is due."""

import os
from collections import Counter
from datetime import datetime, timedelta
from fnmatch import fnmatchcase
from typing import Literal

from nested_memory.context import Context
from nested_memory.model import GLOBAL, Memory
from nested_memory.project import GLOBAL_NAME, named
from nested_memory.store import lineage, meta, projects
from nested_memory.store import sync as sync_store
from nested_memory.store.connection import to_db_time

Reason = Literal["excluded", "exchange", "rebuilt"]
"""Why a memory stays at home."""

_STARTED = "sync.started"
_FINISHED = "sync.finished"


class Filter:
    """Tells the memories that travel from those that stay at home."""

    def __init__(self, ctx: Context) -> None:
        self._ctx = ctx
        self._excluded: dict[str, bool] = {}

    def stays_home(self, memory: Memory) -> Reason | None:
        """Return why the memory must not leave this machine, or None if it travels."""
        if self._ctx.settings.sync_exclude and self._is_of_excluded_project(memory):
            return "excluded"
        if memory.origin in ("commit", "commands") or memory.from_team:
            return "rebuilt"
        captured = memory.is_exchange or memory.guess  # A guess is a prompt, word for word.
        return "exchange" if captured and not self._ctx.settings.sync_exchanges else None

    def _is_of_excluded_project(self, memory: Memory) -> bool:
        """Return whether it is in one, or is global and was distilled from nothing else."""
        db = self._ctx.db
        if memory.project not in self._excluded:
            self._excluded[memory.project] = self._is_excluded(memory.project)
        if self._excluded[memory.project]:
            return True
        if memory.project != GLOBAL or lineage.is_firsthand(db, memory.id):
            return False
        excluded = [
            each
            for each in lineage.sources(db, memory.id)
            if each.layer < memory.layer and self._is_of_excluded_project(each)
        ]
        return 0 < len(excluded) == len(lineage.source_ids(db, memory.id))

    def _is_excluded(self, project: str) -> bool:
        """Match any run of parts of the project's name, or of a name that it had before."""
        names = [project or GLOBAL_NAME, *projects.aliases(self._ctx.db, project)]
        entries = (os.path.expanduser(named(e) or e) for e in self._ctx.settings.sync_exclude)
        return any(
            fnmatchcase(_slashed(name), f"*{_slashed(entry)}*")
            for entry in entries
            for name in names
        )


def _slashed(name: str) -> str:
    return "/" + name.replace("\\", "/").strip("/").lower() + "/"


def census(ctx: Context) -> tuple[Counter[str], Counter[Reason]]:
    """Count the memories that travel by project, and those that stay by reason."""
    leaving: Counter[str] = Counter()
    staying: Counter[Reason] = Counter()
    stays_home = Filter(ctx).stays_home
    for memory in sync_store.every_memory(ctx.db):
        if reason := stays_home(memory):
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
