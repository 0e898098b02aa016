"""Write the memories out, as JSON Lines that lose nothing or as Markdown to read."""

import json
from collections.abc import Generator, Iterator

from nested_memory.model import Json, Scope
from nested_memory.store import entities, lineage, transfers
from nested_memory.store.connection import Database
from nested_memory.text.display import visible
from nested_memory.transfer import readable, records


def json_lines(db: Database, scope: Scope = None) -> Generator[str]:
    for row in all_rows(db, scope):
        line = json.dumps(row, ensure_ascii=False)
        # Escape what a terminal would obey, or another program take for the end of the line.
        plain = visible(line) == line and len(line.splitlines()) == 1
        yield line if plain else json.dumps(row)


def markdown(db: Database, scope: Scope = None) -> Generator[str]:
    yield from readable.write(all_rows(db, scope, grouped=True))


def all_rows(db: Database, scope: Scope = None, *, grouped: bool = False) -> Iterator[Json]:
    """Every memory, history included, as it was at one moment."""
    with db.snapshot():
        for memory in transfers.everything(db, scope, grouped=grouped):
            sources = lineage.source_ids(db, memory.id)
            firsthand = lineage.is_firsthand(db, memory.id)
            yield records.write(memory, sources, entities.of(db, memory.seq), firsthand=firsthand)
