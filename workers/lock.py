"""One worker per database: its lock, and what others can learn of it.

All of it lives in a folder beside the database and not inside it, so that it works while the
database is locked or its disk is full.
"""

import json
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING

from nested_memory.config import Settings
from nested_memory.model import Json
from nested_memory.paths import write_private

if TYPE_CHECKING:
    from filelock import BaseFileLock


_GATE_TIMEOUT = 5.0
_START_UP = 15.0
"""Seconds for which a launched worker is expected, and no other is launched."""
_TAKEOVER_FRESH = 3.0

_held: dict[Path, "BaseFileLock"] = {}
"""filelock lets go of a lock that nothing refers to, and a worker's must last until it exits."""


class Mode(StrEnum):
    FOREGROUND = "foreground"
    SERVICE = "service"
    ONCE = "once"
    """Leaves when nothing can run now."""
    ON_DEMAND = "on-demand"
    """Leaves after some idle minutes, or when a worker of another mode wants its place."""


def config_fingerprint(settings: Settings) -> str:
    """Return what changes with the settings that a worker may have from its launcher's shell."""
    parts = (settings.provider, settings.fast_model, settings.strong_model, settings.daily_tokens)
    return " ".join(map(str, parts))


class WorkerLock:
    def __init__(self, db: Path) -> None:
        real = db.resolve()  # Two names for one file must not make two workers.
        self.folder = real.with_name(f"{real.name}-worker")
        self._info = self.folder / "worker.json"
        self._launched = self.folder / "launched"
        self._wanted = self.folder / "takeover"
        self._stop = self.folder / "stop"

    def worker(self) -> Json | None:
        """Return the live worker's info, or None. The system frees a dead one's lock."""
        if not self.folder.is_dir():
            return None
        with self._gate():
            if self._vacant():
                return None
        try:
            info: Json = json.loads(self._info.read_bytes())
        except (OSError, ValueError):
            return {}
        return info | {"silent_seconds": round(_age(self._info))}

    def expected(self) -> bool:
        """Return whether a worker has been launched and has yet to arrive."""
        return _age(self._launched) < _START_UP

    def claim_launch(self) -> bool:
        """Claim the right to launch. It goes to only one of all who find no worker."""
        with self._gate():
            if self.expected() or not self._vacant():
                return False
            self._launched.touch()
            return True

    def acquire(self, info: Json) -> bool:
        """Become the worker, if there is none."""
        with self._gate():
            self._launched.unlink(missing_ok=True)
            if lock := self._try_lock():
                _held[self.folder] = lock
                self._wanted.unlink(missing_ok=True)
                self._stop.unlink(missing_ok=True)
                self.announce(info)
        return lock is not None

    def release(self) -> None:
        _held.pop(self.folder).release()

    def announce(self, info: Json) -> None:
        """Say who holds the lock. The time of saying so is the heartbeat."""
        with suppress(OSError):  # The lock is what counts, and it needs no disk space.
            write_private(self._info, json.dumps(info))

    def ask_to_hand_over(self) -> None:
        self._wanted.touch()

    def asked_to_hand_over(self) -> bool:
        return _age(self._wanted) < _TAKEOVER_FRESH

    def ask_to_stop(self) -> None:
        self._stop.touch()

    def asked_to_stop(self) -> bool:
        return self._stop.exists()

    @contextmanager
    def _gate(self) -> Iterator[None]:
        """Admit one tester at a time, since the only way to test the lock is to take it."""
        from filelock import FileLock

        self.folder.mkdir(mode=0o700, exist_ok=True)
        with FileLock(self.folder / "gate").acquire(_GATE_TIMEOUT, poll_interval=0.005):
            yield

    def _try_lock(self) -> "BaseFileLock | None":
        from filelock import FileLock, Timeout

        lock = FileLock(self.folder / "lock")
        try:
            lock.acquire(blocking=False)
        except Timeout:
            return None
        return lock

    def _vacant(self) -> bool:
        if lock := self._try_lock():
            lock.release()
        return lock is not None


def _age(path: Path) -> float:
    try:
        return abs(time.time() - os.stat(path).st_mtime)
    except OSError:
        return time.time()
