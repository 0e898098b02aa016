"""The tables of the original nested-memory (0.1), which kept its database at our default path."""

from nested_memory.store import foreign, scrubbing
from nested_memory.store.connection import Database

_COLUMNS = {"id", "layer", "content", "tags", "importance", "created_at", "compressed"}
_TABLES = ("memories_fts", "memories", "compression_log", "entities")


def holds(db: Database) -> bool:
    """Return whether this is the original's database, in any of its versions."""
    if db.value("PRAGMA application_id") or db.value("PRAGMA user_version"):
        return False
    with db.snapshot():
        logged = "source_ids" in foreign.columns(db, "compression_log")
        return logged and foreign.columns(db, "memories") >= _COLUMNS


def drop(db: Database) -> None:
    """Drop the original's tables, with their indexes and triggers."""
    scrubbing.overwrite_deletions(db)  # The original did not redact.
    for table in _TABLES:
        db.execute(f"DROP TABLE IF EXISTS {table}")
