"""The worker's log: JSON Lines of ids and counts, rotated by size.

The workers of several databases may share one log, so each line opens the file anew. A handler
that kept it open would go on writing to a file that another had rotated away.
"""

import json
import os
import time
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from itertools import pairwise
from pathlib import Path
from typing import Any, TextIO

from nested_memory import tasks
from nested_memory.model import Json, short_id, utc_now
from nested_memory.store.connection import to_db_time
from nested_memory.text.display import visible

MAX_BYTES = 1_000_000
OLDER_FILES = 2

_Offsets = dict[tuple[int, bytes], int]
"""How far each file has been read, by its inode and first line."""


def configure(path: Path, echo: TextIO | None = None) -> None:
    """Send structlog's events to the file, to their job, and in readable form to `echo`."""
    import structlog

    def deliver(_logger: object, _method: str, event: Any) -> Any:
        _append(path, event)
        if echo:
            with suppress(OSError):
                print(describe(event), file=echo, flush=True)
        raise structlog.DropEvent

    structlog.configure(
        processors=[
            structlog.processors.add_log_level,
            structlog.processors.TimeStamper(fmt="iso"),
            tasks.record_event,
            deliver,
        ]
    )


def write(path: Path, level: str, event: str, **fields: object) -> None:
    """Log one line from a process that may have no structlog."""
    _append(path, {"timestamp": to_db_time(utc_now()), "level": level, "event": event, **fields})


def tail(path: Path, lines: int, *, job: str = "", follow: bool = False) -> Iterator[Json]:
    """Yield the last events, of one job or of all, and then, if following, each new one."""
    offsets: _Offsets = {}

    def news() -> Iterator[Json]:
        events = (event for file in files(path) for event in _unread(file, offsets))
        return (event for event in events if str(event.get("job_id", "")).startswith(job))

    yield from deque(news(), maxlen=lines)
    while follow:
        time.sleep(0.2)
        yield from news()


def files(path: Path) -> list[Path]:
    """Return the log's files, oldest first."""
    return [*(path.with_name(f"{path.name}.{n}") for n in range(OLDER_FILES, 0, -1)), path]


def describe(event: Json) -> str:
    """Format an event as one readable line."""
    rest = dict(event)
    when, level, name = (str(rest.pop(key, "")) for key in ("timestamp", "level", "event"))
    job = short_id(str(rest.pop("job_id", "")))
    details = " ".join(f"{key}={json.dumps(value, default=str)}" for key, value in rest.items())
    return visible(f"{when and when[:19] + 'Z'} {level:7} {job:8} {name} {details}".rstrip())


def _append(path: Path, event: Json) -> None:
    line = json.dumps(event, default=str).encode() + b"\n"
    with suppress(OSError):  # No job should fail for want of a log. Its own events remain.
        path.parent.mkdir(parents=True, exist_ok=True)
        if path.is_file() and path.stat().st_size + len(line) > MAX_BYTES:
            _rotate(path)
        with open(os.open(path, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600), "ab") as file:
            file.write(line)


def _rotate(path: Path) -> None:
    for older, newer in pairwise(files(path)):
        with suppress(FileNotFoundError):
            newer.replace(older)


def _unread(path: Path, offsets: _Offsets) -> Iterator[Json]:
    if not path.is_file():
        return
    with suppress(FileNotFoundError), path.open("rb") as file:
        # Rotation changes a file's name, and may give its inode to a new one.
        identity = os.fstat(file.fileno()).st_ino, file.readline()
        start = file.seek(offsets.get(identity, 0))
        whole_lines, newline, _ = file.read().rpartition(b"\n")
        offsets[identity] = start + len(whole_lines + newline)
        for line in whole_lines.splitlines():
            with suppress(ValueError, RecursionError):  # A full disk cuts lines short.
                if isinstance(event := json.loads(line), dict):
                    yield event
