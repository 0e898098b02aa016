"""What a sync of ten changes costs in a small store and in a large one.

python -m benchmarks.sync [--size N] [--rounds N]
"""

import argparse
import random
import time
from collections.abc import Sequence
from statistics import median

import structlog

from benchmarks import support
from nested_memory.memories import writing
from nested_memory.model import Memory
from scripts.harness import Clock
from scripts.harness.home import Home, scratch_home
from scripts.harness.machines import Machine, bare
from scripts.harness.repository import GIT

_WORDS = [f"w{n}" for n in range(20_000)]


class Pair:
    """Two machines that have synced a store of some size."""

    def __init__(self, home: Home, size: int) -> None:
        remote, clock = bare(home.path / f"{size}.git"), Clock()
        self.sender = Machine(home.path / f"{size}a", remote, clock)
        # This clock stands still, so the scrub job that follows a sync is never due and timed.
        self.receiver = Machine(home.path / f"{size}b", remote, Clock())
        self._random = random.Random(size)
        done = {"digested_at": clock(), "digested_by": "model"}
        self._memories = [
            Memory(content=self._text(), created_at=clock(), layer=2, **done) for _ in range(size)
        ]
        writing.store(self.sender.db, [writing.clean(each) for each in self._memories])
        self._random.shuffle(self._memories)
        self.first = [_seconds(self.sender), _seconds(self.receiver)]
        for machine in (self.sender, self.receiver):
            machine.db.execute("PRAGMA synchronous = FULL")

    def ten_changes(self, *, forgetting: bool) -> list[float]:
        """Make ten changes, and return the seconds that each machine's sync takes."""
        for _ in range(4):
            self.sender.add(self._text())
        for _ in range(3):
            self.sender.update(self._memories.pop(), self._text())
        for _ in range(3 - forgetting):
            self.sender.update(self._memories.pop(), pinned=True)
        if forgetting:
            self.sender.forget(self._memories.pop())
        return [_seconds(self.sender), _seconds(self.receiver)]

    def _text(self) -> str:
        return " ".join(self._random.choices(_WORDS, k=20))


def _seconds(machine: Machine) -> float:
    start = time.perf_counter()
    machine.sync()
    return time.perf_counter() - start


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=int, default=100_000, help="of the large store")
    parser.add_argument("--rounds", type=int, default=9)
    options = parser.parse_args(arguments)
    structlog.configure(logger_factory=structlog.ReturnLoggerFactory())
    with scratch_home() as home:
        (home.bin / "git").symlink_to(GIT)
        pairs = [Pair(home, 1_000), Pair(home, options.size)]
        rows = _rows("The first sync", [[pair.first for pair in pairs]])
        for title, forgetting in (("10 changes", False), ("10 changes, one a forget", True)):
            rounds = range(1 if forgetting else options.rounds)  # A forget rewrites the remote.
            rows += _rows(
                title, [[pair.ten_changes(forgetting=forgetting) for pair in pairs] for _ in rounds]
            )
        support.print_table(["Seconds", "1,000", f"{options.size:,}", "Ratio"], rows)


def _rows(title: str, rounds: list[list[list[float]]]) -> list[tuple[object, ...]]:
    rows: list[tuple[object, ...]] = []
    for side, name in enumerate(("sending", "receiving")):
        small, large = (median(each[size][side] for each in rounds) for size in (0, 1))
        rows.append((f"{title}, {name}", small, large, f"{large / small:.2f}×"))
    return rows


if __name__ == "__main__":
    main()
