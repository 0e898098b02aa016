"""What the tests and benchmarks share: a scratch home, a scripted model, a clock."""

import time
from datetime import UTC, datetime, timedelta
from pathlib import Path

REPO = Path(__file__).resolve().parents[2]


def wait_for(condition, timeout=90):
    """Poll until `condition()` gives something true, and return that."""
    deadline = time.monotonic() + timeout
    while not (result := condition()):
        if time.monotonic() > deadline:
            raise AssertionError(f"Still not true after {timeout} s: {condition}")
        time.sleep(0.05)
    return result


class Clock:
    """A clock that moves only when told."""

    def __init__(self, start=datetime(2026, 3, 2, 10, 15, tzinfo=UTC)):
        self.time = start

    def __call__(self):
        return self.time

    def advance(self, **span):
        self.time += timedelta(**span)
