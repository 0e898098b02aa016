"""What the real Claude Code's model is told, and when, after `nmem setup`."""

import json
import shutil

import pytest

from scripts.harness import REPO, wait_for
from scripts.harness.model_server import Answer
from tests.install.support import calling, first_request, read, script, write

pytestmark = pytest.mark.hosts

FACT = "Refunds in this module are rounded down, because the bank rejects half cents."
RULE = "Never touch the billing tables without a migration."
LESSON = "`runtests` fails here"


@pytest.fixture
def steps(host_model):
    """Script the agent's answers. The host's own requests, as for a title, take none of them."""
    script = []

    def answer(request):
        return script.pop(0) if script and request.get("tools") else Answer("Noted.")

    host_model.default = answer
    return script


@pytest.fixture(params=["setup", "plugin"])
def wired(request, home, claude, installed):
    if request.param == "setup":
        home.run("setup", "--yes", "--provider", "offline")
    else:
        home.env["PATH"] += f":{installed}"
        claude("plugin", "marketplace", "add", REPO)
        claude("plugin", "install", "nested-memory@nested-memory")


def conversation(host_model):
    """Return the messages of each request that the agent or a subagent made."""
    asked = [each for each in host_model.requests if each.get("tools")]
    return [json.dumps(each["messages"], ensure_ascii=False) for each in asked]


def test_reading_a_file_brings_its_memory_once(home, claude, host_model, steps, wired):
    path = write(home.work / "refunds.py", b"x = 1\n")
    home.run("add", FACT, "--file", "refunds.py", "--project", home.work, "--importance", "0.3")
    steps += [calling("Read", file_path=str(path)), calling("Read", file_path=str(path), limit=1)]

    claude("-p", "Have a look.")

    assert [each.count(FACT) for each in conversation(host_model)] == [0, 1, 1]


def test_a_command_that_failed_twice_is_in_the_third_conversations_first_request(
    home, claude, host_model, steps, wired
):
    script(home.work / "bin/runtests", "echo fine")
    for _ in range(3):
        steps += [calling("Bash", command="runtests"), calling("Bash", command="bin/runtests")]
        claude("-p", "Run the tests.", "--allowedTools", "Bash")
        told = [each.count(LESSON) for each in conversation(host_model)]
        yet = home.json("list", "--layer", "3")["results"]
        assert told == ([1, 2, 2] if yet else [0, 0, 0])  # The failure brings it once more.
        home.run("worker", "--once")

    assert "What worked: `bin/runtests`" in first_request(host_model)


def test_a_subagent_gets_the_rules(home, claude, host_model, steps, wired):
    home.run("add", RULE, "--layer", "2")
    task = {"description": "Look", "prompt": "Count the tables.", "run_in_background": False}
    steps += [calling("Agent", **task, subagent_type="general-purpose")]

    claude("-p", "Delegate this.")

    [own] = [each for each in conversation(host_model) if "Delegate this." not in each]
    assert RULE in own


def test_the_first_prompt_waits_for_a_slow_server_and_off_reaches_it(home, claude, host_model):
    home.run("setup", "--yes")
    config = read(home.path / ".claude.json")
    server = config["mcpServers"]["nested-memory"]
    delayed = ["-c", '/bin/sleep 12; exec "$@"', "sh", server["command"], *server["args"]]
    slow = server | {"command": "/bin/sh", "args": delayed}
    write(home.path / ".claude.json", {"mcpServers": {"nested-memory": slow}})
    home.run("add", FACT, "--importance", "0.3")
    home.config.write_text("briefing_chars = 0")

    claude("-p", "Why are refunds rounded down?")
    assert FACT in first_request(host_model)

    write(home.path / ".claude.json", config)
    home.env["NESTED_MEMORY_OFF"] = "1"
    claude("-p", "Why are refunds rounded down?")
    assert FACT not in first_request(host_model)


