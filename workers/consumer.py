"""Huey's consumer, and the main thread that watches over it."""

import logging
import os
import signal
import sqlite3
import time
from contextlib import closing, suppress
from dataclasses import replace
from typing import Literal

import structlog
from huey.consumer import ConsumerStopped

from nested_memory import tasks
from nested_memory.errors import NestedMemoryError
from nested_memory.model import Json
from nested_memory.store import connection, jobs

from .lock import Mode, WorkerLock, config_fingerprint

Reason = Literal["signal", "drained", "idle", "takeover"]

_POLL = 0.25
"""Seconds between looks at an empty queue, which is the longest that a new job waits."""
_HEARTBEAT = 10.0
_GRACE = 2.0
"""Seconds that a step gets after SIGTERM. A slower one is left for the next worker to redo."""
_HANG_UP = getattr(signal, "SIGHUP", None)
_SIGNALS = [each for each in (signal.SIGTERM, signal.SIGINT, _HANG_UP) if each]

log = structlog.get_logger()


class Supervisor:
    """Starts the consumer, keeps its queue true to the ledger, and decides when to leave.

    Each thread has its own connection. This one's has a short timeout, since Python handles no
    signal while SQLite waits for a lock.
    """

    def __init__(
        self, runner: tasks.Runner, worker_lock: WorkerLock, mode: Mode, info: Json
    ) -> None:
        self._runner = runner
        self._worker_lock = worker_lock
        self._mode = mode
        self._info = info
        path = runner.ctx.db.path
        self._ctx = replace(runner.ctx, db=connection.connect(path, timeout=1))
        self._errors = _HueyErrors()
        self._consumer = runner.huey(connection.connect(path)).create_consumer(
            initial_delay=0.02,
            backoff=2,
            max_delay=_POLL,
            scheduler_interval=10,
            periodic=mode != Mode.ONCE,
            graceful_signal="TERM",
            shutdown_timeout=_GRACE,
        )
        self._last_busy = time.monotonic()
        self._next_beat = 0.0

    def consume(self) -> Reason:
        self._beat()
        log.info("worker.started", pid=os.getpid(), mode=self._mode, db=str(self._ctx.db.path))
        self._runner.start()
        try:
            reason = self._run_consumer()
            if reason == "takeover":
                log.info("worker.leaving", pid=os.getpid())
            if reason != "signal":
                self._consumer.shutdown_timeout = None  # Nobody is in a hurry: let the step end.
                self._consumer.stop(graceful=True)
        finally:
            self._consumer.stop_flag.set()
            # If this fails, the next worker recovers them.
            with closing(self._ctx.db), suppress(sqlite3.Error, NestedMemoryError):
                tasks.release(self._ctx)
        log.info("worker.stopped", pid=os.getpid(), reason=reason)
        return reason

    def _run_consumer(self) -> Reason:
        """Run the consumer, then restore our signal handlers: Huey's act only inside its loop."""
        ours = {number: signal.getsignal(number) for number in _SIGNALS}
        self._consumer.start()
        if _HANG_UP and ours[_HANG_UP] == signal.SIG_IGN:  # We run under nohup.
            signal.signal(_HANG_UP, signal.SIG_IGN)
        try:
            return self._watch()
        finally:
            for number, handler in ours.items():
                signal.signal(number, handler)

    def _watch(self) -> Reason:
        rounds = 1 if self._mode == Mode.ONCE else 10
        while True:
            if reason := self._look():
                return reason
            try:
                for _ in range(rounds):  # Each takes a tenth of a second, and handles signals.
                    self._consumer.loop()
            except ConsumerStopped:
                return "signal"

    def _look(self) -> Reason | None:
        self._check_file()
        if self._worker_lock.asked_to_stop():
            self._consumer.stop(graceful=True)
            return "signal"
        self._beat()
        try:
            tasks.dispatch(self._ctx)
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode != sqlite3.SQLITE_BUSY:
                self._errors.note(error)
        if self._mode == Mode.ONCE:
            if self._errors.storage:
                raise self._errors.storage
            return None if tasks.ready(self._ctx) else "drained"
        return self._reason_to_hand_over() if self._mode == Mode.ON_DEMAND else None

    def _reason_to_hand_over(self) -> Reason | None:
        if self._worker_lock.asked_to_hand_over():
            return "takeover"
        if jobs.any_unfinished(self._ctx.db):  # Even one for tomorrow: nobody else would come.
            self._last_busy = time.monotonic()
        idle = time.monotonic() - self._last_busy
        return "idle" if idle >= self._runner.ctx.settings.idle_seconds else None

    def _check_file(self) -> None:
        self._ctx.db.verify()
        if not self._worker_lock.folder.exists():
            raise NestedMemoryError(f"{self._worker_lock.folder} was removed or replaced.")

    def _beat(self) -> None:
        if time.monotonic() >= self._next_beat:
            self._next_beat = time.monotonic() + _HEARTBEAT
            fingerprint = config_fingerprint(self._runner.ctx.settings)
            now = {"provider": self._runner.provider_name, "config_fingerprint": fingerprint}
            self._worker_lock.announce(self._info | now)


class _HueyErrors(logging.Handler):
    """Brings the errors that Huey catches into our log, each once a minute and with no text."""

    def __init__(self) -> None:
        super().__init__(logging.ERROR)
        self.storage: sqlite3.OperationalError | None = None
        self._logged: dict[str, float] = {}
        logger = logging.getLogger("huey")
        logger.handlers, logger.propagate = [self], False

    def emit(self, record: logging.LogRecord) -> None:
        self.note(record.exc_info[1] if record.exc_info else None)

    def note(self, error: BaseException | None) -> None:
        cause = type(error).__name__
        if isinstance(error, sqlite3.OperationalError):
            self.storage, cause = error, str(error)
        if time.monotonic() >= self._logged.get(cause, 0):
            self._logged[cause] = time.monotonic() + 60
            log.error("queue.error", cause=cause)
