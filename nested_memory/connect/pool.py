"""Open contexts that threads borrow one at a time."""

from collections.abc import Iterator
from contextlib import contextmanager

from nested_memory.config import Settings
from nested_memory.connect.opening import open_context
from nested_memory.context import Context
from nested_memory.store.connection import explained


class Pool:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._idle: list[Context] = []  # `pop` and `append` are atomic.

    @contextmanager
    def borrow(self) -> Iterator[Context]:
        try:
            ctx = self._idle.pop()
        except IndexError:
            ctx = open_context(self._settings)
        try:
            with explained(self._settings.db):
                yield ctx
        finally:
            self._idle.append(ctx)

    def close(self) -> None:
        while self._idle:
            self._idle.pop().db.close()
