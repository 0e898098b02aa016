"""Follow a repository when its name or its folder changes, and ask where that is unclear."""

import os
import sqlite3
import zlib
from bisect import bisect_left
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from nested_memory.errors import InvalidInput
from nested_memory.repository import projects
from nested_memory.repository.projects import Project, last_part
from nested_memory.store import projects as project_store
from nested_memory.store.connection import Database
from nested_memory.store.projects import Place

# Recognise a repository under another name, by what git's files say of its beginning.


_CLONED = "clone: from "
_SECOND = 10**9
_INDEX_HEADER = 8 + 256 * 4  # A pack index has its sorted object names after this.


class Marks(NamedTuple):
    stamp: str = ""
    """When `git init` or `git clone` ran, in nanoseconds. A move keeps it; a copy may not."""
    birth: str = ""
    """A checksum of the reflog's first line. A copy keeps it, but git expires it in time."""
    first_commit: str = ""
    """The commit on that line, which other clones have too."""
    cloned_from: str = ""

    def match(self, place: Place) -> bool:
        """Tell whether the place was this very repository, or a copy of it."""
        pairs = ((self.stamp, place.stamp), (self.birth, place.birth))
        return any(ours and ours == theirs for ours, theirs in pairs)

    def made_after(self, timestamp: float) -> bool:
        return int(self.stamp or 0) / _SECOND > timestamp


def read_marks(git_folder: Path) -> Marks:
    stamp, line = 0, b""
    with suppress(OSError):
        stamp = os.stat(git_folder / "description").st_mtime_ns  # Git never writes it again.
    with suppress(OSError), (git_folder / "logs/HEAD").open("rb") as reflog:
        line = reflog.readline(4096).strip()
    entry, _, message = line.decode(errors="replace").partition("\t")
    return Marks(
        # An archive or a coarse file system gives many repositories the same whole second.
        stamp=str(stamp) if stamp % _SECOND else "",
        birth=f"{zlib.crc32(line):08x}" if line else "",
        first_commit="".join(entry.split()[1:2]).strip("0") and entry.split()[1],
        cloned_from=message.removeprefix(_CLONED) if message.startswith(_CLONED) else "",
    )


def folder_inode(folder: str) -> str:
    try:
        return str(os.stat(folder).st_ino)
    except (OSError, ValueError):
        return ""


def is_still_there(place: Place) -> bool:
    folder = Path(place.folder)
    return read_marks(folder / ".git").match(place) or read_marks(folder).match(place)


def has_whole_history(git_folder: Path) -> bool:
    partial = ("shallow", "objects/info/alternates")
    return not any((git_folder / name).exists() for name in partial)


def held_commits(git_folder: Path, commits: Iterable[str]) -> set[str]:
    """Return those of the commits that are among the repository's objects."""
    objects, wanted = git_folder / "objects", set(filter(None, commits))
    found = {each for each in wanted if (objects / each[:2] / each[2:]).exists()}
    for index in objects.glob("pack/*.idx") if wanted - found else ():
        with suppress(OSError, ValueError):
            found |= _in_pack(index, wanted - found)
    return found


def _in_pack(index: Path, commits: set[str]) -> set[str]:
    import mmap

    with index.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        count = int.from_bytes(data[_INDEX_HEADER - 4 : _INDEX_HEADER])

        def has(name: bytes) -> bool:
            starts = range(_INDEX_HEADER, _INDEX_HEADER + count * len(name), len(name))
            at = bisect_left(starts, name, key=lambda start: data[start : start + len(name)])
            return at < count and data[starts[at] : starts[at] + len(name)] == name

        return {each for each in commits if has(bytes.fromhex(each))}


# Decide whose memories a folder has. Deciding only reads, so a hook can do it.


_WRITE_TIMEOUT = 0.1


class Identity(NamedTuple):
    place: Place
    """The folder and its project, as they should be recorded."""
    merged: tuple[str, ...] = ()
    """Other names of the project, whose memories are yet to be moved to it."""
    outdated: tuple[Place, ...] = ()
    """The records that `place` replaces."""
    recorded: bool = False

    def names(self, db: Database) -> tuple[str, ...]:
        """Return every name under which its memories lie. The first is the one to write to."""
        if not self.merged:
            return (self.place.project,)
        names = (self.place.project, *self.merged)
        return tuple(sorted(names, key=lambda name: not project_store.exists(db, name)))


def identify(db: Database, found: Project) -> Identity:
    """Return the folder's identity, without recording it."""
    if not found.name:
        return Identity(Place("", "", "", "", found.name, found.name), recorded=True)
    found = found._replace(name=projects.without_secrets(found.name))
    identity = _Folder(db, found).identify()
    name = identity.place.project
    # An import, another machine or a job that was under way may have used an old name.
    others = (*project_store.aliases(db, name), found.as_written)
    strays = [
        each
        for each in others
        if each != name
        and (each != found.name or project_store.alias(db, each))
        and project_store.exists(db, each)
    ]
    return identity._replace(merged=tuple(dict.fromkeys([*identity.merged, *strays])))


