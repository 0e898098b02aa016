"""Write the memories out, as JSON Lines that lose nothing or as Markdown to read."""

import json
import re
import sqlite3
from collections.abc import Generator, Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import TextIO

from nested_memory import paths
from nested_memory.context import Context
from nested_memory.model import LAYER_NAMES, Json, Scope
from nested_memory.store import copies
from nested_memory.store.connection import Database
from nested_memory.text.display import visible
from nested_memory.transfer import rows
from nested_memory.transfer.rows import Entry, all_rows


def json_lines(db: Database, scope: Scope = None) -> Generator[str]:
    for row in all_rows(db, scope):
        line = json.dumps(row, ensure_ascii=False)
        # Escape what a terminal would obey, or another program take for the end of the line.
        plain = visible(line) == line and len(line.splitlines()) == 1
        yield line if plain else json.dumps(row)


def markdown(db: Database, scope: Scope = None) -> Generator[str]:
    yield from _write_markdown(all_rows(db, scope, grouped=True))


def note_export(ctx: Context, target: Path) -> None:
    """Record where an export went, so that a later forget can name it."""
    name = paths.as_text(target) if target.is_file() else f"an export of {ctx.today()}"
    with suppress(sqlite3.OperationalError), ctx.db.timeout(1):  # Reading needs no write access.
        copies.note_users_copy(ctx.db, name)


# Write and read our Markdown export: a list for people, with the other fields in comments.


TITLE = "# Memories from nested-memory"

_OPEN, _CLOSE = "<!-- memory ", " -->"
_INDENT = "  "
_MARKUP = r"[\\`<&\[]"


def _write_markdown(rows: Iterable[Json]) -> Iterator[str]:
    """Yield the lines for rows that come grouped by project, status and layer."""
    yield TITLE
    project = section = None
    for row in rows:
        if row["project"] != project:
            project, section = row["project"], None
            yield f"\n## {visible(row['project']).replace('<', '&lt;')}"
        if _section(row) != section:
            section = _section(row)
            yield f"\n### {section}\n"
        shown = "\n".join(line.rstrip() for line in visible(row["content"]).strip().split("\n"))
        # The comment repeats only text that the list cannot hold exactly.
        rest = {key: value for key, value in row.items() if (key, value) != ("content", shown)}
        if "<" in shown or "![" in shown:  # A renderer would hide it, run it or load it.
            shown, rest["escaped"] = re.sub(_MARKUP, r"\\\g<0>", shown), True
        yield "- " + shown.replace("\n", "\n" + _INDENT)
        yield _caption(row) + _OPEN + json.dumps(rest).replace(">", r"\u003e") + _CLOSE


def read_markdown(file: TextIO) -> Iterator[Entry]:
    """Yield each item. One without a caption was added by hand, and is a memory too."""
    item: list[rows.Line] = []
    for line in rows.read_text_lines(file):
        if line.text.startswith("_(") and _OPEN in line.text:
            yield _entry([*item, line._replace(text="")], line.text.partition(_OPEN)[2])
            item = []
        elif item and not line.text[:1].strip():
            item.append(line)
        else:
            if item:
                yield _entry(item)
            item = [line] if line.text.strip() and not line.text.startswith("#") else []
    if item:
        yield _entry(item)


def _section(row: Json) -> str:
    layer = f"L{row['layer']} {LAYER_NAMES[row['layer']]}"
    return layer if row["status"] == "current" else f"History: superseded {layer}"


def _caption(row: Json) -> str:
    parts = [row["created_at"][:10], *row["tags"], *["pinned"] * ("pinned" in row)]
    return f"_({visible(', '.join(parts)).replace('<', '&lt;')})_ "


def _entry(item: list[rows.Line], comment: str = "{}") -> Entry:
    first, *others = item
    texts = [first.text.removeprefix("- "), *(line.text.removeprefix(_INDENT) for line in others)]
    row = rows.parse(comment.rstrip().removesuffix(_CLOSE))
    if isinstance(row, dict):
        text = "\n".join(line.rstrip() for line in texts).strip()
        is_escaped = row.pop("escaped", False)
        row.setdefault("content", re.sub(rf"\\({_MARKUP})", r"\1", text) if is_escaped else text)
    faulty = next((line for line in item if line.error), None)
    return Entry(faulty.place, faulty.error) if faulty else Entry(first.place, row)
