"""The `warnings` table: what `stats`, `doctor` and the briefing say until it is cleared."""

from datetime import datetime
from typing import Literal

from nested_memory.model import GLOBAL, Memory, Scope, utc_now
from nested_memory.store.connection import Database, in_scope, to_db_time

Kind = Literal["conflict", "outdated", "retired"]
"""The kinds of warning about a memory. memories/notices.py explains them."""

_SHOWN = 10
_UNSETTLED = """NOT EXISTS (
    SELECT 1 FROM review r
    WHERE r.memory_id = w.memory_id AND r.other_id = w.other_id AND verdict IS NOT NULL)"""


def put(db: Database, key: str, message: str, project: str = GLOBAL) -> None:
    sql = "INSERT OR REPLACE INTO warnings (key, project, message) VALUES (?, ?, ?)"
    db.execute(sql, (key, project, message))


def clear(db: Database, key: str) -> None:
    db.execute("DELETE FROM warnings WHERE key = ?", (key,))


def put_about(
    db: Database,
    kind: Kind,
    memory: Memory,
    other: Memory | None,
    message: str,
    *,
    until: datetime | None = None,
) -> None:
    """Warn about a memory, and the other one that the message names."""
    db.execute("DELETE FROM warnings WHERE expires_at < ?", (to_db_time(utc_now()),))
    key, expiry = _key(kind, memory.id), until and to_db_time(until)
    db.execute(
        "INSERT OR REPLACE INTO warnings VALUES (?, ?, ?, ?, ?, ?)",
        (key, memory.project, message, memory.id, other and other.id, expiry),
    )


def exists(db: Database, kind: Kind, memory_id: str) -> bool:
    return bool(db.value("SELECT 1 FROM warnings WHERE key = ?", (_key(kind, memory_id),)))


def clear_kind(db: Database, kind: Kind, memory_id: str) -> None:
    clear(db, _key(kind, memory_id))


def clear_about(db: Database, memory_id: str) -> list[str]:
    """Withdraw the warnings that name this memory, and return the ids that they were about."""
    sql = "DELETE FROM warnings WHERE ? IN (memory_id, other_id) RETURNING memory_id"
    return db.column(sql, (memory_id,))


def pin_conflicts(db: Database, memory_id: str) -> list[tuple[str, str]]:
    """Return the unsettled conflicts that the memory is in, each as the pinned and the newer id."""
    sql = f"""SELECT memory_id, other_id FROM warnings w WHERE key = 'conflict:' || memory_id
              AND ? IN (memory_id, other_id) AND other_id IS NOT NULL AND {_UNSETTLED}"""
    return [(pinned, newer) for pinned, newer in db.execute(sql, (memory_id,))]


def disputing(db: Database, pinned_id: str) -> list[str | None]:
    """Return the ids of the newer memories that dispute a pinned one. None is a forgotten one."""
    sql = f"SELECT DISTINCT other_id FROM warnings w WHERE key IN (?, ?) AND {_UNSETTLED}"
    return db.column(sql, (_key("conflict", pinned_id), _key("outdated", pinned_id)))


def by_key(db: Database, scope: Scope) -> dict[str, str]:
    """Return the first few warnings. Those about single memories come last."""
    condition, parameters = in_scope(scope)
    sql = f"""SELECT key, message FROM warnings w
              WHERE {condition} AND {_UNSETTLED} AND (expires_at IS NULL OR expires_at > ?)
              ORDER BY memory_id IS NOT NULL, key LIMIT {_SHOWN}"""
    return dict(db.execute(sql, (*parameters, to_db_time(utc_now()))).fetchall())


def messages(db: Database, scope: Scope) -> list[str]:
    return list(by_key(db, scope).values())


def _key(kind: Kind, memory_id: str) -> str:
    return f"{kind}:{memory_id}"
