"""The scheduled runs. The clock starts on Monday 2 March 2026, at 10:15 UTC."""

import os
import time
from datetime import UTC, datetime

import pytest

from nested_memory import tasks
from nested_memory.store import copies, jobs
from nested_memory.store import memories as memory_store
from scripts.harness.worker import drain


@pytest.fixture
def at(runner, clock, ctx):
    """Let the worker look at the calendar at this time. Gives the size of each layer after."""

    def look(moment):
        clock.time = datetime.fromisoformat(moment).replace(tzinfo=UTC)
        runner.tick()
        drain(runner)
        return list(memory_store.count_current(ctx.db, None).values())

    runner.start()
    return look


def in_zone(rule):
    os.environ["TZ"] = rule
    time.tzset()


def test_three_notes_become_facts_at_three_the_next_night(model, at, notes):
    notes(3)
    assert at("2026-03-03 02:59") == [3, 0, 0, 0]
    assert at("2026-03-03 03:00") == [3, 3, 0, 0]


def test_facts_become_procedures_on_monday_at_half_past_three(model, at, notes):
    notes(3)
    assert at("2026-03-09 03:29") == [3, 3, 0, 0]
    assert at("2026-03-09 03:30") == [3, 3, 1, 0]


@pytest.mark.parametrize(("procedures", "profiles"), [(2, 0), (3, 1)])
def test_the_monthly_run_needs_three_procedures(model, at, notes, procedures, profiles):
    notes(procedures, layer=3)
    assert at("2026-04-01 03:59")[3] == 0
    assert at("2026-04-01 04:00")[3] == profiles


def test_the_monthly_run_respects_no_auto_l4(model, at, notes, home):
    home.config.write_text("auto_l4 = false")
    notes(3, layer=3)
    assert at("2026-04-01 04:00")[3] == 0


def test_months_asleep_are_caught_up_once_from_the_bottom_up(model, at, notes, ctx):
    notes(3)
    notes(2, layer=3)
    assert at("2026-06-10 12:00") == [3, 3, 3, 1]
    at("2026-06-10 12:01")
    assert [job.args.get("layer") for job in jobs.recent(ctx.db, 9)] == [3, None, 2, 1]
    assert len(copies.automatic(ctx.settings.db)) == 1


def test_a_night_with_nothing_new_makes_no_job(model, at, notes, ctx):
    notes(1)
    at("2026-03-03 03:00")
    at("2026-03-04 03:00")
    assert (len(jobs.recent(ctx.db, 9)), len(model.requests)) == (1, 1)


def test_each_project_gets_a_job_of_its_own(at, notes, ctx):
    notes(1, project="a")
    notes(1, project="b")
    at("2026-03-03 03:00")
    assert sorted(job.project for job in jobs.recent(ctx.db, 9)) == ["a", "b"]


def test_the_time_is_local(model, at, notes):
    in_zone("CST-8")
    notes(1)
    assert at("2026-03-02 18:59")[1] == 0
    assert at("2026-03-02 19:00")[1] == 1


def test_an_hour_that_daylight_saving_skips_or_repeats_runs_once(model, at, notes, home):
    in_zone("CET-1CEST,M3.5.0,M10.5.0/3")
    home.config.write_text('daily_at = "02:30"')
    at("2026-03-28 12:00")
    notes(1)
    assert at("2026-03-29 00:59")[1] == 0
    assert at("2026-03-29 01:00")[1] == 1  # 02:00 has just become 03:00.
    at("2026-10-25 00:30")  # 02:30, for the first time.
    notes(1)
    assert at("2026-10-25 01:30")[1] == 1


def test_a_clock_that_was_years_ahead_does_not_starve_the_schedule(model, at, notes):
    at("2031-01-01 12:00")
    at("2026-03-02 12:00")
    notes(1)
    assert at("2026-03-03 03:00")[1] == 1


def test_a_new_database_owes_nothing(ctx, clock):
    assert not tasks.overdue(ctx)
    clock.advance(days=1)
    assert tasks.overdue(ctx)


def test_a_config_file_broken_later_leaves_the_last_settings_in_force(model, at, notes, home):
    notes(1)
    home.config.write_text("daily_at = ")
    assert at("2026-03-03 03:00")[1] == 1
    assert "settings.kept" in home.log.read_text()
