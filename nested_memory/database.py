"""Open the database: for a command, for a server's threads, for a hook, or for a dry run."""

import sqlite3
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

from nested_memory.config import Settings
from nested_memory.context import Clock, Context, enter_project
from nested_memory.errors import DatabaseReplaced, DatabaseUnusable
from nested_memory.model import Memory, actor_in_shell, utc_now
from nested_memory.repository import projects
from nested_memory.store import connection, files, hookstate
from nested_memory.store import memories as memory_store
from nested_memory.store.connection import Database

HOOK_TIMEOUT = 0.1
"""Seconds for which a hook waits for a writer. The user is waiting too."""

_Result = TypeVar("_Result")


def open_context(
    settings: Settings,
    *,
    now: Clock = utc_now,
    timeout: float = connection.TIMEOUT,
    read_only: bool = False,
) -> Context:
    """Open, create or migrate the database. The caller closes `db`. There is no project yet.

    With `read_only`, a file in this format is taken as it is, even if its index is outdated.
    """
    with connection.explained(settings.db):
        db = connection.connect(settings.db, timeout)
        try:
            with db.blaming_replacement():
                if not ((read_only or db.is_read_only) and connection.is_readable(db)):
                    _prepare(db, now)
                db.enlarge_cache()
        except BaseException:
            db.close()
            raise
    return Context(db, settings, now=now)


@contextmanager
def opened(
    settings: Settings,
    folder: str | None = None,
    *,
    now: Clock = utc_now,
    timeout: float = connection.TIMEOUT,
) -> Iterator[Context]:
    """Yield a context in the project of a folder, by default the working one, for one command."""
    ctx = open_context(settings, now=now, timeout=timeout)
    with closing(ctx.db), connection.explained(settings.db):
        yield enter_project(replace(ctx, actor=actor_in_shell()), folder)


def _prepare(db: Database, now: Clock) -> None:
    from nested_memory.search import indexing
    from nested_memory.store import schema

    if schema.is_original(db):
        from nested_memory.transfer import original

        original.run(db, now())
    if schema.prepare(db) and files.has_backups(db.path):
        from nested_memory.transfer import backups

        backups.review(db, force=True)  # The file may have been emptied by accident.
    indexing.ensure_current(db)
    if connection.get_meta(db, "unfinished_upgrade"):
        _finish_upgrade(db)


def _finish_upgrade(db: Database) -> None:
    """Do the part of the migration from format 1 that SQL cannot."""
    from nested_memory.distill import rules
    from nested_memory.memories import lifecycle
    from nested_memory.store import lineage

    with db.transaction():
        rules.reconsider_guesses(db)
        for old in lineage.superseded_with_current_links(db):  # Nothing was marked stale then.
            new = lineage.latest(db, old.id)
            if old.layer == new.layer == 2 and new.current:
                repeated = [each.id for each in lifecycle.find_repeats(db, old, new)]
                lineage.add_repeats(db, repeated, old, new)
            lifecycle.refresh(db, [old.id])
        connection.drop_meta(db, "unfinished_upgrade")


class Pool:
    """Connections that threads borrow one at a time. Opening costs more than most answers do."""

    def __init__(self, *, keeps: bool = True) -> None:
        self.keeps = keeps
        self._idle: defaultdict[Path, list[Database]] = defaultdict(list)  # `pop` is atomic.

    @contextmanager
    def borrow(self, path: Path, connect: Callable[[], Database]) -> Iterator[Database]:
        """Yield a connection to the file that is now at the path."""
        db = self._take(path, connect)
        try:
            yield db
        finally:
            if self.keeps:
                self._idle[path].append(db)
            else:
                db.close()

    @contextmanager
    def context(self, settings: Settings, **options: Any) -> Iterator[Context]:
        """Yield a context with no project yet. The options say how `open_context` opens it."""
        borrowed = self.borrow(settings.db, lambda: open_context(settings, **options).db)
        with connection.explained(settings.db), borrowed as db, db.blaming_replacement():
            db.verify()
            yield Context(db, settings)

    def close(self) -> None:
        for idle in list(self._idle.values()):
            with suppress(IndexError):
                while True:
                    idle.pop().close()

    def _take(self, path: Path, connect: Callable[[], Database]) -> Database:
        with suppress(IndexError):
            while (db := self._idle[path].pop()).is_replaced():
                db.close()
            return db
        with suppress(DatabaseReplaced):  # A restore began as it was being opened.
            return connect()
        return connect()


