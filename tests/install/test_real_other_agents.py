"""The real Codex and Gemini CLI beside the real Claude Code, all talking to a scripted model."""

import json
import os
import shutil

import pytest

from tests.install.support import OBEYING, breaking, calling, script, write
from tests.support import hosts

pytestmark = [pytest.mark.hosts, pytest.mark.timeout(900)]

IN_CLAUDE = "We decided to keep the invoices in Postgres 16, because we need row locks."
IN_OTHER = "We decided to deploy the storefront only on Tuesdays, because support is staffed then."
ON_FILE = "The constant in limits.py is set by the payment provider."
BY_TOOL = "The warehouse API allows 500 requests a minute."

CODEX_CONFIG = """\
model = "mock"  # A scripted one.
model_provider = "mock"
check_for_update_on_startup = false
chatgpt_base_url = "{url}/"
web_search = "disabled"
analytics.enabled = false
features = {{ plugins = false, apps = false }}

[model_providers.mock]
name = "mock"
base_url = "{url}/v1"
env_key = "MOCK_KEY"
wire_api = "responses"
"""
GEMINI_SETTINGS = b"""{
  // Nothing may leave this machine.
  "security": {"auth": {"selectedType": "gemini-api-key"}},
  "privacy": {"usageStatisticsEnabled": false},
  "general": {"enableAutoUpdate": false, "enableAutoUpdateNotification": false}
}
"""


def claude_code(home, model):
    return ["--output-format", "stream-json", "--verbose", "-p"], []


def codex(home, model):
    """Configure it, and return its arguments and its calls to read a file and to add a memory."""
    write(home.path / ".codex/config.toml", CODEX_CONFIG.format(url=model.url).encode())
    home.env["MOCK_KEY"] = "dummy-key"
    words = ["exec", "--skip-git-repo-check", "--dangerously-bypass-hook-trust"]
    return [*words, "--sandbox", "danger-full-access"], [
        calling("exec_command", cmd="cat limits.py", login=False),
        calling("mcp__nested_memory.memory_add", content=BY_TOOL),
    ]


def gemini(home, model):
    write(home.path / ".gemini/settings.json", GEMINI_SETTINGS)
    write(home.path / ".gemini/trustedFolders.json", {str(home.work): "TRUST_FOLDER"})
    home.env |= {"GEMINI_API_KEY": "dummy-key", "GOOGLE_GEMINI_BASE_URL": model.url}
    return ["-m", "gemini-2.5-flash", "-p"], [
        calling("read_file", file_path="limits.py"),
        calling("mcp_nested-memory_memory_add", content=BY_TOOL),
    ]


@pytest.mark.parametrize("agent", [codex, gemini])
def test_a_decision_in_either_agent_reaches_the_other(home, host_model, installed, agent):
    def say(name, *words):
        """Run a turn and the worker, and return the first and the last request to the model."""
        host_model.requests.clear()
        model = {"ANTHROPIC_API_KEY": "dummy-key", "ANTHROPIC_BASE_URL": host_model.url}
        home.run(*words, program=[home.bin / name], env=model)
        home.run("worker", "--once")
        return json.dumps(host_model.requests[0]), json.dumps(host_model.requests[-1])

    hosts.provide(home, "node", "claude", agent.__name__)
    for name in ("bash", "cat"):
        (home.bin / name).symlink_to(shutil.which(name, path="/usr/bin:/bin"))
    (home.work / "limits.py").write_text("LIMIT = 7\n")
    words, calls = agent(home, host_model)
    home.run("setup", "--yes", program=[installed / "nmem"])
    say("claude", "-p", IN_CLAUDE)

    def add_fact(_):  # Once the briefing is past, so that only the file can bring it up.
        home.run("add", ON_FILE, "--layer", "2", "--file", "limits.py")
        return calls[0]

    host_model.script = [add_fact, calls[1]]
    first, last = say(agent.__name__, *words, IN_OTHER)
    assert ON_FILE not in first and ON_FILE in last
    assert "row locks" in say(agent.__name__, *words, "Do we keep the invoices in Postgres?")[0]
    assert "support is staffed" in say("claude", "-p", "When do we deploy the storefront?")[0]

    notes = home.json("list", "--layer", "1")["results"]
    assert [note["origin"] for note in notes if note["content"] == BY_TOOL] == ["agent"]
    for decision in (IN_CLAUDE, IN_OTHER):
        assert sum(decision in note["content"] for note in notes) == 1


@pytest.mark.parametrize("agent", [codex, gemini])
def test_a_reminder_its_retry_and_a_file_read_by_cat(home, host_model, installed, agent):
    hosts.provide(home, "node", agent.__name__)
    for name in ("bash", "cat"):
        (home.bin / name).symlink_to(shutil.which(name, path="/usr/bin:/bin"))
    (home.work / "limits.py").write_text("LIMIT = 7\n")
    script(home.bin / "deploy", "echo deployed-$((6 * 7))")
    words, _ = agent(home, host_model)
    home.run("setup", "--yes", program=[installed / "nmem"])
    home.config.write_text("briefing_chars = 0")
    home.run("add", IN_OTHER, "--before", "deploy")
    home.run("add", ON_FILE, "--file", "limits.py")
    host_model.script = [
        calling("exec_command", cmd=each, login=False)
        if agent is codex
        else calling("run_shell_command", command=each)
        for each in ("deploy", "deploy", "cat limits.py")
    ]

    allowed = ["--yolo"] if agent is gemini else []
    home.run(*allowed, *words, "Ship it.", program=[home.bin / agent.__name__])

    asked = [json.dumps(each) for each in host_model.requests]
    assert [(IN_OTHER in e, "deployed-42" in e, ON_FILE in e) for e in asked] == [
        (False, False, False),
        (True, False, False),
        (True, True, False),
        (True, True, True),
    ]


@pytest.mark.parametrize("agent", [claude_code, codex, gemini])
def test_no_fault_of_ours_stops_a_host(home, host_model, agent):
    name = agent.__name__.removesuffix("_code")
    hosts.provide(home, "node", name)
    (home.bin / "bash").symlink_to(shutil.which("bash", path=os.defpath))
    words, _ = agent(home, host_model)
    home.run("setup", "--yes")
    model = {"ANTHROPIC_API_KEY": "dummy-key", "ANTHROPIC_BASE_URL": host_model.url}

    for fault in breaking(home):
        host_model.requests.clear()
        done = home.run(*words, "Say hello.", program=[*OBEYING, home.bin / name], env=model)

        assert "Say hello." in json.dumps(host_model.requests), fault
        if fault and agent is codex:  # `codex exec` shows no hook's message, and its UI does.
            from tests.support.terminal import Terminal

            program = [*OBEYING, home.bin / name, "--dangerously-bypass-hook-trust", "Say hello."]
            terminal = Terminal(home, program, {})
            terminal.expect(fault)
            terminal.process.terminate()
        elif fault:
            mark = '"hook_response"' if agent is claude_code else "Hook system message"
            lines = (done.stdout + done.stderr).splitlines()
            assert sum(mark in each and fault in each for each in lines) == 1, lines
