"""The plugin's own commands, run as Claude Code runs them."""

import json

import pytest

from nested_memory import __version__
from nested_memory.hosts import entries
from scripts.harness import REPO
from tests.install.support import COMMAND_EVENTS, EVENTS, hook_commands, read, run_hook, script

PLUGIN = REPO / "integrations/claude-code"


def fire(home, event):
    (command,) = hook_commands(PLUGIN / "hooks/hooks.json", event)
    return run_hook(home, command, event, env={"CLAUDE_PLUGIN_ROOT": str(PLUGIN)}).stdout


def test_without_nmem_it_says_so_once_and_lets_every_event_pass(home):
    start, *others = (fire(home, event) for event in COMMAND_EVENTS)
    assert "not installed" in json.loads(start)["systemMessage"]
    assert others == [""] * 4
    server = home.run("serve", program=[PLUGIN / "scripts/launch"], check=False)
    assert (server.returncode, server.stdout) == (1, "")
    assert "not installed" in server.stderr


def test_a_broken_hook_cannot_block_the_host(home):
    script(home.bin / "nmem-hook", "exit 2")
    assert fire(home, "SessionEnd") == ""


def test_it_briefs_until_setup_has_hooks_of_its_own(home, nmem, installed):
    (home.path / ".local").mkdir()
    (home.path / ".local/bin").symlink_to(installed)
    nmem("add", "We chose SQLite", "--layer", "2")
    assert "We chose SQLite" in fire(home, "SessionStart")

    nmem("setup", "--yes")
    assert fire(home, "SessionStart") == ""


def test_its_server_leaves_the_hooks_to_that_of_setup(home, nmem):
    script(home.bin / "nested-memory", 'echo "off=$NESTED_MEMORY_STAND_ASIDE"')
    assert home.run("serve", program=[PLUGIN / "scripts/launch"]).stdout == "off=\n"
    nmem("setup", "--yes")
    assert home.run("serve", program=[PLUGIN / "scripts/launch"]).stdout == "off=1\n"


def test_it_registers_what_setup_does():
    hooks = read(PLUGIN / "hooks/hooks.json")["hooks"]
    assert list(hooks) == EVENTS
    for name, event in entries.EVENTS.items():
        if name not in COMMAND_EVENTS:
            hook = entries.server_hook(event, "plugin:nested-memory:memory")
            assert hooks[name] == [entries.group_for(event, hook)]


@pytest.mark.parametrize(
    "path", ["claude-code/.claude-plugin/plugin.json", "openclaw/package.json"]
)
def test_the_plugins_carry_the_packages_version(path):
    assert read(REPO / "integrations" / path)["version"] == __version__
