"""`nmem enqueue`, `compress`, `jobs`, `status` and `logs`."""

import json
import signal
import subprocess

import pytest

from nested_memory import tasks
from nested_memory.cli import main
from nested_memory.workers import logs
from scripts.harness.model_server import Failure
from scripts.harness.worker import drain

AUTOSTART = {"NESTED_MEMORY_AUTOSTART": "1"}


@pytest.fixture
def nmem(capsys):
    """Run a command in this process. Gives its exit code, stdout and stderr."""

    def run(*arguments):
        with pytest.raises(SystemExit) as ending:
            main(arguments)
        return ending.value.code, *capsys.readouterr()

    return run


def test_enqueue_prints_the_id_and_says_how_to_get_a_worker(nmem):
    code, out, err = nmem("enqueue", "compress")
    assert (code, "nmem worker" in err) == (0, True)
    assert json.loads(nmem("enqueue", "compress", "--json")[1])["job_id"] == out.strip()


def test_status_and_jobs_tell_how_a_job_went(model, nmem, runner, notes):
    notes(3)
    job_id = nmem("enqueue", "compress", "--from-layer", "episodic")[1].strip()
    drain(runner)
    assert "done: 3 of 3 read, 3 new memories" in nmem("status")[1]
    report = json.loads(nmem("status", job_id[:6], "--json")[1])
    assert report["new_memory_id"] in report["new_memory_ids"]
    assert report["progress"] == {"done": 3, "total": 3}
    assert [each["job_id"] for each in json.loads(nmem("jobs", "--json")[1])["jobs"]] == [job_id]
    assert nmem("jobs")[1].splitlines()[1].split()[:5] == [job_id, "compress", "L1", "done", "3/3"]


def test_having_no_job_or_log_yet_is_no_error(nmem):
    for command in ("status", "jobs", "logs"):
        code, out, err = nmem(command)
        assert (code, out, bool(err)) == (0, "", True)


@pytest.mark.parametrize(
    ("command", "code", "names"),
    [
        ("status nope", 1, "'nope'"),
        ("enqueue compress --from-layer 9", 2, "layer"),
        ("compress --from-layer 4", 2, "L4"),
        ("jobs --limit 0", 2, "limit"),
        ("service print --launchd --systemd", 2, "disagree"),
    ],
)
def test_bad_arguments_are_named(nmem, command, code, names):
    result = nmem(*command.split())
    assert (result[0], names in result[2]) == (code, True)


def test_compress_follows_the_job_to_its_end(home, notes):
    notes(2)
    assert home.json("compress", env=AUTOSTART)["compressed"] == 2
    assert "nothing was distilled" in home.run("compress", env=AUTOSTART).stdout


def test_compress_fails_with_the_cause(model, home, notes):
    notes(1)
    model.default = Failure(401)
    done = home.run("compress", env=AUTOSTART, check=False)
    assert (done.returncode, "API key was refused" in done.stderr) == (1, True)


def test_compress_does_not_wait_for_a_worker_that_cannot_come(nmem):
    code, out, err = nmem("compress")
    assert (code, "queued" in out, "No worker is running" in err) == (1, True, True)


def test_compress_does_not_wait_for_tomorrow(model, home, notes):
    notes(1)
    done = home.run("compress", env=AUTOSTART | {"NESTED_MEMORY_DAILY_TOKENS": "0"}, check=False)
    assert (done.returncode, "budget" in done.stderr) == (1, True)


def test_logs_can_be_narrowed_to_one_job(nmem, ctx, runner):
    first, _ = (tasks.enqueue_compress(ctx, project=name, layer=1) for name in "ab")
    drain(runner)
    lines = [json.loads(line) for line in nmem("logs", "--json", "--job", first.id)[1].splitlines()]
    assert {line["job_id"] for line in lines} == {first.id}
    assert all({"timestamp", "level", "event"} <= set(line) for line in lines)
    assert nmem("logs", "-n", "1")[1].count("job.done") == 1


def test_logs_skip_damaged_lines_and_show_escapes_as_text(nmem, home):
    home.log.parent.mkdir()
    home.log.write_bytes(b'{"event": "cut\n\xff\n[1]\n{"event": "\\u001b[2J"}\n{"event": "half"')
    assert nmem("logs")[1].split() == ["\\x1b[2J"]


def test_following_the_log_survives_rotation_and_the_log_stays_bounded(home, monkeypatch):
    monkeypatch.setattr(logs, "MAX_BYTES", 300)
    logs.write(home.log, "info", "before")
    follower = home.start("logs", "--follow", "--json", stdout=subprocess.PIPE)
    assert json.loads(follower.stdout.readline())["event"] == "before"
    for number in range(14):
        logs.write(home.log, "info", "counted", n=number)
        assert json.loads(follower.stdout.readline())["n"] == number
    follower.send_signal(signal.SIGINT)
    assert follower.wait() == 0
    files = list(home.log.parent.iterdir())
    assert len(files) == 3
    assert all(file.stat().st_size <= 300 and file.stat().st_mode & 0o077 == 0 for file in files)
