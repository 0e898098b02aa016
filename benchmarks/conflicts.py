"""Count the outdated facts that the model is shown: `python -m benchmarks.conflicts`.

The facts are generated from templates, so each has hundreds of neighbours that differ in a word or
two. A change is worded otherwise than its fact, and some notes hold two changes or other remarks.
"""

import argparse
import random
from collections import Counter
from dataclasses import replace
from itertools import product
from typing import NamedTuple

import structlog

from benchmarks.support import print_table
from nested_memory.config import load_settings
from nested_memory.context import Context
from nested_memory.database import opened
from nested_memory.distill import steps
from nested_memory.memories import writing
from nested_memory.model import Memory
from nested_memory.providers.base import Reply, Request
from nested_memory.store import jobs
from nested_memory.store import memories as memory_store
from nested_memory.store.jobs import Job
from scripts.harness.home import scratch_home

_AREAS = """billing checkout search invoice shipping catalog loyalty refund pricing inventory review
    coupon ledger fraud export avatar sitemap wishlist returns tax onboarding audit payroll chat
    booking warehouse newsletter analytics gift-card subscription"""
_PARTS = "API worker dashboard importer scheduler gateway"
_PLACES = "staging production Europe Asia preview"
_NUMBERS = "5 10 15 20 30 45 60 90 120 200 500"
_SETTINGS = (
    ("The {} times out after {} seconds.", "bumped the timeout of the {} to {}s", _NUMBERS),
    ("The {} runs with {} replicas.", "scaled the {} to {} replicas after the spike", _NUMBERS),
    ("Logs of the {} are kept for {} days.", "log retention for the {} is now {} days", _NUMBERS),
    ("The {} retries a failed call {} times.", "{}: {} retries from now on", _NUMBERS),
    ("The {} is limited to {} requests a second.", "new rate limit for the {}: {}/s", _NUMBERS),
    ("The {} is owned by {}.", "the {} has a new owner, {}", "Asha Bruno Chen Dara Emil"),
    ("The {} stores its data in {}.", "moved the {} data to {}", "Postgres MySQL SQLite DynamoDB"),
    ("The {} is deployed on {}.", "we deploy the {} on {} now", "Mondays Tuesdays Thursdays"),
    ("The {} reports errors to {}.", "errors from the {} go to {}", "Sentry Rollbar Datadog"),
    ("The {} is written in {}.", "the {} was rewritten in {}", "Go Rust Kotlin Python"),
    ("The {} caches results in {}.", "swapped the cache of the {} for {}", "Redis Valkey memory"),
    ("The {} reads jobs from {}.", "jobs for the {} come from {} now", "Kafka RabbitMQ SQS"),
)
_REMARKS = ("Spent the morning on the {}.", "Tests of the {} are green.", "Asked about the {}.")
_NOTES, _CHANGES = 50, 25


class Fact(NamedTuple):
    text: str
    change: str
    successor: str
    subject: str


def facts(size: int, chance: random.Random) -> list[Fact]:
    every = list(product(_AREAS.split(), _PARTS.split(), _PLACES.split(), _SETTINGS))
    made = []
    for area, part, place, (fact, change, values) in chance.sample(every, size):
        subject, (old, new) = f"{area} {part} in {place}", chance.sample(values.split(), 2)
        texts = fact.format(subject, old), change.format(subject, new), fact.format(subject, new)
        made.append(Fact(*texts, subject))
    return made


class _Model:
    """Writes the new fact for each change, replaces nothing, and notes what it was shown."""

    name, is_model = "scripted", True

    def __init__(self, changed: list[Fact]) -> None:
        self.changed = changed
        self.shown: list[set[str]] = []

    def check(self) -> None:
        pass

    def complete(self, request: Request) -> Reply:
        inputs = request.document["inputs"]
        self.shown.append({each["text"] for each in request.document["known"]})
        memories = [
            {"text": fact.successor, "sources": [each["id"]]}
            for each in inputs
            for fact in self.changed
            if fact.change in each["text"]
        ]
        return Reply({"memories": memories, "skipped": [each["id"] for each in inputs]})


def measure(ctx: Context, size: int, batches: int) -> Counter[str]:
    """Distill batches of notes, and count the outdated facts that were shown, and at what cost."""
    chance = random.Random(0)
    stored = facts(size, chance)
    drafts = [_draft(ctx, each.text, 2) for each in stored]
    ids = [each.id for each in writing.store(ctx.db, drafts)]
    memory_store.update(ctx.db, ids, digested_at=ctx.now())
    counts: Counter[str] = Counter()
    unchanged = chance.sample(stored, batches * _CHANGES)
    while unchanged:
        model = _Model([unchanged.pop() for _ in range(_CHANGES)])
        writing.store(ctx.db, [_draft(ctx, n, 1) for n in _notes(model.changed, stored, chance)])
        job = Job(kind="compress", project=ctx.project)
        jobs.insert(ctx.db, job)
        while steps.step(ctx, model, job, lambda _project, _layer: False):
            pass
        counts.update(
            changed=_CHANGES,
            at_first=sum(each.text in model.shown[0] for each in model.changed),
            at_all=sum(any(each.text in shown for shown in model.shown) for each in model.changed),
            requests=len(model.shown),
            known=sum(map(len, model.shown)),
        )
    return counts


def _notes(changed: list[Fact], stored: list[Fact], chance: random.Random) -> list[str]:
    def remark() -> str:
        return chance.choice(_REMARKS).format(chance.choice(stored).subject)

    changes = [each.change for each in changed]
    notes = [f"{changes.pop()}. Also, {changes.pop()}." for _ in range(4)]
    notes += [f"{remark()} Then {changes.pop()}." for _ in range(5)] + changes
    notes += [remark() for _ in range(_NOTES - len(notes))]
    return chance.sample(notes, len(notes))


def _draft(ctx: Context, text: str, layer: int) -> writing.Draft:
    memory = Memory(content=text, created_at=ctx.now(), layer=layer, project=ctx.project)
    return writing.clean(memory)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", type=int, nargs="+", default=[1_100, 10_000])
    parser.add_argument("--batches", type=int, default=6)
    arguments = parser.parse_args()
    rows = []
    for size in arguments.sizes:
        with scratch_home(), opened(load_settings()) as ctx, structlog.testing.capture_logs():
            settings = replace(ctx.settings, daily_tokens=10**9, l2_threshold=10**6)
            counts = measure(replace(ctx, settings=settings), size, arguments.batches)
        costs = (f"{counts[name] / arguments.batches:.1f}" for name in ("requests", "known"))
        rows.append((f"{size:,}", counts["changed"], counts["at_first"], counts["at_all"], *costs))
    header = ("Facts", "Outdated", "Shown at first", "Shown", "Requests", "Facts shown")
    print_table(header, rows)


if __name__ == "__main__":
    main()
