"""The `tombstones` table: the keys of forgotten memories, which must never return."""

from collections.abc import Iterable

from nested_memory.store.connection import Database

UNIQUE_ID_LENGTH = 16
"""A shorter id, such as an imported row number, may mean another memory in another file."""


def key(memory_id: str, content: str) -> str:
    """Return what identifies a memory on every machine: its id, with a digest if that is short."""
    if len(memory_id) >= UNIQUE_ID_LENGTH:
        return memory_id
    import hashlib

    return f"{memory_id}:{hashlib.sha256(''.join(content.split()).encode()).hexdigest()[:16]}"


def add(db: Database, keys: Iterable[str]) -> None:
    db.executemany("INSERT OR IGNORE INTO tombstones (key) VALUES (?)", [(each,) for each in keys])


def add_for(db: Database, memory_ids: Iterable[str]) -> None:
    """Leave a tombstone for each of these memories, which are about to be deleted."""
    sql = "SELECT id, content, seq IN (SELECT seq FROM sync_records) FROM memories WHERE id = ?"
    rows = [row for each in memory_ids for row in db.execute(sql, (each,))]
    db.executemany(
        "INSERT OR IGNORE INTO tombstones (key, in_remote) VALUES (?, ?)",
        [(key(memory_id, content), synced) for memory_id, content, synced in rows],
    )


def set_remainder(db: Database, memory_key: str, remainder_id: str) -> None:
    """Record what is left of a note. That stands for its earlier remainders too."""
    sql = "UPDATE tombstones SET remainder = ?2 WHERE key = ?1 OR remainder = ?1"
    db.execute(sql, (memory_key, remainder_id))


def in_remote(db: Database) -> list[str]:
    """Return the keys whose text the sync remote's history may still hold."""
    return db.column("SELECT key FROM tombstones WHERE in_remote")


def set_in_remote(db: Database, keys: Iterable[str], *, held: bool) -> None:
    sql = "UPDATE tombstones SET in_remote = ? WHERE key = ?"
    db.executemany(sql, [(held, each) for each in keys])


def has(db: Database, memory_key: str) -> bool:
    """Return whether the memory was forgotten. An id of the usual length is its own key."""
    return bool(db.value("SELECT 1 FROM tombstones WHERE key = ?", (memory_key,)))


def has_id(db: Database, memory_id: str) -> bool:
    """Return whether some memory with this id was forgotten, however short the id."""
    sql = "SELECT 1 FROM tombstones WHERE key = ? OR key BETWEEN ? AND ?"
    return bool(db.value(sql, (memory_id, f"{memory_id}:", f"{memory_id};")))
