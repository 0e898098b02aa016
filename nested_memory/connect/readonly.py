"""Open the database for a recall hook, which neither writes to it nor waits for a writer."""

from collections.abc import Iterator
from contextlib import closing, contextmanager

from nested_memory import checkout, project
from nested_memory.config import Settings
from nested_memory.context import Context
from nested_memory.store import connection, projects, schema

TIMEOUT = 0.1


@contextmanager
def reading(settings: Settings, folder: str) -> Iterator[Context]:
    """Rebuilding the index and renaming a project are left to processes that have the time."""
    with (
        connection.explained(settings.db),
        closing(connection.connect(settings.db, TIMEOUT)) as db,
    ):
        if not schema.is_readable(db):
            from nested_memory.connect.opening import open_context

            # This migrates it, waits for whoever is creating it, or says why it cannot be used.
            open_context(settings, timeout=5 * TIMEOUT).db.close()
        name, former = project_of(settings, folder)
        name = former if former and projects.exists(db, former) else name
        yield Context(db, settings, name, checkout=checkout.find(folder))


def project_of(settings: Settings, folder: str) -> project.Project:
    if settings.project:
        return project.Project(project.named(settings.project))
    return project.detect(folder)
