"""What becomes of good and bad replies."""

import json

import pytest

from nested_memory.store import lineage
from nested_memory.store import memories as memory_store
from scripts.harness.model_server import Answer, Failure, document, faithful
from tests.distill.playing import asked, current, found, fresh, memory, named, says

NOTE = "Bob says the limit is 100/min"
GOOD = {"memories": [memory("The limit is 100/min.")]}


def test_a_reply_becomes_a_linked_and_described_fact(ctx, model, remember, compress):
    note = remember("we went with React, says Ann", tags=("web",))
    chatter = remember("brb")
    extras = {"tags": ["UI"], "cues": ["architecture"], "importance": 0.7}
    mentions = [{"name": "React", "type": "tool"}]
    model.script = [says(memory("We chose React.", entities=mentions, **extras), skipped=["i2"])]

    job = compress()

    fact = named(ctx, "We chose React.")
    assert (fact.tags, fact.importance, fact.created_at) == (("ui", "web"), 0.7, note.created_at)
    assert lineage.source_ids(ctx.db, fact.id) == [note.id]
    assert memory_store.entities_of(ctx.db, fact.seq) == [("React", "tool")]
    assert (job.result["compressed"], job.result["new_memory_ids"]) == (2, [fact.id])
    assert (job.done, job.total) == (2, 2)
    assert found(ctx, "architecture") == [fact.content]
    assert found(ctx, "Ann") == [note.content]
    assert found(ctx, "brb") == [chatter.content]


@pytest.mark.parametrize(
    "content",
    [
        f"```json\n{json.dumps(GOOD)}\n```",
        f"Here you are:\n```\n{json.dumps(GOOD)}\n```\nAnything else?",
        [{"type": "thinking", "thinking": "{hm}"}, {"type": "text", "text": json.dumps(GOOD)}],
        {"memories": [{"text": "The limit is 100/min.", "sources": "I1", "importance": 50}]},
        {"memories": [memory("The limit is 100/min.", tags=[{}], entities=[None], cues=None), 7]},
        {"memories": [memory("The limit is 100/min.", replaces="i1")], "skipped": None},
    ],
)
def test_an_untidy_reply_is_read(ctx, model, remember, compress, content):
    remember(NOTE)
    model.script = [Answer(content)]
    compress()
    assert current(ctx, 2) == ["The limit is 100/min."]
    assert current(ctx, 1) == [NOTE]
    assert len(model.requests) == 1


BAD = [
    (Answer(GOOD, "refusal"), "refused"),
    (Answer(GOOD, "max_tokens"), "cut_off"),
    (Answer(json.dumps(GOOD)[:-9]), "not_json"),
    (Answer("The limit is 100/min."), "not_json"),
    (Answer("[" * 100_000), "not_json"),
    (Answer([]), "not_json"),
    (lambda request: Answer(document(request)), "not_json"),
    (Failure(400, message="prompt is too long"), "cut_off"),
    (Failure(400, message="Output blocked by content filtering policy"), "refused"),
    (says(), "left_out"),
    (says(memory("The limit is 250/min.")), "invented"),
    (says(memory("The site is served by Caddy, chosen over Apache because it renews "
                 "certificates itself.")), "invented"),
    (says(memory("A limit.", "i1 i9")), "unknown_id"),
    (says(memory("A limit.", "i1", "k9")), "unknown_id"),
    (says(memory("A limit.", "")), "left_out"),
    (says(confirmed=[{"id": "k1", "sources": ["i1"]}]), "unknown_id"),
    (says(memory("...")), "no_text"),
    (says(memory(None)), "no_text"),
    (says(memory("<private>a limit</private>")), "no_text"),
    (says(memory("I'm sorry, I can't help with that.")), "no_text"),
]  # fmt: skip


