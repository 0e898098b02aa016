"""Who is told a shared or synced memory, and what a teammate's nested-memory makes of it."""

import os

import pytest

from nested_memory import NestedMemory, tasks
from nested_memory.capture import exchanges
from nested_memory.hooks import events
from nested_memory.hosts import claude_code
from scripts.harness.machines import sync
from scripts.harness.model_server import Answer, document
from scripts.harness.worker import drain
from tests.sharing.support import REFUNDS, commit

STEPS = "To release:\n1. Tag the commit.\n2. Push the tag."


def told_to_claude_code(home):
    payload = {"session_id": "s", "cwd": str(home.work), "hook_event_name": "SessionStart"}
    return events.answer(payload).get("hookSpecificOutput", {}).get("additionalContext", "")


def run_worker(memory):
    with memory.context() as ctx:
        tasks.enqueue_git(ctx)
        drain(tasks.Runner(ctx))


def found(memory, query):
    return [each["content"] for each in memory.search(query)["results"]]


@pytest.fixture
def teammate(home, repository, memory, shared):
    """Another person's database in the same clone, after the author has committed two files."""
    memory.share(memory.add(STEPS, layer=3)["id"])
    commit(repository)
    os.environ["NESTED_MEMORY_DB"] = str(home.path / "teammate.db")
    with NestedMemory() as theirs:
        yield theirs


def test_a_teammates_worker_follows_the_files_and_the_authors_does_not(
    repository, memory, teammate, shared
):
    for each in (teammate, memory):
        run_worker(each)
        assert found(each, "idempotency") == [REFUNDS]
    (followed,) = teammate.list(layer=3)["results"]
    assert (followed["origin"], followed["content"]) == ("file", STEPS)

    memory.update(shared, content="Refunds need an idempotency token.")
    memory.update_shared()
    commit(repository)
    run_worker(teammate)

    assert found(teammate, "idempotency") == ["Refunds need an idempotency token."]


def test_only_hosts_that_do_not_load_the_files_are_told(home, memory, teammate):
    run_worker(teammate)
    for each in (teammate, memory):
        each.add("Deploys need two approvals.", layer=2)
        assert "Push the tag" in each.briefing()

    for name in ("teammate.db", home.db.name):
        os.environ["NESTED_MEMORY_DB"] = str(home.path / name)
        told = told_to_claude_code(home)
        assert "two approvals" in told
        assert "Push the tag" not in told
        assert "idempotency" not in told


def test_a_shared_rule_never_supersedes_the_users_own(model, repository, teammate):
    own = "Call `issue_refund` in billing/refunds.py with no idempotency key."
    added = teammate.add(own, layer=2)
    with teammate.context() as ctx:  # The shared file is the newer of the two.
        ctx.db.execute("UPDATE memories SET created_at = '2020-01-01T00:00:00.000000Z'")

    def reports_a_conflict(request):
        known = [each["id"] for each in document(request)["known"]]
        assert known
        return Answer({"memories": [{"text": own, "sources": ["i1"], "replaces": known}]})

    model.default = reports_a_conflict
    run_worker(teammate)
    teammate.compress()
    run_worker(teammate)

    assert model.requests
    assert teammate.get(added["id"])["status"] == "current"


def test_claude_codes_own_memory_is_told_on_the_machine_that_lacks_its_files(home, laptop, desktop):
    saved = claude_code.auto_memory_folder(home.work) / "style.md"
    saved.parent.mkdir(parents=True)
    saved.write_text("---\ndescription: Indentation\n---\nThe user wants tabs.\n")
    exchanges._follow_auto_memory(laptop.ctx, str(home.work))
    sync(laptop, desktop)
    (fact,) = desktop.memories()

    assert claude_code.ClaudeFiles(home.work).hold(fact)
    saved.write_text("Something else, as on another machine.")
    assert not claude_code.ClaudeFiles(home.work).hold(fact)
