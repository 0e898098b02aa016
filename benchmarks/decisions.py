"""Past decisions: is the decision that a bug's fix depends on delivered whole?

python -m benchmarks.decisions SDE_BENCH_FOLDER BOLTONS_REPOSITORY
"""

import argparse
import json
import random
import re
import shutil
from datetime import UTC, datetime, timedelta
from pathlib import Path

from benchmarks import conversations
from benchmarks.support import print_table

BOLTONS = "979fa9b"
BUDGET = 4_000

_START = datetime(2026, 1, 5, 9, tzinfo=UTC)
_SPAN = timedelta(days=120)


def prepare(stage, boltons, tasks, decoys):
    stage.borrow_history(boltons, "https://github.com/mahmoud/boltons")
    stage.git("checkout", "--quiet", "-B", "master", BOLTONS)
    for task in tasks:
        _change(stage, task, f"\n\ndef {task['function']}():\n    raise NotImplementedError\n")
    _commit(stage, "Add modules", _START)
    for day, task in enumerate(tasks, 1):
        for hour, key in enumerate(("commit", "later_commit")):
            if key in task:
                _change(stage, task, f"# {key}\n")
                _commit(stage, task[key], _START + timedelta(days=day, hours=hour))
    for number, (at, chat) in enumerate(_spread(tasks, decoys)):
        stage.end(f"past-{number}", _transcript(stage, f"past-{number}", chat, at))
    stage.work(layers=[1])


def ask(stage, task):
    """Return all that is told in a conversation that opens with the task's bug report."""
    session, path = task["name"], str(stage.clone / task["module"])
    told = [
        stage.send(session, "SessionStart", source="startup"),
        stage.send(session, "UserPromptSubmit", prompt=task["bug_report"]),
        stage.send(session, "PostToolUse", tool_name="Read", tool_input={"file_path": path}),
    ]
    return "\n".join(each.text for each in told if each.text)


def is_delivered(task, told):
    flat = " ".join(told.split())
    return all(re.search(part, flat, re.IGNORECASE) for part in task["parts"])


def _spread(tasks, decoys):
    """Give each chat a seeded date. An amendment comes after what it amends."""
    draw = random.Random(1)
    dated = []
    for chats in [*([each] for each in decoys), *(each.get("conversations", ()) for each in tasks)]:
        dates = sorted(_START + _SPAN * draw.random() for _ in chats)
        dated += zip(dates, chats, strict=True)
    return sorted(dated, key=lambda each: each[0])


def _transcript(stage, session, chat, at):
    records = (
        {
            "type": turn["role"],
            "uuid": f"{session}-{n}",
            "sessionId": session,
            "cwd": str(stage.clone),
            "gitBranch": "master",
            "timestamp": (at + timedelta(minutes=n)).isoformat(),
            "message": {
                "id": f"{session}-{n}",
                "content": [{"type": "text", "text": turn["text"]}],
            },
        }
        for n, turn in enumerate(chat)
    )
    return "".join(json.dumps(record) + "\n" for record in records)


def _change(stage, task, text):
    path = stage.clone / task["module"]
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a", encoding="utf-8") as file:
        file.write(text)


def _commit(stage, message, at):
    stage.git("add", "--all")
    dates = {"GIT_AUTHOR_DATE": at.isoformat(), "GIT_COMMITTER_DATE": at.isoformat()}
    stage.git("commit", "--quiet", "--message", message, **dates)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("boltons", type=Path)
    parser.add_argument("--show", action="store_true", help="print what each task is told")
    given = parser.parse_args()
    every_task, decoys = (
        json.loads((given.data / f"{n}.json").read_bytes()) for n in ("tasks", "decoys")
    )
    git, boltons, rows = shutil.which("git"), given.boltons.resolve(), []
    for source in dict.fromkeys(task["source"] for task in every_task):
        tasks = [task for task in every_task if task["source"] == source]
        with conversations.stage(git) as stage:
            prepare(stage, boltons, tasks, decoys)
            told = [ask(stage, task) for task in tasks]
        for task, text in zip(tasks, told, strict=True) if given.show else ():
            print(f"## {task['name']}: delivered {is_delivered(task, text)}\n{text}\n")
        passed = sum(
            is_delivered(t, x) and len(x) <= BUDGET for t, x in zip(tasks, told, strict=True)
        )
        rows.append((source, f"{passed} of {len(tasks)}", f"{max(map(len, told)):,}"))
    print_table(("Source", f"Delivered within {BUDGET:,} characters", "Most characters"), rows)


if __name__ == "__main__":
    main()
