"""The log of what was told, as the user reads it."""

import json
from datetime import timedelta

import pytest

from nested_memory import InvalidInput, NotFound, WhyReply
from nested_memory.hooks import events
from nested_memory.model import utc_now
from nested_memory.store import hookstate, told
from tests.api.test_types import assert_fits

FACT = "Refunds go through the Stripe gateway with an idempotency key"
ASK = "How do refunds go through the Stripe gateway?"


def test_why_gives_each_event_with_its_reasons_and_cost(memory, tell, nmem):
    pin = memory.update(memory.add("Never deploy on Friday", layer=2)["id"], pinned=True)
    briefing = tell("SessionStart", session_id="abc")
    fact = memory.add(FACT, layer=2)
    recall = tell("UserPromptSubmit", session_id="abc", prompt=ASK)

    reply = json.loads(nmem("why", "--json"))

    assert_fits(reply, WhyReply)
    assert [
        (each["event"], each["chars"], [(line["id"], line["reason"]) for line in each["told"]])
        for each in reply["events"]
    ] == [
        ("start", len(briefing), [(pin["id"], "pinned")]),
        ("prompt", len(recall), [(fact["id"], "the prompt is about it")]),
    ]
    printed = nmem("why", "ab")
    assert all(each in printed for each in (fact["id"], FACT, "With a prompt", "nmem mute ID"))
    assert "abc" in nmem("why", "--list")


def test_the_default_is_the_latest_conversation_here_even_if_it_was_told_nothing(
    memory, tell, nmem, monkeypatch
):
    monkeypatch.setenv("NESTED_MEMORY_PROJECT", "shop")
    assert "No conversation" in nmem("why")
    fact = memory.in_project("shop").add(FACT, layer=2)
    tell("SessionStart", session_id="one")
    memory.mute(fact["id"])
    tell("SessionStart", session_id="one-more")
    monkeypatch.setenv("NESTED_MEMORY_PROJECT", "elsewhere")
    tell("SessionStart", session_id="other")

    assert memory.in_project("shop").why()["conversation"]["id"] == "one-more"
    assert "told nothing" in nmem("why", "one-")
    assert memory.why("one")["events"]
    with pytest.raises(InvalidInput, match="ambiguous"):
        memory.why("o")
    with pytest.raises(NotFound, match="--list"):
        memory.why("%")


def test_a_renamed_project_keeps_its_conversations(memory, tell, monkeypatch):
    monkeypatch.setenv("NESTED_MEMORY_PROJECT", "shop")
    memory.in_project("shop").add(FACT, layer=2)
    tell("SessionStart", session_id="one")
    memory.rename_project("shop", "store")
    assert memory.in_project("store").why()["conversation"]["project"] == "store"


def test_forget_leaves_no_trace_in_the_hooks_file_or_the_undo_steps(home, memory, tell):
    kept, doomed = (memory.add(text, layer=2)["id"] for text in ("Orders live in Postgres", FACT))
    tell("SessionStart")
    edited = memory.update(doomed, content="Refunds go through Adyen")["id"]
    tell("SessionStart")
    assert edited.encode() in hookstate.path_for(home.db).read_bytes()

    memory.forget(edited)

    assert edited.encode() not in hookstate.path_for(home.db).read_bytes()
    assert [line["id"] for line in memory.why()["events"][0]["told"]] == [kept]
    with pytest.raises(NotFound, match="nothing to undo"):
        memory.undo()


def test_openclaws_turns_are_logged_and_a_repeat_is_only_counted(home, memory):
    memory.add(FACT, layer=2)
    turn = {"session_id": "claw", "cwd": str(home.work), "prompt": "Hello"}
    sizes = [len(events.openclaw_context(turn)["context"]) for _ in range(3)]

    [event] = memory.why()["events"]

    assert (event["times"], event["chars"], len(event["told"])) == (3, sum(sizes), 1)


@pytest.mark.parametrize("setting", ["true", "false"])
def test_a_recall_is_announced_in_one_line_unless_that_is_off(home, memory, monkeypatch, setting):
    monkeypatch.setenv("NESTED_MEMORY_RECALL_NOTICE", setting)
    memory.add(FACT.replace(" the ", "\nthe "), layer=2)

    def notice(name, **fields):
        payload = {"hook_event_name": name, "session_id": name, "cwd": str(home.work), **fields}
        return events.answer(payload).get("systemMessage", "")

    said = notice("UserPromptSubmit", prompt=ASK)

    assert ('Recalled "Refunds go through the Stripe' in said) == (setting == "true")
    assert "\n" not in said
    assert notice("UserPromptSubmit", prompt=ASK) == notice("SessionStart") == ""


def test_stats_count_the_last_month(home, memory, tell, nmem):
    often = memory.add(FACT, layer=2)["id"]
    with memory.context() as ctx, hookstate.opened(home.db) as state:
        old = told.Event("start", "old", "", ctx.project, utc_now() - timedelta(days=31))
        told.record(state, old, [told.Entry(often, "pinned", 50, True)], "x" * 1_000)
    first = tell("SessionStart")
    once = memory.add("Orders live in Postgres", layer=2)["id"]
    second = tell("SessionStart")

    month = json.loads(nmem("stats", "--json"))["last_month"]

    assert month["events"] == [{"event": "start", "times": 2, "chars": len(first + second)}]
    assert [(e["id"], e["conversations"]) for e in month["most_told"]] == [(often, 2), (once, 1)]
    assert f"{len(first + second)} characters in 2 conversations" in nmem("stats")
