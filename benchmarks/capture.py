"""Measure capture's memory, and how its time grows with its input.

python -m benchmarks.capture
"""

import io
import json
import subprocess
import sys
import time
import timeit
from collections.abc import Callable, Iterator
from functools import partial
from itertools import count
from pathlib import Path

from benchmarks import support
from benchmarks.workload import NOTES
from nested_memory.hosts import openclaw
from nested_memory.hosts.claude_code import transcripts as claude_code
from nested_memory.hosts.transcripts import MAX_LINE_BYTES
from scripts.harness import transcripts
from scripts.harness.home import Home, scratch_home

TRANSCRIPT_MEGABYTES = 200

# Each is repeated to make a prompt that might send a parser back over what it has read.
AWKWARD = {
    "prose": "We chose SQLite over Postgres. ",
    "tags that never close": "x <system-reminder>",
    "tags that close": "<nested-memory>x</nested-memory>",
    "lines like our own": "- [0a1b2c3d 2026-03-02 \n",
    "assignments": "token=password:",
    "OpenClaw's markers": "x⟦openclaw:ctx⟧ ",
    "one long word": "x",
}


def main() -> None:
    with scratch_home() as home:
        support.print_table(("Transcript", "Turns", "s", "Peak MB"), _captures(home))
    support.print_table(("Prompt", "Claude Code", "OpenClaw"), _growth())


def _captures(home: Home) -> Iterator[tuple[object, ...]]:
    for megabytes, tool_bytes in [
        (TRANSCRIPT_MEGABYTES // 4, 50_000),
        (TRANSCRIPT_MEGABYTES, 50_000),
        (TRANSCRIPT_MEGABYTES, MAX_LINE_BYTES - 1_000),
    ]:
        path = _transcript(home.path / "long.jsonl", megabytes, tool_bytes)
        yield f"{megabytes} MB, tool results of {tool_bytes // 1_000:,} kB", *_capture(home, path)


def _capture(home: Home, path: Path) -> tuple[int, str, int]:
    env = {"NESTED_MEMORY_DB": str(home.path / f"{time.time_ns()}.db")}
    env |= {"NESTED_MEMORY_L1_THRESHOLD": str(10**9)}  # No compress job follows.
    [job_id] = home.json("capture", path, env=env)["job_ids"]
    start, peak = time.perf_counter(), 0.0
    worker = home.start("worker", "--once", env=env, stderr=subprocess.DEVNULL)
    while worker.poll() is None:
        peak = max(peak, support.peak_megabytes(worker.pid))
        time.sleep(0.02)
    seconds = time.perf_counter() - start
    if (status := home.json("status", job_id, env=env)["status"]) != "done":
        sys.exit(f"The capture job is {status}.")
    with path.open("rb") as file:
        return (
            sum(bool(turn) for turn, _ in claude_code.read(file)),
            f"{seconds:.1f}",
            round(peak),
        )


def _transcript(path: Path, megabytes: int, tool_bytes: int) -> Path:
    path.write_bytes(b"")
    output = "✅😀" + "x" * tool_bytes  # One emoji makes Python spend four bytes on each character.
    for number in count():
        if path.stat().st_size >= megabytes * 10**6:
            break
        note = f"{NOTES[number % len(NOTES)]} See ticket {number}."
        work = transcripts.tool_call(), transcripts.tool_result(output)
        with path.open("a", encoding="utf-8") as file:
            for record in (transcripts.prompt(note), *work, transcripts.reply(f"Noted. {note}")):
                print(json.dumps(record, ensure_ascii=False), file=file)
    return path


def _growth() -> Iterator[tuple[object, ...]]:
    """Yield the time for a prompt of 1,000,000 characters over that for 250,000. Linear is 4."""

    def from_transcript(text: str) -> object:
        return list(claude_code.read(io.BytesIO(transcripts.lines(transcripts.prompt(text)))))

    def from_history(text: str) -> object:
        return list(openclaw.read("s", [{"role": "user", "content": text}]))

    for name, unit in AWKWARD.items():
        yield name, *(f"{_slowdown(read, unit):.1f}" for read in (from_transcript, from_history))


def _slowdown(read: Callable[[str], object], unit: str) -> float:
    texts = [unit * (size // len(unit)) for size in (250_000, 1_000_000)]
    # Processor time, since a short run may fit between two interruptions where a long one cannot.
    timers = [timeit.Timer(partial(read, text), timer=time.process_time) for text in texts]
    short, long = (min(timer.repeat(3, number=1)) for timer in timers)
    return long / short


if __name__ == "__main__":
    main()
