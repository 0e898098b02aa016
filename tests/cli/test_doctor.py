import os
import sys
from datetime import date

import pytest

from nested_memory.install import doctor
from nested_memory.model import Memory
from nested_memory.store import copies, jobs
from nested_memory.store import memories as memory_store
from nested_memory.transfer import backups
from scripts.harness import REPO
from scripts.harness.model_server import Failure


def finding(name):
    [check] = [check for check in doctor.examine() if check.name == name]
    return check


def test_a_new_user_with_no_key_is_told_what_waits_for_one(home):
    shown = home.run("doctor").stdout
    assert "The rest waits for a model" in shown
    assert "nmem setup --provider claude-cli" in shown


@pytest.mark.parametrize(
    ("settings", "name", "state", "words"),
    [
        ({"PROVIDER": "gpt"}, "settings", "fail", "NESTED_MEMORY_PROVIDER takes"),
        ({"PROVIDER": "anthropic"}, "provider", "fail", "no API key"),
        ({"PROVIDER": "claude-cli"}, "provider", "fail", "'claude' was not found"),
        ({"DAILY_TOKENS": "0"}, "budget", "warn", "0 of 0 tokens"),
        ({"AUTOSTART": "0"}, "worker", "warn", "autostart is off"),
        ({"AUTOSTART": "1"}, "worker", "ok", "starts when there is a job"),
        ({"SEMANTIC_MODEL": "./nowhere"}, "semantic", "warn", "nowhere"),
    ],
)
def test_settings_are_judged(settings, name, state, words):
    os.environ.update({f"NESTED_MEMORY_{key}": value for key, value in settings.items()})
    assert finding(name).state == state
    assert words in finding(name).detail


def test_a_budget_too_small_for_the_next_call_is_no_ok(home, model, memory, ctx):
    jobs.add_usage(ctx.db, date.today(), 1, 499_999, 0)
    memory.add("We chose SQLite")
    memory.compress()
    home.run("worker", "--once")
    assert (finding("budget").state, model.requests) == ("warn", [])


def test_claude_is_looked_for_where_the_provider_looks(home):
    (home.path / "claude").touch(0o700)
    os.environ.update(NESTED_MEMORY_PROVIDER="claude-cli", NESTED_MEMORY_CLAUDE_COMMAND="~/claude")
    assert finding("provider").state == "ok"


def test_a_wrong_key_is_the_last_failure_until_a_job_succeeds(home, model, memory):
    model.script = [Failure(401, "authentication_error", "invalid x-api-key")]
    memory.add("We chose SQLite")
    memory.compress()
    home.run("worker", "--once")
    done = home.run("doctor", check=False)
    assert done.returncode == 1
    assert "ANTHROPIC_API_KEY" in finding("last failure").detail
    assert "warning" in home.run("stats").stdout
    memory.compress()
    home.run("worker", "--once")
    assert home.json("doctor")["ok"]


def test_a_damaged_file_points_to_the_newest_backup(home, ctx, remember):
    remember("note")
    backups.rotate(ctx)
    ctx.db.execute("PRAGMA ignore_check_constraints = ON")
    memory_store.update(ctx.db, [remember("other").id], importance=7)
    assert finding("database").state == "fail"
    assert str(copies.automatic(ctx.settings.db)[0]) in finding("database").remedy


def test_a_file_that_cannot_be_opened_still_gets_a_report(home):
    home.db.write_text("not ours " * 100)
    assert "not a database" in finding("database").detail


def test_a_file_that_others_can_read_is_pointed_out(home, ctx):
    home.db.chmod(0o644)
    assert finding("database").remedy == f"chmod 600 {home.db}"


def test_repair_fixes_the_index(home, ctx, memory):
    memory_store.insert(ctx.db, Memory(content="unindexed", created_at=ctx.now()))
    assert finding("index").state == "fail"
    home.run("doctor", "--repair")
    assert memory.search("unindexed")["results"]


def test_the_last_error_of_a_hook_is_shown(home):
    home.db.write_text("not ours " * 100)
    payload = '{"hook_event_name": "SessionStart"}'
    home.run(program=[sys.executable, "-m", "nested_memory.hooks"], stdin=payload, cwd=REPO)
    assert "not a database" in finding("hook error").detail
