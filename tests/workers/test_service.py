"""Service files, with fakes of `systemctl` and `launchctl` on the scratch PATH."""

import os
import plistlib
import shlex
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from nested_memory import NestedMemoryError, workers
from nested_memory.config import load_settings
from nested_memory.database import opened
from nested_memory.providers import anthropic_api, credentials
from nested_memory.store import memories as memory_store
from nested_memory.workers import service
from scripts.harness import wait_for
from tests.install.support import script

ODD = 'my "odd" 100%h $HOME & <café> it\'s \\n'
ANALYZE = shutil.which("systemd-analyze")


@pytest.fixture
def stand_in(home):
    """Put a manager's command on the PATH. Gives a function that lists the calls made to it."""

    def place(name, refuses="nothing"):
        calls = home.path / f"{name}.calls"
        (home.bin / name).write_text(
            f'#!/bin/sh\necho "$*" >> "{calls}"\n'
            f'case "$*" in *{refuses}*) echo refused >&2; exit 1;; esac\n'
        )
        (home.bin / name).chmod(0o755)
        return lambda: calls.read_text().splitlines()

    return place


def read_unit(text):
    """The command, folder and environment, by systemd's rules."""
    pairs = [line.split("=", 1) for line in text.replace("%%", "%").splitlines() if "=" in line]
    variables = (shlex.split(value)[0] for key, value in pairs if key == "Environment")
    command = shlex.split(dict(pairs)["ExecStart"].replace("$$", "$"))
    return command, dict(pairs)["WorkingDirectory"], dict(each.split("=", 1) for each in variables)


def read_plist(text):
    plist = plistlib.loads(text.encode())
    assert plist["KeepAlive"] == {"SuccessfulExit": False}
    return plist["ProgramArguments"], plist["WorkingDirectory"], plist["EnvironmentVariables"]


@pytest.mark.parametrize(("manager", "read"), [("systemd", read_unit), ("launchd", read_plist)])
def test_the_command_in_the_file_distills_with_the_saved_key(model_in_shell, home, manager, read):
    db, log = home.path / ODD / "m.db", home.path / ODD / "w.log"
    env = {"NESTED_MEMORY_DB": str(db), "NESTED_MEMORY_LOG": str(log)}
    assert "Not started" in home.run("service", "install", f"--{manager}", env=env).stderr
    text = service.location(manager).read_text()
    assert "dummy-key" not in text
    assert (
        credentials.path(load_settings(), anthropic_api.ANTHROPIC).stat().st_mode & 0o777 == 0o600
    )

    command, folder, variables = read(text)
    home.run("add", "We chose SQLite", env=env)
    home.run("enqueue", "compress", env=env)
    worker = subprocess.Popen(command, cwd=folder, env={"HOME": str(home.path), **variables})
    with opened(load_settings(db=db)) as ctx:
        wait_for(lambda: workers.report(ctx)["status"] == "done")
        assert (memory_store.count_current(ctx.db, None)[2], len(model_in_shell.requests)) == (1, 1)
    worker.terminate()
    assert worker.wait() == 0
    assert "worker.stopped" in log.read_text()


@pytest.mark.skipif(not ANALYZE, reason="needs systemd-analyze")
@pytest.mark.parametrize("folder", ["plain", "a space 100%", ODD])
def test_systemd_accepts_the_unit(home, folder):
    python = home.path / folder / "venv"
    python.parent.mkdir()
    python.symlink_to(sys.prefix)
    program = [python / "bin" / Path(sys.executable).name, "-m", "nested_memory"]
    unit = home.work / "nested-memory.service"
    arguments = ("service", "print", "--systemd", "--db", home.path / folder / "m.db")
    unit.write_text(home.run(*arguments, program=program, cwd=workers.launch.FOLDER).stdout)
    assert read_unit(unit.read_text())[0][-7:-5] == [str(program[0]), "-m"]
    verdict = subprocess.run([ANALYZE, "verify", "--man=no", unit], capture_output=True, text=True)
    assert verdict.returncode == 0, verdict.stderr
    assert unit.name not in verdict.stderr


def test_the_file_carries_the_shells_settings_but_not_its_secrets_or_project():
    os.environ |= {
        "NESTED_MEMORY_DAILY_TOKENS": "7",
        "NESTED_MEMORY_PROJECT": "here",
        "http_proxy": "http://127.0.0.1:1",
        "HTTPS_PROXY": "http://me:" + "secret@127.0.0.1:1",
    }
    variables = read_plist(service.render(load_settings(), "launchd"))[2]
    assert {"NESTED_MEMORY_DAILY_TOKENS", "http_proxy", "PATH"} <= set(variables)
    assert not {"NESTED_MEMORY_PROJECT", "HTTPS_PROXY"} & set(variables)


def test_a_path_with_a_line_break_is_refused(home):
    with pytest.raises(NestedMemoryError, match="cannot hold"):
        service.install(replace(load_settings(), db=home.path / "a\nExecStart=b"), "systemd")
    assert service.installed() is None


def test_install_status_and_uninstall_under_systemd(home, stand_in):
    calls = stand_in("systemctl")
    installing = home.run("service", "install")
    assert "Started under systemd" in installing.stdout
    assert "no API key" in installing.stderr
    assert [call.split()[1] for call in calls()[-3:]] == ["daemon-reload", "enable", "restart"]
    assert "Service: active" in home.run("service", "status").stdout
    assert "Removed" in home.run("service", "uninstall").stdout
    assert "--user disable --now nested-memory.service" in calls()
    assert home.json("service", "status")["installed"] is False


@pytest.mark.parametrize("provider", ["offline", "claude-cli"])
def test_no_key_is_saved_for_a_provider_that_needs_none(model_in_shell, home, provider):
    shown = home.run("service", "install", "--systemd", env={"NESTED_MEMORY_PROVIDER": provider})
    assert not credentials.path(load_settings(), anthropic_api.ANTHROPIC).exists()
    assert "API key" not in shown.stdout + shown.stderr


def test_install_twice_and_uninstall_under_launchd(stand_in):
    calls, settings = stand_in("launchctl", refuses="print*worker"), load_settings()
    for _ in range(2):
        done = service.install(settings)
    assert (done.manager, done.started, service.installed()) == ("launchd", True, done.file)
    verbs = [call.split()[0] for call in calls() if not call.startswith("print")]
    assert verbs == ["bootout", "enable", "bootstrap"] * 2
    assert service.uninstall() == [done.file]
    assert service.uninstall() == []


@pytest.mark.parametrize("state", ["running", "not running"])
def test_a_launchd_job_that_is_only_loaded_is_not_active(home, state):
    script(home.bin / "launchctl", f'[ "$1" != bootout ] && echo "state = {state}"')
    service.install(load_settings())

    assert service.status()["active"] == (state == "running")


def test_a_manager_that_refuses_is_quoted(stand_in):
    stand_in("systemctl", refuses="enable")
    with pytest.raises(NestedMemoryError, match=r"enable nested-memory\.service` failed: refused"):
        service.install(load_settings())


def test_a_manager_that_does_not_answer_is_not_chosen(stand_in):
    stand_in("systemctl", refuses="show-environment")
    assert service.manager() is None