def settle(db: Database, found: Project) -> Identity:
    """Return the folder's identity, and record it unless that would mean waiting for a writer."""
    identity = identify(db, found)
    if identity.merged or not identity.recorded:
        with suppress(sqlite3.OperationalError), db.timeout(_WRITE_TIMEOUT):
            return record(db, found)
    return identity


def record(db: Database, found: Project) -> Identity:
    """Record the folder's identity, and move the memories that lie under its other names."""
    with db.transaction():
        identity = identify(db, found)
        place = identity.place
        for name in identity.merged:
            project_store.rename(db, name, place.project)
        for each in identity.outdated:
            project_store.remove_place(db, each)
        project_store.put_place(db, place)
        if place.seen_as == place.project:
            project_store.drop_alias(db, place.seen_as)
        elif found.remotes:
            project_store.add_alias(db, place.seen_as, place.project)
    return Identity(place, recorded=True)


class _Folder:
    """The evidence about one folder."""

    def __init__(self, db: Database, found: Project) -> None:
        self.db, self.found = db, found
        self.git = found.checkout.common if found.checkout else None
        self.marks = read_marks(self.git) if self.git else Marks()
        self.inode = folder_inode(found.folder)

    def identify(self) -> Identity:
        here = next(
            filter(self._is_ours, project_store.places_at(self.db, self.found.folder)), None
        )
        if here and here.seen_as == self.found.name:
            is_gone = not (self.git or self.inode)
            place = here if is_gone else self._place(here.project, here.doubt)
            return Identity(place, outdated=(here,), recorded=place == here)
        known = project_store.every_place(self.db)
        own, doubt = self._by_remote(known) if self.found.remotes else self._by_path(known)
        # One that has moved here comes before one of which this is a copy.
        kin = sorted(filter(self.marks.match, known), key=is_still_there)
        earlier = here or next(iter(kin), None)
        identity = self._follow(earlier, own, known) if earlier else self._meet(own, known)
        place = identity.place._replace(doubt=identity.place.doubt or doubt)
        # An empty project must not tie this repository to one that had its path before.
        vacated = own == self.found.name and not (self.found.remotes or self._exists(own))
        strangers = [each for each in known if vacated and each.project == own]
        outdated = (*identity.outdated, *(each for each in strangers if not self.marks.match(each)))
        return identity._replace(place=place, outdated=outdated)

    def _is_ours(self, place: Place) -> bool:
        """Tell whether a record of this folder is of what it holds now."""
        if not (place.stamp or place.birth):  # `git init` changes nothing, but a clone is new.
            is_another = self.git and place.inode not in ("", self.inode)
            return not (self.marks.cloned_from or is_another)
        # An old transcript may name a folder that is gone.
        return self.marks.match(place) or not os.path.isdir(place.folder)

    def _by_remote(self, known: list[Place]) -> tuple[str, str]:
        """Return the project that the remote's name leads to, and one that is in doubt."""
        name, alias = self.found.name, project_store.alias(self.db, self.found.name)
        if not alias:
            return name, ""
        theirs = [each for each in known if each.project == alias.project and each.first_commit]
        can_tell = self.git and self.marks.first_commit and has_whole_history(self.git)
        if not alias.chosen and theirs and can_tell and not self._sharing_history(theirs):
            return name, alias.project  # A new repository has taken the name that one gave up.
        return alias.project, ""

    def _by_path(self, known: list[Place]) -> tuple[str, str]:
        """Return the project that the folder's path leads to, and one that is in doubt."""
        name, alias = self.found.name, project_store.alias(self.db, self.found.name)
        before = [each for each in known if each.seen_as == name and not self._is_ours(each)]
        newcomer = f"{name}@{self.marks.birth or self.marks.stamp[-8:] or 'folder'}"
        if not before or self._sharing_history(before):
            if alias and alias.chosen:
                return alias.project, ""
            # With no record, `git init` in the same folder looks like another repository.
            is_recorded = any(each.project == name for each in known)
            return name, "" if is_recorded or not self._is_newer_than(name) else newcomer
        if self._exists(name):
            return newcomer, name
        return name, ""

    def _follow(self, earlier: Place, own: str, known: list[Place]) -> Identity:
        """Decide for a repository that was seen before, under another name or in another folder."""
        old, found = earlier.project, self.found
        is_copy = earlier.folder != found.folder and is_still_there(earlier)
        outdated = () if is_copy else (earlier,)
        is_shared = any(
            each.project == old and each != earlier and is_still_there(each) for each in known
        )
        had_remote = earlier.seen_as != projects.tidy(earlier.folder)
        is_fork = old in found.remotes
        lost_remote = had_remote and not found.remotes
        keeps_name = is_copy or is_shared or is_fork or lost_remote or earlier.is_borrowed

        def decided(name: str, doubt: str = "", merged: tuple[str, ...] = ()) -> Identity:
            return Identity(self._place(name, doubt), merged, outdated)

        if old == own:
            return decided(own, earlier.doubt)
        # Only a folder's own memories may join those of a remote, and only of its first.
        may_merge = found.remotes and not (had_remote or keeps_name)
        if (self._exists(own) and not may_merge) or (is_copy and found.remotes and not is_fork):
            return decided(own, doubt=old)
        if not keeps_name:
            return decided(own, merged=(old,))
        if found.remotes and not self._exists(old):
            return decided(own)
        alias = project_store.alias(self.db, earlier.seen_as)
        is_plain = not found.remotes or last_part(old) == last_part(own) or (alias and alias.chosen)
        return decided(old, doubt="" if is_plain else found.name)

    def _meet(self, own: str, known: list[Place]) -> Identity:
        """Decide for a repository that has no record, though version 1.0 may have used it."""
        found, others = self.found, list(filter(self._exists, self.found.remotes[1:]))
        paths = dict.fromkeys([found.folder, projects.tidy(found.folder)]) if found.remotes else ()
        at_path = tuple(filter(self._exists, paths))
        if at_path and self._was_here(at_path[0], known):
            return Identity(self._place(own), merged=at_path)
        related = [each.project for each in self._sharing_history(known)]
        respelled = [
            each for each in project_store.names(self.db) if projects.may_be_same(each, own)
        ]
        if not self._exists(own) and own == found.name:
            upstreams = [each for each in others if last_part(each) == last_part(own)]
            if same := [*upstreams, *(each for each in respelled if each in related)]:
                return Identity(self._place(same[0]))
        cloned_from = self.marks.cloned_from and projects.remote_name(
            self.marks.cloned_from, self.git
        )
        recorded = {each.project for each in known if each.stamp or each.birth}
        unclaimed = [name for name in at_path if name not in recorded]
        candidates = (*others, cloned_from, *related, *respelled, *unclaimed)
        doubts = (name for name in candidates if name and name != own and self._exists(name))
        # A further clone of a project that is in use needs no second question.
        is_new = not any(each.project == own for each in known)
        return Identity(self._place(own, next(doubts, namesake(self.db, own)) if is_new else ""))

    def _was_here(self, name: str, known: list[Place]) -> bool:
        """Tell whether memories under the folder's path come from before it had a remote."""
        if self.marks.cloned_from or any(each.project == name for each in known):
            return False
        return not self._is_newer_than(name)

    def _is_newer_than(self, name: str) -> bool:
        """Tell whether the repository was made after the last of the project's memories."""
        written = project_store.last_written(self.db, name)
        return bool(written and self.marks.made_after(written.timestamp()))

    def _sharing_history(self, known: list[Place]) -> list[Place]:
        held = held_commits(self.git, (each.first_commit for each in known)) if self.git else ()
        return [each for each in known if each.first_commit in held]

    def _exists(self, name: str) -> bool:
        return project_store.exists(self.db, name)

    def _place(self, name: str, doubt: str = "") -> Place:
        found, inode = self.found, "" if self.git else self.inode
        return Place(found.folder, *self.marks[:3], found.name, name, doubt, inode)


def namesake(db: Database, name: str) -> str:
    """Return, for an empty project, one with the same last part that is in no folder here."""
    if not name or project_store.exists(db, name):
        return ""
    similar = [each for each in project_store.names(db) if last_part(each) == last_part(name)]
    recorded = {each.project for each in project_store.every_place(db) if each.stamp or each.birth}
    return next((each for each in similar if each not in recorded and not os.path.isdir(each)), "")


# Say where a folder's project is in doubt, and take the user's answer.


def notices(db: Database, place: Place) -> tuple[str, ...]:
    """Return the doubt about this folder, if there is one, with the commands that settle it."""
    name = place.project
    other = place.doubt or namesake(db, name)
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
    if not project_store.exists(db, other):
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
        place = record(db, found).place
        name = place.project
        if place.is_borrowed and place.doubt in ("", place.seen_as, name):
            name = place.seen_as
            project_store.drop_alias(db, name)
        elif _has_older_memories(place):
            name = place.doubt
        project_store.put_place(db, place._replace(project=name, doubt=name))
    return name


def _has_older_memories(place: Place) -> bool:
    """Tell whether the memories at this path predate its repository, and so may be another's."""
    return place.doubt.startswith(f"{place.project}@")
