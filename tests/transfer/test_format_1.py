"""A database of format 1 stays whole under every later release."""

import shutil

import pytest

from nested_memory import NestedMemory
from nested_memory.search import indexing
from nested_memory.store import copies, jobs
from scripts.harness import REPO

FIXTURE = REPO / "tests/fixtures/format-1.db"  # Written by the product at commit 538d463.
PROJECT = "example.org/acme/kiosk"


@pytest.fixture
def memory(home):
    shutil.copyfile(FIXTURE, home.db)
    with NestedMemory(project=PROJECT) as opened:
        yield opened


def find(memory, query, **filters):
    return memory.get(memory.search(query, **filters)["results"][0]["id"])


def test_every_kind_of_row_is_found_whole(memory):
    fact, limit = find(memory, "stripe", layer=2), find(memory, "limit")

    assert memory.stats()["layers"] == {"1": 4, "2": 3, "3": 1, "4": 1}
    assert [(each["tags"], each["source"]) for each in fact["sources"]] == [
        (["billing"], "standup")
    ]
    assert (limit["content"], limit["pinned"]) == ("The limit is 500 a minute.", True)
    assert [each["content"] for each in limit["history"]] == ["The limit is 100 a minute."]
    assert memory.entities()["entities"] == [{"name": "Stripe", "type": "tool", "mentions": 1}]
    assert find(memory, "订单", layer=1)["importance"] == 0.9
    assert find(memory, "paper")["created_at"] == "2020-01-02T03:04:05Z"
    assert "small reversible steps" in memory.in_project("another").briefing()
    with memory.context() as ctx:
        assert copies.is_sound(ctx.db) and not indexing.problems(ctx.db)


def test_a_job_that_was_waiting_still_runs(memory, home, model):
    with memory.context() as ctx:
        [waiting] = jobs.unfinished(ctx.db)

    home.run("worker", "--once")

    assert memory.compress_status(waiting.id)["status"] == "done"
    assert find(memory, "receipts", layer=2)["sources"]


def test_its_tables_are_those_of_a_new_database(memory, elsewhere):
    """A change to the tables needs a numbered migration, or older files would miss it."""
    sql = (
        "SELECT sql FROM sqlite_master WHERE tbl_name NOT IN ('kv', 'schedule', 'task', 'counter')"
    )

    with memory.context() as ctx:
        assert set(ctx.db.column(sql)) >= set(elsewhere.db.column(sql))
