import os
from datetime import timedelta

import pytest

from nested_memory import tasks
from nested_memory.errors import last_hook_error
from nested_memory.hooks import events
from nested_memory.store import hookstate, jobs
from nested_memory.store import memories as memory_store
from scripts.harness.transcripts import append, prompt, reply
from scripts.harness.worker import drain

DECISION = "We moved the shop to Postgres 16."


@pytest.fixture(autouse=True)
def transcript(home):
    return append(home.path / "today.jsonl", prompt(DECISION))


@pytest.mark.parametrize("name", ["Stop", "StopFailure", "Interrupt", "PreCompact", "SessionEnd"])
def test_the_hook_only_enqueues_and_offline_the_job_is_due_at_once(home, ctx, told, name):
    assert told(name) == told(name) == ""

    [job] = jobs.recent(ctx.db, 5)
    assert (job.kind, job.project, job.due_at) == ("capture", str(home.work), None)
    assert memory_store.select(ctx.db, "") == []
    drain(tasks.Runner(ctx))
    assert DECISION in told("SessionStart", session_id="tomorrow")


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
    assert last_hook_error() is None


def test_a_capture_that_met_a_lock_is_taken_up_by_the_worker(ctx, told, locked):
    with locked():
        told("SessionEnd")
    assert jobs.recent(ctx.db, 1) == []
    assert last_hook_error() is None

    runner = tasks.Runner(ctx)
    runner.start()
    drain(runner)

    assert [note.content for note in memory_store.select(ctx.db, "WHERE layer = 1")] == [
        f"User: {DECISION}"
    ]


def test_a_capture_that_met_a_lock_is_taken_up_by_the_next_hook(ctx, told, locked):
    with locked():
        told("SessionEnd")

    told("Stop", transcript_path="another.jsonl")

    assert len(jobs.recent(ctx.db, 5)) == 2


def test_a_model_reads_a_conversation_once_when_it_has_ended(model, ctx, transcript, told):
    for number in range(3):
        append(transcript, reply("Noted."), prompt(f"Now move service {number}"))
        told("Stop")
        drain(tasks.Runner(ctx))
    [waiting] = jobs.unfinished(ctx.db)
    assert waiting.due_at > waiting.created_at + timedelta(minutes=9)
    assert model.requests == []

    for _ in range(2):
        told("SessionEnd", session_id="past")
        drain(tasks.Runner(ctx))

    assert (len(model.requests), jobs.unfinished(ctx.db)) == (1, [])


def test_a_conversation_whose_end_no_hook_reported_is_captured_later(ctx, transcript, told):
    told("SessionStart")
    os.utime(transcript, (0, 0))

    told("Stop", session_id="next", transcript_path="next.jsonl")
    drain(tasks.Runner(ctx))

    assert DECISION in memory_store.select(ctx.db, "")[0].content


def test_the_user_is_told_when_a_conversation_cannot_be_queued(home, event):
    hookstate.path_for(home.db).mkdir()
    assert "could not be captured" in events.answer(event("Stop"))["systemMessage"]


def test_the_off_switch_tells_and_captures_nothing(ctx, remember, told, monkeypatch):
    remember("Orders live in Postgres", layer=2)
    monkeypatch.setenv("NESTED_MEMORY_OFF", "1")

    assert told("SessionStart") == told("SessionEnd") == ""
    assert jobs.recent(ctx.db, 1) == []
