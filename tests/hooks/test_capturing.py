from datetime import timedelta

import pytest

from nested_memory import tasks
from nested_memory.store import jobs
from nested_memory.store import memories as memory_store
from nested_memory.store.hook_errors import last_error
from tests.support.transcripts import append, prompt

DECISION = "We moved the shop to Postgres 16."


@pytest.fixture(autouse=True)
def transcript(home):
    return append(home.path / "today.jsonl", prompt(DECISION))


@pytest.mark.parametrize("name", ["Stop", "PreCompact", "SessionEnd"])
def test_the_hook_only_enqueues_and_offline_the_job_is_due_at_once(home, ctx, told, name):
    assert told(name) == told(name) == ""

    [job] = jobs.recent(ctx.db, 5)
    assert (job.kind, job.project, job.due_at) == ("capture", str(home.work), None)
    assert memory_store.select(ctx.db, "") == []
    tasks.Runner(ctx).drain()
    assert DECISION in told("SessionStart", session_id="tomorrow")


@pytest.mark.parametrize("ending", ["PreCompact", "SessionEnd"])
def test_with_a_model_turns_wait_for_a_pause_or_the_end(model, ctx, told, ending):
    for _ in range(3):
        told("Stop")
    [job] = jobs.recent(ctx.db, 5)
    assert job.due_at > job.created_at + timedelta(minutes=9)

    told(ending)

    assert [(each.id, each.due_at) for each in jobs.recent(ctx.db, 5)] == [(job.id, None)]


@pytest.mark.parametrize(
    ("config", "captured"),
    [
        ("capture = false", False),
        ('capture_exclude = ["work"]', False),
        ('capture_exclude = ["~"]', False),
        ('project = "github.com/Acme/api"\ncapture_exclude = ["acme/api"]', False),
        ('project = "global"\ncapture_exclude = ["global"]', False),
        ('capture_exclude = ["ork", "~/wor", "~/work/vendor"]', True),
    ],
)
def test_capture_can_be_turned_off_overall_or_by_project(home, ctx, told, config, captured):
    home.config.write_text(config)
    told("SessionEnd")
    assert bool(jobs.recent(ctx.db, 1)) is captured
    assert last_error() is None


def test_a_capture_that_met_a_lock_is_taken_up_by_the_worker(ctx, told, locked):
    with locked():
        told("SessionEnd")
    assert jobs.recent(ctx.db, 1) == []
    assert last_error() is None

    runner = tasks.Runner(ctx)
    runner.start()
    runner.drain()

    assert [note.content for note in memory_store.select(ctx.db, "WHERE layer = 1")] == [DECISION]


def test_a_capture_that_met_a_lock_is_taken_up_by_the_next_hook(ctx, told, locked):
    with locked():
        told("SessionEnd")

    told("Stop", transcript_path="another.jsonl")

    assert len(jobs.recent(ctx.db, 5)) == 2
