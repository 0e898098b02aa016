"""Projects have no table: they are the names in the `project` columns of the others."""

from nested_memory.store.connection import Database


def exists(db: Database, project: str) -> bool:
    return bool(db.value("SELECT 1 FROM counts WHERE project = ?", (project,)))


def names(db: Database) -> list[str]:
    return db.column("SELECT DISTINCT project FROM counts ORDER BY project")


def rename(db: Database, old: str, new: str) -> None:
    with db.transaction():
        tables = db.column(
            """SELECT t.name FROM sqlite_master t, pragma_table_info(t.name) c
               WHERE t.type = 'table' AND c.name = 'project' AND t.name != 'counts'"""
        )
        for table in tables:
            db.execute(f"UPDATE OR IGNORE {table} SET project = ? WHERE project = ?", (new, old))
