"""The ledger and Huey's queue."""

import json
import pickle
import sqlite3
from contextlib import closing
from dataclasses import replace
from typing import get_args

import pytest
from huey.storage import SqliteStorage

from nested_memory import InvalidInput, NotFound, tasks, workers
from nested_memory.store import jobs
from nested_memory.store import memories as memory_store
from nested_memory.store.jobs import Job, Kind
from scripts.harness.worker import drain


def compress(ctx, layer=1, project="", **options):
    return tasks.enqueue_compress(ctx, project=project, layer=layer, **options)


def messages(ctx):
    return [json.loads(data) for data in ctx.db.column("SELECT data FROM task ORDER BY id")]


def test_a_message_is_json_and_carries_only_the_jobs_id(ctx):
    job = compress(ctx)
    assert [message["args"] for message in messages(ctx)] == [[job.id]]


def test_each_kind_of_job_has_a_huey_task_of_its_name(ctx):
    for kind in get_args(Kind):
        tasks.enqueue(ctx, kind, project=None, args={})
    assert [message["name"].rpartition(".")[2] for message in messages(ctx)] == [*get_args(Kind)]


@pytest.mark.parametrize("table", ["task", "schedule", "kv"])
def test_our_copy_of_a_huey_table_has_the_columns_of_hueys_own(ctx, table):
    with closing(sqlite3.connect(":memory:")) as hueys:
        for statement in SqliteStorage.ddl:
            hueys.execute(statement)
        expected = hueys.execute(f"PRAGMA table_info({table})").fetchall()
    assert expected
    assert [tuple(row) for row in ctx.db.execute(f"PRAGMA table_info({table})")] == expected


def test_a_pickle_in_the_queue_is_not_loaded(ctx, runner):
    ctx.db.execute("INSERT INTO task VALUES (1, 'nested-memory', ?, 0)", (pickle.dumps("x"),))
    with pytest.raises(ValueError, match="decode"):
        drain(runner)


def test_equal_waiting_jobs_are_merged_and_others_are_not(ctx):
    first = compress(ctx)
    assert compress(ctx).id == first.id
    others = [compress(ctx, 2), compress(ctx, project="b"), compress(ctx, auto_l4=False)]
    assert len({first.id, *(job.id for job in others)}) == 4


def test_a_delayed_job_takes_the_latest_due_time_and_waits_for_it(ctx, clock, runner):
    def submit():
        return tasks.enqueue(ctx, "backup", project=None, args={}, delay_seconds=600)

    job = submit()
    clock.advance(seconds=500)
    assert submit().id == job.id
    clock.advance(seconds=500)
    drain(runner)
    assert jobs.get(ctx.db, job.id).status == "queued"
    clock.advance(seconds=100)
    drain(runner)
    assert jobs.get(ctx.db, job.id).status == "done"


def test_a_wait_set_by_a_wrong_clock_ends_when_the_clock_is_put_right(ctx, clock, runner):
    clock.advance(days=365)
    job = tasks.enqueue(ctx, "backup", project=None, args={}, delay_seconds=600)
    clock.advance(days=-365)
    drain(runner)
    assert jobs.get(ctx.db, job.id).status == "done"


def test_a_job_whose_message_vanished_gets_exactly_one_more(ctx):
    job = compress(ctx)
    ctx.db.execute("DELETE FROM task")
    tasks.dispatch(ctx)
    tasks.dispatch(ctx)
    assert [message["id"] for message in messages(ctx)] == [job.id]


def test_a_message_whose_job_vanished_is_passed_over(ctx, runner):
    compress(ctx)
    ctx.db.execute("DELETE FROM jobs")
    drain(runner)
    assert messages(ctx) == []


def test_jobs_on_the_same_memories_run_in_the_order_asked(model, ctx, runner, notes):
    notes(4)
    for layer in (1, 2, 3):
        compress(ctx, layer)
    drain(runner)
    assert memory_store.count_current(ctx.db, None) == {1: 4, 2: 4, 3: 1, 4: 1}


def test_a_backlog_does_not_hold_up_another_project(model, ctx, runner, notes, clock):
    notes(200, project="big")
    notes(1, project="small")
    big, small = compress(ctx, project="big"), compress(ctx, project="small")
    huey = runner.huey(ctx.db)
    for _ in range(4):
        huey.dequeue().execute()
    assert [jobs.get(ctx.db, job.id).status for job in (big, small)] == ["running", "done"]


def test_the_fiftieth_note_starts_one_job(ctx, notes):
    notes(49)
    assert tasks.enqueue_due(ctx, "") is None
    notes(1)
    job = tasks.enqueue_due(ctx, "")
    notes(1)
    assert tasks.enqueue_due(ctx, "").id == job.id
    assert tasks.enqueue_due(ctx, "another") is None


def test_a_request_replaces_the_thresholds_job(ctx, notes):
    notes(50)
    automatic = tasks.enqueue_due(ctx, None)
    asked = compress(ctx, auto_l4=False)
    assert asked.id == automatic.id
    assert jobs.get(ctx.db, asked.id).args == {"layer": 1, "auto_l4": False}


