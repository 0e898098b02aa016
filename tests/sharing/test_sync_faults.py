"""A sync that goes wrong loses nothing, hangs nothing, and says what happened."""

import json
import os
import shutil
import socket
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from itertools import count

import pytest

from nested_memory import tasks
from nested_memory.store import jobs, review
from nested_memory.transfer import sync as transfer_sync
from nested_memory.transfer.sync import steps
from nested_memory.transfer.sync.steps import Remote
from scripts.harness.machines import bare, git, sync
from scripts.harness.worker import drain


@pytest.fixture
def tamper(remote, home):
    """Change the remote's files, as a person with a clone could."""

    def run(change):
        clone = home.path / "clone"
        git(home.path, "clone", "--branch", "nested-memory", remote, clone)
        change(sorted(clone.rglob("*.jsonl"))[0])
        git(clone, "add", "--all")
        git(clone, "commit", "--message", "Tamper")
        git(clone, "push")
        shutil.rmtree(clone)

    return run


def script(path, text):
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)
    return path


def test_an_unreachable_remote_fails_clearly_and_waits_for_the_interval(laptop, desktop, remote):
    laptop.sync()
    laptop.add("Written on the train")
    away = remote.rename(remote.with_name("away"))

    job = laptop.try_sync()

    assert (job.status, job.error.startswith(f"Cannot reach {remote}")) == ("failed", True)
    assert not transfer_sync.is_due(laptop.ctx)
    away.rename(remote)
    sync(laptop, desktop)
    assert desktop.current() == ["Written on the train"]
    assert review.warning_messages(laptop.db, None) == []


def test_a_server_that_never_answers_times_out(laptop, monkeypatch):
    monkeypatch.setattr(steps, "CONTACT_TIMEOUT", 0.5)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        laptop.remote = f"http://127.0.0.1:{silent.getsockname()[1]}/memory.git"

        assert "did not finish in 0.5 seconds" in laptop.try_sync().error


