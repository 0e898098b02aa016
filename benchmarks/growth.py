"""Each job at its usual size and at ten times that, as ratios of CPU time and of memory.

python -m benchmarks.growth DATA
"""

import argparse
import os
import random
import subprocess
import time
from collections.abc import Callable, Iterator, Sequence
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path

from benchmarks import datasets, haystack, support
from nested_memory import NestedMemory, tasks, validate, workers
from nested_memory.config import load_settings
from nested_memory.database import opened
from scripts.harness import transcripts
from scripts.harness.home import Home, scratch_home
from scripts.harness.samples import Corpus
from scripts.harness.worker import drain

Cost = tuple[float, float]
"""CPU seconds, and the peak of memory in MB if a process of its own did the job."""


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder with locomo/ and cmrc2018/")
    parser.add_argument("--size", type=int, default=200, help="the usual number of transcripts")
    options = parser.parse_args(arguments)
    corpora = list(datasets.locomo(options.data / "locomo"))
    chinese = datasets.cmrc(options.data / "cmrc2018" / "trial.json")
    header = ["Job", "First", "Second", "CPU", "Memory"]
    support.print_table(header, _rows(corpora, chinese, options.size))


def _rows(corpora: list[Corpus], chinese: Corpus, size: int) -> Iterator[list[str]]:
    few, many = (_history(corpora, each) for each in (size, 10 * size))
    yield _row(f"`capture --all`, {size:,} and {10 * size:,} transcripts", few[0], many[0])
    yield _row("The journal's last week, after each", few[1], many[1])
    costs = _least(*(partial(_distilling, corpora, each) for each in (10 * size, 100 * size)))
    yield _row(f"Distilling a note, at {10 * size:,} and {100 * size:,} memories", *costs)
    prose = " ".join(haystack.new_notes(corpora, 2_000))
    chance, limit = random.Random(1), validate.MAX_CONTENT
    runs = {
        "hex digits": "".join(chance.choices("0123456789abcdef", k=limit)),
        "unbroken Chinese": "".join(c for m in chinese.memories for c in m["content"] if c in _HAN),
        "random Chinese": "".join(chance.choices(sorted(_HAN)[:2_048], k=limit)),
    }
    for length in (limit // 10, limit):
        for name, whole in runs.items():
            run = whole[:length]
            job = f"A note of {length:,} characters, of prose and of {name}"
            yield _row(job, *_least(partial(_noting, prose[:length]), partial(_noting, run)))


_HAN = frozenset(map(chr, range(0x4E00, 0xA000)))


def _least(*jobs: Callable[[], Cost]) -> list[Cost]:
    """Run the jobs in turn three times, since a shared machine's speed drifts. Keep the best."""
    rounds = [[job() for job in jobs] for _ in range(3)]
    return [min(costs) for costs in zip(*rounds, strict=True)]


def _row(job: str, first: Cost, second: Cost) -> list[str]:
    ratios = (f"{b / a:.1f}×" if a else "" for a, b in zip(first, second, strict=True))
    return [job, f"{first[0]:.3f} s", f"{second[0]:.3f} s", *ratios]


def _history(corpora: list[Corpus], count: int) -> tuple[Cost, Cost]:
    """Return the cost of capturing four conversations a day, and of then listing a week."""
    texts = (each["content"] for each in haystack.memories(corpora, 10 * count))
    with scratch_home() as home:
        for number in range(count):
            began = datetime.now(UTC) - timedelta(hours=6 * (count - number))
            records = [
                say(next(texts), sessionId=f"s{number}", cwd=str(home.work))
                | {"timestamp": (began + timedelta(minutes=turn)).isoformat()}
                for turn, say in enumerate((transcripts.prompt, transcripts.reply) * 5)
            ]
            transcripts.append(home.path / f".claude/projects/work/s{number}.jsonl", *records)
        steps = _run(home, "capture", "--all"), _run(home, "worker", "--once")
        with NestedMemory() as memory:
            week = _cpu(lambda: [memory.journal(since="7 days ago") for _ in range(20)])
        return (sum(each[0] for each in steps), max(each[1] for each in steps)), week


def _distilling(corpora: list[Corpus], size: int, notes: int = 200) -> Cost:
    with scratch_home() as home:
        rows = (each | {"layer": 2} for each in haystack.memories(corpora, size))
        support.import_lines(home, support.write_lines(home.work / "all.jsonl", rows), home.db)
        return _cpu(partial(_distill, haystack.new_notes(corpora, notes)))[0] / notes, 0


def _noting(text: str) -> Cost:
    with scratch_home():
        _distill(["We decided to load everything first."])
        return _cpu(partial(_distill, [text]))


def _distill(notes: list[str]) -> None:
    with NestedMemory() as memory, opened(load_settings()) as ctx:
        for each in notes:
            memory.add(each, importance=0.9)
        memory.compress()
        workers.logs.configure(ctx.settings.log)
        drain(tasks.Runner(ctx, load_settings))


def _cpu(job: Callable[[], object]) -> Cost:
    start = time.process_time()
    job()
    return time.process_time() - start, 0


def _run(home: Home, *words: str) -> Cost:
    child = home.start(*words, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(child.pid, 0)
    if status:
        raise RuntimeError(f"nmem {' '.join(words)} failed.")
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


if __name__ == "__main__":
    main()
