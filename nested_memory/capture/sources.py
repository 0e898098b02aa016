"""Where a job's events come from: a transcript on disk, or the turns that a host handed us."""

import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from datetime import datetime
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from typing import BinaryIO, NamedTuple, Protocol, cast

from nested_memory import capture, model, paths
from nested_memory.context import Context
from nested_memory.errors import InvalidInput, NestedMemoryError
from nested_memory.hosts import transcripts
from nested_memory.hosts.claude_code import transcripts as claude_code
from nested_memory.hosts.codex import transcripts as codex
from nested_memory.hosts.gemini import transcripts as gemini
from nested_memory.hosts.transcripts import (
    Command,
    Echoes,
    Edit,
    Event,
    Forget,
    Opening,
    Private,
    Turn,
    digest,
)
from nested_memory.memories.visibility import TRUNKS
from nested_memory.model import Json
from nested_memory.repository import checkout, identity, projects
from nested_memory.store import conversations, hookstate
from nested_memory.store import projects as project_store
from nested_memory.store.connection import Database
from nested_memory.store.conversations import Bookmark
from nested_memory.store.hookstate import Pause

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

# The hosts whose transcripts can be read, and which of them wrote a file.


class Reader(Protocol):
    HISTORY: str
    """The pattern of the transcripts in the history folder."""

    def history_folder(self) -> Path: ...

    def opening(self, file: BinaryIO) -> Opening | None:
        """Return how the conversation began, or None if the file is not this host's."""

    def read(self, file: BinaryIO) -> Iterator[tuple[Event, int]]:
        """Yield each event after the file's position, with the position at which it ends."""


READERS: tuple[Reader, ...] = (codex, gemini, claude_code)
"""Claude Code comes last, as its transcripts have no header to know them by."""


def identify(file: BinaryIO) -> tuple[Reader, Opening] | None:
    for reader in READERS:
        file.seek(0)
        if (opening := reader.opening(file)) is not None:
            return reader, opening
    return None


def read_transcript(file: BinaryIO, position: int) -> Iterator[tuple[Event, int]]:
    """Yield each event after `position`, whichever host wrote the file."""
    if found := identify(file):
        file.seek(position)
        yield from found[0].read(file)


_FINGERPRINT_BYTES = 4_096
_FILES_IN_A_JOB = 50
"""Each step of a job reads its whole list."""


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
            mark = conversations.bookmark(self._db, self.path)
            mark = mark if mark[:2] == _bookmark(file, mark.position)[:2] else Bookmark()
            self._private_prompts, echoes = set(mark.private_prompts), Echoes()
            for position in mark.private_prompts:
                _hear_private_words(echoes, read_transcript(file, position))
            start = end = mark.position
            for event, position in read_transcript(file, mark.position):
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
            found = identify(file)
        return found[1].folder if found else ""

    def mark_read(self, position: int, *, answered: int) -> None:
        """Set the bookmark before any unanswered prompt, whose reply may yet come."""
        if answered and self.path.is_file():
            with open_transcript(self.path) as file:
                mark = _bookmark(file, answered)
            private = tuple(sorted(each for each in self._private_prompts if each < answered))
            conversations.set_bookmark(self._db, self.path, mark._replace(private_prompts=private))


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
            if not conversations.any_captured(self._ctx.db, event.digests):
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


@contextmanager
def open_transcript(path: Path) -> Iterator[BinaryIO]:
    try:
        with zstd.open(path) if path.suffix == ".zst" else path.open("rb") as file:
            yield cast(BinaryIO, file)
    except (OSError, EOFError, zstd.ZstdError) as error:
        cause = getattr(error, "strerror", error)
        raise NestedMemoryError(f"Cannot read the transcript {path}: {cause}.") from error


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
    yield Turn(**saved)._replace(at=transcripts.parse_time(saved["at"]), digests=digests)


def _subagent_commands(transcript: Path) -> Iterator[Command]:
    for path in subagent_files(transcript):
        with open_transcript(path) as file:
            work = claude_code.read_work(file, agent=path.stem)
            yield from (each for each in work if isinstance(each, Command))


def subagent_files(transcript: Path) -> list[Path]:
    return sorted(filter(Path.is_file, transcript.with_suffix("").glob("subagents/*.jsonl")))


# Mark the turns that must never be stored as dealt with. Only their digests are kept.


def withhold(db: Database, events: Iterable[Event]) -> None:
    digests: list[bytes] = []
    for event in events:
        if isinstance(event, Turn | Command):
            digests += event.digests if isinstance(event, Turn) else [event.digest]
    with db.transaction():
        conversations.mark_captured(db, digests)