_for_hooks, _for_queueing = Pool(keeps=False), Pool(keeps=False)


@contextmanager
def kept_open() -> Iterator[None]:
    """Keep the hooks' connections from one event to the next, for as long as a server runs."""
    _for_hooks.keeps = _for_queueing.keeps = True
    try:
        yield
    finally:
        for pool in (_for_hooks, _for_queueing):
            pool.keeps = False
            pool.close()


@contextmanager
def reading(settings: Settings, folder: str) -> Iterator[Context]:
    """Yield a context in the folder's project, for a hook that writes nothing to the database."""
    with _for_hooks.context(settings, timeout=5 * HOOK_TIMEOUT, read_only=True) as ctx:
        yield enter_project(ctx, folder, read_only=True)


def reminders(settings: Settings) -> list[Memory]:
    with _for_hooks.context(settings, timeout=5 * HOOK_TIMEOUT, read_only=True) as ctx:
        return memory_store.reminders(ctx.db)


@contextmanager
def enqueueing(settings: Settings, folder: str) -> Iterator[Context]:
    """Yield a context in the folder's project, for a hook that must not wait for a writer."""
    with _for_queueing.context(settings, timeout=HOOK_TIMEOUT) as ctx:
        yield enter_project(ctx, folder)


def project_of(settings: Settings, folder: str) -> str:
    """Return the folder's project, or the folder's own name for it if the database cannot say."""
    if settings.db.exists():
        with suppress(DatabaseUnusable), reading(settings, folder) as ctx:
            return ctx.project
    return projects.named(settings.project) if settings.project else projects.detect(folder).name


def hooks_file(settings: Settings) -> AbstractContextManager[Database]:
    path = hookstate.path_for(settings.db)
    return _for_hooks.borrow(path, lambda: hookstate.connect(settings.db))


def answer_hook(
    settings: Settings,
    folder: str,
    respond: Callable[[Context, Database], _Result],
    *,
    needs_log: bool = False,
) -> _Result:
    """Call `respond` with a context in the folder's project, and with the hooks' file.

    If that file is locked, an empty one is used, unless the event is so frequent that it
    `needs_log` not to repeat itself. If it is damaged, it is started afresh.
    """
    with reading(settings, folder) as ctx:
        if ctx.db.is_read_only and not needs_log:
            with closing(hookstate.blank()) as state:
                return respond(ctx, state)
        try:
            with hooks_file(settings) as state:
                return respond(ctx, state)
        except sqlite3.DatabaseError as error:
            locked = connection.is_locked(error)
            if (locked and needs_log) or not (locked or connection.is_damage(error)):
                raise
        with (
            closing(hookstate.blank())
            if locked
            else hookstate.opened(settings.db, suspect=True) as state
        ):
            return respond(ctx, state)


@contextmanager
def opened_for_dry_run(settings: Settings) -> Iterator[Context]:
    """Yield a context as `opened` does, but neither create nor migrate the file."""
    with connection.explained(settings.db):
        preview = _preview(settings.db)
    if preview is None:
        with opened(settings) as ctx:
            yield ctx
    else:
        with closing(preview):
            yield enter_project(Context(preview, settings))


def _preview(path: Path) -> Database | None:
    """Return in memory what opening the file would make of it, or None if it would not change."""
    from nested_memory.store import copies, schema
    from nested_memory.transfer import original

    if not path.exists():
        db = copies.in_memory(path, None)
        schema.migrate(db, 0)
        return db
    with closing(connection.connect(path)) as source:
        is_original = schema.is_original(source)
        if not is_original and schema.version(source) == schema.VERSION:
            return None
        db = copies.in_memory(path, source)
    if is_original:
        original.rewrite(db, utc_now())
    else:
        schema.migrate(db, schema.version(db))
    return db
