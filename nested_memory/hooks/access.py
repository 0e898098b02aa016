"""Open the database for a hook, which must not wait for a writer."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import replace

from nested_memory import project
from nested_memory.config import Settings
from nested_memory.context import Context
from nested_memory.opening import enter_project, open_context
from nested_memory.store import connection

PATIENCE = 0.1


@contextmanager
def opened(settings: Settings, folder: str, patience: float = PATIENCE) -> Iterator[Context]:
    ctx = open_context(settings, patience=patience)
    with closing(ctx.db), connection.explained(settings.db):
        try:
            ctx = enter_project(ctx, folder)
        except sqlite3.OperationalError:
            # Locked, so the memories still go by the name from before the repository's remote.
            found = project.detect(folder)
            ctx = replace(ctx, project=found.former or found.name)
        yield ctx