def withhold_pauses(db: Database, reading: Path | None = None) -> None:
    """Withhold all that the hooks saw written with capture off. It precedes every reading.

    A transcript's pauses go by its name, since its folder may move or the database be lost.
    """
    if not hookstate.path_for(db.path).exists():
        return
    name = reading.name if reading and not conversations.bookmark(db, reading).position else ""
    with hookstate.opened(db.path) as state:
        for key, pause in capture.pauses(state, name).items():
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
        for event, position in read_transcript(file, pause.start):
            at = event.at if isinstance(event, Turn) else None
            if position <= pause.end:
                began = began or at
                yield event
            elif ended := at:
                break
    for command in _subagent_commands(path) if began else ():
        at = command.at or began
        if began and at and began <= at <= (ended or at):
            yield command


# Look over past transcripts before they are captured: whose they are, and what they will cost.


_READ_OF_A_TURN = 700
"""About what the model is shown of a long prompt or reply."""


class Survey(NamedTuple):
    path: Path
    project: str
    began: str = ""
    excluded: bool = False
    turns: int = 0
    """Those not yet captured."""
    characters: int = 0


def survey_files(ctx: Context, given: Iterable[Path]) -> list[Survey]:
    """Survey these transcripts, and those in these folders, oldest first."""
    model.require_user(ctx.actor, "name a transcript as their own")
    files = dict.fromkeys(
        file for path in given for file in _transcript_files(paths.absolute(path))
    )
    return _oldest_first(_survey(ctx, file, ctx.settings.project) for file in files)


def survey_history(ctx: Context) -> tuple[list[Survey], list[str]]:
    """Survey every host's transcripts, oldest first, and say why any file was passed over."""
    places = {reader.history_folder(): reader.HISTORY for reader in READERS}
    if not (files := [file for folder, names in places.items() for file in folder.glob(names)]):
        others = "CLAUDE_CONFIG_DIR, CODEX_HOME and GEMINI_CLI_HOME name other places"
        return [], [f"There is no transcript in {', '.join(map(str, places))}. {others}."]
    surveys, problems = [], []
    for file in sorted(files):
        try:
            surveys.append(_survey(ctx, file, chosen_project=""))
        except NestedMemoryError as error:
            problems.append(str(error))
    return _oldest_first(surveys), problems


def backfills(surveys: Iterable[Survey]) -> list[tuple[str, list[str]]]:
    """Group the transcripts that hold something new into jobs, each with its project."""
    paths: dict[str, list[str]] = {}
    for survey in surveys:
        if survey.turns:
            paths.setdefault(survey.project, []).append(str(survey.path))
    return [
        (project, each[at : at + _FILES_IN_A_JOB])
        for project, each in paths.items()
        for at in range(0, len(each), _FILES_IN_A_JOB)
    ]


def _transcript_files(path: Path) -> Iterator[Path]:
    if not path.is_dir():
        yield path
    elif found := sorted(path.glob("*.jsonl*")):
        yield from found
    else:
        raise InvalidInput(f"{path} holds no .jsonl file. Name a transcript, or pass --all.")


def _survey(ctx: Context, path: Path, chosen_project: str) -> Survey:
    if not os.path.isfile(path):
        raise NestedMemoryError(f"There is no transcript at {path}.")
    with open_transcript(path) as file:
        identified = identify(file)
    if identified is None:
        raise InvalidInput(
            f"{path} is not a Claude Code transcript, nor one of Codex or Gemini CLI. "
            "For memories, use `nmem import`."
        )
    folder, began, branch = identified[1]
    home = _repository_of_removed(ctx, folder, branch) or folder
    found = projects.detect(home) if folder else projects.Project(ctx.project)
    name = identity.identify(ctx.db, found).names(ctx.db)[0] if folder else ctx.project
    name = projects.resolve(ctx.db, chosen_project, name) if chosen_project else name
    if capture.excludes(replace(ctx, project=name), folder):
        return Survey(path, name, excluded=True)
    withhold_pauses(ctx.db, path)
    sizes = [
        min(len(turn.text), _READ_OF_A_TURN)
        for turn, _ in Transcript(ctx, path).unread()
        if isinstance(turn, Turn) and not conversations.any_captured(ctx.db, turn.digests)
    ]
    return Survey(path, name, began, turns=len(sizes), characters=sum(sizes))


def _repository_of_removed(ctx: Context, folder: str, branch: str) -> str:
    """Return the one repository, beside a removed worktree or known to us, that has its branch."""
    if not folder or os.path.exists(folder) or branch in ("", "HEAD", *TRUNKS):
        return ""
    near = (str(each.parent) for each in Path(folder).parent.glob("*/.git"))
    known = (each.folder for each in project_store.every_place(ctx.db))
    found = filter(None, map(checkout.find, {*near, *known}))
    holders = {
        each.common: each.root for each in found if each.tip(branch) or each.remote_tip(branch)
    }
    return str(*holders.values()) if len(holders) == 1 and not checkout.find(folder) else ""


def _oldest_first(surveys: Iterable[Survey]) -> list[Survey]:
    return sorted(surveys, key=lambda survey: survey.began)
