"""Open the database for a dry run, which must neither create nor migrate it."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from nested_memory.config import Settings
from nested_memory.connect import opening
from nested_memory.context import Context
from nested_memory.entering import enter_project
from nested_memory.model import utc_now
from nested_memory.store import connection, copies, original, schema
from nested_memory.store.connection import Database
from nested_memory.transfer import migration


@contextmanager
def opened(settings: Settings) -> Iterator[Context]:
    with connection.explained(settings.db):
        preview = _preview(settings.db)
    if preview is None:
        with opening.opened(settings) as ctx:
            yield ctx
    else:
        with closing(preview):
            yield enter_project(Context(preview, settings))


def _preview(path: Path) -> Database | None:
    """Return in memory what opening the file would make of it, or None if it would not change."""
    if not path.exists():
        db = copies.in_memory(path, None)
        schema.migrate(db, 0)
        return db
    with closing(connection.connect(path)) as source:
        is_original = original.holds(source)
        if not is_original and schema.version(source) == schema.VERSION:
            return None
        db = copies.in_memory(path, source)
    if is_original:
        migration.rewrite(db, utc_now())
    else:
        schema.migrate(db, schema.version(db))
    return db
