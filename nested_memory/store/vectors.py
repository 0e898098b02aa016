"""The `search_vectors` table: an embedding of each memory, made when the semantic extra is on."""

from collections.abc import Iterable, Iterator

from nested_memory.model import Memory
from nested_memory.store import memories as memory_store
from nested_memory.store import meta
from nested_memory.store.connection import Database
from nested_memory.store.index import Filter

_MODEL = "vectors_model"
_CHUNK = 2_000
# Memories are embedded in the order of `seq`, which never goes back.
_UNEMBEDDED = "WHERE seq > (SELECT coalesce(max(seq), 0) FROM search_vectors)"


def model(db: Database) -> str | None:
    """Return the model that made the vectors. With None, there is no table."""
    return meta.get(db, _MODEL)


def start(db: Database, model_name: str) -> None:
    """Start an empty table for this model."""
    with db.transaction():
        db.execute("DROP TABLE IF EXISTS search_vectors")
        db.execute(
            """CREATE TABLE search_vectors (
                   seq INTEGER PRIMARY KEY REFERENCES memories ON DELETE CASCADE,
                   vector BLOB NOT NULL)"""
        )
        meta.put(db, _MODEL, model_name)


def unembedded(db: Database, limit: int) -> list[Memory]:
    return memory_store.select(db, f"{_UNEMBEDDED} ORDER BY seq LIMIT ?", (limit,))


def put(db: Database, vectors: Iterable[tuple[int, bytes]]) -> None:
    """Store vectors. A memory that was forgotten while the model ran gets none."""
    with db.transaction():
        db.executemany(
            "INSERT OR REPLACE INTO search_vectors SELECT seq, ? FROM memories WHERE seq = ?",
            [(vector, seq) for seq, vector in vectors],
        )


def scan(db: Database, within: Filter) -> Iterator[tuple[list[int], bytes]]:
    """Yield chunks of the memories that pass the filter, each with its vectors end to end."""
    condition, parameters = within.sql()
    cursor = db.execute(
        f"""SELECT seq, vector FROM search_vectors CROSS JOIN memories m USING (seq)
            WHERE {condition}""",
        parameters,
    )
    while chunk := cursor.fetchmany(_CHUNK):
        yield [row[0] for row in chunk], b"".join([row[1] for row in chunk])
