"""Where a job's events come from: a transcript on disk, or the turns that a host handed us."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import BinaryIO, Protocol

from nested_memory.capture import messages, transcripts
from nested_memory.capture.events import Event, Turn, digest
from nested_memory.context import Context
from nested_memory.errors import NestedMemoryError
from nested_memory.model import Json
from nested_memory.store import captured, hookstate
from nested_memory.store.captured import Bookmark

_FINGERPRINT_BYTES = 4_096


class Source(Protocol):
    def size(self) -> int:
        """Return the last position, or 0 if that is not known."""

    def unread(self) -> Iterator[tuple[Event, int]]:
        """Yield the events that are not marked as read, with the position after each."""

    def mark_read(self, position: int, *, answered: int) -> None:
        """Note how far it has been read, and where its last reply ended."""


class Transcript:
    def __init__(self, ctx: Context, path: Path) -> None:
        self._db = ctx.db
        self.path = path

    def size(self) -> int:
        return self.path.stat().st_size if self.path.is_file() else 0

    def unread(self) -> Iterator[tuple[Event, int]]:
        """Yield from the bookmark on, or from the start if the file was rewritten."""
        if not self.path.is_file():
            return
        with open_transcript(self.path) as file:
            mark = captured.bookmark(self._db, self.path)
            start = mark.position if mark == _bookmark(file, mark.position) else 0
            yield from transcripts.read(file, start)

    def mark_read(self, position: int, *, answered: int) -> None:
        """Set the bookmark before any unanswered prompt, whose reply may yet come."""
        if answered and self.path.is_file():
            with open_transcript(self.path) as file:
                captured.set_bookmark(self._db, self.path, _bookmark(file, answered))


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
            saved = [(turn.digests[0], _to_json(turn)) for turn in new]
            hookstate.add_turns(state, self._session_id, saved)
        return bool(new)

    def unread(self) -> Iterator[tuple[Event, int]]:
        with hookstate.opened(self._ctx.settings.db) as state:
            waiting = hookstate.turns(state, self._session_id)
        return ((_from_json(saved), position) for position, saved in waiting)

    def mark_read(self, position: int, *, answered: int) -> None:
        with hookstate.opened(self._ctx.settings.db) as state:
            hookstate.drop_turns(state, self._session_id, position)


def open_transcript(path: Path) -> BinaryIO:
    try:
        return path.open("rb")
    except OSError as error:
        raise NestedMemoryError(f"Cannot read the transcript {path}: {error.strerror}.") from error


def _bookmark(file: BinaryIO, position: int) -> Bookmark:
    start = file.seek(max(0, position - _FINGERPRINT_BYTES))
    return Bookmark(position, digest(file.read(position - start)))


def _to_json(turn: Turn) -> Json:
    digests = [each.hex() for each in turn.digests]
    return turn._asdict() | {"at": turn.at and turn.at.isoformat(), "digests": digests}


def _from_json(saved: Json) -> Turn:
    digests = tuple(map(bytes.fromhex, saved["digests"]))
    return Turn(**saved)._replace(at=messages.parse_time(saved["at"]), digests=digests)
