"""Projects, their aliases and their folders. A project is only a name in `project` columns."""

from datetime import datetime
from typing import NamedTuple

from nested_memory.store import connection
from nested_memory.store.connection import Database, placeholders


class Alias(NamedTuple):
    project: str
    chosen: bool
    """Whether the user made it, by a rename or a merge."""


def exists(db: Database, project: str) -> bool:
    """Tell whether the project holds a memory."""
    return bool(db.value("SELECT 1 FROM counts WHERE project = ?", (project,)))


def names(db: Database) -> list[str]:
    return db.column("SELECT DISTINCT project FROM counts ORDER BY project")


def last_written(db: Database, project: str) -> datetime | None:
    """Return the date of the project's newest current memory."""
    sql = "SELECT max(created_at) FROM memories WHERE project = ? AND status = 'current'"
    newest = db.value(sql, (project,))
    return datetime.fromisoformat(newest) if newest else None


def rename(db: Database, old: str, new: str, *, chosen: bool = False) -> None:
    """Move all that `old` has to `new`, and keep `old` as an alias. A merge is backed up first."""
    with db.transaction():
        if db.file and exists(db, old) and exists(db, new):
            from nested_memory.store import copies  # The hooks load this module, and never merge.

            copies.before_change(db, "merge")
        tables = db.column(
            """SELECT t.name FROM sqlite_master t, pragma_table_info(t.name) c
               WHERE t.type = 'table' AND c.name = 'project' AND t.name != 'counts'"""
        )
        for table in tables:
            db.execute(f"UPDATE OR IGNORE {table} SET project = ? WHERE project = ?", (new, old))
        db.execute("UPDATE places SET doubt = ? WHERE doubt = ?", (new, old))
        drop_alias(db, new)
        add_alias(db, old, new, chosen=chosen)


def alias(db: Database, name: str) -> Alias | None:
    row = db.execute("SELECT project, chosen FROM project_aliases WHERE name = ?", (name,))
    return next((Alias(project, bool(chosen)) for project, chosen in row), None)


def aliases(db: Database, project: str) -> list[str]:
    """Return the project's other names, such as those that it had before."""
    return db.column("SELECT name FROM project_aliases WHERE project = ?", (project,))


def every_alias(db: Database) -> dict[str, str]:
    return dict(db.execute("SELECT name, project FROM project_aliases").fetchall())


def followed(db: Database) -> dict[str, str]:
    """Map each alias that the user did not make to its project. Format 1 has none."""
    sql = "SELECT name, project FROM project_aliases WHERE NOT chosen"
    return dict(db.execute(sql).fetchall()) if connection.columns(db, "project_aliases") else {}


def add_alias(db: Database, name: str, project: str, *, chosen: bool = False) -> None:
    db.execute(
        """INSERT INTO project_aliases VALUES (?, ?, ?) ON CONFLICT (name)
           DO UPDATE SET project = excluded.project, chosen = max(chosen, excluded.chosen)""",
        (name, project, chosen),
    )


def drop_alias(db: Database, name: str) -> None:
    db.execute("DELETE FROM project_aliases WHERE name = ?", (name,))


# The `places` table: the folders in which each project has been used.


class Place(NamedTuple):
    folder: str
    stamp: str
    birth: str
    first_commit: str
    """repository/identity.py explains these three. They are empty outside git."""
    seen_as: str
    """What the folder called its project at the time."""
    project: str
    doubt: str = ""
    """A project that may be the same one, or this project's own name once the user has answered."""
    inode: str = ""
    """Outside git, what tells the folder from a later one at its path."""

    @property
    def is_borrowed(self) -> bool:
        """Tell whether the folder uses a project that is not named after it."""
        return self.seen_as not in (self.project, self.project.rpartition("@")[0])


def places_at(db: Database, folder: str) -> list[Place]:
    return [Place(*row) for row in db.execute("SELECT * FROM places WHERE folder = ?", (folder,))]


def every_place(db: Database) -> list[Place]:
    return [Place(*row) for row in db.execute("SELECT * FROM places")]


def put_place(db: Database, place: Place) -> None:
    db.execute(f"INSERT OR REPLACE INTO places VALUES ({placeholders(place)})", place)


def remove_place(db: Database, place: Place) -> None:
    db.execute("DELETE FROM places WHERE folder = ? AND stamp = ? AND birth = ?", place[:3])
