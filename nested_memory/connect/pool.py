"""Open contexts that threads borrow one at a time."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress

from nested_memory.config import Settings
from nested_memory.connect.opening import open_context
from nested_memory.context import Context
from nested_memory.errors import DatabaseReplaced
from nested_memory.store.connection import explained


class Pool:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self._idle: list[Context] = []  # `pop` and `append` are atomic.

    @contextmanager
    def borrow(self) -> Iterator[Context]:
        """Yield a context on the file that is now at the database's path."""
        with explained(self.settings.db):
            ctx = self._take()
            try:
                with ctx.db.blaming_replacement():
                    ctx.db.verify()
                    yield ctx
            finally:
                self._idle.append(ctx)

    def close(self) -> None:
        with suppress(IndexError):
            while True:
                self._idle.pop().db.close()

    def _take(self) -> Context:
        with suppress(IndexError):
            while (ctx := self._idle.pop()).db.is_replaced():
                ctx.db.close()
            return ctx
        try:
            return open_context(self.settings)
        except DatabaseReplaced:  # A restore began as it was being opened.
            return open_context(self.settings)
