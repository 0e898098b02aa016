"""The `warnings` table: what `stats`, `doctor` and the briefing say until it is cleared."""

from nested_memory.model import GLOBAL, Scope, short_id
from nested_memory.store.connection import Database, in_scope

_SHOWN = 10


def put(db: Database, key: str, message: str, project: str = GLOBAL) -> None:
    db.execute("INSERT OR REPLACE INTO warnings VALUES (?, ?, ?)", (key, project, message))


def clear(db: Database, key: str) -> None:
    db.execute("DELETE FROM warnings WHERE key = ?", (key,))


def about(memory_id: str) -> str:
    """Return the key of a warning on one memory."""
    return f"memory:{memory_id}"


def clear_about(db: Database, memory_id: str) -> None:
    """Withdraw the warnings on this memory, and those on others that name it."""
    db.execute(
        "DELETE FROM warnings WHERE key = ? OR (key LIKE 'memory:%' AND instr(message, ?))",
        (about(memory_id), f" {short_id(memory_id)}."),
    )


def by_key(db: Database, scope: Scope) -> dict[str, str]:
    """Return the first few warnings, with those on single memories last."""
    condition, parameters = in_scope(scope)
    sql = f"""SELECT key, message FROM warnings WHERE {condition}
              ORDER BY key LIKE 'memory:%', key LIMIT {_SHOWN}"""
    return dict(db.execute(sql, parameters).fetchall())


def messages(db: Database, scope: Scope) -> list[str]:
    return list(by_key(db, scope).values())
