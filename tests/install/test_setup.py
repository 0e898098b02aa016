import codecs
import io
import json
import os
import shutil
import stat
import sys

import pytest

from nested_memory import install
from nested_memory.config import load_settings
from nested_memory.workers import service
from scripts.harness import REPO
from tests.install.support import (
    EVENTS,
    call_tool,
    hook_commands,
    hooks_for,
    read,
    run_hook,
    script,
    server_entry,
    settings_file,
    snapshot,
    write,
)

THEIR_SETTINGS = {
    "model": "opus",
    "statusLine": {"type": "command", "command": "echo 你好"},
    "hooks": {
        "SessionEnd": [{"hooks": [{"type": "command", "command": "say done"}]}],
        "PreToolUse": [
            {"matcher": "Bash", "hooks": [{"type": "command", "command": "log nmem-hook"}]},
            {"hooks": [{"type": "command", "command": "echo it's"}, {"type": "prompt"}]},
        ],
        "Notification": [],
    },
}
THEIR_SERVERS = {"numStartups": 7, "mcpServers": {"git": {"command": "mcp-git"}}}


def test_setup_twice_then_uninstall_leaves_their_settings_and_the_memories(home, nmem, desktop):
    theirs = {
        settings_file(home): THEIR_SETTINGS,
        home.path / ".claude.json": THEIR_SERVERS,
        desktop: {"globalShortcut": "Ctrl+Space"},
    }
    for path, content in theirs.items():
        write(path, content)

    nmem("setup", "--yes")
    once = snapshot(home)
    nmem("setup", "--yes")

    assert snapshot(home) == once
    assert hook_commands(settings_file(home), "SessionEnd")[0] == "say done"
    more = {"SessionEnd": 1, "PreToolUse": 3}
    assert all(len(hooks_for(settings_file(home), e)) == 1 + more.get(e, 0) for e in EVENTS)
    assert server_entry(home.path / ".claude.json")["alwaysLoad"] is True
    assert server_entry(desktop)["args"][-1] == "serve"

    nmem("add", "We chose SQLite")
    assert str(home.db) in nmem("uninstall", "--yes")

    assert {path: read(path) for path in theirs} == theirs
    assert "We chose SQLite" in nmem("search", "sqlite")
    assert "nothing to remove" in nmem("uninstall")


def test_uninstall_deletes_the_files_that_setup_made_but_not_an_empty_one_of_theirs(
    home, nmem, desktop
):
    write(desktop, {"mcpServers": {}})
    settings_file(home).parent.mkdir()
    for _ in range(2):
        nmem("setup", "--yes")
        assert settings_file(home).exists()
        nmem("uninstall", "--yes")

        assert not settings_file(home).exists()
        assert not (home.path / ".claude.json").exists()
        assert read(desktop) == {}


def test_a_variable_that_they_gave_a_hook_outlives_setup(home, nmem):
    theirs = {"type": "command", "command": "NESTED_MEMORY_CAPTURE=0 /old/nmem-hook"}
    write(settings_file(home), {"hooks": {"SessionEnd": [{"hooks": [theirs]}]}})

    nmem("setup", "--yes")

    (command,) = hook_commands(settings_file(home), "SessionEnd")
    assert "NESTED_MEMORY_CAPTURE=0" in command.split()[1:]
    assert "/old/" not in command
    nmem("setup", "--yes")
    assert hook_commands(settings_file(home), "SessionEnd") == [command]


@pytest.mark.parametrize(
    "line",
    [
        "NESTED_MEMORY_DB='/my data/m.db' '/old env/bin/nmem-hook'",
        "PYTHONPATH=/old/clone /old/python -P -m nested_memory.hooks",
        r"'C:\old\Scripts\nmem-hook.EXE'",
    ],
)
def test_hooks_registered_as_shell_lines_are_upgraded_and_uninstalled(home, nmem, line):
    released = {"hooks": {"SessionEnd": [{"hooks": [{"type": "command", "command": line}]}]}}
    write(settings_file(home), released)
    nmem("setup", "--yes")
    [[hook]] = [group["hooks"] for group in read(settings_file(home))["hooks"]["SessionEnd"]]
    assert os.path.isfile(hook["command"]) and "old" not in str(hook["args"])

    write(settings_file(home), released | {"model": "opus"})
    nmem("uninstall", "--yes")
    assert read(settings_file(home)) == {"model": "opus"}


def test_another_products_nmem_is_never_registered(home, installed):
    ours = (installed / "nmem").rename(installed / "nested-memory")
    (installed / "nmem").write_text("#!/bin/sh\necho another product\n")
    (installed / "nmem").chmod(0o755)
    home.run("setup", "--yes", program=[ours])
    assert server_entry(home.path / ".claude.json")["command"] == str(ours)


