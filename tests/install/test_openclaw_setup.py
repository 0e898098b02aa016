"""What setup asks of a scripted `openclaw`. test_real_openclaw.py drives the real one."""

import json

import pytest

from nested_memory import install
from nested_memory.config import load_settings
from scripts.harness import REPO
from tests.install.support import read, script, settings_file

WORKING = {"enabled": True, "hooks": {"allowConversationAccess": True}}


@pytest.fixture
def openclaw(home):
    """Make `openclaw` show this config, and give a function that lists what it was asked to do."""
    calls = home.path / "calls"

    def show(slot=None, entry=None):
        calls.write_text("")
        plugins = json.dumps({"slots": {"memory": slot}, "entries": {"nested-memory": entry}})
        get = f"echo '{plugins}'" if slot else "echo 'Config path is valid but unset'; exit 1"
        script(
            home.bin / "openclaw", f'[ "$2" = get ] && {{ {get}; exit; }}; echo "$*" >>"{calls}"'
        )
        return lambda: calls.read_text().splitlines()

    return show


def verdict():
    (check,) = (check for check in install.checks(load_settings()) if check.name == "OpenClaw")
    return f"{check.state}: {check.detail}"


def test_setup_installs_the_plugin_and_allows_its_hooks(home, nmem, openclaw):
    calls = openclaw()
    assert "may read conversations" in nmem("setup", "--dry-run")
    assert calls() == []

    nmem("setup", "--yes", "--db", "chosen.db")

    install, allow = calls()
    copy = home.path / "openclaw-plugin"
    assert install == f"plugins install {copy} --force --accept-capabilities"
    assert 'hooks.allowConversationAccess", "value": true' in allow
    nmem("setup", "--yes")
    assert read(copy / "launcher.json")["env"]["NESTED_MEMORY_DB"] == str(home.work / "chosen.db")


def test_uninstall_gives_the_memory_slot_back(home, nmem, openclaw):
    openclaw("memory-lancedb")
    nmem("setup", "--yes")
    openclaw("nested-memory", WORKING)
    nmem("setup", "--yes")
    calls = openclaw("nested-memory", WORKING)

    nmem("uninstall", "--yes")

    remove, restore = calls()
    assert remove == "plugins uninstall nested-memory --force"
    assert '"value": "memory-lancedb"' in restore
    assert not (home.path / "openclaw-plugin").exists()


def test_uninstall_copes_with_a_plugin_or_host_that_is_gone(home, nmem, openclaw):
    openclaw()
    nmem("setup", "--yes")
    (home.bin / "openclaw").unlink()
    assert "not on PATH" in nmem("uninstall", "--yes")

    calls = openclaw("memory-core", {"enabled": False})
    nmem("uninstall", "--yes")
    assert calls() == []


@pytest.mark.parametrize(
    ("program", "cause"),
    [
        ("#!/bin/sh\necho 'Node 24 is required' >&2; exit 1", "Node 24 is required"),
        ("#!/bin/sh\necho Welcome", "gave no JSON: Welcome"),
        ("#!/missing/node", "did not run"),
    ],
)
def test_a_broken_openclaw_is_reported_and_the_rest_is_set_up(home, nmem, program, cause):
    script(home.bin / "claude", "exit 1")
    script(home.bin / "openclaw", "").write_text(program)
    assert cause in nmem("setup", "--yes", exits=1)
    assert settings_file(home).exists()
    assert cause in verdict()


@pytest.mark.parametrize(
    ("slot", "entry", "expected"),
    [
        ("nested-memory", WORKING, "ok"),
        ("memory-core", None, "warn: the plugin is not installed"),
        ("memory-core", WORKING, "warn: another plugin"),
        ("nested-memory", {"enabled": True}, "fail: its hooks lack"),
        ("nested-memory", WORKING | {"config": {"dreaming": {"enabled": True}}}, "warn: dreaming"),
        ("nested-memory", WORKING | {"config": {"dbPath": "/x.db"}}, "warn: it uses /x.db"),
    ],
)
def test_doctor_checks_the_plugin(nmem, openclaw, slot, entry, expected):
    openclaw(slot, entry)
    nmem("setup", "--yes")
    assert verdict().startswith(expected)


def test_doctor_notices_a_plugin_from_another_version(home, nmem, openclaw):
    openclaw("nested-memory", WORKING)
    assert verdict().startswith("ok")
    nmem("setup", "--yes")
    (home.path / "openclaw-plugin/index.js").write_text("// older")
    assert "another version" in verdict()


def test_the_plugin_describes_the_tools_as_the_server_does(nmem):
    def outline(tools):
        return [(t["name"], t["description"], list(t["inputSchema"]["properties"])) for t in tools]

    plugin = REPO / "integrations/openclaw"
    tools = json.loads(nmem("tool", "--list"))
    fix = "Run: nmem tool --list | python -m json.tool --indent 2 >integrations/openclaw/tools.json"
    assert outline(read(plugin / "tools.json")) == outline(tools), fix
    declared = read(plugin / "openclaw.plugin.json")["contracts"]["tools"]
    assert sorted(declared) == sorted(tool["name"] for tool in tools)
