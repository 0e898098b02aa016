"""`nmem demo`: the real commands, on a scratch database and with no model."""

import os
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

import nested_memory
from nested_memory.cli import output
from nested_memory.config import ENV_PREFIX
from nested_memory.errors import NestedMemoryError

_STORY = {
    "Notes go into L1, as they would during a conversation.": [
        ["add", "We chose SQLite over Postgres because the app must work offline."],
        ["add", "Decided to limit the public API to 500 requests a minute."],
        ["add", "We chose SQLite over Postgres because the app must work offline."],
        ["add", "Never deploy on Friday.", "--importance", "0.9"],
        ["add", "Had a look at the test output."],
    ],
    "The command only enqueues a job. A worker, in a process of its own, distills.": [
        ["enqueue", "compress"],
        ["worker", "--once"],
    ],
    "L2 holds the decisions, each once. With a model, L3 and L4 follow.": [
        ["list", "--layer", "2"],
    ],
    "A plain question finds the answer.": [["search", "why did we choose sqlite?"]],
}


def run() -> None:
    with tempfile.TemporaryDirectory(prefix="nmem-demo-") as folder:
        environment = _scratch_environment(Path(folder))
        for caption, steps in _STORY.items():
            output.say(f"# {caption}")
            for arguments in steps:
                _run_nmem(arguments, environment)
            output.say()
    output.say("That was a scratch database, which is now gone. Yours is untouched.")


def _scratch_environment(folder: Path) -> dict[str, str]:
    settings = {
        "DB": folder / "demo.db",
        "CONFIG": folder / "config.toml",
        "LOG": folder / "worker.log",
        "PROJECT": "demo",
        "PROVIDER": "offline",
        "AUTOSTART": "0",
    }
    ours = (ENV_PREFIX, "ANTHROPIC_")
    inherited = {name: value for name, value in os.environ.items() if not name.startswith(ours)}
    return inherited | {ENV_PREFIX + name: str(value) for name, value in settings.items()}


def _run_nmem(arguments: list[str], environment: dict[str, str]) -> None:
    print(f"$ nmem {shlex.join(arguments)}", flush=True)
    done = subprocess.run(
        [sys.executable, "-m", "nested_memory", *arguments],
        cwd=Path(nested_memory.__file__).parents[1],
        env=environment,
        stdin=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        errors="replace",
    )
    if done.returncode:
        raise NestedMemoryError(f"The demo failed at `nmem {arguments[0]}`: {done.stderr.strip()}")
