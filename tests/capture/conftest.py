import pytest

from nested_memory import tasks
from nested_memory.store import jobs
from nested_memory.store import memories as memory_store
from scripts.harness.worker import drain


@pytest.fixture
def transcript(home):
    return home.path / ".claude" / "projects" / "shop" / "past.jsonl"


@pytest.fixture
def capture(ctx):
    """Run a capture job through the real queue, and return the job as it ended."""

    def run(path):
        job = tasks.enqueue(ctx, "capture", project="shop", args={"transcript": str(path)})
        drain(tasks.Runner(ctx))
        return jobs.get(ctx.db, job.id)

    return run


@pytest.fixture
def notes(ctx):
    return lambda: memory_store.select(ctx.db, "WHERE layer = 1 ORDER BY seq")
