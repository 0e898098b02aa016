from datetime import timedelta

import pytest
from starlette.testclient import TestClient

from nested_memory.api import NestedMemory
from nested_memory.model import utc_now
from nested_memory.store import lineage
from nested_memory.web import app
from scripts.harness import Clock
from tests.web import sample
from tests.web.support import TOKEN, Reader


@pytest.fixture
def clock():
    """The web UI reads the real clock, so memories are dated from just before now."""
    return Clock(utc_now() - timedelta(minutes=30))


@pytest.fixture
def client(home):
    with NestedMemory(project="all") as memory:
        yield TestClient(app.build(memory, TOKEN), base_url="http://127.0.0.1:8000")


@pytest.fixture
def reader(client):
    return Reader(client)


@pytest.fixture
def shop(ctx):
    return sample.fill(ctx)


@pytest.fixture
def distill(ctx, remember):
    """Store a memory a layer above its sources."""

    def add(content, sources):
        memory = remember(content, layer=sources[0].layer + 1)
        lineage.link(ctx.db, memory.id, [source.id for source in sources])
        return memory

    return add
