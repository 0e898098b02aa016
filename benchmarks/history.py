"""What a large repository costs: reading its history, checking anchors, and a hook's look-up.

python -m benchmarks.history [--commits 100000] [--files 50000] [--memories 100000]
"""

import argparse
import os
import random
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import chdir, suppress
from pathlib import Path

from benchmarks.support import import_lines, interleaved, peak_megabytes, print_table, write_lines
from nested_memory import anchors
from nested_memory.config import load_settings
from nested_memory.database import opened
from nested_memory.memories import visibility
from nested_memory.store import anchors as anchor_store
from scripts.harness.home import Home, scratch_home
from scripts.harness.repository import GIT, Repository

START = 1_600_000_000
FUNCTIONS = 20
"""In each file, which makes it about 1 KB."""


def path(number: int) -> str:
    return f"src/part{number % 50}/unit{number // 50 % 40}/module{number}.py"


def code(number: int, version: int) -> str:
    """Return a file whose last function is renamed in each version."""
    names = [f"handle_{number}_{n}" for n in range(FUNCTIONS - 1)] + [f"step_{number}_{version}"]
    return "".join(f"def {name}(value):\n    return value + 1\n\n" for name in names)


def fast_import(commits: int, files: int) -> Iterator[str]:
    """Yield a history in which the first commit adds every file, and each other changes one."""
    choose = random.Random(0)
    for version in range(commits):
        changed = [choose.randrange(files)] if version else range(files)
        message = (
            f"Bound the retries of step_{changed[0]}_{version}\n\nThe gateway closes idle "
            f"connections after {version} seconds, so a longer wait only burns a dead socket.\n"
        )
        yield f"commit refs/heads/main\ncommitter A <a@example.com> {START + version * 600} +0000\n"
        yield f"data {len(message)}\n{message}"
        for number in changed:
            text = code(number, version)
            yield f"M 100644 inline {path(number)}\ndata {len(text)}\n{text}\n"


def measured(home: Home, *arguments: str) -> tuple[float, float, float]:
    """Run `nmem`, and return its seconds, its peak MB, and the peak MB of it and git together."""
    start = time.perf_counter()
    child = home.start(*arguments, stdout=subprocess.DEVNULL)
    own = together = 0.0
    while child.poll() is None:
        with suppress(OSError):
            lists = Path(f"/proc/{child.pid}/task").glob("*/children")
            children = [int(pid) for each in lists for pid in each.read_text().split()]
            # Until it has become git, a child shows its parent's memory as its own.
            gits = [pid for pid in children if Path(f"/proc/{pid}/comm").read_text() == "git\n"]
            own = max(own, peak_megabytes(child.pid))
            together = max(together, resident(child.pid) + sum(map(resident, gits)))
        time.sleep(0.05)
    if child.returncode:
        sys.exit(f"`nmem {' '.join(arguments)}` failed with status {child.returncode}.")
    return time.perf_counter() - start, own, together


def resident(pid: int) -> float:
    return (
        int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGESIZE") / 2**20
    )


def look_up_times(home: Home) -> list[list[float]]:
    """Time a hook's reads for the file that every memory is tied to, beside Python's start."""
    with chdir(home.work), opened(load_settings()) as ctx:

        def look_up(_: int) -> None:
            tied = anchor_store.links_to(ctx.db, ctx.scope(), path(0), limit=10)
            shown = visibility.as_seen(ctx, [tie.memory for tie in tied.links])
            assert shown and not anchors.is_due(ctx)

        def start_python(_: int) -> None:
            subprocess.run([sys.executable, "-c", "import sqlite3, json"], check=True)

        return interleaved(range(30), look_up, start_python)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--commits", type=int, default=100_000)
    parser.add_argument("--files", type=int, default=50_000)
    parser.add_argument("--memories", type=int, default=100_000)
    options = parser.parse_args()
    with scratch_home() as home:
        (home.bin / "git").symlink_to(GIT)
        repository = Repository(home.work)
        importer = [GIT, "-C", home.work, "fast-import", "--quiet"]
        with subprocess.Popen(importer, stdin=subprocess.PIPE, text=True) as git:
            git.stdin.writelines(fast_import(options.commits, options.files))
        start = time.perf_counter()
        repository.git("log", "--name-status", "--max-count=10000")
        log_seconds = time.perf_counter() - start

        def row(name: str, *arguments: str) -> tuple[str, ...]:
            seconds, own, together = measured(home, *arguments)
            ratio = f"{seconds / log_seconds:.1f}×"
            return name, f"{seconds:.1f} s", ratio, f"{own:.0f} MB", f"{together:.0f} MB"

        repository.git("branch", "tip")
        repository.git("update-ref", "HEAD", "HEAD~1")
        rows = [row("`nmem import --git`", "import", "--git")]
        repository.git("update-ref", "HEAD", "tip")
        rows.append(row("The worker, after one more commit", "worker", "--once"))
        notes = ({"content": f"Note {n} is about {path(0)}"} for n in range(options.memories))
        import_lines(home, write_lines(home.path / "notes.jsonl", notes), home.db)
        rows.append(row(f"The worker, after {options.memories:,} notes", "worker", "--once"))
        print_table(("Work", "Time", "× `git log`", "Peak of nmem", "Peak with git"), rows)
        ours, python = map(statistics.median, look_up_times(home))
        look_up = ("A hook's look-up", f"{ours:.1f} ms", f"{ours / python:.2f}×")
        print_table(("Read", "Median", "× Python's start"), [look_up])


if __name__ == "__main__":
    main()
