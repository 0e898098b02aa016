"""What every operation works with: a database, the settings, a project and a clock."""

import os
from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import date, datetime
from functools import partial
from pathlib import Path

from nested_memory.config import Settings
from nested_memory.model import GLOBAL, Actor, Scope, utc_now
from nested_memory.repository import identity, projects
from nested_memory.repository.checkout import Checkout
from nested_memory.repository.projects import EVERY_PROJECT
from nested_memory.store import projects as project_store
from nested_memory.store.connection import Database

Clock = Callable[[], datetime]


@dataclass(frozen=True, eq=False, repr=False)
class Context:
    """It belongs to one thread at a time, as its connection does."""

    db: Database
    settings: Settings
    project: str = GLOBAL
    now: Clock = utc_now
    checkout: Checkout | None = None
    """The git worktree in which the project is being used. None outside git."""
    actor: Actor = "user"
    everywhere: bool = False
    """Whether reads cover every project, which takes the word `all`. Writes are then global."""
    related: tuple[str, ...] = ()
    """Other projects that reads cover, such as the one that has this one as a submodule."""
    notices: tuple[str, ...] = ()
    """Doubts about which project this is, each with the command that settles it."""

    def today(self) -> date:
        """Return the local day, by which the token budget and the backups go."""
        return self.now().astimezone().date()

    def resolve(self, project: str) -> str:
        """Return the project that a name means here. `global` and `all` mean GLOBAL."""
        return projects.resolve(self.db, project, self.project)

    def within(self, project: str) -> "Context":
        """Return this context in the named project, or as it is if the name is blank."""
        if not project:
            return self
        name, everywhere = self.resolve(project), project.lower() == EVERY_PROJECT
        if name == self.project:
            return replace(self, everywhere=everywhere)
        return replace(self, project=name, everywhere=everywhere, related=(), notices=())

    def scope(self) -> Scope:
        """Return what a read covers: this project and the global memories."""
        if self.everywhere:
            return None
        return (self.project, *self.related, GLOBAL) if self.project else (GLOBAL,)


def enter_project(
    ctx: Context, host_folder: str | os.PathLike[str] | None = None, *, read_only: bool = False
) -> Context:
    """Return `ctx` in the project that the settings name, or else in that of the folder.

    Unless `read_only`, it records the folder, and moves the memories of a renamed repository.
    """
    db, found, chosen = ctx.db, projects.detect(host_folder), ctx.settings.project
    known = (identity.identify if read_only or chosen else identity.settle)(db, found)
    name, *related = known.names(db)
    inner = found
    while inner.checkout and (outer := projects.superproject(inner.checkout)):
        related += identity.identify(db, outer).names(db)
        inner = outer
    if name and not found.checkout:  # A plain folder also sees the one that it lies in.
        related += filter(partial(project_store.exists, db), map(str, Path(found.folder).parents))
    return replace(
        ctx,
        project=name,
        checkout=found.checkout,
        related=tuple(each for each in dict.fromkeys(related) if each != name),
        notices=() if chosen or known.merged else identity.notices(db, known.place),
    ).within(chosen)
