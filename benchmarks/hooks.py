"""Time the hooks, and measure capture's memory and how its time grows with its input.

python -m benchmarks.hooks
"""

import io
import json
import random
import statistics
import subprocess
import sys
import time
import timeit
import tomllib
from collections.abc import Callable, Iterator
from contextlib import closing
from functools import partial
from itertools import count, product
from pathlib import Path

from benchmarks import support
from nested_memory.capture import claude_code, openclaw
from nested_memory.model import Json
from nested_memory.store import connection
from tests.support import REPO, transcripts
from tests.support.home import Home
from tests.support.model_server import Answer, ModelServer, document

MEMORIES = 10_000
ROUNDS = 60
TRANSCRIPT_MEGABYTES = 200

BASELINE = [sys.executable, "-c", "import sqlite3, json"]
HOOK = [sys.executable, "-c", "from nested_memory.hooks import main; main()"]  # as `nmem-hook` is
SHOP = tomllib.loads((REPO / "benchmarks/data/software.toml").read_text("utf-8"))["shop"]
NOTES = list(SHOP["notes"].values())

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
    with support.scratch_home() as home:
        # An installed package has its bytecode cached, which a checkout may not allow.
        home.env |= {"PYTHONPATH": str(REPO), "PYTHONPYCACHEPREFIX": str(home.path / "bytecode")}
        support.print_table(("Hook", "ms", "Baseline, ms", "Ratio", "Answers"), _latencies(home))
        support.print_table(("Transcript", "Provider", "Turns", "s", "Peak MB"), _captures(home))
    support.print_table(("Prompt", "Claude Code", "OpenClaw"), _growth())


def _latencies(home: Home) -> Iterator[tuple[object, ...]]:
    support.import_lines(home, support.write_lines(home.path / "in.jsonl", _memories()), home.db)
    prompts = list(SHOP["prompts"])
    for config, event in product(("", 'provider = "auto"'), ("SessionStart", "UserPromptSubmit")):
        home.config.write_text(config)
        name = f"{event}, with a config.toml" if config else event
        payloads = [
            {"hook_event_name": event, "session_id": f"{name}{n}", "prompt": prompt}
            for n, prompt in enumerate(random.Random(1).choices(prompts, k=ROUNDS))
        ]
        yield _latency(home, name, payloads)
    stop = {"hook_event_name": "Stop", "transcript_path": str(home.path / "none.jsonl")}
    yield _latency(home, "Stop", [stop] * (ROUNDS // 3))
    with closing(connection.connect(home.db)) as db, db.transaction():
        yield _latency(home, "Stop, database locked", [stop] * (ROUNDS // 3))


def _latency(home: Home, name: str, payloads: list[Json]) -> tuple[object, ...]:
    answers = []

    def run(program: list[str], payload: Json) -> None:
        # With a timeout, `subprocess` polls for the exit, and its sleeps would be measured.
        stdin = json.dumps(payload).encode()
        options = {"env": home.env, "cwd": home.work, "stdout": subprocess.PIPE}
        answers.append(subprocess.run(program, input=stdin, check=True, **options).stdout)

    sides = partial(run, HOOK), partial(run, BASELINE)
    support.interleaved([payloads[0] | {"session_id": "warm-up"}], *sides)
    answers.clear()
    hook, baseline = map(statistics.median, support.interleaved(payloads, *sides))
    answered = sum(b"additionalContext" in answer for answer in answers)
    ratio = f"{hook / baseline:.2f}"
    return name, round(hook), round(baseline), ratio, f"{answered} of {len(payloads)}"


def _memories() -> Iterator[Json]:
    """All in one project and on its few subjects, so that every prompt has many matches."""
    chance = random.Random(0)
    for number in range(MEMORIES):
        yield {
            "content": f"{chance.choice(NOTES)} See ticket {number}.",
            "layer": chance.choices((1, 2, 3, 4), (700, 270, 28, 2))[0],
            "importance": round(chance.random(), 1),
            "tags": chance.sample(list(SHOP["notes"]), 2),
            "created_at": f"2026-{chance.randint(1, 9):02}-{chance.randint(1, 28):02}",
        }


def _captures(home: Home) -> Iterator[tuple[object, ...]]:
    with closing(ModelServer(_one_note)) as model:
        home.use_model(model)
        for megabytes, tool_bytes, provider in [
            (TRANSCRIPT_MEGABYTES // 4, 50_000, "offline"),
            (TRANSCRIPT_MEGABYTES, 50_000, "offline"),
            (TRANSCRIPT_MEGABYTES, 50_000, "anthropic"),
            (TRANSCRIPT_MEGABYTES, claude_code.MAX_LINE_BYTES - 1_000, "anthropic"),
        ]:
            path = _transcript(home.path / "long.jsonl", megabytes, tool_bytes)
            name = f"{megabytes} MB, tool results of {tool_bytes // 1_000:,} kB"
            yield name, provider, *_capture(home, path, provider)


def _capture(home: Home, path: Path, provider: str) -> tuple[int, str, int]:
    env = {"NESTED_MEMORY_PROVIDER": provider, "NESTED_MEMORY_DAILY_TOKENS": str(10**9)}
    env |= {"NESTED_MEMORY_DB": str(home.path / f"{time.time_ns()}.db")}
    env |= {"NESTED_MEMORY_L1_THRESHOLD": str(10**9)}  # Capture alone, with no distillation after.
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
        return sum(bool(turn) for turn, _ in claude_code.read(file)), f"{seconds:.1f}", round(peak)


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


def _one_note(request: Json) -> Answer:
    first, *rest = document(request)["inputs"]
    memory = {"text": first["text"], "sources": [first["id"]]}
    return Answer({"memories": [memory], "skipped": [each["id"] for each in rest]})


def _growth() -> Iterator[tuple[object, ...]]:
    """The time for a prompt of 1,000,000 characters over that for 250,000. Linear is 4."""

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
