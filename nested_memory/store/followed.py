"""The `followed` table: which memory stands for each passage of a file that we follow."""

from nested_memory.store.connection import Database


def paths_under(db: Database, folder: str) -> list[str]:
    sql = "SELECT DISTINCT path FROM followed WHERE path BETWEEN ? AND ?"
    return db.column(sql, (folder, folder + "\U0010ffff"))


def passages(db: Database, path: str) -> dict[bytes, str]:
    """Return the memory's id for each passage's digest."""
    return dict(
        db.execute("SELECT digest, memory_id FROM followed WHERE path = ?", (path,)).fetchall()
    )


def put(db: Database, path: str, digest: bytes, memory_id: str) -> None:
    db.execute("INSERT OR REPLACE INTO followed VALUES (?, ?, ?)", (path, digest, memory_id))


def drop(db: Database, path: str, digest: bytes) -> None:
    db.execute("DELETE FROM followed WHERE path = ? AND digest = ?", (path, digest))


def overruled_by(db: Database, memory_id: str) -> str | None:
    """Return a followed file that still says what this memory has replaced, if there is one."""
    sql = """WITH RECURSIVE older (id) AS (
                 SELECT id FROM memories WHERE superseded_by = ?
                 UNION SELECT m.id FROM older JOIN memories m ON superseded_by = older.id LIMIT 20)
             SELECT path FROM older JOIN followed ON memory_id = id"""
    path: str | None = db.value(sql, (memory_id,))
    return path
