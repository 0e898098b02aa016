"""Speed and size, each as a ratio within this run.

python -m benchmarks.speed DATA [--size N] [--questions N] [--tenfold]
"""

import argparse
import json
import sqlite3
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import closing
from pathlib import Path
from statistics import mean, median
from typing import NamedTuple
from unittest import mock

from benchmarks import datasets, haystack, support
from benchmarks.support import PlainFts, StdioServer, interleaved, p95
from nested_memory import NestedMemory
from nested_memory.search import indexing, ranking, scoring
from nested_memory.store.connection import connect
from scripts.harness.home import Home, scratch_home
from scripts.harness.samples import Corpus, Question

Row = tuple[str, str, str]

_BARE_SERVER = "from mcp.server import MCPServer; MCPServer('bare').run()"
_CALLS = 150
_STARTS = 7
_EXHAUSTIVE = 500


class Filled(NamedTuple):
    size: int
    db: Path
    lines: Path
    seconds: float
    megabytes: float


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder with locomo/")
    parser.add_argument("--size", type=int, default=100_000, help="of the main database")
    parser.add_argument("--questions", type=int, default=190, help="how many to ask")
    parser.add_argument("--tenfold", action="store_true", help="also search ten times as many")
    options = parser.parse_args(arguments)
    conversations = list(datasets.locomo(options.data / "locomo"))
    questions = haystack.questions(conversations)
    questions = questions[:: max(len(questions) // options.questions, 1)][: options.questions]
    with scratch_home() as home:
        rows = _rows(home, conversations, questions, options.size, options.tenfold)
        support.print_table(["What", "Measured", "Ratio"], rows)


def _rows(
    home: Home, conversations: list[Corpus], questions: list[Question], size: int, tenfold: bool
) -> Iterator[Row]:
    small, large = _fill(home, conversations, size // 100), _fill(home, conversations, size)
    start = time.perf_counter()
    with large.lines.open(encoding="utf-8") as lines:
        plain = PlainFts((json.loads(line)["content"] for line in lines), home.path / "plain.db")
    seconds = time.perf_counter() - start
    yield (
        f"`nmem import` of {large.size:,}, against plain FTS5 inserts",
        f"{large.seconds:.1f} s and {large.megabytes:.0f} MB, against {seconds:.1f} s",
        f"{large.seconds / seconds:.0f}× the time",
    )
    yield from _search(home, large, plain, questions)
    yield _pruning(large, questions)
    if tenfold:
        yield _growth(home, large, _tenfold(large), questions)
    yield from _other_tools(home, small, large, conversations)
    yield from _start(home, large)


def _fill(home: Home, conversations: list[Corpus], size: int) -> Filled:
    db, memories = home.path / f"{size}.db", haystack.memories(conversations, size)
    records = ({"id": f"{at:016}", **memory} for at, memory in enumerate(memories))
    lines = support.write_lines(db.with_suffix(".jsonl"), records)
    start = time.perf_counter()
    megabytes = support.import_lines(home, lines, db)
    return Filled(size, db, lines, time.perf_counter() - start, megabytes)


def _tenfold(filled: Filled) -> Filled:
    """Copy each row ten times inside SQLite, which is far faster than importing."""
    path = filled.db.with_stem(f"{filled.size * 10}")
    with closing(sqlite3.connect(filled.db)) as original, closing(connect(path)) as db:
        original.backup(db)
        db.execute("PRAGMA cache_size = -500000")
        names = db.column("SELECT name FROM pragma_table_info('memories')")
        rest = ", ".join(name for name in names if name not in ("seq", "id"))
        with db.transaction():
            for offset in range(filled.size, filled.size * 10, filled.size):
                db.execute(
                    f"""INSERT INTO memories (seq, id, {rest})
                        SELECT seq + {offset}, format('%016d', seq + {offset}), {rest}
                        FROM memories WHERE seq <= {filled.size}"""
                )
                db.execute(
                    f"""INSERT INTO search_documents
                        SELECT seq + {offset}, thread, length, terms, asked
                        FROM search_documents WHERE seq <= {filled.size}"""
                )
            db.execute("UPDATE search_terms SET documents = documents * 10")
            indexing.purge(db)  # It writes the postings anew.
    return filled._replace(size=filled.size * 10, db=path)


def _serving(home: Home, filled: Filled) -> StdioServer:
    return StdioServer(home, "--db", filled.db, "serve")


def _search(home: Home, large: Filled, plain: PlainFts, questions: list[Question]) -> Iterator[Row]:
    with _serving(home, large) as server:
        ours, theirs = interleaved(
            questions,
            lambda question: server.call("memory_search", query=question.text),
            lambda question: plain.search(question.text),
        )
    for name, figure in (("median", median), ("p95", p95)):
        yield (
            f"`memory_search` at {large.size:,} against plain FTS5, {name}",
            f"{figure(ours):.1f} ms against {figure(theirs):.1f} ms",
            f"{figure(theirs) / figure(ours):.1f}× faster",
        )


def _pruning(large: Filled, questions: list[Question]) -> Row:
    def recall(memory: NestedMemory) -> float:
        found = (memory.search(question.text)["results"] for question in questions)
        return mean(
            question.recall([int(each["id"]) for each in results])
            for question, results in zip(questions, found, strict=True)
        )

    with NestedMemory(large.db) as memory:
        pruned = recall(memory)
        with (
            mock.patch.object(scoring, "BUDGET", 10**9),
            mock.patch.multiple(ranking, SEEDS=_EXHAUSTIVE, LEADS=_EXHAUSTIVE),
        ):
            unpruned = recall(memory)
    return (
        f"Recall@10 at {large.size:,}, against reading every posting",
        f"{pruned:.3f} against {unpruned:.3f}",
        f"{pruned - unpruned:+.3f}",
    )


def _growth(home: Home, large: Filled, huge: Filled, questions: list[Question]) -> Row:
    with _serving(home, huge) as more, _serving(home, large) as fewer:
        times = interleaved(
            questions,
            lambda question: more.call("memory_search", query=question.text),
            lambda question: fewer.call("memory_search", query=question.text),
        )
        megabytes = support.peak_megabytes(more.process.pid)
    what, measured, ratio = _ratio(
        f"`memory_search` at {huge.size:,} against {large.size:,}", times
    )
    return what, f"{measured}; p95 {p95(times[0]):.1f} ms; server {megabytes:.0f} MB", ratio


def _other_tools(
    home: Home, small: Filled, large: Filled, conversations: list[Corpus]
) -> Iterator[Row]:
    notes = haystack.new_notes(conversations, _CALLS)
    with _serving(home, large) as more, _serving(home, small) as fewer:
        for tool, cases in (
            ("memory_add", [{"content": note} for note in notes]),
            ("memory_stats", [{}] * _CALLS),
            ("memory_list", [{}] * _CALLS),
        ):
            times = interleaved(
                [(tool, arguments) for arguments in cases],
                lambda case: more.call(case[0], **case[1]),
                lambda case: fewer.call(case[0], **case[1]),
            )
            yield _ratio(f"`{tool}` at {large.size:,} against {small.size:,}", times)


def _start(home: Home, large: Filled) -> Iterator[Row]:
    times: list[list[float]] = [[], []]
    starters = (
        lambda: _serving(home, large),
        lambda: StdioServer(home, program=[sys.executable, "-c", _BARE_SERVER]),
    )
    for _ in range(_STARTS):
        for starter, taken in zip(starters, times, strict=True):
            start = time.perf_counter()
            with starter():
                taken.append((time.perf_counter() - start) * 1000)
    yield _ratio("Start to `initialize` reply, against a bare `MCPServer`", times)
    with _serving(home, large) as server:
        listed = server.request("tools/list")
    compact = json.dumps(listed, separators=(",", ":"), ensure_ascii=False)
    yield "`tools/list`", f"{len(compact):,} characters for {len(listed['tools'])} tools", ""


def _ratio(what: str, times: list[list[float]]) -> Row:
    first, second = map(median, times)
    return what, f"{first:.1f} ms against {second:.1f} ms", f"{first / second:.2f}× the time"


if __name__ == "__main__":
    main()
