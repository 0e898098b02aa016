"""The `overrides` table: a project's memories that take the place of global ones there."""

from nested_memory.model import GLOBAL, Memory, Scope
from nested_memory.store import memories as memory_store
from nested_memory.store.connection import Database, in_scope


def add(db: Database, memory_id: str, global_id: str) -> None:
    """Record an override, unless either memory is absent."""
    db.execute(
        """INSERT OR IGNORE INTO overrides
           SELECT ours.id, theirs.id FROM memories ours, memories theirs
           WHERE ours.id = ? AND theirs.id = ?""",
        (memory_id, global_id),
    )


def inherit(db: Database, old_id: str, new_id: str) -> None:
    """Give a successor the overrides of what it replaces, on either side."""
    db.execute(
        """INSERT OR IGNORE INTO overrides
           SELECT ?, global_id FROM overrides WHERE memory_id = ?
           UNION SELECT memory_id, ? FROM overrides WHERE global_id = ?""",
        (new_id, old_id) * 2,
    )


def overridden_by(db: Database, memory_id: str) -> list[Memory]:
    """Return the current global memories whose place this one takes."""
    return memory_store.select(
        db,
        """JOIN overrides ON id = global_id
           WHERE memory_id = ? AND status = 'current' AND project = ?""",
        (memory_id, GLOBAL),
    )


def hidden(db: Database, scope: Scope) -> dict[str, str]:
    """Map the id of each global memory that does not apply in `scope` to its replacement's id.

    That covers the overridden memories, the notes behind them, and what was distilled from them.
    """
    if scope is None:
        return {}
    scoped, projects = in_scope(tuple(each for each in scope if each != GLOBAL), "ours.project")
    rows = db.execute(
        f"""WITH RECURSIVE direct (id, replacement) AS (
                SELECT global_id, ours.id FROM overrides
                CROSS JOIN memories ours ON ours.id = memory_id
                CROSS JOIN memories theirs ON theirs.id = global_id
                WHERE ours.status = 'current' AND theirs.status = 'current' AND {scoped}
            ), above (id, replacement) AS (
                SELECT * FROM direct
                UNION SELECT memory_id, replacement FROM above JOIN derivations ON source_id = id
                WHERE memory_id NOT IN firsthand
            ), notes (id, replacement) AS (
                SELECT source_id, replacement FROM direct JOIN derivations ON memory_id = direct.id
                CROSS JOIN memories note ON note.id = source_id WHERE note.layer = 1
            )
            SELECT id, replacement FROM (SELECT * FROM above UNION SELECT * FROM notes)
            CROSS JOIN memories USING (id) WHERE project = ?""",
        (*projects, GLOBAL),
    )
    return dict(rows.fetchall())
