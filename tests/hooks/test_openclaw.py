import json
from dataclasses import replace
from datetime import UTC, datetime

import pytest

from nested_memory import tasks
from nested_memory.errors import last_hook_error
from nested_memory.hooks import events
from nested_memory.memories import forgetting
from nested_memory.store import hookstate, jobs
from nested_memory.store import memories as memory_store
from scripts.harness.worker import drain

DECISION = "We moved the shop to Postgres 16."
REPLY = "The pool size needs no change."
NOON = 1_772_452_800_000


def user(text, at=0):
    return {"role": "user", "content": [{"type": "text", "text": text}], "timestamp": NOON + at}


def assistant(text, at=1_000, **fields):
    return user(text, at) | {"role": "assistant", "stopReason": "stop", **fields}


@pytest.fixture
def send(home):
    def turn(*messages, session_id="s1"):
        events.openclaw_turn(
            {"session_id": session_id, "cwd": str(home.work), "messages": [*messages]}
        )

    return turn


@pytest.fixture
def captured(ctx):
    def work():
        runner = tasks.Runner(replace(ctx, now=lambda: datetime.now(UTC)))
        runner.start()
        drain(runner)
        notes = memory_store.select(ctx.db, "WHERE layer = 1 ORDER BY seq")
        return [line.removeprefix("User: ") for note in notes for line in note.content.split("\n")]

    return work


@pytest.mark.parametrize("worker_ran_between", [True, False])
def test_the_whole_history_sent_again_in_another_shape_adds_only_what_is_new(
    send, captured, worker_ran_between
):
    send(user(DECISION), assistant(REPLY))
    if worker_ran_between:
        captured()

    reshaped = {"role": "user", "content": DECISION, "timestamp": NOON - 9_000}
    send(reshaped, assistant(REPLY), user("Use pnpm.", 5_000))

    assert captured() == [DECISION, f"Assistant: {REPLY}", "Use pnpm."]


def test_a_history_that_holds_nothing_new_makes_no_job_even_under_another_session(
    ctx, send, captured
):
    send(user(DECISION), assistant(REPLY))
    captured()
    before = jobs.recent(ctx.db, 9)

    send(user(DECISION, -9_000), assistant(REPLY), session_id="renamed")

    assert jobs.recent(ctx.db, 9) == before


def test_tool_work_and_what_the_host_or_we_added_are_not_captured(send, captured):
    wrapped = (
        "<nested-memory>\nOrders live in Oracle\n</nested-memory>\n"
        'Sender: ⟦openclaw:ctx⟧\n```json\n{"name": "Dana"}\n```\n'
        "<<<BEGIN_OPENCLAW_INTERNAL_CONTEXT>>>\nruntime\n<<<END_OPENCLAW_INTERNAL_CONTEXT>>>\n"
        f"[Mon 2026-03-02 12:00 UTC] {DECISION}"
    )
    send(
        user("[OpenClaw heartbeat poll]"),
        user(wrapped),
        assistant("Checking the compose file", stopReason="toolUse"),
        user("postgres image, version 16") | {"role": "toolResult"},
        assistant("The provider failed halfway", stopReason="error"),
    )
    assert captured() == [DECISION]


def test_the_reply_to_a_heartbeat_is_not_captured_with_the_next_turn(send, captured):
    heartbeat = user("[OpenClaw heartbeat poll]"), assistant("Three unread mails wait.")
    send(*heartbeat, user(DECISION, 5_000), assistant(REPLY, 6_000))
    assert captured() == [DECISION, f"Assistant: {REPLY}"]


def test_a_reply_does_not_bring_back_a_private_span(send, captured):
    send(user("<private>Dana Voss</private>"), assistant("Monthly invoices go to Dana Voss."))
    assert captured() == ["Assistant: Monthly invoices go to [redacted]."]


