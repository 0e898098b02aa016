"""How much slower each page is with 100,000 memories than with 1,000."""

import argparse
import random
import statistics
from collections.abc import Iterator
from datetime import timedelta
from functools import partial
from http.client import HTTPConnection
from urllib.parse import urlsplit

from benchmarks import support
from nested_memory.config import load_settings
from nested_memory.context import Context
from nested_memory.database import opened
from nested_memory.model import Json, iso, utc_now
from nested_memory.store import hookstate, review, told
from scripts.harness import samples
from scripts.harness.home import Home, scratch_home

_SOURCES = {2: 4, 3: 10, 4: 30}
"""How many memories of the layer below each memory is distilled from."""

_PAGES = {
    "Overview": "/?",
    "Overview, a year": "/?span=year&",
    "Newest memories": "/memories?",
    "Filtered by layer and tag": "/memories?layer=2&tags=topic-3&",
    "Search": "/memories?q=why+does+the+deploy+fail&",
    "Newest, with history": "/memories?history=1&",
    "Entities": "/entities?",
    "One entity": "/entity?name=thing-0&",
    "Lineage of an L4 memory": "/memory?id=4-0&",
    "Lineage of a note": "/memory?id=1-0&",
    "What forgetting would delete": "/forget?id=1-0&",
    "Briefing": "/briefing?",
    "Briefing, every note counted": "/briefing?count=all&",
    "Conversations": "/conversations?",
    "One conversation": "/conversation?",
    "Review": "/review?",
    "Jobs": "/jobs?",
    "Don't tell me this": "POST /steer?id=2-{n}&action=mute&",
    "Wrong": "POST /steer?id=2-1{n:02}&action=wrong&",
    "Undo": "POST /steer?id=2-1{n:02}&action=undo&",
    "Save an edit": "POST /edit?id=2-{n}&content=Corrected+text&",
    "Forget": "POST /forget?id=1-{n}&shown=1000&",
}


def _records(size: int) -> Iterator[Json]:
    """A year of notes in one project, all distilled up to L4. Each fact names two entities."""
    dice, now = random.Random(0), utc_now()
    texts = [each["content"] for each in samples.software("shop", "questions").memories]
    numbers = {2: size // 5, 3: size // 50, 4: max(1, size // 1_500)}
    numbers = {1: size - sum(numbers.values()), **numbers}
    for layer, number in numbers.items():
        for n in range(number):
            fan = _SOURCES.get(layer, 0)
            below = range(n * fan, min((n + 1) * fan, numbers.get(layer - 1, 0)))
            things = [f"thing-{int(size / 50 * dice.random() ** 3)}" for _ in range(2)]
            yield {
                "id": f"{layer}-{n}",
                "layer": layer,
                "content": f"{dice.choice(texts)} ({layer}.{n})",
                "created_at": iso(now - timedelta(365 * (1 - n / number))),
                "tags": [f"topic-{dice.randrange(20)}"],
                "entities": things if layer == 2 else [],
                "derived_from": [f"{layer - 1}-{each}" for each in below],
            }


def _fill_log(ctx: Context, size: int) -> None:
    """Log a month: a conversation for every 100 memories, each with a briefing and nine recalls."""
    dice, conversations = random.Random(0), size // 100
    with hookstate.opened(ctx.settings.db) as state, state.transaction():
        for n in range(conversations):
            at = utc_now() - timedelta(29 * (1 - n / conversations))
            for kind, lines in [("start", 40), *[("prompt", 2)] * 9]:
                ids = (f"2-{each}" for each in dice.sample(range(size // 5), lines))
                entries = [told.Entry(each, "an important fact", 150, True) for each in ids]
                event = told.Event(kind, f"talk-{n}", "", ctx.project, at)
                told.record(state, event, entries, "x" * 150 * lines)


def _fill_queue(ctx: Context) -> None:
    with ctx.db.transaction():
        for n in range(50, 50 + review.MAX_SUGGESTIONS):
            review.propose(ctx.db, "rule", f"1-{n}", utc_now(), text=f"Deploy with tool {n}")
            review.propose(ctx.db, "outdated", f"2-{n}", utc_now(), text="deploy.py is gone")
            review.propose(ctx.db, "conflict", f"2-{n}", utc_now(), other_id=f"2-{n + 100}")


def _serve(home: Home, size: int) -> str:
    db = home.path / f"{size}.db"
    support.import_lines(home, support.write_lines(db.with_suffix(".jsonl"), _records(size)), db)
    with opened(load_settings(db=db)) as ctx:
        _fill_log(ctx, size)
        _fill_queue(ctx)
    return home.start_ui("--no-open", "--db", db)[1]


def _fetch(link: str, page: str) -> None:
    address = urlsplit(link)
    connection = HTTPConnection(address.netloc)
    method, _, path = page.rpartition(" ")
    connection.request(method or "GET", path + address.query)
    response = connection.getresponse()
    response.read()
    connection.close()
    if response.status >= 400:
        raise SystemExit(f"{page} answered {response.status}.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=int, default=100_000)
    parser.add_argument("--repeats", type=int, default=20)
    options = parser.parse_args()
    with scratch_home() as home:
        sides = [partial(_fetch, _serve(home, size)) for size in (1_000, options.size)]
        table = []
        for name, page in _PAGES.items():
            cases = [page.format(n=n) for n in range(1 + options.repeats)]
            times = support.interleaved(cases, *sides)
            small, large = (statistics.median(each[1:]) for each in times)
            first = times[1][0]
            table.append([name, *(f"{n:.1f}" for n in (small, large, large / small, first))])
    header = ("Page", "1,000 (ms)", f"{options.size:,} (ms)", "Ratio", "First request (ms)")
    support.print_table(header, table)


if __name__ == "__main__":
    main()