def test_a_request_for_a_password_is_not_waited_for(laptop, home):
    class Unauthorized(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(401)
            self.send_header("WWW-Authenticate", 'Basic realm="git"')
            self.end_headers()

    asked = home.path / "asked"
    os.environ["GIT_ASKPASS"] = str(script(home.path / "askpass", f": > {asked}"))
    with HTTPServer(("127.0.0.1", 0), Unauthorized) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        laptop.remote = f"http://127.0.0.1:{server.server_port}/memory.git"
        job = laptop.try_sync()
        server.shutdown()

    assert "could not read Username" in job.error
    assert not asked.exists()


def test_a_refused_push_says_why_and_is_sent_later(laptop, desktop, remote):
    hook = script(remote / "hooks/pre-receive", "echo Over quota; exit 1")
    laptop.add("Use tabs")

    assert "refused the push. git push failed: remote: Over quota" in laptop.try_sync().error
    hook.unlink()
    sync(laptop, desktop)
    assert desktop.current() == ["Use tabs"]


@pytest.mark.parametrize("purge", [False, True])
def test_a_push_that_loses_a_race_is_made_again(laptop, desktop, monkeypatch, purge):
    push = Remote.push

    def overtaken(*arguments, **options):
        monkeypatch.setattr(Remote, "push", push)
        desktop.sync()
        return push(*arguments, **options)

    laptop.add("From the laptop")
    desktop.add("From the desktop")
    monkeypatch.setattr(Remote, "push", overtaken)

    assert laptop.sync(purge=purge)["fetches"] == 2
    desktop.sync()
    assert laptop.current() == desktop.current() == ["From the desktop", "From the laptop"]


def test_a_worker_killed_after_any_git_command_loses_nothing(laptop, desktop, monkeypatch):
    class Killed(BaseException):
        pass

    run = Remote._git
    for commands in count(1):
        left = iter(range(commands, 0, -1))

        def dying(*arguments, left=left, **options):
            output = run(*arguments, **options)
            if next(left) == 1:
                raise Killed
            return output

        laptop.add(f"Laptop {commands}")
        desktop.add(f"Desktop {commands}")
        desktop.sync()
        job = laptop.enqueue_sync()
        with monkeypatch.context() as patch:
            patch.setattr(Remote, "_git", dying)
            try:
                while steps.step(laptop.ctx, jobs.get(laptop.db, job.id), has_model=False):
                    pass
                break
            except Killed:
                (transfer_sync.copy_folder(laptop.ctx.db.path) / "config.lock").touch()
        assert laptop.run(job).status == "done"

    sync(laptop, desktop)
    assert commands > 8
    assert len(desktop.current()) == 2 * commands
    assert laptop.state() == desktop.state()


def test_a_damaged_local_copy_is_made_again(laptop, desktop):
    laptop.add("Use tabs")
    laptop.sync()
    for each in transfer_sync.copy_folder(laptop.ctx.db.path).glob("objects/??/*"):
        each.unlink()
        each.touch()
    laptop.add("Use uv")

    laptop.try_sync()
    sync(laptop, desktop)

    assert desktop.current() == ["Use tabs", "Use uv"]


def test_an_emptied_remote_is_filled_again(laptop, desktop, remote):
    laptop.add("Use tabs")
    laptop.sync()
    shutil.rmtree(remote)
    bare(remote)

    sync(laptop, desktop)

    assert desktop.current() == ["Use tabs"]


def test_a_damaged_file_is_reported_resent_and_purged(laptop, desktop, tamper):
    laptop.add("First")
    laptop.add("Second")
    laptop.sync()
    tamper(lambda path: path.write_bytes(path.read_bytes()[:-40] + b"\xff\0"))

    assert "is damaged" in desktop.try_sync().result["hint"]
    assert desktop.current() == ["First"]
    sync(laptop, desktop)
    assert desktop.current() == ["First", "Second"]
    laptop.sync(purge=True)
    desktop.sync()
    assert (
        review.warning_messages(desktop.db, None) == review.warning_messages(laptop.db, None) == []
    )


GOOD = {"id": "a" * 16, "content": "Written by hand", "created_at": "2026-01-01T00:00:00Z"}


@pytest.mark.parametrize(
    "bad",
    [
        {"layer": 9},
        {"id": None},
        {"id": ""},
        {"id": "5"},
        {"content": " "},
        {"content": "long " * 300_000},
        {"content": "\ud800"},
        {"importance": float("nan")},
        {"created_at": "2026-01-01T00:00:00"},
    ],
    ids=lambda bad: next(iter(bad)),
)
def test_a_bad_line_does_not_stop_the_good_ones(laptop, tamper, bad):
    laptop.add("First")
    laptop.sync()
    memories = (GOOD | {"id": "b" * 16} | bad, GOOD)
    text = "".join(json.dumps({"format": 1, "record": {"memory": m}}) + "\r\n" for m in memories)
    tamper(lambda path: path.with_name("more.jsonl").write_text(text))

    assert "more.jsonl is damaged" in laptop.try_sync().result["hint"]
    assert laptop.current() == ["First", "Written by hand"]


def test_an_oversized_file_is_not_read(laptop, tamper):
    laptop.add("First")
    laptop.sync()
    tamper(lambda path: path.with_name("big.jsonl").write_bytes(b" " * (steps.MAX_FILE_BYTES + 1)))

    assert "big.jsonl is oversized" in laptop.try_sync().result["hint"]


def test_a_newer_format_asks_for_an_upgrade_and_is_never_purged(laptop, tamper, remote):
    laptop.add("First")
    laptop.sync()
    tamper(lambda path: path.with_name("new.jsonl").write_text('{"format": 2, "future": 1}\n'))

    assert "Upgrade nested-memory" in laptop.try_sync().error
    assert "Upgrade nested-memory" in laptop.try_sync(purge=True).error
    assert "new.jsonl" in git(remote, "ls-tree", "-r", "nested-memory")


def test_a_machine_without_git_says_so(laptop, home):
    (home.bin / "git").unlink()

    assert "git is not installed" in laptop.try_sync().error


def test_a_starting_worker_syncs_what_changed(laptop, desktop):
    laptop.sync()
    laptop.add("Use tabs")

    runner = tasks.Runner(laptop.ctx)
    runner.start()
    drain(runner)
    desktop.sync()

    assert desktop.current() == ["Use tabs"]