def test_a_request_for_every_project_reports_the_work_of_waiting_threshold_jobs(ctx, runner, notes):
    for project in ("", "shop"):
        notes(50, project=project)
        assert tasks.enqueue_due(ctx, project)
    asked = compress(ctx, project=None)
    drain(runner)
    assert jobs.get(ctx.db, asked.id).result["compressed"] == 100
    assert not jobs.any_unfinished(ctx.db)


def test_a_job_on_every_project_waits_for_earlier_ones_and_holds_up_later_ones(ctx, runner):
    asked = [compress(ctx, 2, project=name) for name in ("a", "b", None, "c")]
    assert [message["id"] for message in messages(ctx)] == [job.id for job in asked[:2]]
    drain(runner)
    started = "SELECT job_id FROM job_events WHERE event LIKE '%job.started%' ORDER BY seq"
    assert ctx.db.column(started) == [job.id for job in asked]


def test_a_job_reads_no_more_of_the_ledger_when_many_projects_are_queued(ctx, runner, monkeypatch):
    read, decode = [], jobs._decode
    monkeypatch.setattr(jobs, "_decode", lambda row: read.append(row) or decode(row))

    def rows_per_job(projects):
        read.clear()
        for number in range(projects):
            compress(ctx, project=f"p{number}")
        drain(runner)
        return len(read) / projects

    assert rows_per_job(30) == rows_per_job(3)


def test_with_no_model_a_full_l2_does_not_start_a_job_on_every_write(ctx, runner, notes):
    notes(100, layer=2)
    assert tasks.enqueue_due(ctx, "")
    drain(runner)
    assert tasks.enqueue_due(ctx, "") is None


@pytest.fixture
def low_thresholds(home):
    home.config.write_text("l2_threshold = 3\nl3_threshold = 1\n")


def test_a_job_is_done_only_when_its_cascade_is(low_thresholds, model, ctx, runner, notes):
    notes(3)
    job = compress(ctx)
    huey = runner.huey(ctx.db)
    while jobs.get(ctx.db, job.id).status != "done":
        huey.dequeue().execute()
    assert memory_store.count_current(ctx.db, None)[4] == 1


@pytest.mark.parametrize("who_declines", ["request", "requester's settings", "worker"])
def test_no_auto_l4_stops_the_cascade_at_l3(low_thresholds, model, ctx, notes, who_declines):
    notes(3)
    declining = replace(ctx, settings=replace(ctx.settings, auto_l4=False))
    asking = declining if who_declines == "requester's settings" else ctx
    compress(asking, auto_l4=False if who_declines == "request" else None)
    drain(tasks.Runner(declining if who_declines == "worker" else ctx))
    assert memory_store.count_current(ctx.db, None) == {1: 3, 2: 3, 3: 1, 4: 0}


def test_a_worker_with_no_auto_l4_makes_l4_only_on_request(model, ctx, notes):
    worker = tasks.Runner(replace(ctx, settings=replace(ctx.settings, auto_l4=False)))
    notes(30, layer=3)
    assert tasks.enqueue_due(ctx, "")
    drain(worker)
    assert model.requests == []
    compress(ctx, 3)
    drain(worker)
    assert memory_store.count_current(ctx.db, None)[4] > 0


def test_the_ledger_and_its_events_stay_bounded(ctx, runner, monkeypatch):
    monkeypatch.setattr(jobs, "KEPT_JOBS", 5)
    waiting = tasks.enqueue(ctx, "backup", project=None, args={}, delay_seconds=60)
    for number in range(jobs.KEPT_EVENTS + 9):
        jobs.add_event(ctx.db, waiting.id, {"n": number})
    for _ in range(20):
        last = compress(ctx)
        drain(runner)
    kept = [job.id for job in jobs.recent(ctx.db, 100)]
    assert (len(kept), kept[0], kept[-1]) == (6, last.id, waiting.id)
    assert set(ctx.db.column("SELECT job_id FROM job_events")) == set(kept)
    assert [event["n"] for event in jobs.events(ctx.db, waiting.id)] == list(range(9, 59))


def test_a_job_is_found_by_a_unique_prefix_of_its_id(ctx):
    for name in ("ab1", "ab2"):
        jobs.insert(ctx.db, Job(kind="backup", id=f"{name}000"))
    assert jobs.get(ctx.db, "ab2").id == "ab2000"
    for prefix, error in (("ab", InvalidInput), ("", InvalidInput), ("%", NotFound)):
        with pytest.raises(error):
            jobs.get(ctx.db, prefix)


def test_the_latest_job_is_this_projects_and_never_housekeeping(ctx):
    ours = compress(ctx, project="ours")
    compress(ctx, project="theirs")
    tasks.enqueue(ctx, "backup", project=None, args={})
    assert workers.report(replace(ctx, project="ours"))["job_id"] == ours.id


def test_an_embedding_model_that_cannot_load_is_not_tried_on_every_write(ctx, notes, home):
    (home.path / "model").mkdir()
    ctx = replace(ctx, settings=replace(ctx.settings, semantic_model=str(home.path / "model")))
    notes(1)
    for _ in range(2):
        tasks.enqueue_due(ctx, "")
        tasks.enqueue_due(ctx, "")
        drain(tasks.Runner(ctx))
    assert [job.kind for job in jobs.recent(ctx.db, 9)] == ["embed"]
