"""The `places` table: the folders in which each project has been used."""

from typing import NamedTuple

from nested_memory.store.connection import Database, placeholders


class Place(NamedTuple):
    folder: str
    stamp: str
    birth: str
    first_commit: str
    """identity/marks.py explains these three. They are empty outside git."""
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


def at(db: Database, folder: str) -> list[Place]:
    return [Place(*row) for row in db.execute("SELECT * FROM places WHERE folder = ?", (folder,))]


def every(db: Database) -> list[Place]:
    return [Place(*row) for row in db.execute("SELECT * FROM places")]


def put(db: Database, place: Place) -> None:
    db.execute(f"INSERT OR REPLACE INTO places VALUES ({placeholders(place)})", place)


def remove(db: Database, place: Place) -> None:
    db.execute("DELETE FROM places WHERE folder = ? AND stamp = ? AND birth = ?", place[:3])
