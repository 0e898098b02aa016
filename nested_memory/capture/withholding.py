"""Mark the turns that must never be stored as dealt with. Only their digests are kept."""

from collections.abc import Iterable, Iterator
from datetime import datetime
from pathlib import Path

from nested_memory.capture import subagents, switch, transcripts
from nested_memory.capture.events import Command, Event, Turn
from nested_memory.capture.sources import open_transcript
from nested_memory.store import captured, hookstate
from nested_memory.store.connection import Database
from nested_memory.store.hookstate import Pause


def withhold(db: Database, events: Iterable[Event]) -> None:
    digests: list[bytes] = []
    for event in events:
        if isinstance(event, Turn | Command):
            digests += event.digests if isinstance(event, Turn) else [event.digest]
    with db.transaction():
        captured.add(db, digests)


def withhold_pauses(db: Database, reading: Path | None = None) -> None:
    """Withhold all that the hooks saw written with capture off. It precedes every reading.

    A transcript's pauses go by its name, since its folder may move or the database be lost.
    """
    if not hookstate.path_for(db.path).exists():
        return
    name = reading.name if reading and not captured.bookmark(db, reading).position else ""
    with hookstate.opened(db.path) as state:
        for key, pause in switch.pauses(state, name).items():
            path = Path(pause.transcript)
            path = reading if reading and path.name == name else path
            if path.is_file():
                withhold(db, _during(pause._replace(transcript=str(path))))
            hookstate.mark_pause_read(state, key)


def _during(pause: Pause) -> Iterator[Event]:
    """Yield the events of a stretch, and the commands that subagents ran meanwhile."""
    path = Path(pause.transcript)
    began: datetime | None = None
    ended: datetime | None = None
    with open_transcript(path) as file:
        for event, position in transcripts.read(file, pause.start):
            at = event.at if isinstance(event, Turn) else None
            if position <= pause.end:
                began = began or at
                yield event
            elif ended := at:
                break
    for command in subagents.commands_of(path) if began else ():
        at = command.at or began
        if began and at and began <= at <= (ended or at):
            yield command
