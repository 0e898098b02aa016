"""Run the fault campaign's writers and worker, and inflict the faults on them."""

import multiprocessing
import os
import random
import resource
import sys
import threading
import time
from collections import Counter
from collections.abc import Callable
from contextlib import closing, suppress
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from functools import partial
from multiprocessing.process import BaseProcess
from pathlib import Path
from typing import NamedTuple

from benchmarks import actors, file_faults, safety
from benchmarks.file_faults import Window
from nested_memory import tasks, workers
from nested_memory.config import load_settings
from nested_memory.context import Context
from nested_memory.database import open_context
from nested_memory.store import connection, files, jobs
from scripts.harness import wait_for
from scripts.harness.home import Home

SPRING = datetime(2025, 3, 30, 1, tzinfo=UTC)
AUTUMN = datetime(2025, 10, 26, 1, tzinfo=UTC)
_BURSTS = 10


class Size(NamedTuple):
    writers: int
    adds: int
    kills: int
    lock_seconds: float
    file_faults: int
    """How often each fault of the file occurs."""


class Campaign:
    def __init__(self, home: Home, model: actors.FickleModel, size: Size, seed: int):
        self.home, self.model, self.size = home, model, size
        self.random = random.Random(seed)
        self.acknowledged: list[actors.Receipt] = []
        self.refused: list[actors.Receipt] = []
        self.restores: list[Window] = []
        """Each from the start of a backup to the end of its restore."""
        self.deletions: list[Window] = []
        """Each from the start of a backup to the loss of the file."""
        self.damages: list[Window] = []
        self.tally: Counter[str] = Counter()
        self._ctx = open_context(load_settings())
        # Forking from a process that has the SDK loaded spends each life on work, not on imports.
        self.fork = multiprocessing.get_context("forkserver")
        self.fork.set_forkserver_preload(
            [
                "anthropic",
                "benchmarks.file_faults",
                "nested_memory.api",
                "nested_memory.workers.worker",
            ]
        )
        self.clock = actors.SharedClock(self.fork.RawValue("d"))
        self.quotas, self.stored = (self.fork.RawArray("i", self.size.writers) for _ in range(2))
        self.inbox, self.receipts = self.fork.Pipe(duplex=False)
        self.clock.jump_to(SPRING - timedelta(hours=1))
        self.writers = [self._writer(number) for number in range(self.size.writers)]
        self.ours = set(home.processes()) - {writer.pid for writer in self.writers}

    @property
    def ctx(self) -> Context:
        """Return a context on the file that is now the database."""
        if self._ctx.db.is_replaced():
            self._ctx.db.close()
            self._ctx = open_context(load_settings())
        return self._ctx

    def run(self) -> None:
        collector = threading.Thread(target=self._collect, daemon=True)
        collector.start()
        faults = [self._hold_lock, self._fill_disk, self._cross_autumn]
        losses = (file_faults.delete, file_faults.replace_by_hand)
        of_the_file = [self._restore, self._damage, *(partial(self._lose, how) for how in losses)]
        faults += of_the_file * self.size.file_faults
        faults += [self._kill_writer] * (self.size.kills // 4)
        rounds = self.random.sample(range(1, self.size.kills), len(faults))
        planned = dict(zip(rounds, faults, strict=True))
        for number in range(self.size.kills):
            self.model.called.clear()
            self.worker = self._start(actors.work, self.clock)
            self._allow((number + 1) * self.size.adds // self.size.kills)
            planned.get(number, lambda: None)()
            self._kill_worker()
            self.clock.jump_to(self.clock() + timedelta(hours=2 if number == 0 else 0.25))
        self._await_quotas()
        for writer in self.writers:
            _kill(writer)
        self.receipts.close()
        collector.join()

    def settle(self) -> None:
        """Let a worker on demand finish the jobs and then all that is pending, in real time."""
        os.environ["NESTED_MEMORY_IDLE_SECONDS"] = "2"
        safety.talk_with_capture_off(self.home)
        ctx = replace(self.ctx, settings=replace(self.ctx.settings, autostart=True))
        with suppress(AssertionError):  # The audit will say what never came true.
            workers.wake(ctx)
            _wait_while_jobs_move(ctx)
            tasks.enqueue_compress(ctx, project=None, layer=1)
            workers.wake(ctx)
            _wait_while_jobs_move(ctx)
            wait_for(lambda: set(self.home.processes()) <= self.ours, 60)

    def _start(self, target: object, *arguments: object) -> BaseProcess:
        process = self.fork.Process(target=target, args=arguments, daemon=True)
        process.start()
        return process

    def _writer(self, number: int) -> BaseProcess:
        shared = (self.clock, self.quotas, self.stored, self.receipts)
        return self._start(actors.write, number, *shared)

    def _allow(self, adds: int) -> None:
        """Raise the quotas to this total, one writer after another."""
        share, rest = divmod(adds, self.size.writers)
        self.quotas[:] = [max(quota, share + (n < rest)) for n, quota in enumerate(self.quotas)]

    def _quotas_met(self) -> bool:
        return all(stored >= quota for stored, quota in zip(self.stored, self.quotas, strict=True))

    def _collect(self) -> None:
        with suppress(EOFError):
            while True:
                receipt = self.inbox.recv()
                (self.acknowledged if receipt.id else self.refused).append(receipt)

    def refused_adds(self, cause: str) -> int:
        return sum(receipt.text == cause for receipt in self.refused)

    def _kill_worker(self) -> None:
        """Kill it at any time or, one time in five, as it applies a reply."""
        if self.random.random() < 0.2 and tasks.ready(replace(self.ctx, now=self.clock)):
            self.model.called.wait(1.5)
        time.sleep(self.random.uniform(0, 0.2))
        _kill(self.worker)
        self.tally["in a step"] += any(job.stepping for job in jobs.unfinished(self.ctx.db))

    def _kill_writer(self) -> None:
        number = self.random.randrange(self.size.writers)
        time.sleep(self.random.uniform(0, 0.05))
        _kill(self.writers[number])
        self.writers[number] = self._writer(number)
        self.tally["writers killed"] += 1

    def _hold_lock(self) -> None:
        with closing(connection.connect(self.home.db)) as db, db.transaction():
            self.quotas[:] = [quota + 1 for quota in self.quotas]
            time.sleep(self.size.lock_seconds)

    def _fill_disk(self) -> None:
        wait_for(lambda: workers.state(self.ctx).get("pid") == self.worker.pid)
        victims = [*self.writers, self.worker]
        _limit_files(victims, 4096)
        self.quotas[:] = [quota + 2 for quota in self.quotas]
        wait_for(
            lambda: self.refused_adds("no space") >= 3 * self.size.writers or self._quotas_met()
        )
        _limit_files(victims, resource.RLIM_INFINITY)

    def _restore(self) -> None:
        """Go back to a backup under load. The first attempt is killed as it replaces the file."""
        self._under_load(safety.add_secret)
        start, backup = time.monotonic(), self._back_up()
        self._under_load(safety.forget_secret)
        self._write_some()
        self._allow_more()
        doomed = self._start(file_faults.restore, backup)
        while doomed.is_alive() and not files.companion(self.home.db, "replacing").exists():
            time.sleep(0.002)
        _kill(doomed)
        self._under_load(file_faults.restore, backup)
        self.restores.append(Window(start, time.monotonic()))

    def _lose(self, how: Callable[[Path], None]) -> None:
        """Take the file from under the writers, let them write on, and then restore it."""
        start, backup = time.monotonic(), self._back_up()
        self._under_load(how, backup)
        self.deletions.append(Window(start, time.monotonic()))
        self._write_some()
        self._under_load(file_faults.restore, backup)
        self.restores.append(Window(start, time.monotonic()))

    def _damage(self) -> None:
        start = time.monotonic()
        self._under_load(file_faults.damage)
        self._under_load(file_faults.repair)
        self.damages.append(Window(start, time.monotonic()))

    def _back_up(self) -> Path:
        self._under_load(file_faults.back_up, self.home.work / "backup.db")
        return self.home.work / "backup.db"

    def _under_load(self, command: Callable[..., None], *arguments: object) -> None:
        """Run a command to its end, while writers add notes."""
        process = self._start(command, *arguments)
        for _ in range(_BURSTS):
            if process.is_alive():
                self._allow_more()
                process.join(0.15)
        process.join()
        if process.exitcode:
            sys.exit(f"{command.__name__} failed.")

    def _allow_more(self) -> None:
        """Let a few writers add one more note each."""
        for number in self.random.sample(range(self.size.writers), min(8, self.size.writers)):
            self.quotas[number] = max(self.quotas[number], self.stored[number] + 1)

    def _write_some(self) -> None:
        self._allow_more()
        self._await_quotas()

    def _await_quotas(self) -> None:
        """Wait for as long as the writers make progress."""
        while not self._quotas_met():
            stored = sum(self.stored)
            try:
                wait_for(lambda was=stored: sum(self.stored) > was or self._quotas_met(), 30)
            except AssertionError:
                sys.exit(f"The writers stalled, after {Counter(r.text for r in self.refused)}.")

    def _cross_autumn(self) -> None:
        """Jump months forward over the end of daylight saving, and back over it."""
        self.clock.jump_to(AUTUMN + timedelta(hours=2))
        time.sleep(0.5)
        self.clock.jump_to(AUTUMN - timedelta(minutes=20))


def _wait_while_jobs_move(ctx: Context) -> None:
    while left := jobs.unfinished(ctx.db):
        wait_for(lambda: jobs.unfinished(ctx.db) != left, timeout=180)


def _kill(process: BaseProcess) -> None:
    process.kill()
    process.join()


def _limit_files(processes: list[BaseProcess], size: int) -> None:
    for process in processes:
        with suppress(ProcessLookupError):  # A worker that cannot write may have left.
            resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))
