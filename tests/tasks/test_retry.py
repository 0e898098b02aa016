"""Outages, wrong keys, budgets, full disks and bugs."""

from datetime import UTC, datetime

import pytest

from nested_memory import tasks
from nested_memory.distill import steps
from nested_memory.store import jobs, review
from nested_memory.store import memories as memory_store
from scripts.harness.model_server import Failure
from scripts.harness.worker import drain

WRONG_KEY = Failure(401, "authentication_error", "invalid x-api-key")


@pytest.fixture
def run(ctx, runner):
    """Ask for a compression, run what can run, and give the job as it then stands."""

    def compress(project=""):
        job = tasks.enqueue_compress(ctx, project=project, layer=1)
        drain(runner)
        return jobs.get(ctx.db, job.id)

    return compress


@pytest.fixture
def resume(ctx, runner, clock):
    def when_due(job):
        clock.time = job.due_at
        drain(runner)
        return jobs.get(ctx.db, job.id)

    return when_due


def test_an_outage_waits_longer_each_time_and_never_fails(model, ctx, clock, notes, run, resume):
    notes(2)
    model.script = [Failure(529)] * 11
    job, waits = run(), []
    while job.status == "queued":
        assert "HTTP 529" in job.hint
        assert any(
            "HTTP 529" in warning for warning in review.warning_messages(ctx.db, ctx.scope())
        )
        waits.append((job.due_at - clock()).total_seconds())
        job = resume(job)
    assert waits == [2, 4, 8, 16, 32, 64, 128, 256, 512, 900, 900]
    assert (job.status, job.hint, review.warning_messages(ctx.db, ctx.scope())) == (
        "done",
        None,
        [],
    )


def test_retry_after_holds_even_if_asked_again(model, clock, notes, run):
    notes(1)
    model.script = [Failure(429, headers={"retry-after": 65})]
    first = run()
    assert (first.due_at - clock()).total_seconds() == 65
    assert (run().id, len(model.requests)) == (first.id, 1)


def test_asking_again_ends_a_back_off(model, notes, run):
    notes(1)
    model.script = [Failure(500)]
    waiting = run()
    again = run()
    assert (again.id, again.status) == (waiting.id, "done")


def test_a_waiting_job_does_not_hold_up_another(model, notes, run):
    notes(1, project="a")
    notes(1, project="b")
    model.script = [Failure(429, headers={"retry-after": 600})]
    assert [run("a").status, run("b").status] == ["queued", "done"]


def test_a_wrong_key_fails_the_job_with_the_cause_and_warns(model, ctx, notes, run):
    notes(3)
    model.default = WRONG_KEY
    job = run()
    assert (job.status, len(model.requests)) == ("failed", 1)
    assert "401" in job.error
    assert "ANTHROPIC_API_KEY" in job.hint
    assert any("401" in warning for warning in review.warning_messages(ctx.db, ctx.scope()))
    assert memory_store.count_pending(ctx.db, None)[1] == 3


def test_a_wrong_key_is_not_tried_on_every_write(model, ctx, clock, runner, notes):
    model.script = [WRONG_KEY]
    notes(49)
    for _ in range(10):
        notes(1)
        tasks.enqueue_due(ctx, "")
        drain(runner)
    assert len(model.requests) == 1
    clock.advance(hours=1)
    tasks.enqueue_due(ctx, "")
    drain(runner)
    assert (
        memory_store.count_pending(ctx.db, None)[1],
        review.warning_messages(ctx.db, ctx.scope()),
    ) == (0, [])


def test_a_job_with_nothing_to_do_does_not_clear_the_warning(model, ctx, notes, run):
    notes(1, project="a")
    model.script = [WRONG_KEY]
    run("a")
    assert run("empty").status == "done"
    assert review.warning_messages(ctx.db, ctx.scope())


def test_past_the_budget_the_rest_waits_for_tomorrow(model, home, ctx, notes, run, resume):
    home.config.write_text("daily_tokens = 12000")
    notes(200)
    job = run()
    assert (job.status, job.wait_reason) == ("queued", "budget")
    assert job.due_at == datetime(2026, 3, 3, tzinfo=UTC)
    assert 0 < job.done < 200
    assert any("budget" in warning for warning in review.warning_messages(ctx.db, ctx.scope()))
    assert resume(job).done > job.done


def test_raising_the_budget_ends_the_wait(model, home, ctx, runner, notes, run):
    home.config.write_text("daily_tokens = 0")
    notes(1)
    job = run()
    assert job.wait_reason == "budget"
    home.config.write_text("daily_tokens = 100000")
    runner.tick()
    drain(runner)
    assert jobs.get(ctx.db, job.id).status == "done"


def test_a_full_database_delays_the_job(model, ctx, remember, run, resume):
    remember("We decided on a long name. " * 1_000)
    ctx.db.execute(f"PRAGMA max_page_count = {ctx.db.value('PRAGMA page_count') + 2}")
    job = run()
    assert (job.status, job.wait_reason) == ("queued", "storage")
    assert "disk space" in job.hint
    ctx.db.execute("PRAGMA max_page_count = 1000000")
    assert resume(job).status == "done"


def test_a_bug_fails_the_job_and_its_message_is_kept_out(ctx, home, notes, run, monkeypatch):
    [note] = notes(1)
    monkeypatch.setattr(steps, "step", lambda *_: {}[note.content])
    job = run()
    assert job.status == "failed"
    assert "KeyError at test_retry.py" in job.error
    assert (
        note.content
        not in f"{job}{review.warning_messages(ctx.db, ctx.scope())}{home.log.read_text()}"
    )
