"""Time the hooks in a large database, through the MCP server and as `nmem-hook`.

python -m benchmarks.hooks [--memories 100000]
"""

import argparse
import json
import shutil
import statistics
import subprocess
import sys
from contextlib import closing
from functools import partial

from benchmarks import conversations, support, workload
from nested_memory import NestedMemory
from nested_memory.capture import lessons
from nested_memory.context import enter_project
from nested_memory.hosts.entries import HOOK_TOOL
from nested_memory.hosts.transcripts import Command
from nested_memory.mcp import server as mcp_server
from nested_memory.store import connection
from scripts.harness import REPO

ROUNDS = 20

BASELINE = [sys.executable, "-c", "import sqlite3, json"]
HOOK = [sys.executable, "-c", "from nested_memory.hooks import main; main()"]  # as `nmem-hook` is
NOT_FOUND = "bash: pytest: command not found"


def cases(folder):
    """Return each row's name, with the payloads of its rounds."""
    writer = workload.Writer(1)
    asked = list(workload.SHOP["prompts"])
    bash = {"tool_name": "Bash", "tool_input": {"command": "pytest -q 2>&1 | tail"}}
    fields = {
        "SessionStart": lambda: {"source": "startup"},
        "SubagentStart": lambda: {"agent_id": "a1"},
        "UserPromptSubmit": lambda: {"prompt": writer.chance.choice(asked)},
        "UserPromptSubmit, 60 words": lambda: {"prompt": writer.text(60)},
        "PreToolUse": lambda: bash,
        "PostToolUse, Read": lambda: {
            "tool_name": "Read",
            "tool_input": {"file_path": str(folder / writer.files(1)[0])},
        },
        "PostToolUse, Bash": lambda: bash | {"tool_response": {"stdout": "12 passed in 1s"}},
        "PostToolUseFailure": lambda: bash | {"error": f"Exit code 127\n{NOT_FOUND}"},
        "Stop": lambda: {"transcript_path": str(folder / "none.jsonl")},
    }
    for name, more in fields.items():
        common = {"hook_event_name": name.partition(",")[0], "cwd": str(folder)}
        yield name, [common | {"session_id": f"{name} {n}"} | more() for n in range(ROUNDS + 1)]


def latencies(home):
    """Yield the rows. Each hook takes turns with the baseline, so that load hits both alike."""

    def run(program, payload):
        # With a timeout, `subprocess` polls for the exit, and its sleeps would be measured.
        options = {"env": home.env, "cwd": home.work, "stdout": subprocess.PIPE}
        return subprocess.run(program, input=json.dumps(payload).encode(), **options).stdout

    def measure(answer, payloads):
        answers = []
        answer(payloads[0])
        sides = (lambda payload: answers.append(answer(payload))), partial(run, BASELINE)
        ours, baseline = map(statistics.median, support.interleaved(payloads[1:], *sides))
        answered = sum("additionalContext" in str(each) for each in answers)
        return f"{ours:.1f}", f"{ours / baseline:.2f}", answered

    with support.StdioServer(home, "serve") as server:

        def call(payload):
            return server.call(HOOK_TOOL, **payload | {"session_id": f"+{payload['session_id']}"})

        for name, payloads in cases(home.work):
            served = payloads[0]["hook_event_name"] in mcp_server.EVENTS
            inside = measure(call, payloads)[:2] if served else ("", "")
            yield name, *inside, *measure(partial(run, HOOK), payloads)
    stop = {"hook_event_name": "Stop", "transcript_path": str(home.path / "none.jsonl")}
    stops = [stop | {"cwd": str(home.work)}] * (ROUNDS // 4)
    with closing(connection.connect(home.db)) as db, db.transaction():
        yield "Stop, database locked", "", "", *measure(partial(run, HOOK), stops)


def teach(ctx, folder):
    """Give the failure's hook a lesson to tell."""
    for source in ("one", "two"):
        ran = [("pytest", NOT_FOUND, True), ("uv run pytest", "ok", False)]
        work = [Command(*e, str(folder), None, source, f"{source}{e}".encode()) for e in ran]
        with ctx.db.transaction():
            lessons.learn(ctx, work)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--memories", type=int, default=100_000)
    size = parser.parse_args().memories
    with conversations.stage(shutil.which("git")) as stage:
        home = stage.home
        stage.git("init", "--quiet", "--initial-branch=main")
        ctx = enter_project(stage.ctx, stage.clone)
        workload.fill(ctx, size)
        workload.fill_log(ctx)
        teach(ctx, stage.clone)
        with NestedMemory(project=ctx.project) as memory:
            for command in ("git commit", "git push", "gh pr create", "npm publish"):
                memory.add(f"Lint before {command}", before=command, unless_ran="ruff check")
        ctx.db.close()
        home.config.write_text('provider = "offline"')
        # An installed package has its bytecode cached, which a checkout may not allow.
        home.env |= {"PYTHONPATH": str(REPO), "PYTHONPYCACHEPREFIX": str(home.path / "bytecode")}
        header = "Hook", "Server, ms", "Ratio", "nmem-hook, ms", "Ratio", f"Answers of {ROUNDS}"
        support.print_table(header, latencies(home))


if __name__ == "__main__":
    main()