@pytest.mark.parametrize(("bad", "problem"), BAD)
def test_a_bad_reply_is_asked_again_once_and_then_the_note_is_promoted(
    ctx, model, remember, compress, bad, problem
):
    remember(NOTE)
    model.default = bad
    job = compress()
    assert current(ctx, 2) == [NOTE]
    assert job.result["promoted"] == 1
    assert "word for word" in job.result["hint"]
    compress()
    first, second = model.requests
    assert document(second)["inputs"][0]["problem"] == problem
    assert problem in second["system"].removeprefix(first["system"])


def test_only_the_failed_inputs_are_asked_again(ctx, model, remember, compress):
    for content in ("port is 80", "timeout is 5", "pool is 9"):
        remember(content)
    model.script = [says(memory("Port: 80."), memory("Timeout: 6.", "i2"))]
    job = compress()
    assert asked(model)[1] == ["timeout is 5", "pool is 9"]
    assert current(ctx, 2) == ["Port: 80.", "timeout is 5", "pool is 9"]
    assert "promoted" not in job.result


def test_a_batch_whose_reply_was_cut_off_is_split(ctx, model, remember, compress):
    notes = [remember(f"note {n}").content for n in range(5)]
    model.script = [Answer('{"memories": [', "max_tokens")]
    compress()
    assert asked(model) == [notes, notes[:3], notes[3:]]
    assert current(ctx, 2) == notes


@pytest.mark.parametrize("careless", [says(memory("Rotate the keys.")), says(skipped=["i1"])])
def test_the_literals_of_an_important_note_survive(ctx, model, remember, compress, careless):
    note = remember("Rotate keys every 30 days with scripts/rotate.sh", importance=0.9)
    model.default = careless
    compress()
    assert current(ctx, 2) == [note.content]
    assert named(ctx, note.content).importance == 0.9


def test_facts_that_fail_twice_are_set_aside(ctx, model, remember, compress):
    fact = remember("Tests run first", layer=2)
    model.default = says(memory("Run all 12 suites."))
    job = compress(2)
    assert current(ctx, 3) == []
    assert (job.result["set_aside"], job.done, job.total) == (1, 1, 1)
    assert fresh(ctx, fact).current and not fresh(ctx, fact).pending


def test_a_repeat_adds_evidence_and_no_row(ctx, model, remember, compress):
    remember("We use pnpm")
    compress()
    remember("pnpm again", importance=0.9)
    remember("we use pnpm.")
    confirmed = [{"id": "k1", "sources": ["i1"]}]
    model.script = [says(memory("we use pnpm.", "i2", cues=["yarn"]), confirmed=confirmed)]
    job = compress()
    fact = named(ctx, "We use pnpm")
    assert current(ctx, 2) == [fact.content]
    assert len(lineage.source_ids(ctx.db, fact.id)) == 3
    assert (fact.importance, fact.cues, job.result["confirmed"]) == (0.9, ("yarn",), 2)


def test_a_new_value_cannot_pass_as_a_confirmation(ctx, model, remember, compress):
    remember("limit is 100/min")
    compress()
    remember("limit is now 500/min")
    model.default = says(confirmed=[{"id": "k1", "sources": ["i1"]}])
    compress()
    assert current(ctx, 2) == ["limit is now 500/min"]


def test_a_note_on_another_subject_confirms_nothing(ctx, model, remember, compress):
    first = remember("limit is 100/min")
    compress()
    remember("Installs go through pnpm")
    model.script = [says(confirmed=[{"id": "k1", "sources": ["i1"]}])]
    compress()
    assert document(model.requests[-1])["inputs"][0]["problem"] == "unrelated"
    assert lineage.source_ids(ctx.db, named(ctx, first.content).id) == [first.id]


def test_a_secret_in_a_reply_is_not_stored(ctx, model, remember, compress):
    remember("there is a key")
    model.script = [says(memory("The key is sk-" + "ant-abcdefghijkl")), faithful]
    compress()
    assert current(ctx, 2) == ["The key is [redacted]"]
