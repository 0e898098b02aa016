import os
import pty

import pytest

from nested_memory import tasks
from nested_memory.store import jobs
from scripts.harness.model_server import Failure
from scripts.harness.transcripts import append, prompt
from scripts.harness.worker import drain


@pytest.fixture
def history(home):
    """Two projects' conversations, of which the blog's is the older."""
    projects = home.path / ".claude" / "projects"
    shop = prompt("The limit is 500 a minute", cwd="/srv/shop", timestamp="2025-06-01T10:00:00Z")
    blog = prompt("The limit is 100 a minute", cwd="/srv/blog", timestamp="2025-01-01T10:00:00Z")
    append(projects / "a" / "1.jsonl", {"type": "mode"}, shop)
    append(projects / "b" / "2.jsonl", blog)
    append(projects / "b" / "3.jsonl", {"type": "summary"})
    return projects


def test_the_whole_history_is_captured_under_its_own_projects_and_dates_once(
    home, ctx, history, notes
):
    (history / "b" / "4.jsonl").write_text("not JSON\n")

    done = home.run("capture", "--all", env={"NESTED_MEMORY_PROJECT": "here"})
    drain(tasks.Runner(ctx))

    assert "0 tokens" in done.stderr
    assert "4.jsonl is not a Claude Code transcript" in done.stderr
    assert [(note.project, str(note.created_at.date())) for note in notes()] == [
        ("/srv/blog", "2025-01-01"),
        ("/srv/shop", "2025-06-01"),
    ]
    assert home.json("capture", "--all") == {"turns": 0, "estimated_tokens": 0, "job_ids": []}


def test_a_projects_transcripts_make_one_job(home, ctx, history, notes):
    later = append(history / "a" / "0.jsonl", prompt("Use pnpm.", cwd="/srv/shop"))

    [job_id] = home.run("capture", later, history / "a").stdout.split()
    drain(tasks.Runner(ctx))

    assert [note.content for note in notes()] == [
        "User: The limit is 500 a minute",
        "User: Use pnpm.",
    ]
    job = jobs.get(ctx.db, job_id)
    assert job.done == job.total == sum(path.stat().st_size for path in later.parent.iterdir())


def test_a_backfill_with_a_wrong_key_keeps_the_exchanges_for_later(
    model, home, ctx, history, notes
):
    model.default = Failure(401, "authentication_error", "invalid x-api-key")
    home.run("capture", "--all")

    drain(tasks.Runner(ctx))

    ended = {(job.kind, job.status) for job in jobs.recent(ctx.db, 5)}
    assert ended == {("capture", "done"), ("compress", "failed")}
    assert [note.pending for note in notes()] == [True, True]


def test_a_dry_run_estimates_the_tokens_and_queues_nothing(model, home, ctx, history):
    done = home.run("capture", history / "a", "--dry-run")

    assert "New turns: 1." in done.stderr
    assert "tokens, of at most 500,000 a day" in done.stderr
    assert jobs.recent(ctx.db, 1) == model.requests == []


def test_a_person_is_asked_before_the_whole_history_goes_to_a_model(model, home, ctx, history):
    keyboard, terminal = pty.openpty()
    os.write(keyboard, b"n\n")

    assert home.start("capture", "--all", stdin=terminal).wait(120) == 1

    os.close(keyboard), os.close(terminal)
    assert jobs.recent(ctx.db, 1) == []


def test_an_excluded_project_is_left_out(home, ctx, history):
    done = home.run("capture", "--all", env={"NESTED_MEMORY_CAPTURE_EXCLUDE": "blog"})

    assert "1 left out by capture_exclude" in done.stderr
    assert [job.project for job in jobs.recent(ctx.db, 5)] == ["/srv/shop"]


@pytest.mark.parametrize(
    ("arguments", "status", "complaint"),
    [
        ([], 2, "or else pass --all"),
        (["missing.jsonl"], 1, "There is no transcript at"),
        (["."], 2, "holds no .jsonl file"),
    ],
)
def test_wrong_arguments_are_named(home, arguments, status, complaint):
    done = home.run("capture", *arguments, check=False)
    assert done.returncode == status
    assert complaint in done.stderr


def test_an_empty_history_says_where_it_looked(home):
    assert str(home.path / ".claude" / "projects") in home.run("capture", "--all").stderr
