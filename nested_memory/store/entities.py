"""The `entities` and `mentions` tables: the people, tools and things that memories name."""

from collections.abc import Iterable

from nested_memory.model import Entity, Scope
from nested_memory.store.connection import Database, in_scope


def mention(db: Database, seq: int, entities: Iterable[Entity]) -> None:
    """Record mentions. A name's first spelling stays, and a type replaces only the default."""
    for entity in entities:
        key = entity.name.casefold()
        db.execute(
            """INSERT INTO entities (key, name, type) VALUES (?, ?, ?)
               ON CONFLICT (key) DO UPDATE SET type = excluded.type WHERE type = ?""",
            (key, *entity, Entity(entity.name).type),
        )
        db.execute(
            "INSERT OR IGNORE INTO mentions SELECT id, ? FROM entities WHERE key = ?", (seq, key)
        )


def of(db: Database, seq: int) -> list[Entity]:
    sql = "SELECT name, type FROM mentions JOIN entities ON id = entity WHERE seq = ? ORDER BY key"
    return [Entity(*row) for row in db.execute(sql, (seq,))]


def most_mentioned(
    db: Database, scope: Scope, *, kind: str = "", limit: int, offset: int = 0
) -> list[tuple[Entity, int]]:
    """Return entities, each with the number of current memories that mention it."""
    condition, parameters = in_scope(scope)
    found = db.execute(
        f"""SELECT name, type, count(*) AS n
            FROM entities e JOIN mentions ON entity = e.id JOIN memories USING (seq)
            WHERE status = 'current' AND {condition} AND ? IN ('', type)
            GROUP BY e.id ORDER BY n DESC, key LIMIT ? OFFSET ?""",
        (*parameters, kind, limit, offset),
    )
    return [(Entity(name, entity_type), n) for name, entity_type, n in found]


def drop_unmentioned(db: Database) -> None:
    db.execute("DELETE FROM entities WHERE id NOT IN (SELECT entity FROM mentions)")
