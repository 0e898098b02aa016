import json
from dataclasses import replace

import pytest

from nested_memory import tasks
from nested_memory.capture import steps
from nested_memory.store import entities, jobs, warnings
from tests.support.model_server import Answer, Failure, document
from tests.support.transcripts import append, prompt, reply, tool_call, tool_result

DECISION = "we're moving the shop to Postgres 16"
LESSON = "Checkout was slow because orders lacked an index."
NOTE = "The shop runs on Postgres 16."
BY_RULE = [DECISION, f"Assistant: {LESSON}"]


def noting(text, *sources, skipped=(), **fields):
    memories = [{"text": text, "sources": sources, **fields}]
    return Answer({"memories": memories, "confirmed": [], "skipped": skipped})


@pytest.fixture(autouse=True)
def conversation(model, transcript):
    turns = [prompt(DECISION), reply(LESSON), prompt("thanks!")]
    append(transcript, turns[0], tool_call(), tool_result("TOOL OUTPUT"), *turns[1:])
    return turns


def contents(notes):
    return [note.content for note in notes()]


def test_one_call_turns_a_conversation_into_notes(
    ctx, model, conversation, transcript, capture, notes
):
    described = {"tags": ["db"], "importance": 0.8, "entities": [{"name": "Postgres"}]}
    model.script = [noting(NOTE, "i1", skipped=["i2", "i3"], **described)]

    job = capture(transcript)
    capture(transcript)

    [request], [note] = model.requests, notes()
    at = [turn["timestamp"] for turn in conversation]
    assert document(request) == {
        "from_layer": 0,
        "to_layer": 1,
        "inputs": [
            {"id": "i1", "at": at[0], "text": DECISION, "role": "user"},
            {"id": "i2", "at": at[1], "text": LESSON, "role": "assistant"},
            {"id": "i3", "at": at[2], "text": "thanks!", "role": "user"},
        ],
        "known": [],
    }
    assert request["model"] == ctx.settings.fast_model
    assert (note.content, note.project, note.source) == (NOTE, "shop", "claude-code:past")
    assert (note.tags, note.importance, note.to_json()["created_at"]) == (("db",), 0.8, at[0])
    assert [entity.name for entity in entities.of(ctx.db, note.seq)] == ["Postgres"]
    assert job.input_tokens > 0


def test_chatter_alone_costs_no_call(model, transcript, capture):
    capture(append(transcript.with_name("chat.jsonl"), prompt("ok, go on"), reply("Done.")))
    assert model.requests == []


def test_chatter_that_a_reply_leaves_out_is_not_worth_a_second_call(model, transcript, capture):
    model.script = [noting(NOTE, "i1", skipped=["i2"])]
    capture(transcript)
    assert len(model.requests) == 1


def test_a_secret_is_in_no_request(model, transcript, capture):
    model.default = Answer("No JSON, so that it asks twice.")
    capture(append(transcript, prompt(f"Deploy with ghp_{'q7Zx' * 9} <private>salary</private>")))

    sent = json.dumps(model.requests)
    assert "Deploy with [redacted]" in sent
    assert "q7Zx" not in sent
    assert "salary" not in sent


@pytest.mark.parametrize(
    "answer",
    [
        Answer("I cannot help with that.", "refusal"),
        Answer("Here are some thoughts."),
        noting("The shop runs on Postgres 17.", "i1"),
        noting(NOTE, "i9"),
        noting("The user does not want docstrings in tests.", "i1"),
    ],
    ids=["refusal", "prose", "invented number", "invented source", "the prompt's example"],
)
def test_what_fails_the_checks_twice_is_kept_by_the_offline_rule(
    model, transcript, capture, notes, answer
):
    model.default = answer

    job = capture(transcript)

    assert (job.status, job.result["by_rule"], len(model.requests)) == ("done", 2, 2)
    assert contents(notes) == BY_RULE


def test_only_what_failed_is_asked_again(model, transcript, capture, notes):
    model.script = [noting(NOTE, "i1", skipped=["i3"]), noting("Orders need an index.", "i1")]

    capture(transcript)

    [again] = document(model.requests[1])["inputs"]
    assert (again["text"], again["role"], again["problem"]) == (LESSON, "assistant", "left_out")
    assert contents(notes) == [NOTE, "Orders need an index."]


def test_a_reply_that_was_cut_off_is_asked_for_in_halves(model, transcript, capture, notes):
    cut_off = Answer('{"memories": [{"text": "The shop', "max_tokens")
    model.script = [cut_off, noting(NOTE, "i1"), Answer({"skipped": ["i1", "i2"]})]

    capture(transcript)

    assert [len(document(request)["inputs"]) for request in model.requests] == [3, 1, 2]
    assert contents(notes) == [NOTE]


def test_an_outage_only_delays(ctx, clock, model, transcript, capture, notes):
    model.script = [Failure(529), noting(NOTE, "i1", skipped=["i2", "i3"])]
    assert (capture(transcript).status, notes()) == ("queued", [])

    clock.advance(minutes=1)
    tasks.Runner(ctx).drain()

    assert contents(notes) == [NOTE]


def test_a_budget_with_room_for_one_call_is_not_spent_on_the_same_turns_every_day(
    ctx, model, transcript, notes
):
    model.script = [noting(NOTE, "i1")]
    job = tasks.enqueue(ctx, "capture", project="shop", args={"transcript": str(transcript)})

    tasks.Runner(replace(ctx, settings=replace(ctx.settings, daily_tokens=1))).drain()

    assert jobs.get(ctx.db, job.id).status == "done"
    assert contents(notes) == [NOTE, BY_RULE[1]]


def test_a_wrong_key_fails_the_job_but_loses_no_conversation(
    ctx, model, transcript, capture, notes, monkeypatch
):
    monkeypatch.setattr(steps, "BATCH_TURNS", 1)
    model.default = Failure(401, "authentication_error", "invalid x-api-key")

    assert capture(transcript).status == "failed"

    assert warnings.messages(ctx.db, None)
    assert contents(notes) == BY_RULE
