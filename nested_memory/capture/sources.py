"""Where a job's turns come from: a transcript on disk, or those that a host handed us."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import BinaryIO, Protocol

from nested_memory.capture import claude_code, turns
from nested_memory.capture.turns import Turn
from nested_memory.context import Context
from nested_memory.errors import NestedMemoryError
from nested_memory.store import captured, hookstate
from nested_memory.store.captured import Bookmark

_FINGERPRINT_BYTES = 4_096


class Source(Protocol):
    def size(self) -> int:
        """The last position, or 0 if that is not known."""

    def unread(self) -> Iterator[tuple[Turn | None, int]]:
        """Turns with the position after each. An item without a turn only moves the position."""

    def mark_read(self, position: int) -> None: ...


class Transcript:
    def __init__(self, ctx: Context, path: Path) -> None:
        self._db = ctx.db
        self._path = path

    def size(self) -> int:
        return self._path.stat().st_size if self._path.is_file() else 0

    def unread(self) -> Iterator[tuple[Turn | None, int]]:
        """A file that was rewritten is read again from its start. A missing one has no turns."""
        if not self._path.is_file():
            return
        with open_transcript(self._path) as file:
            mark = captured.bookmark(self._db, self._path)
            file.seek(mark.position if mark == _bookmark(file, mark.position) else 0)
            yield from claude_code.read(file)

    def mark_read(self, position: int) -> None:
        if self._path.is_file():
            with open_transcript(self._path) as file:
                captured.set_bookmark(self._db, self._path, _bookmark(file, position))


class Spool:
    """The turns of one conversation that wait beside the database."""

    def __init__(self, ctx: Context, session_id: str) -> None:
        self._ctx = ctx
        self._session_id = session_id

    def size(self) -> int:
        return 0

    def add(self, history: Iterable[Turn]) -> bool:
        """Keep the turns that are not yet captured, and tell whether there were any."""
        new = [turn for turn in history if not captured.any_known(self._ctx.db, turn.digests)]
        with hookstate.opened(self._ctx.settings.db) as state:
            saved = [(turn.digests[0], turn.to_json()) for turn in new]
            hookstate.add_turns(state, self._session_id, saved)
        return bool(new)

    def unread(self) -> Iterator[tuple[Turn | None, int]]:
        with hookstate.opened(self._ctx.settings.db) as state:
            waiting = hookstate.turns(state, self._session_id)
        return ((Turn.from_json(saved), position) for position, saved in waiting)

    def mark_read(self, position: int) -> None:
        with hookstate.opened(self._ctx.settings.db) as state:
            hookstate.drop_turns(state, self._session_id, position)


def open_transcript(path: Path) -> BinaryIO:
    try:
        return path.open("rb")
    except OSError as error:
        raise NestedMemoryError(f"Cannot read the transcript {path}: {error.strerror}.") from error


def _bookmark(file: BinaryIO, position: int) -> Bookmark:
    start = file.seek(max(0, position - _FINGERPRINT_BYTES))
    return Bookmark(position, turns.digest(file.read(position - start)))
