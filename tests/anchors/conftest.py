from datetime import UTC, datetime, timedelta

import pytest

from nested_memory import tasks
from scripts.harness.repository import GIT, Repository
from scripts.harness.worker import drain


@pytest.fixture
def repo(home):
    """Make the working folder a repository, and put git on the scratch PATH."""
    (home.bin / "git").symlink_to(GIT)
    return Repository(home.work)


@pytest.fixture
def work(memory):
    """Do what `nmem worker --once` does in the working folder."""

    def run():
        with memory.context() as ctx:
            tasks.enqueue_git(ctx)
            drain(tasks.Runner(ctx))

    return run


@pytest.fixture
def days_ago():
    return lambda days: datetime.now(UTC) - timedelta(days=days)
