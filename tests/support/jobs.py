"""Fixtures for the tests of the queue and the worker."""

import threading
from dataclasses import replace

import pytest
import structlog

from nested_memory import tasks, workers
from nested_memory.config import load_settings
from nested_memory.model import utc_now
from scripts.harness.model_server import faithful


@pytest.fixture
def notes(remember):
    """Store so many different memories."""
    numbers = iter(range(1_000, 100_000))

    def add(count, **fields):
        return [
            remember(f"We decided that service s{n} listens on port {n}.", **fields)
            for _, n in zip(range(count), numbers, strict=False)
        ]

    return add


@pytest.fixture
def runner(ctx, home):
    """The worker's task bodies, on the real queue but in this thread and on the test's clock."""
    workers.logs.configure(home.log)
    yield tasks.Runner(ctx, load_settings)
    structlog.reset_defaults()


@pytest.fixture
def live(ctx):
    """A context on the real clock, to go with workers in other processes."""
    return replace(ctx, now=utc_now)


class Held:
    """A model call that does not return until told to."""

    def __init__(self):
        self.calls = 0
        self.go_on = threading.Event()

    def __call__(self, request):
        self.calls += 1
        self.go_on.wait(300)
        return faithful(request)


@pytest.fixture
def held():
    call = Held()
    yield call
    call.go_on.set()
