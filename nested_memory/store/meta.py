"""The `meta` table: small facts about the database itself."""

from nested_memory.store.connection import Database


def get(db: Database, key: str) -> str | None:
    value: str | None = db.value("SELECT value FROM meta WHERE key = ?", (key,))
    return value


def put(db: Database, key: str, value: str) -> None:
    db.execute("INSERT OR REPLACE INTO meta VALUES (?, ?)", (key, value))


def drop(db: Database, key: str) -> None:
    db.execute("DELETE FROM meta WHERE key = ?", (key,))