def test_an_empty_home_is_made_ready_for_claude_code(home, nmem):
    assert "not installed yet" in nmem("setup", "--yes")

    assert home.db.exists()
    assert list(read(settings_file(home))["hooks"]) == EVENTS
    assert stat.S_IMODE((home.path / ".claude.json").stat().st_mode) == 0o600
    assert not (home.path / "Library").exists()


def test_claude_code_is_left_alone_where_only_desktop_is_installed(home, nmem, desktop):
    nmem("setup", "--yes")
    assert desktop.exists()
    assert not settings_file(home).exists()

    script(home.bin / "claude", "exit 1")
    nmem("setup", "--yes")
    assert settings_file(home).exists()


@pytest.mark.parametrize(
    "folder",
    [".config", "AppData/Roaming", "AppData/Local/Packages/Claude_abc/LocalCache/Roaming"],
)
def test_desktop_is_found_on_each_system(home, nmem, folder):
    config = write(home.path / folder / "Claude/claude_desktop_config.json", {})
    nmem("setup", "--yes")
    assert server_entry(config)["args"][-1] == "serve"


def test_claude_config_dir_is_honoured(home, nmem, monkeypatch):
    monkeypatch.setenv("CLAUDE_CONFIG_DIR", "~/elsewhere")
    nmem("setup", "--yes")
    assert sorted(os.listdir(home.path / "elsewhere")) == [".claude.json", "settings.json"]
    assert not settings_file(home).parent.exists()


def test_a_dry_run_shows_the_changes_and_makes_none(home, nmem):
    shown = nmem("setup", "--dry-run", "--provider", "offline")
    assert all(str(path) in shown for path in (home.db, home.config, settings_file(home)))
    assert snapshot(home) == {}


