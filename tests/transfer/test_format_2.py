"""A database of format 2 stays whole under every later release."""

import shutil

import pytest

from nested_memory import NestedMemory, tasks
from nested_memory.search import indexing
from nested_memory.store import copies, jobs
from scripts.harness import REPO
from scripts.harness.worker import drain

FIXTURE = REPO / "tests/fixtures/format-2.db"  # Written by the product at commit 96651d8.
PROJECT = "example.org/acme/kiosk"
FORMER_NAME = "example.org/acme/till"


@pytest.fixture
def memory(home):
    shutil.copyfile(FIXTURE, home.db)
    with NestedMemory(project=PROJECT) as opened:
        yield opened


def find(memory, query, **filters):
    return memory.get(memory.search(query, **filters)["results"][0]["id"])


def test_every_kind_of_memory_is_found_whole(memory):
    limit, exchange = find(memory, "limit", layer=2), find(memory, "round refunds", layer=1)

    assert memory.stats()["layers"] == {"1": 12, "2": 11, "3": 2, "4": 1}  # One is now history.
    assert [each["source"] for each in find(memory, "stripe", layer=2)["sources"]] == ["standup"]
    assert (limit["content"], limit["pinned"]) == ("The limit is 500 a minute.", True)
    assert [each["content"] for each in limit["history"]] == ["The limit is 100 a minute."]
    assert (exchange["origin"], exchange["files"]) == ("conversation", ["refunds.py"])
    assert find(memory, "nobody redeemed")["origin"] == "commit"
    assert find(memory, "thermal paper")["origin"] == find(memory, "tax")["origin"] == "file"
    assert find(memory, "pytest not found", layer=3)["origin"] == "commands"
    assert find(memory.in_project(FORMER_NAME), "fern")["muted"]
    with memory.context() as ctx:
        assert copies.is_sound(ctx.db) and not indexing.problems(ctx.db)


def test_what_the_user_settled_or_left_open_is_as_it_was(memory):
    told = memory.briefing()

    assert "always round refunds down" in told and "Indent with spaces" in told
    assert not any(each in told for each in ("Indent with tabs", "100 a minute", "fern"))
    assert "Indent with tabs" in memory.in_project("another").briefing()
    assert "Don't use floats for money." in [each["text"] for each in memory.review()["items"]]
    assert memory.sync_preview()["remote"].endswith("remote.git")
    memory.undo()
    assert "muted" not in find(memory, "fern")


def test_a_job_that_was_waiting_still_runs(memory):
    with memory.context() as ctx:
        [waiting] = [each for each in jobs.unfinished(ctx.db) if each.kind == "compress"]
        drain(tasks.Runner(ctx))

    assert memory.compress_status(waiting.id)["status"] == "done"
    assert find(memory, "receipts", layer=2)["sources"]


def test_its_tables_are_those_of_a_new_database(memory, elsewhere):
    """A change to the tables needs a numbered migration, or older files would miss it."""
    sql = (
        "SELECT sql FROM sqlite_master WHERE tbl_name NOT IN ('kv', 'schedule', 'task', 'counter')"
    )

    with memory.context() as ctx:
        assert set(ctx.db.column(sql)) >= set(elsewhere.db.column(sql))
