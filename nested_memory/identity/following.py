"""Decide whose memories a folder has. Deciding only reads, so a hook can do it."""

import os
import sqlite3
from contextlib import suppress
from typing import NamedTuple

from nested_memory import project, remotes
from nested_memory.identity import marks, naming
from nested_memory.identity.naming import last_part
from nested_memory.project import Project
from nested_memory.store import places, projects
from nested_memory.store.connection import Database
from nested_memory.store.places import Place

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
        return tuple(sorted(names, key=lambda name: not projects.exists(db, name)))


def identify(db: Database, found: Project) -> Identity:
    """Return the folder's identity, without recording it."""
    if not found.name:
        return Identity(Place("", "", "", "", found.name, found.name), recorded=True)
    found = found._replace(name=naming.without_secrets(found.name))
    identity = _Folder(db, found).identify()
    name = identity.place.project
    # An import, another machine or a job that was under way may have used an old name.
    others = (*projects.aliases(db, name), found.as_written)
    strays = [
        each
        for each in others
        if each != name
        and (each != found.name or projects.alias(db, each))
        and projects.exists(db, each)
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
            projects.rename(db, name, place.project)
        for each in identity.outdated:
            places.remove(db, each)
        places.put(db, place)
        if place.seen_as == place.project:
            projects.drop_alias(db, place.seen_as)
        elif found.remotes:
            projects.add_alias(db, place.seen_as, place.project)
    return Identity(place, recorded=True)


class _Folder:
    """The evidence about one folder."""

    def __init__(self, db: Database, found: Project) -> None:
        self.db, self.found = db, found
        self.git = found.checkout.common if found.checkout else None
        self.marks = marks.read(self.git) if self.git else marks.Marks()
        self.inode = marks.inode(found.folder)

    def identify(self) -> Identity:
        here = next(filter(self._is_ours, places.at(self.db, self.found.folder)), None)
        if here and here.seen_as == self.found.name:
            is_gone = not (self.git or self.inode)
            place = here if is_gone else self._place(here.project, here.doubt)
            return Identity(place, outdated=(here,), recorded=place == here)
        known = places.every(self.db)
        own, doubt = self._by_remote(known) if self.found.remotes else self._by_path(known)
        # One that has moved here comes before one of which this is a copy.
        kin = sorted(filter(self.marks.match, known), key=marks.is_still_there)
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
        name, alias = self.found.name, projects.alias(self.db, self.found.name)
        if not alias:
            return name, ""
        theirs = [each for each in known if each.project == alias.project and each.first_commit]
        can_tell = self.git and self.marks.first_commit and marks.has_whole_history(self.git)
        if not alias.chosen and theirs and can_tell and not self._sharing_history(theirs):
            return name, alias.project  # A new repository has taken the name that one gave up.
        return alias.project, ""

    def _by_path(self, known: list[Place]) -> tuple[str, str]:
        """Return the project that the folder's path leads to, and one that is in doubt."""
        name, alias = self.found.name, projects.alias(self.db, self.found.name)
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
        is_copy = earlier.folder != found.folder and marks.is_still_there(earlier)
        outdated = () if is_copy else (earlier,)
        is_shared = any(
            each.project == old and each != earlier and marks.is_still_there(each) for each in known
        )
        had_remote = earlier.seen_as != project.tidy(earlier.folder)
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
        alias = projects.alias(self.db, earlier.seen_as)
        is_plain = not found.remotes or last_part(old) == last_part(own) or (alias and alias.chosen)
        return decided(old, doubt="" if is_plain else found.name)

    def _meet(self, own: str, known: list[Place]) -> Identity:
        """Decide for a repository that has no record, though version 1.0 may have used it."""
        found, others = self.found, list(filter(self._exists, self.found.remotes[1:]))
        paths = dict.fromkeys([found.folder, project.tidy(found.folder)]) if found.remotes else ()
        at_path = tuple(filter(self._exists, paths))
        if at_path and self._was_here(at_path[0], known):
            return Identity(self._place(own), merged=at_path)
        related = [each.project for each in self._sharing_history(known)]
        respelled = [each for each in projects.names(self.db) if remotes.may_be_same(each, own)]
        if not self._exists(own) and own == found.name:
            upstreams = [each for each in others if last_part(each) == last_part(own)]
            if same := [*upstreams, *(each for each in respelled if each in related)]:
                return Identity(self._place(same[0]))
        cloned_from = self.marks.cloned_from and remotes.name(self.marks.cloned_from, self.git)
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
        written = projects.last_written(self.db, name)
        return bool(written and self.marks.made_after(written.timestamp()))

    def _sharing_history(self, known: list[Place]) -> list[Place]:
        held = marks.held(self.git, (each.first_commit for each in known)) if self.git else ()
        return [each for each in known if each.first_commit in held]

    def _exists(self, name: str) -> bool:
        return projects.exists(self.db, name)

    def _place(self, name: str, doubt: str = "") -> Place:
        found, inode = self.found, "" if self.git else self.inode
        return Place(found.folder, *self.marks[:3], found.name, name, doubt, inode)


def namesake(db: Database, name: str) -> str:
    """Return, for an empty project, one with the same last part that is in no folder here."""
    if not name or projects.exists(db, name):
        return ""
    similar = [each for each in projects.names(db) if last_part(each) == last_part(name)]
    recorded = {each.project for each in places.every(db) if each.stamp or each.birth}
    return next((each for each in similar if each not in recorded and not os.path.isdir(each)), "")
