"""Open the database for a recall hook, which neither writes to it nor waits for a writer."""

from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress

from nested_memory import project
from nested_memory.config import Settings
from nested_memory.context import Context
from nested_memory.entering import enter_project
from nested_memory.errors import DatabaseUnusable
from nested_memory.store import connection, schema

TIMEOUT = 0.1


@contextmanager
def reading(settings: Settings, folder: str) -> Iterator[Context]:
    """Yield a context in the folder's project. Other processes rebuild the index, and rename."""
    with connection.explained(settings.db), closing(connect(settings)) as db:
        yield enter_project(Context(db, settings), folder, read_only=True)


def connect(settings: Settings) -> connection.Database:
    with ExitStack() as on_error:
        db = on_error.enter_context(closing(connection.connect(settings.db, TIMEOUT)))
        if not schema.is_readable(db):
            from nested_memory.connect.opening import open_context

            # This migrates it, waits for whoever is creating it, or says why it cannot be used.
            open_context(settings, timeout=5 * TIMEOUT).db.close()
        on_error.pop_all()
    return db


def project_of(settings: Settings, folder: str) -> str:
    """Return the folder's project, or the folder's own name for it if the database cannot say."""
    if settings.db.exists():
        with suppress(DatabaseUnusable), reading(settings, folder) as ctx:
            return ctx.project
    return project.named(settings.project) if settings.project else project.detect(folder).name
