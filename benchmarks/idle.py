"""What an idle worker costs, and how soon it picks a job up. Linux only.

python -m benchmarks.idle [--seconds N]
"""

import argparse
import os
import random
import statistics
import time
from contextlib import closing
from datetime import datetime
from pathlib import Path

from benchmarks.support import peak_megabytes, print_table
from nested_memory import tasks
from nested_memory.config import load_settings
from nested_memory.context import Context
from nested_memory.database import opened
from nested_memory.store import jobs
from scripts.harness import wait_for
from scripts.harness.home import scratch_home
from scripts.harness.model_server import ModelServer

PICK_UPS = 30


def cpu_seconds(pid: int) -> float:
    """Of all threads, to the nanosecond. Clock ticks would be too coarse for so little work."""
    threads = Path(f"/proc/{pid}/task").glob("*/schedstat")
    return sum(int(each.read_text().split()[0]) for each in threads) / 1e9


def pick_up_seconds(ctx: Context) -> float:
    time.sleep(random.uniform(1, 1.5))  # Until the worker's polling has slowed down again.
    job = tasks.enqueue_compress(ctx, project="", layer=1)
    wait_for(lambda: jobs.get(ctx.db, job.id).finished)
    started = datetime.fromisoformat(jobs.events(ctx.db, job.id)[0]["timestamp"])
    return (started - job.created_at).total_seconds()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=int, default=120, help="How long to watch it idle.")
    seconds = parser.parse_args().seconds
    with scratch_home() as home, closing(ModelServer()) as model, opened(load_settings()) as ctx:
        home.use_model(model)
        pid = home.start("worker").pid
        pick_up_seconds(ctx)
        waits = [pick_up_seconds(ctx) * 1000 for _ in range(PICK_UPS)]
        before = cpu_seconds(pid)
        time.sleep(seconds)
        share = (cpu_seconds(pid) - before) / seconds
        idle_megabytes = peak_megabytes(pid)
        home.run("add", "We chose SQLite over Postgres")
        home.run("compress")
        rows = [
            ("Pick-up, median", f"{statistics.median(waits):.0f} ms"),
            (f"Pick-up, slowest of {PICK_UPS}", f"{max(waits):.0f} ms"),
            (f"CPU over {seconds} idle seconds", f"{share:.2%} of a core"),
            ("Peak memory before the first model call", f"{idle_megabytes:.0f} MB"),
            ("Peak memory after it", f"{peak_megabytes(pid):.0f} MB"),
            ("Load average meanwhile", f"{os.getloadavg()[0]:.1f}"),
        ]
        print_table(("Idle worker", "Measured"), rows)


if __name__ == "__main__":
    main()
