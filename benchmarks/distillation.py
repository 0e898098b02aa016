"""How well a provider distills notes into L2: `python -m benchmarks.distillation`.

This uses your own settings and credential, on a scratch database, and spends a few thousand tokens.
"""

import argparse
import re
import sys
import tempfile
import tomllib
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from pathlib import Path

import structlog

from benchmarks.support import print_table
from nested_memory import providers
from nested_memory.config import PROVIDERS, load_settings
from nested_memory.context import Context
from nested_memory.database import opened
from nested_memory.distill import steps
from nested_memory.errors import NestedMemoryError
from nested_memory.memories import writing
from nested_memory.model import Json, Memory
from nested_memory.providers import base
from nested_memory.store import browsing, jobs, lineage
from nested_memory.store import memories as memory_store
from nested_memory.store.jobs import Job
from nested_memory.text import terms

DATA = Path(__file__).with_name("data") / "distillation.toml"
START = datetime(2026, 3, 2, 9, tzinfo=UTC)


def evaluate(ctx: Context, provider: base.Provider, data: Json) -> dict[str, object]:
    with structlog.testing.capture_logs() as events:
        counts = sum(
            (_distill(ctx, provider, *each) for each in enumerate(data["sessions"])), Counter()
        )
    faults = sum((Counter(event.get("problems")) for event in events), Counter())
    notes = [note for session in data["sessions"] for note in session]
    facts = memory_store.newest(ctx.db, None, layer=2, limit=10_000)
    texts = [fact.content for fact in facts]
    kept = [any(_matches(each, *patterns) for each in texts) for patterns in data["facts"]]
    ever = browsing.newest_with_history(ctx.db, None, layer=2, tags=(), limit=10_000, offset=0)
    retired = [
        not any(
            _matches(each, change["old"]) and not _matches(each, change["new"]) for each in texts
        )
        for change in data["changes"]
        if any(
            _matches(each.content, change["old"]) and not _matches(each.content, change["new"])
            for each in ever
        )
    ]
    dropped = [not any(_matches(each, pattern) for each in texts) for pattern in data["chatter"]]
    calls, tokens = ctx.db.execute(
        "SELECT coalesce(sum(calls), 0), coalesce(sum(input_tokens + output_tokens), 0) FROM usage"
    ).fetchone()
    return {
        "Facts kept": _share(kept),
        "Stale facts retired": _share(retired),
        "Chatter dropped": _share(dropped),
        "Stored inventions": _share([_is_unsupported(ctx, fact) for fact in facts]),
        "L2 characters for each of L1": round(sum(map(len, texts)) / sum(map(len, notes)), 2),
        "Notes promoted after two failed replies": f"{counts['promoted']} of {len(notes)}",
        "Inputs faulted": ", ".join(f"{name} {n}" for name, n in faults.most_common()) or "none",
        "Calls": calls,
        "Tokens": tokens,
    }


def _distill(ctx: Context, provider: base.Provider, week: int, notes: list[str]) -> Counter[str]:
    for hour, note in enumerate(notes):
        at = START + timedelta(weeks=week, hours=hour)
        writing.add(ctx, Memory(content=note, created_at=at))
    job = Job(kind="compress", args={"layer": 1})
    jobs.insert(ctx.db, job)
    while steps.step(ctx, provider, jobs.get(ctx.db, job.id), lambda _project, _layer: False):
        pass
    return Counter(promoted=jobs.get(ctx.db, job.id).result.get("promoted", 0))


def _is_unsupported(ctx: Context, fact: Memory) -> bool:
    """Whether most of its words are not in its sources. The checks do not look at this."""
    said = " ".join(each.content for each in lineage.sources(ctx.db, fact.id))
    words = terms.key_terms(fact.content)
    return len(words - set(terms.terms(said))) > len(words) / 2


def _matches(content: str, *patterns: str) -> bool:
    return all(re.search(pattern, content, re.IGNORECASE) for pattern in patterns)


def _share(flags: Sequence[bool]) -> str:
    return f"{sum(flags)} of {len(flags)}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--provider", choices=PROVIDERS, help="default: the one in your settings")
    parser.add_argument("--data", type=Path, default=DATA, help="notes and expectations, as TOML")
    parser.add_argument("--show", action="store_true", help="print the resulting facts too")
    arguments = parser.parse_args()
    data = tomllib.loads(arguments.data.read_text("utf-8"))
    with tempfile.TemporaryDirectory() as folder:
        settings = load_settings(db=Path(folder, "evaluation.db"), provider=arguments.provider)
        provider = providers.choose(settings)
        with opened(settings) as ctx:
            scores = evaluate(replace(ctx, project=""), provider, data)
            print_table(("Measure", provider.name), scores.items())
            for fact in (
                memory_store.newest(ctx.db, None, layer=2, limit=10_000) if arguments.show else ()
            ):
                print("-", fact.content)


if __name__ == "__main__":
    try:
        main()
    except NestedMemoryError as error:
        sys.exit(str(error))
