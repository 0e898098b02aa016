"""Get from the settings to a context that is ready for use."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import replace

from nested_memory import actors
from nested_memory.config import Settings
from nested_memory.context import Clock, Context
from nested_memory.entering import enter_project
from nested_memory.model import utc_now
from nested_memory.search import indexing
from nested_memory.store import connection, files, original, schema


def open_context(
    settings: Settings, *, now: Clock = utc_now, timeout: float = connection.TIMEOUT
) -> Context:
    """Open, create or migrate the database. The caller closes `db`. There is no project yet."""
    with connection.explained(settings.db):
        db = connection.connect(settings.db, timeout)
        try:
            with db.blaming_replacement():
                _prepare(db, now)
        except BaseException:
            db.close()
            raise
    return Context(db, settings, now=now)


@contextmanager
def opened(settings: Settings, *, now: Clock = utc_now) -> Iterator[Context]:
    """Yield a context in the working folder's project, for one command."""
    ctx = open_context(settings, now=now)
    with closing(ctx.db), connection.explained(settings.db):
        yield enter_project(replace(ctx, actor=actors.in_shell()))


def _prepare(db: connection.Database, now: Clock) -> None:
    if original.holds(db):
        from nested_memory.transfer import migration  # Once in a database's life.

        migration.run(db, now())
    if schema.prepare(db) and files.has_backups(db.path):
        from nested_memory.transfer import backups

        backups.review(db, force=True)  # The file may have been emptied by accident.
    indexing.ensure_current(db)
