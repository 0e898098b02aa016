"""The plugin's own commands, run as Claude Code runs them."""

import json

import pytest

from nested_memory import __version__
from tests.install.support import EVENTS, hook_commands, read, run_hook, script
from tests.support import REPO

PLUGIN = REPO / "integrations/claude-code"


def fire(home, event):
    (command,) = hook_commands(PLUGIN / "hooks/hooks.json", event)
    return run_hook(home, command, event, env={"CLAUDE_PLUGIN_ROOT": str(PLUGIN)}).stdout


def test_without_nmem_it_says_so_once_and_lets_every_event_pass(home):
    start, *others = (fire(home, event) for event in EVENTS)
    assert "not installed" in json.loads(start)["systemMessage"]
    assert others == ["", "", "", ""]
    server = home.run("serve", program=[PLUGIN / "scripts/launch"], check=False)
    assert (server.returncode, server.stdout) == (1, "")
    assert "not installed" in server.stderr


def test_a_broken_hook_cannot_block_the_prompt(home):
    script(home.bin / "nmem-hook", "exit 2")
    assert fire(home, "UserPromptSubmit") == ""


def test_it_briefs_until_setup_has_hooks_of_its_own(home, nmem, installed):
    (home.path / ".local").mkdir()
    (home.path / ".local/bin").symlink_to(installed)
    nmem("add", "We chose SQLite", "--layer", "2")
    assert "We chose SQLite" in fire(home, "SessionStart")

    nmem("setup", "--yes")
    assert fire(home, "SessionStart") == ""


@pytest.mark.parametrize(
    "path", ["claude-code/.claude-plugin/plugin.json", "openclaw/package.json"]
)
def test_the_plugins_carry_the_packages_version(path):
    assert read(REPO / "integrations" / path)["version"] == __version__
