"""A year of use, on a passed-in clock and with a scripted model.

    python -m benchmarks.year [light|heavy] [--days N]

The notes are generated, and the model knows their pattern: it skips chatter, confirms repeats and
retires changed decisions without fail. So the figures show the mechanism, not a real model.
"""

import argparse
import os
import random
import re
from collections.abc import Iterator
from contextlib import chdir, closing
from datetime import UTC, datetime, timedelta

from benchmarks.actors import OnClock
from benchmarks.support import print_table
from nested_memory import tasks, workers
from nested_memory.config import load_settings
from nested_memory.context import Context
from nested_memory.database import opened
from nested_memory.model import Json
from nested_memory.store import jobs
from nested_memory.store import memories as memory_store
from scripts.harness import Clock
from scripts.harness.home import scratch_home
from scripts.harness.model_server import Answer, ModelServer, document
from scripts.harness.worker import drain

WEEKS = {"light": [3] * 7, "heavy": [60] * 5 + [0] * 2}
"""Notes on each day, from Monday."""
START = datetime(2026, 1, 7, tzinfo=UTC)

_FACT = re.compile(r"The (\w+ of \S+) is \d+")
_SETTINGS = ("timeout", "quota", "port", "retention", "concurrency", "threshold")
_PARTS = ("billing", "search", "checkout", "mailer", "gateway", "ledger", "uploads", "reports")
_REASONS = ("the load test showed it", "support asked for it", "the old value woke the on-call")
_CHATTER = ("Ran the tests again and they pass.", "Had a look at the open pull requests.")


def notes(chance: random.Random) -> Iterator[str]:
    """30% chatter, 35% repeats and 10% changes of one of the last 200 decisions, 25% new ones."""
    decided: list[tuple[str, int]] = []
    while True:
        kind = chance.choices(("chatter", "repeat", "change", "new"), (30, 35, 10, 25))[0]
        if kind == "chatter":
            yield chance.choice(_CHATTER)
            continue
        if kind == "new" or not decided:
            subject = f"{chance.choice(_SETTINGS)} of {chance.choice(_PARTS)}{len(decided)}"
            decided.append((subject, chance.randrange(10, 9_000)))
            index = -1
        else:
            index = chance.randrange(max(0, len(decided) - 200), len(decided))
        if kind == "change":
            decided[index] = decided[index][0], chance.randrange(10, 9_000)
        yield "The {} is {}".format(*decided[index]) + f", because {chance.choice(_REASONS)}."


def distill(request: Json) -> Answer:
    asked = document(request)
    if asked["to_layer"] == 2:
        return Answer(_facts(asked["inputs"], asked["known"]))
    size = 10 if asked["to_layer"] == 3 else len(asked["inputs"])
    groups = [asked["inputs"][at : at + size] for at in range(0, len(asked["inputs"]), size)]
    revised = [each["id"] for each in asked["known"]] if asked["to_layer"] == 4 else []
    opening = "Measure before changing a limit" if asked["to_layer"] == 3 else "Works by evidence"
    made = [
        _memory(f"{opening}, as in: {group[0]['text']}", [each["id"] for each in group], revised)
        for group in groups
        if len(group) > 1
    ]
    alone = [group[0]["id"] for group in groups if len(group) == 1]
    return Answer({"memories": made, "confirmed": [], "skipped": alone})


def _facts(inputs: list[Json], known: list[Json]) -> Json:
    reply: Json = {"memories": [], "confirmed": [], "skipped": []}
    by_subject: dict[str, list[tuple[str, Json]]] = {}
    for each in inputs:
        if match := _FACT.match(each["text"]):
            by_subject.setdefault(match[1], []).append((match[0], each))
        else:
            reply["skipped"].append(each["id"])
    for subject, said in by_subject.items():
        claim, last = said[-1]
        sources = [each["id"] for their, each in said if their == claim]
        outdated = [each["id"] for their, each in said if their != claim]
        old = [each for each in known if each["text"].startswith(f"The {subject} is ")]
        if old and old[-1]["text"].startswith(f"{claim},") and not outdated:
            reply["confirmed"].append({"id": old[-1]["id"], "sources": sources})
        else:
            replaces = outdated + [each["id"] for each in old]
            reply["memories"].append(_memory(last["text"], sources, replaces))
    return reply