def test_the_model_cannot_call_the_hook(home, claude, host_model, steps):
    home.run("setup", "--yes")
    home.run("add", FACT, "--importance", "0.3")
    home.config.write_text("briefing_chars = 0")
    payload = {"hook_event_name": "UserPromptSubmit", "prompt": "Why are refunds rounded down?"}
    steps += [calling("mcp__nested-memory__hook", **payload)]

    claude("-p", "Hi.", "--allowedTools", "mcp__nested-memory")

    assert FACT not in conversation(host_model)[1]


def test_the_handoff_outlasts_a_goodbye(home, claude, host_model, steps, interactive):
    ending = "The cart is migrated. The coupons are left."
    steps += [Answer(ending), Answer("See you later!")]
    home.run("setup", "--yes")
    terminal = interactive()
    terminal.submit("Migrate the cart to the new schema.")
    terminal.expect("coupons are left")
    terminal.submit("gotta run")
    terminal.expect("See you later!")
    terminal.leave()
    home.run("worker", "--once")

    claude("-p", "Go on.")

    told = first_request(host_model).partition("Unfinished work")[2]
    assert ending in told and "See you later" not in told


@pytest.mark.parametrize("command", ["/compact", "/clear"])
def test_a_conversation_gets_its_own_work_back_beside_another(
    home, host_model, steps, interactive, command
):
    home.run("setup", "--yes")
    ours, theirs = interactive(), interactive()
    steps += [Answer("The cart is migrated."), Answer("The logo is next.")]
    ours.submit("Migrate the cart, and keep the public signatures.")
    ours.expect("cart is migrated")
    theirs.submit("Repaint the footer in green.")
    theirs.expect("logo is next")
    theirs.leave()
    home.run("worker", "--once")

    ours.submit(command)
    wait_for(lambda: any("so far" in each["text"] for each in home.json("why")["events"]))
    steps += [Answer("Going on.")]
    ours.submit("Go on.")
    ours.expect("Going on.")

    told = conversation(host_model)[-1].rpartition("This conversation so far")[2]
    assert "keep the public signatures" in told and "logo" not in told


def test_a_correction_typed_at_a_permission_prompt_is_told_next_time(
    home, claude, host_model, steps, interactive
):
    correction = "No, we always use pnpm in this repo, never npm"
    steps += [calling("Bash", command="npm install left-pad"), Answer("Switching over.")]
    home.run("setup", "--yes")
    terminal = interactive()
    terminal.submit("Add the padding library.")
    terminal.expect("Do you want to proceed?")
    terminal.press("\x1b[A")  # Up, to the last choice, which is "No".
    terminal.expect("No")
    terminal.press("\t")
    terminal.expect("tell Claude")
    terminal.submit(correction)
    terminal.expect("Switching over.")
    terminal.leave()
    home.run("worker", "--once")

    claude("-p", "Add a date library.")

    assert "always use pnpm in this repo, never npm" in first_request(host_model)


def test_a_reminder_its_retry_and_a_file_read_by_cat(home, claude, host_model, steps, wired):
    write(home.work / "refunds.py", b"x = 1\n")
    (home.bin / "cat").symlink_to(shutil.which("cat", path="/usr/bin:/bin"))
    script(home.bin / "deploy", "echo deployed-$((6 * 7))")
    home.config.write_text("briefing_chars = 0")
    home.run("add", RULE, "--before", "deploy")
    home.run("add", FACT, "--file", "refunds.py")
    steps += [calling("Bash", command=each) for each in ("deploy", "deploy", "cat refunds.py")]

    claude("-p", "Ship it.", "--allowedTools", "Bash")

    seen = [(e.count(RULE), "deployed-42" in e, FACT in e) for e in conversation(host_model)]
    assert seen == [(0, False, False), (1, False, False), (1, True, False), (1, True, True)]


def test_stop_captures_through_the_server(home, claude, host_model, steps, interactive):
    home.run("setup", "--yes")
    steps += [Answer("The cart is migrated.")]
    terminal = interactive()
    terminal.submit("Migrate the cart.")
    terminal.expect("cart is migrated")

    wait_for(lambda: any(each["kind"] == "capture" for each in home.json("jobs")["jobs"]))
    home.run("worker", "--once")

    assert "cart is migrated" in home.run("list").stdout
