"""What the benchmarks share: the public import, a stdio client and tables."""

import json
import re
import sqlite3
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, Self

from nested_memory.model import Json
from scripts.harness.home import NMEM, Home


def write_lines(path: Path, records: Iterable[Json]) -> Path:
    with path.open("w", encoding="utf-8") as file:
        file.writelines(json.dumps(record, ensure_ascii=False) + "\n" for record in records)
    return path


def import_lines(home: Home, lines: Path, db: Path) -> float:
    """Run `nmem import --no-distill`, and return its peak memory in MB."""
    arguments = ("--db", db, "import", lines, "--no-distill")
    child = home.start(*arguments, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    peak = 0.0
    while child.poll() is None:
        peak = max(peak, peak_megabytes(child.pid))
        time.sleep(0.05)
    if child.returncode:
        sys.exit(f"`nmem import {lines}` failed with status {child.returncode}.")
    return peak


def peak_megabytes(pid: int) -> float:
    """The most memory that a live process has held. Only Linux tells; elsewhere 0."""
    try:
        peak = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())
    except OSError:
        return 0
    return int(peak[1]) / 1024 if peak else 0


class PlainFts:
    """The baseline: FTS5's own tokenizer, every word ORed, ranked by BM25."""

    def __init__(
        self, texts: Iterable[str], path: Path | str = ":memory:", tokenizer: str = "unicode61"
    ) -> None:
        self._db = sqlite3.connect(path)
        self._db.execute(f"CREATE VIRTUAL TABLE plain USING fts5(content, tokenize={tokenizer})")
        with self._db:
            self._db.executemany("INSERT INTO plain VALUES (?)", ((text,) for text in texts))

    def search(self, query: str, limit: int = 10) -> list[int]:
        """The positions of the best texts."""
        words = " OR ".join(f'"{word}"' for word in re.findall(r"\w+", query))
        sql = "SELECT rowid - 1 FROM plain WHERE plain MATCH ? ORDER BY bm25(plain) LIMIT ?"
        return [row[0] for row in self._db.execute(sql, (words, limit))]


class StdioServer:
    """An MCP server behind a client so thin that the time measured is the server's."""

    def __init__(self, home: Home, *arguments: object, program: Sequence[str] = NMEM) -> None:
        self.process = home.start(
            *arguments, program=program, stdin=subprocess.PIPE, stdout=subprocess.PIPE
        )
        client = {"name": "benchmark", "version": "0"}
        self.request("initialize", protocolVersion="2025-06-18", capabilities={}, clientInfo=client)
        self._send(method="notifications/initialized")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.process.communicate()

    def request(self, method: str, **params: object) -> Any:
        self._send(id=1, method=method, params=params)
        return json.loads(self.process.stdout.readline())["result"]

    def call(self, tool: str, **arguments: object) -> Any:
        result = self.request("tools/call", name=tool, arguments=arguments)
        if result.get("isError"):
            sys.exit(f"{tool} failed: {result['content']}")
        return json.loads(result["content"][0]["text"])

    def _send(self, **message: object) -> None:
        self.process.stdin.write(json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n")
        self.process.stdin.flush()


def interleaved(cases: Iterable[Any], *sides: Callable[[Any], object]) -> list[list[float]]:
    """Each side's milliseconds for each case. The sides take turns, so load hits them alike."""
    times: list[list[float]] = [[] for _ in sides]
    for case in cases:
        for side, taken in zip(sides, times, strict=True):
            start = time.perf_counter()
            side(case)
            taken.append((time.perf_counter() - start) * 1000)
    return times


def p95(values: Sequence[float]) -> float:
    return statistics.quantiles(values, n=20)[-1]


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """In Markdown, as docs/benchmarks.md holds it."""
    print(f"| {' | '.join(header)} |\n|{'---|' * len(header)}")
    for row in rows:
        cells = (f"{cell:.3f}" if isinstance(cell, float) else str(cell) for cell in row)
        print(f"| {' | '.join(cells)} |", flush=True)
    print()
