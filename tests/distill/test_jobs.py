"""Batches, cascades, the budget, and what a step commits."""

import json
import os
import time
from datetime import UTC, datetime

import pytest

from nested_memory.distill import batches, steps
from nested_memory.memories import forgetting, writing
from nested_memory.model import Memory
from nested_memory.providers.base import BudgetSpent, Outage
from nested_memory.store import jobs
from nested_memory.store import memories as memory_store
from scripts.harness.model_server import Answer, Failure, document, faithful
from tests.distill.playing import asked, current, fresh, says


def fill(ctx, count, text="note", **fields):
    made = (Memory(content=f"{text} {n}", created_at=ctx.now(), **fields) for n in range(count))
    writing.store(ctx.db, [writing.clean(each) for each in made])


def layers(model):
    return [document(request)["to_layer"] for request in model.requests]


def test_the_request_has_the_documented_form(ctx, model, remember, compress):
    remember("订单保存在 SQLite")
    compress()
    compress(2)
    notes, facts = model.requests
    assert document(notes) == {
        "from_layer": 1,
        "to_layer": 2,
        "inputs": [{"id": "i1", "at": "2026-03-02T10:15:01Z", "text": "订单保存在 SQLite"}],
        "known": [],
    }
    assert notes["output_config"]["format"]["schema"]["required"][0] == "memories"
    assert (notes["model"], facts["model"]) == (ctx.settings.fast_model, ctx.settings.strong_model)


def test_batches_are_bounded_by_count_and_size(ctx, model, remember, compress):
    fill(ctx, 60)
    remember("long " * 20_000)
    for n in "abc":
        remember(f"{n} " * 5_000)
    job = compress()
    *notes, _reconciled_across_batches = asked(model)
    assert [len(inputs) for inputs in notes] == [50, 10, 1, 2, 1]
    assert max(len("".join(known)) for known in asked(model, "known")) <= 16_000
    assert (job.done, job.total, len(current(ctx, 2))) == (74, 74, 64)


def test_a_like_fact_is_shown_however_many_came_since(ctx, model, remember, compress):
    remember("The zebra limit is 100")
    fill(ctx, 90, "other")
    compress()
    remember("The zebra limit went up")
    compress()
    assert "The zebra limit is 100" in asked(model, "known")[-1]


def test_projects_never_share_a_request(ctx, model, remember, compress):
    for _ in range(2):
        for project in ("apple", "banana", ""):
            remember(f"limit of {project or 'cherry'} {ctx.now():%S}", project=project)
        compress()
    for request in model.requests:
        assert sum(name in json.dumps(request) for name in ("apple", "banana", "cherry")) == 1
    remember("more", project="apple")
    compress(project="banana")
    assert steps.has_work(ctx, True, "apple", 1) and not steps.has_work(ctx, True, "banana", 1)


@pytest.mark.parametrize(
    ("options", "reached"),
    [
        ({}, [2]),
        ({"l2_threshold": 3}, [2, 3]),
        ({"l2_threshold": 3, "l3_threshold": 1}, [2, 3, 4]),
        ({"l2_threshold": 3, "l3_threshold": 1, "auto_l4": False}, [2, 3]),
    ],
)
def test_a_job_cascades_by_threshold(ctx, model, compress, options, reached):
    fill(ctx, 3)
    compress(**options)
    compress(**options)
    assert layers(model) == reached


def test_a_cascade_takes_all_that_is_pending(ctx, model, compress):
    fill(ctx, 120, layer=2)
    compress()
    assert layers(model) == [3, 3]
    assert memory_store.count_pending(ctx.db, None)[2] == 0


def test_l4_on_request_needs_no_auto_l4(ctx, model, remember, compress):
    remember("habit", layer=3)
    compress(3, auto_l4=False)
    assert current(ctx, 4) == ["Profile: habit"]


@pytest.mark.parametrize("change", [forgetting.forget, lambda *a: writing.update(*a, "changed")])
@pytest.mark.parametrize("layer", [1, 2])
def test_a_reply_is_discarded_if_what_it_saw_has_changed(
    ctx, model, remember, compress, change, layer
):
    doomed = remember("zebra", layer=layer)
    remember("stays")

    def meanwhile(request):
        change(ctx, doomed.id)
        return says({"text": "zebra stays", "sources": ["i1"]})

    model.script = [meanwhile]
    compress()
    assert "stays" in current(ctx, 2) and "zebra" not in str(current(ctx, 2))


def test_outputs_marks_and_progress_commit_together(ctx, model, remember, compress):
    note = remember("a note")
    ctx.db.execute(
        "CREATE TEMP TRIGGER fault BEFORE UPDATE OF done ON jobs WHEN new.done "
        "BEGIN SELECT RAISE(ABORT, 'full'); END"
    )
    with pytest.raises(ctx.db.IntegrityError):
        compress()
    assert current(ctx, 2) == [] and fresh(ctx, note).pending


def test_an_outage_neither_spends_nor_renews_the_second_request(ctx, model, remember, compress):
    remember("a note")
    model.script = [Answer("prose"), Failure(529), Answer("prose")]
    with pytest.raises(Outage):
        compress()
    assert current(ctx, 2) == []
    assert compress().result["promoted"] == 1


def test_the_budget_holds_and_the_rest_waits_for_the_local_tomorrow(ctx, model, clock, compress):
    os.environ["TZ"] = "JST-9"
    time.tzset()
    fill(ctx, 200)
    with pytest.raises(BudgetSpent, match="9,000") as spent:
        compress(daily_tokens=9_000)
    [job], calls = jobs.recent(ctx.db, 1), len(model.requests)
    assert jobs.tokens_spent(ctx.db, ctx.today()) == job.input_tokens + job.output_tokens
    assert 0 < jobs.tokens_spent(ctx.db, ctx.today()) <= 9_000
    assert memory_store.count_pending(ctx.db, None)[1] == 200 - job.done > 0
    assert spent.value.resumes_at == datetime(2026, 3, 2, 15, tzinfo=UTC)

    clock.time = spent.value.resumes_at
    with pytest.raises(BudgetSpent):
        compress(daily_tokens=1)
    assert len(model.requests) == calls + 1


def test_a_budget_of_nothing_allows_no_call(model, remember, compress):
    remember("a note")
    with pytest.raises(BudgetSpent):
        compress(daily_tokens=0)
    assert model.requests == []


def test_the_estimate_is_near_what_conversations_cost(model, remember, compress):
    asked, answered = "Why does checkout retry? " * 10, "It backs off after a failure. " * 20
    for n in range(5):
        fields = {"origin": "conversation", "conversation": f"c{n}", "reply_start": len(asked)}
        remember(asked + answered, **fields)
    model.default = says()
    job = compress()
    estimate = 5 * batches.estimate_conversation_tokens(len(asked + answered))
    assert len(model.requests) == 5
    assert 0.5 < estimate / (job.input_tokens + job.output_tokens) < 2


def test_the_estimate_is_near_what_a_job_spends(ctx, model, compress):
    text = "The checkout service retries failed payments with a growing delay, says note"
    fill(ctx, 99, text)
    model.default = faithful
    job = compress()
    assert (
        0.5
        < batches.estimate_tokens(99 * len(text), 99) / (job.input_tokens + job.output_tokens)
        < 2
    )
