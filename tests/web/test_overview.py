import os
import re
import time
from datetime import UTC, datetime, timedelta

import pytest

from nested_memory.api.browsing import Browser
from nested_memory.cli import main
from nested_memory.inject import briefing
from nested_memory.store import jobs, review
from nested_memory.web import overview
from tests.web import sample


@pytest.mark.parametrize(
    ("path", "words"),
    [
        ("/", "nmem setup"),
        ("/memories", "nmem add"),
        ("/entities", "No entities here"),
        ("/entity", "No current memory here mentions it"),
        ("/briefing", "nothing to tell yet"),
        ("/jobs", "No jobs yet"),
    ],
)
def test_an_empty_database_says_what_will_come(reader, path, words):
    assert words in reader.get(path).text


def test_an_empty_project_leads_to_the_others(reader, remember):
    remember("Over here", project="other")
    everything = reader.follow(reader.get("/", project="new"), "See all projects")
    assert everything.listed() == ["Over here"]


def test_layers_show_their_size_and_progress(reader, shop):
    text = reader.get("/", project=sample.PROJECT).text
    assert "L2 semantic 9 facts 3 of 100 pending for L3" in text
    assert "L3 procedural 3 procedures 1 of 30 pending for L4" in text
    assert "L4 meta 1 profile line" in text


def test_progress_is_that_of_one_project_since_thresholds_are(reader, remember):
    for project in ("a", "a", "a", "b", "b"):
        remember("A note", project=project)
    assert "5 notes 3 of 50 pending for L2 in a, and 2 elsewhere" in reader.get("/").text


def test_warnings_are_shown(reader, ctx):
    review.warn(ctx.db, "provider", "The key was refused. Run `nmem doctor`.")
    assert "The key was refused. Run nmem doctor." in reader.get("/").text


def test_activity_and_tokens_cover_a_month_or_a_year(reader, ctx, remember):
    for days_ago in (1, 2, 100, 400):
        when = ctx.now() - timedelta(days_ago)
        remember("A note", created_at=when)
        jobs.add_usage(ctx.db, when.date(), 1, 1_000, 200)
    month = reader.get("/")
    assert "2 current memories from the last month" in month.text
    assert "2,400 in all projects" in month.text
    year = reader.follow(month, "Year")
    assert "3 current memories from the last year" in year.text
    assert "3,600 in all projects" in year.text


def test_activity_is_counted_by_local_day(ctx, remember):
    os.environ["TZ"] = "JST-9"
    time.tzset()
    evening = datetime(2026, 3, 1, 16, tzinfo=UTC)
    remember("Already 2 March in Tokyo", created_at=evening)
    periods = overview._periods(evening.date() + timedelta(1), "month")
    assert [bar.total for bar in overview.activity(Browser(ctx, None), periods).bars[-2:]] == [0, 1]


def test_a_date_with_no_local_time_is_still_shown(reader, remember):
    os.environ["TZ"] = "JST-9"
    time.tzset()
    remember("The end of time", created_at=datetime(9999, 12, 31, 23, tzinfo=UTC))
    assert "31 Dec 9999" in reader.get("/").text


def test_the_briefing_is_word_for_word_and_each_line_opens_its_memory(reader, ctx, shop):
    page = reader.get("/briefing", project=sample.PROJECT)
    assert page.all("pre")[0].text == briefing.compose(ctx.within(sample.PROJECT)).text
    assert shop["friday"].id in reader.follow(page, "Never deploy on a Friday").text


def test_the_briefing_is_measured_against_each_note_behind_it_once(
    reader, ctx, remember, distill, monkeypatch
):
    notes = [remember(f"{n:03} " + "word " * 199 + ".") for n in range(20)]
    distill("A procedure", [distill("One fact", notes[:15]), distill("Another", notes[5:])])
    size = len(briefing.compose(ctx).text)
    measured = f"20 notes behind it20,000 characters The briefing{size:,} characters"
    assert measured in reader.get("/").text

    monkeypatch.setattr(overview, "QUICK_COUNT", 10)
    quick = reader.get("/")
    assert "At least" in quick.text
    assert measured in reader.follow(quick, "Count them all").text


def test_global_only_holds_no_projects_memory(reader, ctx, remember):
    remember("Answer in English", layer=2)
    remember("The shop uses Redis", layer=2, project="shop", pinned=True)
    review.warn(ctx.db, "theirs", "A warning about Redis.", "shop")
    for path in ("/", "/briefing"):
        text = reader.get(path, project="global").text
        assert "Answer in English" in text and "Redis" not in text


def test_pins_that_the_briefing_cannot_hold_are_counted_and_listed(reader, ctx, remember):
    for n in range(30):
        remember(f"Rule {n}: " + "word " * 100, layer=2, pinned=True)
    left_out = 30 - len(briefing.compose(ctx).memory_ids)
    assert f"leaves out {left_out} pinned memories" in reader.get("/").text
    assert len(reader.get("/briefing").listed()) == left_out > 0


def test_a_date_with_no_time_is_the_same_day_west_of_utc(reader, ctx, remember, capsys):
    os.environ["TZ"] = "PST8"
    time.tzset()
    imported = remember("Imported", created_at=datetime(2026, 3, 20, tzinfo=UTC))
    remember("Said in the evening", created_at=datetime(2026, 3, 19, 3, tzinfo=UTC))
    assert "Date20 Mar 2026 Project" in reader.get("/memory", id=imported.id).text
    assert "18 Mar 2026" in reader.get("/memories").text
    periods = overview._periods(imported.created_at.date(), "month")
    bars = overview.activity(Browser(ctx, None), periods).bars
    assert [bar.total for bar in bars[-3:]] == [1, 0, 1]
    with pytest.raises(SystemExit):
        main(["list"])
    assert re.findall(r"2026-03-\d\d", capsys.readouterr().out) == ["2026-03-20", "2026-03-18"]


def test_the_command_gives_the_same_progress_as_the_web_ui(reader, remember, capsys):
    for project in ("shop", "shop", "shop", "", ""):
        remember("A note", project=project)
    assert "3 of 50" in reader.get("/", project="shop").text
    with pytest.raises(SystemExit):
        main(["stats", "--project", "shop"])
    assert "3 of 50, and 2 that count separately" in capsys.readouterr().out
