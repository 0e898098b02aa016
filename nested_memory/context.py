"""What every operation works with: a database, the settings, a project and a clock."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import date, datetime

from nested_memory.checkout import Checkout
from nested_memory.config import Settings
from nested_memory.model import GLOBAL, Scope, utc_now
from nested_memory.project import EVERY_PROJECT, GLOBAL_NAME, named
from nested_memory.store.connection import Database

Clock = Callable[[], datetime]


@dataclass(frozen=True)
class Context:
    """It belongs to one thread at a time, as its connection does."""

    db: Database
    settings: Settings
    project: str = GLOBAL
    now: Clock = utc_now
    checkout: Checkout | None = None
    """The git worktree in which the project is being used. None outside git."""
    only_global: bool = False
    """With no project, whether reads cover the global memories alone, and not every project."""

    def today(self) -> date:
        """Return the local day, by which the token budget and the backups go."""
        return self.now().astimezone().date()

    def scope(self, project: str = "") -> Scope:
        """Return what a read covers: the named project, or else this one, and the global one."""
        name = project or self.project or (GLOBAL_NAME if self.only_global else EVERY_PROJECT)
        if name.lower() == EVERY_PROJECT:
            return None
        return (GLOBAL,) if name.lower() == GLOBAL_NAME else (named(name), GLOBAL)
