import os
import signal
import time
from contextlib import closing
from functools import partial
from unittest import mock

import pytest

import nested_memory
from nested_memory.config import load_settings
from nested_memory.database import opened
from nested_memory.memories import writing
from nested_memory.model import Memory
from scripts.harness import Clock
from scripts.harness.home import Home
from scripts.harness.model_server import ModelServer
from tests.driver import User

pytest_plugins = ["tests.support.jobs"]


def pytest_configure():
    """Under `&` or nohup these signals are ignored, and child processes would inherit that."""
    signal.signal(signal.SIGINT, signal.default_int_handler)
    if hasattr(signal, "SIGHUP"):
        signal.signal(signal.SIGHUP, signal.SIG_DFL)


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """No test sees the real home or environment, in this process or in those that it starts."""
    with closing(Home(tmp_path)) as scratch, mock.patch.dict(os.environ, scratch.env, clear=True):
        monkeypatch.chdir(scratch.work)
        if hasattr(time, "tzset"):
            time.tzset()
        else:
            skip = partial(pytest.skip, "This system cannot change a process's time zone.")
            monkeypatch.setattr(time, "tzset", skip, raising=False)
        yield scratch


@pytest.fixture
def user(home):
    """A person at a shell in the working folder. See tests/driver.py."""
    return User(home)


@pytest.fixture
def model(home):
    """A scripted model, whose key is saved."""
    with closing(ModelServer()) as server:
        home.use_model(server)
        yield server


@pytest.fixture
def model_in_shell(home):
    """A scripted model, whose key is in the shell and has not been saved."""
    with closing(ModelServer()) as server:
        home.export_key(server)
        yield server


@pytest.fixture
def clock():
    return Clock()


@pytest.fixture
def ctx(home, clock):
    with opened(load_settings(), now=clock) as context:
        yield context


@pytest.fixture
def remember(ctx, clock):
    """Store a memory, a second after the last one."""

    def add(content, *, replaces=(), **fields):
        clock.advance(seconds=1)
        memory = Memory(**{"content": content, "created_at": clock(), **fields})
        return writing.add(ctx, memory, replaces=replaces).memory

    return add


@pytest.fixture
def memory():
    """The public API."""
    with nested_memory.NestedMemory() as api:
        yield api


@pytest.fixture
def anyio_backend():
    return "asyncio"
