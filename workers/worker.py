"""A worker's life: take the lock, consume, hand over."""

import logging
import os
import signal
import sqlite3
import sys
import threading
import time
from collections.abc import Callable, Collection
from contextlib import closing, suppress
from dataclasses import replace
from typing import Literal, TextIO

import structlog
from huey.consumer import ConsumerStopped

from nested_memory import model, tasks
from nested_memory.config import Settings
from nested_memory.context import Clock
from nested_memory.errors import DatabaseReplaced, NestedMemoryError
from nested_memory.model import Json, iso, utc_now
from nested_memory.store import connection, jobs

from . import logs
from .launch import wake
from .lock import Mode, WorkerLock, config_fingerprint


class AlreadyRunning(NestedMemoryError):
    """The database has a worker that will not hand over."""


def run(
    load: Callable[[], Settings],
    mode: Mode,
    *,
    now: Clock = utc_now,
    echo: TextIO | None = None,
    typed_jobs: Collection[str] = (),
) -> None:
    """Be the worker. `load` gives the settings, and is asked again as time goes by."""
    from nested_memory.database import open_context

    settings = _when_valid(load) if mode == Mode.SERVICE else load()
    typed = mode in (Mode.ONCE, Mode.FOREGROUND) and model.actor_in_shell() == "user"

    def reload() -> Settings:
        return replace(load(), db=settings.db, log=settings.log, typed=typed)

    logs.configure(settings.log, echo)
    try:
        while True:
            try:
                with connection.explained(settings.db):
                    ctx = open_context(replace(settings, typed=typed), now=now)
                    _work(tasks.Runner(ctx, reload, typed_jobs), mode)
                return
            except DatabaseReplaced:
                if not settings.db.exists():
                    raise
                logs.write(settings.log, "info", "worker.reopening")
    except (NestedMemoryError, OSError) as error:  # In the background, nobody sees stderr.
        if not isinstance(error, AlreadyRunning):
            logs.write(settings.log, "error", "worker.failed", cause=str(error))
        raise


def _when_valid(load: Callable[[], Settings]) -> Settings:
    """Wait for valid settings. A service that left would only be restarted, for ever."""
    said = ""
    while True:
        try:
            return load()
        except NestedMemoryError as error:
            if said != (said := str(error)):
                print(f"Waiting for valid settings. {said}", file=sys.stderr, flush=True)
            time.sleep(1)


def _work(runner: "tasks.Runner", mode: Mode) -> None:
    from nested_memory.context import enter_project

    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))  # For while Huey is not listening.
    ctx = runner.ctx
    worker_lock = WorkerLock(ctx.settings.db)
    info = {
        "pid": os.getpid(),
        "mode": mode,
        "started_at": iso(ctx.now()),
        "provider": runner.provider_name,
        "config_fingerprint": config_fingerprint(ctx.settings),
    }
    if mode in (Mode.ONCE, Mode.FOREGROUND):  # The others start in no folder of the user's.
        tasks.enqueue_git(enter_project(ctx))
    _take_place(worker_lock, mode, info)
    try:
        reason = Supervisor(runner, worker_lock, mode, info).consume()
    except (DatabaseReplaced, sqlite3.Error) as error:
        if isinstance(error, DatabaseReplaced) or ctx.db.is_replaced():
            worker_lock.release()  # A step that is under way can no longer write.
            raise DatabaseReplaced(f"{ctx.db.path} was removed or replaced.") from error
        raise
    if reason == "restart":
        os.execv(sys.executable, [sys.executable, *sys.orig_argv[1:]])
    if reason == "signal":
        return  # A step may still be under way in its thread, so the lock goes with the process.
    worker_lock.release()
    if reason == "takeover":
        time.sleep(1)  # The successor goes first, if it still lives.
    with closing(ctx.db):
        wake(ctx)  # Whoever enqueued while we were leaving saw our lock, and launched no worker.


def _take_place(worker_lock: WorkerLock, mode: Mode, info: Json) -> None:
    while not worker_lock.acquire(info):
        other = worker_lock.worker()
        if other is None:
            continue
        if mode != Mode.ON_DEMAND and other.get("mode") == Mode.ON_DEMAND:
            worker_lock.ask_to_hand_over()
        elif mode != Mode.SERVICE:  # A service that left would only be restarted.
            raise AlreadyRunning(
                f"A worker is already running on this database (pid {other.get('pid')}), "
                "and will run its jobs."
            )
        time.sleep(0.25)


# Huey's consumer, and the main thread that watches over it.


Reason = Literal["signal", "restart", "drained", "idle", "takeover"]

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
        self, runner: "tasks.Runner", worker_lock: WorkerLock, mode: Mode, info: Json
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
            scheduler_interval=1,
            periodic=mode != Mode.ONCE,
            graceful_signal="TERM",
            shutdown_timeout=_GRACE,
        )
        self._last_busy = time.monotonic()
        self._next_beat = 0.0
        self._hung_up = threading.Event()

    def consume(self) -> Reason:
        self._beat()
        log.info("worker.started", pid=os.getpid(), mode=self._mode, db=str(self._ctx.db.path))
        self._runner.start()
        try:
            reason = self._run_consumer()
            if reason == "takeover":
                log.info("worker.leaving", pid=os.getpid())
            if reason not in ("signal", "restart"):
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
        elif _HANG_UP and self._mode != Mode.ONCE and not os.isatty(0):  # No terminal has closed.
            signal.signal(_HANG_UP, lambda *_: self._hung_up.set())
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
        if (is_stop := self._worker_lock.asked_to_stop()) or self._hung_up.is_set():
            self._consumer.stop(graceful=True)
            return "signal" if is_stop else "restart"
        try:
            if self._beat() or self._mode == Mode.ONCE:
                tasks.dispatch(self._ctx)  # A failed write may have lost a job's message.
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
        if self._runner.ctx.db.is_replaced():  # It was opened earlier than ours.
            raise DatabaseReplaced(f"{self._ctx.db.path} was removed or replaced.")
        if not self._worker_lock.folder.exists():
            raise NestedMemoryError(f"{self._worker_lock.folder} was removed or replaced.")

    def _beat(self) -> bool:
        """Say that we live, if it is time to, and tell whether it was."""
        if time.monotonic() < self._next_beat:
            return False
        self._next_beat = time.monotonic() + _HEARTBEAT
        fingerprint = config_fingerprint(self._runner.ctx.settings)
        now = {"provider": self._runner.provider_name, "config_fingerprint": fingerprint}
        self._worker_lock.announce(self._info | now)
        return True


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