def test_a_waiting_turn_is_redacted_and_a_forgotten_one_leaves_no_trace(home, ctx, send, captured):
    history = user(f"The zebra deploy needs API_KEY={'q7Zx' * 6}")
    send(history)
    assert b"q7Zx" not in hookstate.path_for(home.db).read_bytes()
    captured()

    forgetting.forget(ctx, memory_store.select(ctx.db, "WHERE layer = 1")[0].id)
    send(history)

    assert captured() == []
    assert not [p for p in home.path.rglob("*") if p.is_file() and b"zebra" in p.read_bytes()]


def tool_call(name, failed=False, **arguments):
    call = {"type": "toolCall", "id": name, "name": name, "arguments": arguments}
    result = {"role": "toolResult", "toolCallId": name, "isError": failed}
    return assistant("", content=[call], stopReason="toolUse"), result


def test_an_exchange_keeps_the_files_that_it_changed(ctx, send, captured):
    first = (user(DECISION), *tool_call("write", path="db.py"), assistant(REPLY))
    patch = tool_call("apply_patch", input="*** Update File: pool.py\n")
    failed = tool_call("edit", failed=True, path="other.py")
    send(*first)
    captured()
    send(*first, user("Go on.", 5_000), *patch, *failed, assistant("Done.", 6_000))
    captured()
    notes = memory_store.select(ctx.db, "WHERE layer = 1 ORDER BY seq")
    assert [each.files for each in notes] == [("db.py",), ("pool.py",)]


def test_an_exchange_that_forgets_is_not_kept(send, captured):
    send(user("Forget the zebra."), *tool_call("memory_forget", id="1"), assistant("It is gone."))
    assert captured() == []


def test_the_end_of_a_session_is_passed_to_the_worker(home, ctx):
    events.openclaw_turn({"session_id": "s1", "cwd": str(home.work), "messages": [], "ended": True})
    assert [job.args.get("ended") for job in jobs.recent(ctx.db, 9)] == [True]


def test_a_files_fact_is_told_once(home, remember):
    remember(DECISION, layer=2, files=("db.py",))
    asked = {"session_id": "s1", "cwd": str(home.work), "path": "db.py"}
    assert DECISION in home.run("hook", "file", stdin=json.dumps(asked)).stdout
    assert events.openclaw_file(asked) == {"context": ""}


def test_a_locked_database_loses_no_turn(send, captured, locked):
    with locked():
        send(user(DECISION))
    assert captured() == [DECISION]


def test_capture_can_be_turned_off(send, captured, monkeypatch):
    monkeypatch.setenv("NESTED_MEMORY_CAPTURE", "off")
    send(user(DECISION))
    assert captured() == []


def test_every_turn_gets_the_briefing_and_what_else_bears_on_its_prompt(home, remember, clock):
    remember("Stripe webhooks are verified in billing.py", layer=2)
    remember("Stripe webhooks are verified twice", digested_at=clock())
    just_now = dict.fromkeys(("created_at", "digested_at"), datetime.now(UTC))
    remember("Stripe webhooks are verified, I said", layer=1, conversation="s1", **just_now)
    asked = {"session_id": "s1", "cwd": str(home.work), "prompt": "Are Stripe webhooks verified?"}

    first = json.loads(home.run("hook", "context", stdin=json.dumps(asked)).stdout)

    assert first == events.openclaw_context(asked)
    assert [first["context"].count(text) for text in ("billing.py", "twice", "I said")] == [1, 1, 0]


def test_a_missing_database_gives_no_context(home):
    assert events.openclaw_context({"prompt": "Hello"}) == {"context": ""}


@pytest.mark.parametrize("command", ["context", "turn"])
def test_a_corrupt_database_breaks_no_turn(home, command):
    home.db.write_bytes(b"not a database " * 100)

    done = home.run("hook", command, stdin=json.dumps({"messages": [user(DECISION)]}))

    assert "Cannot use" in json.loads(done.stdout)["problem"]
    assert "Cannot use" in last_hook_error()
