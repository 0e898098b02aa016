"""The real Claude Code, talking to a scripted model."""

import json
import shlex
from contextlib import closing

import pytest

from scripts.harness import REPO, wait_for
from scripts.harness.model_server import Answer, ModelServer, document, faithful
from tests.install.support import calling, first_request, read, write

pytestmark = pytest.mark.hosts

DECISION = "We decided to keep the shop's orders in Postgres 16, because we need row locks."


def marking(request):
    """Play the worker's model, and mark the facts, to tell them from the notes behind them."""
    reply = faithful(request)
    if document(request)["to_layer"] == 2:
        for memory in reply.content["memories"]:
            memory["text"] = f"Distilled: {DECISION}"
    return reply


def state_the_decision(terminal):
    terminal.submit(DECISION)
    terminal.expect("Noted.")
    terminal.leave()


def install_plugin(claude):
    claude("plugin", "marketplace", "add", REPO)
    claude("plugin", "install", "nested-memory@nested-memory")


def test_a_decision_is_distilled_on_the_saved_key_and_opens_the_next_conversation(
    home, claude, interactive, host_model, installed
):
    db = ("--db", "my memory.db")
    with closing(ModelServer(marking)) as workers_model:
        key = {"ANTHROPIC_API_KEY": "dummy-saved", "ANTHROPIC_BASE_URL": workers_model.url}
        home.run("setup", "--yes", *db, program=[installed / "nmem"], env=key)
        home.env["NESTED_MEMORY_AUTOSTART"] = "1"  # The worker inherits the host's other key.

        state_the_decision(interactive())
        wait_for(lambda: home.json("stats", *db)["layers"]["2"])
        assert "to_layer" not in json.dumps(host_model.requests)
        claude("-p", "Good morning.")

    assert f"Distilled: {DECISION}" in first_request(host_model)
    assert not home.db.exists()


def test_a_correction_that_claude_saves_is_an_order_in_the_next_conversation(
    home, claude, interactive, host_model
):
    home.run("setup", "--yes", "--provider", "offline")
    nudge = "what about the changelog?"
    saving = [
        calling("mcp__nested-memory__memory_add", content="Update the changelog.", quote=nudge)
    ]
    host_model.default = lambda asked: (
        saving.pop() if saving and asked.get("tools") else Answer("Noted.")
    )
    terminal = interactive()
    terminal.submit(nudge)
    terminal.expect("Noted.")
    terminal.leave()
    home.run("worker", "--once")

    claude("-p", "Good morning.")

    orders = first_request(host_model).partition("Follow them.")[2].partition("Background from")[0]
    assert nudge in orders and "Update the changelog." in orders


def test_nmem_in_claudes_shell_gives_no_order(home, claude, host_model, installed):
    home.run("setup", "--yes")
    command = shlex.join([str(installed / "nmem"), "add", DECISION, "--layer", "2"])
    host_model.script = [calling("Bash", command=command)]
    claude("-p", "Hi.", "--allowedTools", "Bash")
    claude("-p", "Hi.")
    assert DECISION in first_request(host_model)
    assert "Follow them" not in first_request(host_model)


def test_turns_and_recall_follow_a_change_of_folder(home, interactive, host_model):
    home.run("setup", "--yes", "--provider", "offline")
    (blog := home.path / "blog").mkdir()
    home.run("add", "The blog deploys with Capistrano", "--layer", "2", cwd=blog)
    terminal = interactive(blog)
    terminal.submit(f"/cd {blog}")
    terminal.expect("Moved to")
    terminal.submit("How does the blog deploy with Capistrano?")
    terminal.expect("Noted.")
    terminal.leave()
    home.run("worker", "--once")
    assert "The blog deploys with Capistrano" in json.dumps(host_model.requests)
    [exchange] = home.json("list", "--layer", "1", "--project", "all")["results"]
    assert exchange["project"] == str(blog)


def test_with_no_key_and_no_service_a_worker_starts_by_itself(
    home, claude, interactive, host_model
):
    home.run("setup", "--yes", "--provider", "offline")
    home.env["NESTED_MEMORY_AUTOSTART"] = "1"
    state_the_decision(interactive())
    home.env["NESTED_MEMORY_AUTOSTART"] = "0"
    wait_for(lambda: home.json("search", "postgres")["results"])

    claude("-p", "Do we keep the orders in Postgres?")

    assert DECISION in first_request(host_model)


def test_the_model_reaches_the_tools_until_uninstall(home, claude, host_model):
    home.env["CLAUDE_CONFIG_DIR"] = str(home.path / "claude config")
    home.run("setup", "--yes")
    host_model.script = [calling("mcp__nested-memory__memory_add", content=DECISION, layer=2)]

    claude("-p", "Remember that.")  # Setup has allowed the tool.

    (stored,) = home.json("list", "--layer", "2")["results"]
    assert (stored["content"], stored["project"]) == (DECISION, str(home.work))
    assert stored["id"] in json.dumps(host_model.requests[-1]["messages"])

    home.run("uninstall", "--yes")
    claude("-p", "Which database do we keep the orders in?")
    assert "memory_add" not in json.dumps(host_model.requests[0]["tools"])
    assert DECISION not in first_request(host_model)


@pytest.mark.parametrize(
    "folder", [REPO, REPO / "integrations/claude-code"], ids=["market", "plugin"]
)
def test_the_manifests_pass_strict_validation(claude, folder):
    assert "Validation passed" in claude("plugin", "validate", "--strict", folder)


def test_the_plugin_works_alone_and_doubles_nothing_beside_setup(
    home, claude, host_model, installed
):
    home.env["PATH"] += f":{installed}"
    install_plugin(claude)
    server = "mcp__plugin_nested-memory_memory"
    host_model.script = [calling(f"{server}__memory_add", content=DECISION, layer=2)]
    claude("-p", "Hi.", "--allowedTools", server)
    claude("-p", "Hi.")
    assert first_request(host_model).count(DECISION) == 1

    home.run("setup", "--yes")
    claude("-p", "We agreed to always deploy the shop on Tuesdays, never on Fridays.")
    assert first_request(host_model).count(DECISION) == 1
    home.run("worker", "--once")
    assert len(home.json("search", "Tuesdays")["results"]) == 1


def test_the_plugin_without_nmem_says_so_and_the_prompt_goes_through(claude):
    install_plugin(claude)
    events = claude("-p", "Hi.", "--output-format", "stream-json", "--verbose")
    assert "nmem program is not installed" in events
    assert json.loads(events.splitlines()[-1])["result"] == "Noted."


def test_the_manual_way_connects(home, claude, host_model, installed):
    claude("mcp", "add", "--scope", "user", "nested-memory", "--", installed / "nmem", "serve")
    config = read(home.path / ".claude.json")
    config["mcpServers"]["nested-memory"]["alwaysLoad"] = True
    write(home.path / ".claude.json", config)
    claude("-p", "Hi.")
    assert "mcp__nested-memory__memory_add" in json.dumps(host_model.requests[0])


def test_a_project_can_have_a_database_of_its_own(home, claude, host_model):
    home.run("setup", "--yes")
    own = home.work / ".memory.db"
    write(home.work / ".claude/settings.local.json", {"env": {"NESTED_MEMORY_DB": str(own)}})
    host_model.script = [calling("mcp__nested-memory__memory_add", content=DECISION, layer=2)]

    claude("-p", "Hi.", "--allowedTools", "mcp__nested-memory")
    claude("-p", "Hi.")

    assert DECISION in first_request(host_model)
    assert home.json("list", "--db", own)["results"]
    assert not home.json("list")["results"]
