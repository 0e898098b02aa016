"""The real OpenClaw, talking to a scripted model. Each of its commands takes many seconds."""

import json

import pytest

from scripts.harness import REPO
from tests.install.support import (
    OBEYING,
    breaking,
    call_tool,
    calling,
    first_request,
    hook_commands,
    read,
    run_hook,
    server_entry,
    settings_file,
    write,
)
from tests.support import hosts

pytestmark = [pytest.mark.hosts, pytest.mark.timeout(1800)]

FROM_MCP = "The shop's API allows 500 requests a minute."
ON_FILE = "The constant in limits.py is set by the payment provider."
FROM_OPENCLAW = "We decided to keep the shop's orders in Postgres 16, because we need row locks."


@pytest.fixture
def config(home, host_model):
    """OpenClaw's config file, with the scripted model and no other memory plugin."""
    hosts.provide(home, "node", "openclaw", "claude")
    model = {"id": "m", "name": "m", "contextWindow": 200_000, "maxTokens": 4096}
    provider = {"baseUrl": host_model.url, "apiKey": "dummy-key", "api": "anthropic-messages"}
    content = {
        "update": {"checkOnStart": False},
        "models": {"providers": {"mock": provider | {"models": [model]}}},
        "agents": {"defaults": {"model": {"primary": "mock/m"}, "workspace": str(home.work)}},
        "plugins": {"slots": {"memory": "none"}},
    }
    return write(home.path / ".openclaw/openclaw.json", content)


@pytest.fixture
def say(home, host_model, config):
    def turn(message):
        host_model.requests.clear()
        words = ("agent", "--local", "--session-id", "claw", "-m", message)
        return home.run(*words, program=[*OBEYING, home.bin / "openclaw"]).stdout

    return turn


def test_openclaw_and_claude_code_share_one_memory(home, host_model, say, installed):
    home.config.write_text("capture_pause_seconds = 0\n")
    db = ("--db", home.path / "my memory.db")
    home.run("setup", "--yes", *db, program=[installed / "nmem"])
    call_tool(
        home, server_entry(home.path / ".claude.json"), "memory_add", content=FROM_MCP, layer=2
    )

    say(FROM_OPENCLAW)
    assert first_request(host_model).count(FROM_MCP) == 1
    offered = {tool["name"] for tool in host_model.requests[0]["tools"]}
    assert offered >= {tool["name"] for tool in read(REPO / "integrations/openclaw/tools.json")}

    def add_fact(_):  # Once the briefing is past, so that only the file can bring it up.
        home.run("add", ON_FILE, "--layer", "2", "--file", "limits.py", *db)
        return calling("write", path="limits.py", content="LIMIT = 7")

    host_model.script = [add_fact, calling("memory_search", query="requests a minute")]
    say("Look it up.")
    assert first_request(host_model).count(FROM_MCP) == 1
    blocks = [b for m in host_model.requests[-1]["messages"] for b in m["content"] if "type" in b]
    results = json.dumps([block for block in blocks if block["type"] == "tool_result"])
    assert FROM_MCP in results and ON_FILE in results

    home.run("worker", "--once", *db)
    notes = home.json("list", "--layer", "1", *db)["results"]
    assert sum(FROM_OPENCLAW in note["content"] for note in notes) == 1
    assert [note["files"] for note in notes if "Look it up." in note["content"]] == [["limits.py"]]
    (hook,) = hook_commands(settings_file(home), "SessionStart")
    question = "Do we keep the orders in Postgres?"
    told = run_hook(home, hook), run_hook(home, hook, "UserPromptSubmit", question)
    assert FROM_OPENCLAW in "".join(each.stdout for each in told)

    (installed / "nmem").unlink()
    assert "Noted." in say("Are you still there?")


def test_the_plugin_can_be_removed_and_installed_again(home, config):
    def verdict():
        checks = json.loads(home.run("doctor", "--json", check=False).stdout)["checks"]
        return next(check["state"] for check in checks if check["name"] == "OpenClaw")

    home.run("setup", "--yes")
    home.run("setup", "--yes")
    assert verdict() == "ok"

    home.run("uninstall", "--yes")
    assert verdict() == "warn"
    assert read(config)["plugins"]["slots"] == {"memory": "none"}
    assert not (config.parent / "extensions/nested-memory").exists()

    home.run("setup", "--yes")
    assert verdict() == "ok"


def test_no_fault_of_ours_stops_it(home, host_model, say):
    home.run("setup", "--yes")

    for fault in breaking(home):
        say("Say hello.")
        assert "Say hello." in first_request(host_model) and fault in first_request(host_model)
