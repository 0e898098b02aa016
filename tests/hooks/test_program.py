"""`nmem-hook` as the host runs it."""

import json
import os
import subprocess
import sys

import pytest

from nested_memory.errors import guarded_hook, last_hook_error, record_hook_error
from scripts.harness import REPO, wait_for
from scripts.harness.transcripts import append, prompt

HOOK = [sys.executable, "-m", "nested_memory.hooks"]
EVENTS = ["SessionStart", "UserPromptSubmit", "SessionEnd"]
FACT = "Stripe webhooks must be verified at the café"
PROMPT = "How are Stripe webhooks verified?"

# Runs the hook, and tells on stderr of each import and each attempt to start a process.
WATCHED_HOOK = """
import sys
def tell(event, arguments):
    if event == "import":
        print("import", arguments[0], file=sys.stderr, flush=True)
    elif any(word in event for word in ("subprocess", "os.fork", "os.exec", "spawn", "os.system")):
        print("start", event, file=sys.stderr, flush=True)
sys.addaudithook(tell)
from nested_memory.hooks import main
main()
"""


@pytest.fixture
def hook(home):
    home.env["PYTHONPATH"] = str(REPO)

    def run(payload, program=HOOK, **options):
        stdin = payload if isinstance(payload, str) else json.dumps(payload, ensure_ascii=False)
        return home.run(stdin=stdin, program=program, **options)

    return run


@pytest.mark.parametrize("name", ["SessionStart", "UserPromptSubmit"])
def test_the_recall_hooks_import_no_library_but_the_stemmer_and_start_no_process(
    home, remember, hook, event, name
):
    remember(FACT, layer=2)
    (home.work / ".git").mkdir()
    home.config.write_text('semantic_model = "some/model"')
    env = {"NESTED_MEMORY_AUTOSTART": "1", "LANG": "C", "PYTHONIOENCODING": "cp1252"}

    done = hook(event(name, prompt=PROMPT), [sys.executable, "-c", WATCHED_HOOK], env=env)

    assert FACT in json.loads(done.stdout)["hookSpecificOutput"]["additionalContext"]
    actions = [line.split() for line in done.stderr.splitlines()]
    assert {action for action, _ in actions} == {"import"}
    packages = {module.partition(".")[0] for _, module in actions}
    # `copy` looks for Jython's `org`.
    assert packages - sys.stdlib_module_names - {"org"} <= {"nested_memory", "Stemmer"}


def test_a_command_that_only_looks_around_loads_neither_the_settings_nor_the_database(hook, event):
    ran = {"tool_input": {"command": "ls | tail"}, "tool_response": {"stdout": "a.py"}}

    done = hook(event("PostToolUse", tool_name="Bash", **ran), [sys.executable, "-c", WATCHED_HOOK])

    loaded = set(done.stderr.split())
    assert "nested_memory.hosts.base" in loaded
    assert not loaded & {"dataclasses", "nested_memory.config", "nested_memory.store.connection"}


def test_two_hooks_that_run_at_once_brief_once(home, remember, hook, event):
    remember(FACT, layer=2)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    hooks = [home.start(program=HOOK, env={"CLAUDE_PLUGIN_ROOT": r}, **pipes) for r in ("", "/p")]
    for each in hooks:
        with each.stdin:
            json.dump(event("SessionStart"), each.stdin)

    with hooks[0].stdout as first, hooks[1].stdout as second:
        assert (first.read() + second.read()).count("Stripe webhooks") == 1


def test_a_decision_is_known_tomorrow_with_no_database_or_worker_beforehand(home, hook, event):
    append(home.path / "today.jsonl", prompt("We moved the shop to Postgres 16."))
    assert hook(event("SessionStart")).stdout == ""
    assert not home.db.exists()

    hook(event("SessionEnd"), env={"NESTED_MEMORY_AUTOSTART": "1"})

    assert wait_for(lambda: "Postgres 16" in hook(event("SessionStart", session_id="next")).stdout)


@pytest.mark.parametrize("stdin", ["", " \n", "{}", '{"hook_event_name": ["Stop"]}'])
def test_input_that_names_no_event_is_met_with_silence(hook, stdin):
    assert hook(stdin).stdout == ""
    assert last_hook_error() is None


@pytest.mark.parametrize("stdin", ["my secret prompt", "[1]", "[" * 100_000], ids=len)
def test_input_that_is_no_payload_is_noted_for_the_doctor(hook, stdin):
    assert hook(stdin).stdout == ""
    assert last_hook_error().endswith("not a JSON object. Run `nmem setup` to register it again.")


@pytest.mark.parametrize("name", EVENTS)
def test_a_corrupt_database_is_left_alone_noted_and_mentioned_once(home, hook, event, name):
    home.db.write_bytes(damaged := b"not a database " * 100)

    output = json.loads(hook(event(name, prompt=PROMPT)).stdout or "{}")

    assert list(output) == (["systemMessage"] if name == "SessionStart" else [])
    assert f"{name}: Cannot use {home.db}" in last_hook_error()
    assert home.db.read_bytes() == damaged


def test_a_broken_config_file_is_noted(home, hook, event):
    home.config.write_text("capture = [")
    hook(event("Stop"))
    assert str(home.config) in last_hook_error()


def test_the_hook_exits_0_when_it_can_write_neither_its_answer_nor_its_error(
    home, remember, hook, event
):
    remember(FACT, layer=2)
    home.log.parent.write_text("a file where the log folder should be")
    child = home.start(program=HOOK, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
    child.stdout.close()
    with child.stdin:
        json.dump(event("SessionStart"), child.stdin)

    assert child.wait(120) == 0


def test_an_unforeseen_error_is_noted_by_its_place_without_its_text():
    assert guarded_hook("Stop", lambda: int("my secret prompt")) is None
    assert "Stop: ValueError at" in last_hook_error()
    assert "secret" not in last_hook_error()


def test_an_old_error_is_no_longer_shown(home):
    record_hook_error("Stop", OSError("Disk full"))
    os.utime(home.log.with_name("hook-error.log"), (0, 0))
    assert last_hook_error() is None
