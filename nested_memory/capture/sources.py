"""Where a job's events come from: a transcript on disk, or the turns that a host handed us."""

from collections.abc import Iterable, Iterator
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from typing import BinaryIO, Protocol

from nested_memory.capture import messages, transcripts
from nested_memory.capture.echoes import Echoes
from nested_memory.capture.events import Edit, Event, Forget, Private, Turn, digest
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
        self._private_prompts: set[int] = set()

    def size(self) -> int:
        return self.path.stat().st_size if self.path.is_file() else 0

    def unread(self) -> Iterator[tuple[Event, int]]:
        """Yield from the bookmark on, or from the start if the file was rewritten."""
        if not self.path.is_file():
            return
        with open_transcript(self.path) as file:
            mark = captured.bookmark(self._db, self.path)
            mark = mark if mark[:2] == _bookmark(file, mark.position)[:2] else Bookmark()
            self._private_prompts, echoes = set(mark.private_prompts), Echoes()
            for position in mark.private_prompts:
                _hear_private_words(echoes, transcripts.read(file, position))
            start = end = mark.position
            for event, position in transcripts.read(file, mark.position):
                start, end = (end if position > end else start), position
                if isinstance(event, Private):
                    self._private_prompts.add(start)
                if (kept := echoes.hear(event)) is not None:
                    yield kept, position

    def launch_folder(self) -> str:
        """Return the folder in which the conversation began."""
        if not self.path.is_file():
            return ""
        with open_transcript(self.path) as file:
            found = transcripts.identify(file)
        return found[1].folder if found else ""

    def mark_read(self, position: int, *, answered: int) -> None:
        """Set the bookmark before any unanswered prompt, whose reply may yet come."""
        if answered and self.path.is_file():
            with open_transcript(self.path) as file:
                mark = _bookmark(file, answered)
            private = tuple(sorted(each for each in self._private_prompts if each < answered))
            captured.set_bookmark(self._db, self.path, mark._replace(private_prompts=private))


class Spool:
    """The turns of one conversation that wait beside the database."""

    def __init__(self, ctx: Context, session_id: str) -> None:
        self._ctx = ctx
        self._session_id = session_id

    def size(self) -> int:
        return 0

    def add(self, history: Iterable[Turn | Edit | Forget]) -> bool:
        """Keep each new turn with the work that led up to it, and tell whether there were any."""
        saved: list[tuple[bytes, Json]] = []
        work: list[Edit | Forget] = []
        for event in history:
            if not isinstance(event, Turn):
                work.append(event)
                continue
            if not captured.any_known(self._ctx.db, event.digests):
                saved.append((event.digests[0], _to_json(event, work)))
            work = []
        with hookstate.opened(self._ctx.settings.db) as state:
            hookstate.add_turns(state, self._session_id, saved)
        return bool(saved)

    def unread(self) -> Iterator[tuple[Event, int]]:
        with hookstate.opened(self._ctx.settings.db) as state:
            waiting = hookstate.turns(state, self._session_id)
        return ((event, position) for position, saved in waiting for event in _from_json(saved))

    def mark_read(self, position: int, *, answered: int) -> None:
        with hookstate.opened(self._ctx.settings.db) as state:
            hookstate.drop_turns(state, self._session_id, position)


def open_transcript(path: Path) -> BinaryIO:
    try:
        return path.open("rb")
    except OSError as error:
        raise NestedMemoryError(f"Cannot read the transcript {path}: {error.strerror}.") from error


def _hear_private_words(echoes: Echoes, events: Iterable[tuple[Event, int]]) -> None:
    """Take in the private words of the first record that has any."""
    for _, record in groupby(events, key=itemgetter(1)):
        if found := [event for event, _ in record if isinstance(event, Private)]:
            for each in found:
                echoes.hear(each)
            return


def _bookmark(file: BinaryIO, position: int) -> Bookmark:
    start = file.seek(max(0, position - _FINGERPRINT_BYTES))
    return Bookmark(position, digest(file.read(position - start)))


def _to_json(turn: Turn, work: list[Edit | Forget]) -> Json:
    digests = [each.hex() for each in turn.digests]
    return turn._asdict() | {
        "at": turn.at and turn.at.isoformat(),
        "digests": digests,
        "edits": [each for each in work if isinstance(each, Edit)],
        "forgets": Forget() in work,
    }


def _from_json(saved: Json) -> Iterator[Event]:
    yield from (Edit(*each) for each in saved.pop("edits", ()))
    if saved.pop("forgets", False):
        yield Forget()
    digests = tuple(map(bytes.fromhex, saved["digests"]))
    yield Turn(**saved)._replace(at=messages.parse_time(saved["at"]), digests=digests)