def _memory(text: str, sources: list[str], replaces: list[str]) -> Json:
    labels = {"tags": [], "cues": [], "entities": [], "importance": 0.6}
    return {"text": text, "sources": sources, "replaces": replaces, **labels}


def simulate(week: list[int], days: int) -> dict[str, str]:
    clock, source = Clock(START + timedelta(hours=9)), notes(random.Random(1))
    first_seen: dict[int, int] = {}
    lengths: list[int] = []
    with scratch_home() as home, chdir(home.work), closing(ModelServer(distill)) as model:
        home.use_model(model)
        os.environ |= home.env
        workers.logs.configure(home.log)
        with opened(load_settings(), now=clock) as ctx, OnClock(clock) as memory:
            runner, calls = tasks.Runner(ctx), 0
            for day in range(1, days + 1):
                runner.tick()  # The laptop wakes at 09:00.
                drain(runner)
                for _ in range(week[clock().weekday()]):
                    clock.advance(minutes=4)
                    lengths.append(len(note := next(source)))
                    if "job_id" in memory.add(note):
                        drain(runner)
                for layer, count in memory_store.count_current(ctx.db, None).items():
                    if count:
                        first_seen.setdefault(layer, day)
                calls += len(model.requests)
                model.requests.clear()
                clock.time = START + timedelta(days=day, hours=9)
            thousands = len(lengths) / 1000
            tokens = sum(
                jobs.tokens_spent(ctx.db, START.date() + timedelta(n)) for n in range(days)
            )
            briefing = len(memory.briefing())
            return {
                "Notes": f"{len(lengths):,}",
                **{f"First L{n}, on day": str(first_seen.get(n, "never")) for n in (2, 3, 4)},
                "Model calls per 1,000 notes": f"{calls / thousands:,.0f}",
                "Tokens per 1,000 notes": f"{tokens / thousands:,.0f}",
                "Briefing, characters": f"{briefing:,}",
                "Briefing against the notes": f"{briefing / sum(lengths):.2%}",
                **_sizes(ctx),
            }


def _sizes(ctx: Context) -> dict[str, str]:
    def rows(table: str, condition: str = "1") -> str:
        return f"{ctx.db.value(f'SELECT count(*) FROM {table} WHERE {condition}'):,}"

    database = ctx.db.value("PRAGMA page_count") * ctx.db.value("PRAGMA page_size")
    logs = sum(file.stat().st_size for file in ctx.settings.log.parent.iterdir())
    return {
        "Current L1, L2, L3, L4": " / ".join(
            f"{n:,}" for n in memory_store.count_current(ctx.db, None).values()
        ),
        "Database": f"{database / 1e6:.1f} MB",
        "Jobs run": f"{ctx.db.value('SELECT max(seq) FROM jobs'):,}",
        "Jobs in the ledger": rows("jobs"),
        "Of them, not done": rows("jobs", "status != 'done'"),
        "Job events": rows("job_events"),
        "Messages in the queue": rows("task"),
        "Logs": f"{logs / 1e6:.2f} MB",
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("user", nargs="?", choices=list(WEEKS), help="Only this one.")
    parser.add_argument("--days", type=int, default=365)
    arguments = parser.parse_args()
    users = [arguments.user] if arguments.user else list(WEEKS)
    years = [simulate(WEEKS[user], arguments.days) for user in users]
    print_table(("", *users), [(name, *(year[name] for year in years)) for name in years[0]])


if __name__ == "__main__":
    main()