@pytest.mark.parametrize(("typed", "code"), [("", 1), ("n\n", 1), ("y\n", 0)])
def test_without_yes_it_takes_consent(home, nmem, monkeypatch, typed, code):
    monkeypatch.setattr(sys, "stdin", io.StringIO(typed))
    nmem("setup", exits=code)
    assert bool(snapshot(home)) == (code == 0)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b'{"model": "opus",\n}', "line 2" if sys.version_info < (3, 13) else "line 1"),
        (b'// mine\n{"model": "opus"}', "line 1"),
        (b"[]", "one object"),
        (b'{"hooks": []}', '"hooks" should be an object'),
        (b'{"hooks": {"SessionEnd": {}}}', '"SessionEnd" should be a list'),
        (b'{"env": {"A": "1", "A": "2"}}', '"A" is set twice'),
        (b'{"name": "caf\xe9"}', "not UTF-8"),
        (b'{"size": NaN}', "not JSON compliant"),
        (b"[" * 100_000, "recursion" if sys.version_info < (3, 14) else "Stack overflow"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_one_bad_file_stops_setup_before_any_change(home, nmem, content, cause):
    write(settings_file(home), content)
    before = snapshot(home)

    said = nmem("setup", "--yes", "--provider", "offline", exits=1)

    assert str(settings_file(home)) in said
    assert cause in said
    assert snapshot(home) == before


def test_a_path_that_cannot_be_read_or_written_is_refused(home, nmem):
    write(home.path / "file", b"")
    assert "Cannot write" in nmem("setup", "--yes", "--db", home.path / "file/x.db", exits=1)
    settings_file(home).mkdir(parents=True)
    assert "Cannot read" in nmem("setup", "--yes", exits=1)


def test_no_host_is_pointed_at_a_file_that_is_no_database(home, nmem):
    write(home.db, b"a shopping list, " * 50)
    assert str(home.db) in nmem("setup", "--yes", exits=1)
    assert not settings_file(home).exists()


@pytest.mark.parametrize(
    ("content", "kept"),
    [
        (b"", {}),
        (b'{"hooks": null}', {}),
        (codecs.BOM_UTF8 + '{"name": "café"}'.encode(), {"name": "café"}),
        ('{"name": "café"}'.encode("utf-16"), {"name": "café"}),
        (rb'{"cut": "\ud83d", "big": 9007199254740993}', {"cut": "\ud83d", "big": 2**53 + 1}),
    ],
)
def test_files_are_read_as_editors_and_hosts_write_them(home, nmem, content, kept):
    path = write(settings_file(home), content)
    nmem("setup", "--yes")
    written = json.loads(path.read_text("utf-8"))
    assert list(written.pop("hooks")) == EVENTS
    assert written.pop("permissions")["allow"]
    assert written == kept


def test_a_file_keeps_its_link_mode_and_layout_and_is_backed_up(home, nmem):
    original = b'{\r\n\t"model": "opus"\r\n}\r\n'
    target = write(home.path / "dotfiles/claude.json", original)
    target.chmod(0o640)
    link = settings_file(home)
    link.parent.mkdir()
    link.symlink_to(target)

    nmem("setup", "--yes")
    nmem("uninstall", "--yes")

    assert link.is_symlink()
    assert (target.read_bytes(), stat.S_IMODE(target.stat().st_mode)) == (original, 0o640)
    assert os.listdir(target.parent) == ["claude.json"]
    assert link.with_name("settings.json.nmem-1.bak").read_bytes() == original
    assert "hooks" in read(link.with_name("settings.json.nmem-2.bak"))


def test_what_a_host_writes_while_the_user_reads_the_plan_is_kept(home):
    path = write(home.path / ".claude.json", {"numStartups": 1})
    plan = install.plan_setup(load_settings())
    write(path, {"numStartups": 2})
    for step in plan.steps:
        step.apply()
    assert read(path)["numStartups"] == 2
    assert server_entry(path)["type"] == "stdio"


def test_an_older_installation_is_replaced_and_the_users_tuning_kept(home, nmem):
    old = {"type": "command", "command": "/old/bin/nmem-hook", "timeout": 3}
    mine = {"type": "command", "command": "say done"}
    hooks = {
        "SessionStart": [{"hooks": [old]}],
        "SessionEnd": [{"hooks": [old, mine]}, {"hooks": [old]}],
    }
    write(settings_file(home), {"hooks": hooks})
    server = {"command": "python3", "env": {"NESTED_MEMORY_PROJECT": "shop", "PYTHONPATH": "/old"}}
    servers = write(home.path / ".claude.json", {"mcpServers": {"nested-memory": server}})

    nmem("setup", "--yes")

    assert "/old" not in settings_file(home).read_text() + servers.read_text()
    assert read(settings_file(home))["hooks"]["SessionStart"][0]["hooks"][0]["timeout"] == 3
    assert hook_commands(settings_file(home), "SessionEnd")[:-1] == ["say done"]
    assert server_entry(servers)["env"]["NESTED_MEMORY_PROJECT"] == "shop"


def test_a_server_on_another_machine_stays_registered(home, nmem):
    remote = {"mcpServers": {"nested-memory": {"type": "http", "url": "https://example.com/mcp"}}}
    path = write(home.path / ".claude.json", remote)
    nmem("setup", "--yes")
    assert "over HTTP" in install.checks(load_settings())[0].detail
    nmem("uninstall", "--yes")
    assert read(path) == remote


def test_a_later_setup_keeps_the_database_until_another_is_named(home, nmem):
    def registered():
        return server_entry(home.path / ".claude.json")["env"].get("NESTED_MEMORY_DB")

    nmem("setup", "--yes", "--db", "chosen.db")
    nmem("setup", "--yes")
    assert registered() == str(home.work / "chosen.db")
    assert not home.db.exists()

    home.config.write_text('db = "configured.db"\n')
    nmem("setup", "--yes")
    assert registered() is None


def test_the_worker_becomes_a_service_where_a_manager_answers(home, nmem):
    assert "on demand" in nmem("setup", "--yes")
    script(home.bin / "systemctl", "exit 0")

    nmem("setup", "--yes", "--db", "chosen.db")
    assert "chosen.db" in service.installed().read_text()

    nmem("uninstall", "--yes")
    assert not service.installed()


@pytest.fixture
def clone(home):
    """`python cli.py` in a clone whose path needs quoting."""
    # Coverage would count the copy as more source files.
    home.env = {name: value for name, value in home.env.items() if "COVERAGE" not in name}
    root = home.path / 'Ann\'s "clone" $HOME'
    for name in ("nested_memory", "tasks", "workers", "deploy", "integrations"):
        shutil.copytree(REPO / name, root / name)
    return shutil.copy(REPO / "cli.py", root)


@pytest.mark.parametrize("kind", ["clone", "installed"])
def test_the_registered_commands_run_and_share_the_chosen_database(home, request, kind):
    place = request.getfixturevalue(kind)
    program = [sys.executable, place] if kind == "clone" else [place / "nmem"]
    (home.work / "json.py").write_text("raise SystemExit('the project has its own json.py')")

    home.run("setup", "--yes", "--db", "it's my $data/`x`.db", program=program)

    entry = server_entry(home.path / ".claude.json")
    (command,) = hook_commands(settings_file(home), "SessionStart")
    assert entry["command"] == os.path.abspath(program[0])
    call_tool(home, entry, "memory_add", content="We chose SQLite", layer=2)
    assert "We chose SQLite" in run_hook(home, command).stdout
    assert not home.db.exists()


def test_a_deleted_clone_does_not_block_the_host(home, clone):
    home.run("setup", "--yes", program=[sys.executable, clone])
    shutil.rmtree(os.path.dirname(clone))
    (command,) = hook_commands(settings_file(home), "SessionEnd")

    assert run_hook(home, command, "SessionEnd", check=False).returncode != 2
    assert all("is gone" in check.detail for check in install.checks(load_settings()))
