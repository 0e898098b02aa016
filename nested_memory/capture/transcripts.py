"""The hosts whose transcripts can be read, and which of them wrote a file."""

from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO, Protocol

from nested_memory.capture import claude_code, codex, gemini
from nested_memory.capture.events import Event, Opening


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


def read(file: BinaryIO, position: int) -> Iterator[tuple[Event, int]]:
    """Yield each event after `position`, whichever host wrote the file."""
    if found := identify(file):
        file.seek(position)
        yield from found[0].read(file)
