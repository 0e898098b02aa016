import shutil

import pytest
from nested_memory.tasks.jobs import enqueue_checkouts

from nested_memory import tasks
from nested_memory.config import load_settings
from nested_memory.database import open_context
from nested_memory.install import doctor
from scripts.harness.repository import Repository
from scripts.harness.worker import drain
from tests.driver import User

REASON = "End rows with CRLF\n\nThe importer rejects bare newlines."


@pytest.fixture(autouse=True)
def start(repo):
    repo.commit(REASON, {"a.py": "1"})


@pytest.fixture
def worker():
    """Run a worker that was started elsewhere, and so has no checkout of its own."""

    def run():
        ctx = open_context(load_settings())
        enqueue_checkouts(ctx)
        drain(tasks.Runner(ctx))
        ctx.db.close()

    return run


def git_jobs(memory):
    return [job for job in memory.jobs()["jobs"] if job["kind"] == "git"]


def origins(memory):
    return [each["origin"] for each in memory.list()["results"]]


def test_a_hook_queues_one_job_for_each_move_of_head(home, repo, memory, worker):
    for _ in range(2):
        User(home, repo.path).start()
        worker()
    assert (origins(memory), len(git_jobs(memory))) == (["commit"], 1)
    repo.commit("Edit", {"a.py": "2"})
    User(home, repo.path).start()
    assert len(git_jobs(memory)) == 2


def test_a_hook_outside_git_creates_nothing(home, tmp_path):
    User(home, tmp_path).start()
    assert not home.db.exists()


@pytest.mark.parametrize(
    "ask", [lambda memory: memory.add("Note"), lambda memory: memory.compress()]
)
def test_adding_or_compressing_tells_the_worker_of_the_checkout(memory, worker, ask):
    ask(memory)
    worker()
    assert "commit" in origins(memory)


def test_a_worker_run_in_a_repository_reads_it(home, memory):
    home.run("worker", "--once")
    assert origins(memory) == ["commit"]


def test_the_worker_follows_a_checkout_that_it_knows(repo, memory, worker):
    added = memory.add("a.py is generated")
    worker()
    repo.commit("Delete", {"a.py": None})
    worker()
    assert "outdated" in memory.get(added["id"])


def test_another_repository_in_the_same_folder_is_not_read(repo, memory, worker):
    repo.git("remote", "add", "origin", "https://example.com/acme/shop")
    memory.import_git()
    shutil.rmtree(repo.path / ".git")
    other = Repository(repo.path)
    other.git("remote", "add", "origin", "https://example.com/acme/blog")
    other.commit("Use Hugo because it builds in a second")
    worker()
    assert origins(memory.in_project("example.com/acme/shop")) == ["commit"]


@pytest.mark.parametrize(("name", "value"), [("GIT_HISTORY", "0"), ("CAPTURE_EXCLUDE", "work")])
def test_history_can_be_turned_off_while_anchors_stay(memory, worker, monkeypatch, name, value):
    monkeypatch.setenv(f"NESTED_MEMORY_{name}", value)
    added = memory.add("a.py is generated")
    worker()
    assert (origins(memory), memory.get(added["id"])["files"]) == (["user"], ["a.py"])


def test_without_git_the_job_says_why_once_and_catches_up_later(home, memory, worker, work):
    (home.bin / "git").rename(home.bin / "away")
    memory.add("Note")
    worker()
    worker()
    [job] = git_jobs(memory)
    assert "git is not installed" in job["hint"]
    assert memory.stats()["warnings"] == []
    with memory.context() as ctx:
        assert "git is not installed" in doctor._check_repository(ctx).detail
    (home.bin / "away").rename(home.bin / "git")
    work()
    assert "commit" in origins(memory)
