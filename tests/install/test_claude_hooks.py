"""Which hooks and permissions setup gives Claude Code."""

import pytest

from nested_memory import install
from nested_memory.config import load_settings
from nested_memory.hooks import events
from nested_memory.mcp import server
from nested_memory.mcp.tools import TOOLS
from tests.install.support import EVENTS, SERVER_EVENTS, hooks_for, read, settings_file, write


def released(line):
    events = ("SessionStart", "UserPromptSubmit", "Stop", "PreCompact", "SessionEnd")
    groups = [{"hooks": [{"type": "command", "command": line, "timeout": 10}]}]
    return {"hooks": dict.fromkeys(events, groups)}


def served(home):
    hooks = {event: hooks_for(settings_file(home), event) for event in EVENTS}
    return [event for event, [hook] in hooks.items() if hook["type"] == "mcp_tool"]


def hooks_check():
    return next(each for each in install.checks(load_settings()) if each.name.endswith("hooks"))


def test_every_event_that_is_answered_is_registered(home, nmem):
    settings_file(home).parent.mkdir()
    gemini = write(home.path / ".gemini/settings.json", {})
    nmem("setup", "--yes")
    assert {*read(settings_file(home))["hooks"], *read(gemini)["hooks"]} == set(events.EVENTS)
    assert served(home) == SERVER_EVENTS == list(server.EVENTS)


def test_doctor_asks_for_an_upgrade_of_the_released_hooks_and_setup_makes_it(home, nmem):
    write(settings_file(home), released("/old/nmem-hook"))
    assert hooks_check().state == "warn"
    assert "upgrade" in hooks_check().detail

    nmem("setup", "--yes")

    assert hooks_check().state == "ok"
    assert served(home) == SERVER_EVENTS
    [prompt] = hooks_for(settings_file(home), "UserPromptSubmit")
    assert "command" not in prompt
    assert prompt["timeout"] == 30


def test_a_hook_with_a_variable_of_the_users_stays_a_command(home, nmem):
    write(settings_file(home), released("NESTED_MEMORY_RECALL=0 /old/nmem-hook"))
    nmem("setup", "--yes")
    [prompt] = hooks_for(settings_file(home), "UserPromptSubmit")
    assert "NESTED_MEMORY_RECALL=0" in prompt["args"]


def test_with_a_server_on_another_machine_commands_answer_everything(home, nmem):
    nmem("setup", "--yes")
    remote = {"type": "http", "url": "http://127.0.0.1:1/mcp"}
    write(home.path / ".claude.json", {"mcpServers": {"nested-memory": remote}})
    assert hooks_check().state == "fail"

    nmem("setup", "--yes")

    assert (served(home), hooks_check().state) == ([], "ok")
    assert "input" not in settings_file(home).read_text()


@pytest.mark.parametrize("theirs", [{"allow": ["Bash(ls *)"]}, {"deny": ["WebFetch"]}])
def test_the_tools_are_allowed_except_forget_until_uninstall(home, nmem, theirs):
    write(settings_file(home), {"permissions": theirs})
    assert "except memory_forget" in nmem("setup", "--yes")

    allowed = set(read(settings_file(home))["permissions"]["allow"]) - {"Bash(ls *)"}
    assert allowed == {f"mcp__nested-memory__{name}" for name in TOOLS if name != "memory_forget"}
    nmem("uninstall", "--yes")
    assert read(settings_file(home)) == {"permissions": theirs}


def test_allowing_the_tools_can_be_declined(home, nmem):
    nmem("setup", "--yes", "--no-allow-tools")
    assert "permissions" not in read(settings_file(home))
