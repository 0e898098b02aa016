"""What every operation needs: the database, the project, and who is asking."""

import copy
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Self

from nested_memory import actors, validate
from nested_memory.config import load_settings
from nested_memory.connect.pool import Pool
from nested_memory.context import Context
from nested_memory.entering import enter_project
from nested_memory.model import GLOBAL, Memory
from nested_memory.store import memories as memory_store

Layer = int | str
Names = Sequence[str] | str


class Client:
    """The base of each group of operations."""

    def __init__(
        self, db: str | os.PathLike[str] | None = None, *, project: str | None = None
    ) -> None:
        self._pool = Pool(load_settings(db=db and os.fspath(db)))
        self._project = validate.name(project, "project")
        self._actor = actors.in_shell()
        self._folder: str | None = None
        self._is_typed = self._actor == "user"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Close the connections. A later call opens them again."""
        self._pool.close()

    def in_project(self, project: str | None) -> Self:
        """Return the same database, seen from a project, from `global` or from `all`."""
        view = copy.copy(self)
        view._project = validate.name(project, "project") or self._project
        return view

    def serving(self, actor: actors.Actor, folder: str | None = None) -> Self:
        """Return the same database for a server's requests. This is not public.

        A server's environment tells neither who is asking, nor whose key it holds.
        """
        view = copy.copy(self)
        view._actor, view._is_typed, view._folder = actor, False, folder or self._folder
        return view

    @contextmanager
    def context(self) -> Iterator[Context]:
        """Yield a context with a pooled connection. This is not public.

        The project is detected on each call, since a repository may gain a remote meanwhile.
        """
        with self._pool.borrow() as ctx:
            here = enter_project(ctx, self._folder)
            seen = here.within(self._project)
            # The working folder's code says nothing about another project's memories.
            checkout = here.checkout if seen.project in (here.project, GLOBAL) else None
            yield replace(seen, checkout=checkout, actor=self._actor)

    def _find(self, ctx: Context, id: object) -> Memory:
        return memory_store.find(ctx.db, validate.name(id, "id"), ctx.scope())

    def _find_all(self, ctx: Context, ids: Names, field: str) -> Sequence[Memory]:
        return [*dict.fromkeys(self._find(ctx, each) for each in validate.names(ids, field))]
