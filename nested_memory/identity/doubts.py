"""Say where a folder's project is in doubt, and take the user's answer."""

from nested_memory.errors import InvalidInput
from nested_memory.identity import following
from nested_memory.project import Project
from nested_memory.store import places, projects
from nested_memory.store.connection import Database
from nested_memory.store.places import Place


def notices(db: Database, place: Place) -> tuple[str, ...]:
    """Return the doubt about this folder, if there is one, with the commands that settle it."""
    name = place.project
    other = place.doubt or following.namesake(db, name)
    if not other or other == name:
        return ()
    from shlex import quote

    otherwise = "if not, `nmem projects separate`."
    if other == place.seen_as and place.is_borrowed:
        return (
            f"This repository has a new remote, and still uses its old project's memories. If it "
            f"is that project, run `nmem projects rename {quote(name)} {quote(other)}`; "
            + otherwise,
        )
    if _has_older_memories(place):
        return (
            f"This folder's memories are older than its repository. If they are about it, run "
            f"`nmem projects merge {quote(other)} {quote(name)}`; {otherwise}",
        )
    if not projects.exists(db, other):
        return ()
    return (
        f"Another project has memories that may be this one's. If it is the same project, run "
        f"`nmem projects merge {quote(other)} {quote(name)}`; {otherwise}",
    )


def separate(db: Database, found: Project) -> str:
    """Record that the folder is a project of its own, and return that project's name."""
    if not found.name:
        raise InvalidInput("The working folder is in no project. Run this inside the repository.")
    with db.transaction():
        place = following.record(db, found).place
        name = place.project
        if place.is_borrowed and place.doubt in ("", place.seen_as, name):
            name = place.seen_as
            projects.drop_alias(db, name)
        elif _has_older_memories(place):
            name = place.doubt
        places.put(db, place._replace(project=name, doubt=name))
    return name


def _has_older_memories(place: Place) -> bool:
    """Tell whether the doubt is the name that the folder would get as a newcomer to its path."""
    return place.doubt.startswith(f"{place.project}@")
