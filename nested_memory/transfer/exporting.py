"""Write the memories out, as JSON Lines that lose nothing or as Markdown to read."""

import json
import sqlite3
from collections.abc import Generator
from contextlib import suppress
from pathlib import Path

from nested_memory import paths
from nested_memory.context import Context
from nested_memory.model import Scope
from nested_memory.store import copies
from nested_memory.store.connection import Database
from nested_memory.text.display import visible
from nested_memory.transfer.formats import markdown_export
from nested_memory.transfer.records import all_rows


def json_lines(db: Database, scope: Scope = None) -> Generator[str]:
    for row in all_rows(db, scope):
        line = json.dumps(row, ensure_ascii=False)
        # Escape what a terminal would obey, or another program take for the end of the line.
        plain = visible(line) == line and len(line.splitlines()) == 1
        yield line if plain else json.dumps(row)


def markdown(db: Database, scope: Scope = None) -> Generator[str]:
    yield from markdown_export.write(all_rows(db, scope, grouped=True))


def note_export(ctx: Context, target: Path) -> None:
    """Record where an export went, so that a later forget can name it."""
    name = paths.as_text(target) if target.is_file() else f"an export of {ctx.today()}"
    with suppress(sqlite3.OperationalError), ctx.db.timeout(1):  # Reading needs no write access.
        copies.note_users_copy(ctx.db, name)
