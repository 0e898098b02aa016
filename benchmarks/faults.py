"""The fault campaign: write memories while everything goes wrong, then audit the database.

    python -m benchmarks.faults [--seed N] [--short]

The seed fixes the faults and their delays; how processes interleave is up to the system. Linux
only. Lack of space is a file size limit on our own processes, and the clock is passed in.
"""

import argparse
import multiprocessing
import os
import random
import resource
import sys
import threading
import time
from collections import Counter
from contextlib import closing, suppress
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from multiprocessing.process import BaseProcess
from typing import NamedTuple

from benchmarks import actors
from benchmarks.support import print_table, scratch_home
from nested_memory import tasks, workers
from nested_memory.config import load_settings
from nested_memory.connect.opening import opened
from nested_memory.context import Context
from nested_memory.search import indexing
from nested_memory.store import connection, counts, jobs
from tests.support import wait_for
from tests.support.home import Home
from tests.support.model_server import ModelServer

WRITERS = 8
ZONE = "CET-1CEST,M3.5.0,M10.5.0/3"
SPRING = datetime(2025, 3, 30, 1, tzinfo=UTC)
AUTUMN = datetime(2025, 10, 26, 1, tzinfo=UTC)


class Size(NamedTuple):
    adds: int
    kills: int
    lock_seconds: float


FULL = Size(adds=10_000, kills=200, lock_seconds=10)
SHORT = Size(adds=320, kills=12, lock_seconds=2)


class Campaign:
    def __init__(self, home: Home, ctx: Context, model: actors.FickleModel, size: Size, seed: int):
        self.home, self.ctx, self.model, self.size = home, ctx, model, size
        self.random = random.Random(seed)
        self.acknowledged: dict[str, str] = {}
        self.tally: Counter[str] = Counter()
        # Forking from a process that has the SDK loaded spends each life on work, not on imports.
        self.fork = multiprocessing.get_context("forkserver")
        self.fork.set_forkserver_preload(
            ["anthropic", "benchmarks.actors", "nested_memory.workers.consumer"]
        )
        self.clock = actors.SharedClock(self.fork.RawValue("d"))
        self.quotas, self.stored = (self.fork.RawArray("i", WRITERS) for _ in range(2))
        self.inbox, self.receipts = self.fork.Pipe(duplex=False)
        self.clock.jump_to(SPRING - timedelta(hours=1))
        self.writers = [self._writer(number) for number in range(WRITERS)]
        self.ours = set(home.processes()) - {writer.pid for writer in self.writers}

    def run(self) -> None:
        collector = threading.Thread(target=self._collect, daemon=True)
        collector.start()
        faults = [self._hold_lock, self._fill_disk, self._cross_autumn]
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
        wait_for(self._quotas_met, timeout=600)
        for writer in self.writers:
            _kill(writer)
        self.receipts.close()
        collector.join()

    def settle(self) -> None:
        """On the real clock, let a worker on demand finish the jobs, then all that is pending."""
        os.environ["NESTED_MEMORY_IDLE_SECONDS"] = "2"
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
        self.quotas[:] = [max(quota, adds // WRITERS) for quota in self.quotas]

    def _quotas_met(self) -> bool:
        return sum(self.stored) >= sum(self.quotas)

    def _collect(self) -> None:
        with suppress(EOFError):
            while True:
                memory_id, text = self.inbox.recv()
                if memory_id:
                    self.acknowledged[memory_id] = text
                else:
                    self.tally["refused: no space" if "space" in text else "refused: other"] += 1

    def _kill_worker(self) -> None:
        """Half the kills come at any moment, and half aim at a reply as it is being applied."""
        aimed = self.random.random() < 0.5
        if aimed:
            # On a busy machine, a worker takes seconds to get that far.
            self.model.called.wait(10 if tasks.ready(replace(self.ctx, now=self.clock)) else 1)
        time.sleep(self.random.uniform(0, 0.5 if aimed else 1.5))
        _kill(self.worker)
        self.tally["in a step"] += any(job.stepping for job in jobs.unfinished(self.ctx.db))

    def _kill_writer(self) -> None:
        number = self.random.randrange(WRITERS)
        time.sleep(self.random.uniform(0, 0.05))
        _kill(self.writers[number])
        self.writers[number] = self._writer(number)
        self.tally["writers killed"] += 1

    def _hold_lock(self) -> None:
        with closing(connection.connect(self.home.db)) as db, db.transaction():
            self._allow(sum(self.quotas) + WRITERS)
            time.sleep(self.size.lock_seconds)

    def _fill_disk(self) -> None:
        wait_for(lambda: workers.state(self.ctx).get("pid") == self.worker.pid)
        victims = [*self.writers, self.worker]
        _limit_files(victims, 4096)
        self._allow(sum(self.quotas) + 2 * WRITERS)
        wait_for(lambda: self.tally["refused: no space"] >= 3 * WRITERS or self._quotas_met())
        _limit_files(victims, resource.RLIM_INFINITY)

    def _cross_autumn(self) -> None:
        """Months forward over the end of daylight saving, and back over it."""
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


def audit(campaign: Campaign) -> dict[str, int]:
    """How often each promise was broken."""
    db = campaign.ctx.db
    stored = dict(db.execute("SELECT id, content FROM memories").fetchall())
    # The model makes exactly one memory of each input, so a second means a second application.
    uses = db.column(
        """SELECT (SELECT count(*) FROM derivations WHERE source_id = m.id) FROM memories m
           WHERE layer = 1 OR digested_by = 'model'"""
    )
    facts = Counter(db.column("SELECT content FROM memories WHERE layer = 2"))
    ledger = jobs.recent(db, 10**6)
    inputs_done = sum(
        job.result.get(name, 0) for job in ledger for name in ("compressed", "cascaded")
    )
    digested = db.value("SELECT count(*) FROM memories WHERE digested_at IS NOT NULL")
    return {
        "acknowledged memories lost": sum(
            stored.get(key) != text for key, text in campaign.acknowledged.items()
        ),
        "adds refused, but for lack of space": campaign.tally["refused: other"],
        "inputs applied twice": max(
            sum(n > 1 for n in uses), sum(n > 1 for n in facts.values()), inputs_done - digested
        ),
        "inputs never applied": uses.count(0),
        "bad replies stored": sum(actors.INVENTED in text for text in stored.values()),
        "jobs stuck": len(jobs.unfinished(db)),
        "jobs failed, but for eight deaths in a row": sum(
            "died" not in job.error for job in ledger if job.error
        ),
        "stray processes": len(set(campaign.home.processes()) - campaign.ours),
        "integrity faults": len(
            [
                *(line for line in db.column("PRAGMA integrity_check") if line != "ok"),
                *db.column("PRAGMA foreign_key_check"),
                *indexing.problems(db),
                *(["counts"] if sum(counts.current(db, None).values()) != len(stored) else []),
            ]
        ),
    }


def describe(campaign: Campaign) -> dict[str, object]:
    calls, tally = campaign.model.calls, campaign.tally
    statuses = Counter(job.status for job in jobs.recent(campaign.ctx.db, 10**6))
    return {
        "adds acknowledged": len(campaign.acknowledged),
        "adds refused for lack of space": tally["refused: no space"],
        "worker kills (inside a step)": f"{campaign.size.kills} ({tally['in a step']})",
        "writer kills": tally["writers killed"],
        "model calls (misbehaving)": f"{calls.total()} ({calls.total() - calls['honest']})",
        "jobs done (failed)": f"{statuses['done']} ({statuses['failed']})",
        "memories in L1 to L4": list(counts.current(campaign.ctx.db, None).values()),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--short", action="store_true", help="The form that the tests run.")
    arguments = parser.parse_args()
    model = actors.FickleModel(arguments.seed)
    with scratch_home() as home, closing(ModelServer(model)) as server:
        home.use_model(server)
        os.environ |= home.env | {"TZ": ZONE, "NESTED_MEMORY_DAILY_TOKENS": str(10**9)}
        time.tzset()
        with opened(load_settings()) as ctx:
            campaign = Campaign(
                home, ctx, model, SHORT if arguments.short else FULL, arguments.seed
            )
            campaign.run()
            campaign.settle()
            broken = audit(campaign)
            print_table(("What happened", "Count"), describe(campaign).items())
            print_table(("Must be 0", "Count"), broken.items())
    sys.exit(1 if any(broken.values()) else 0)


if __name__ == "__main__":
    main()
