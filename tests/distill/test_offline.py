"""Distillation by rule, and what a model makes of its results later."""

import pytest

from nested_memory.distill import steps
from nested_memory.memories import forgetting
from nested_memory.store import lineage
from nested_memory.store import memories as memory_store
from tests.distill.playing import asked, current, found, memory, named, says


@pytest.mark.parametrize(
    ("content", "fields", "promoted"),
    [
        ("We chose SQLite over Postgres", {}, True),
        ("We moved the shop to Postgres 16.", {}, True),
        ("我们决定使用SQLite保存订单", {}, True),
        ("Staging is on port 8443", {"importance": 0.8}, True),
        ("Staging is on port 8443", {"tags": ("decision",)}, True),
        ("Tests are running", {}, False),
        ("Must we always rebase?", {}, False),
        ("We must rebase. Is that clear?", {}, True),
    ],
)
def test_decisions_and_important_notes_are_promoted(
    ctx, remember, compress, content, fields, promoted
):
    remember(content, **fields)
    job = compress()
    assert current(ctx, 2) == [content] * promoted
    assert found(ctx, content) == [content]
    assert (job.result["compressed"], job.input_tokens) == (1, 0)


def test_repeats_merge_and_opposites_do_not(ctx, remember, compress):
    for content in ("deploy on Friday", "never deploy on Friday", "Deploy on  Friday."):
        remember(content)
    compress()
    remember("deploy on friday")
    compress()
    assert current(ctx, 2) == ["never deploy on Friday", "Deploy on  Friday."]
    assert len(lineage.source_ids(ctx.db, named(ctx, "Deploy on  Friday.").id)) == 3


@pytest.mark.parametrize("between", [True, False])
def test_a_changed_number_supersedes(ctx, remember, compress, between):
    remember("limit is 100/min")
    if between:
        compress()
    remember("limit is now 500/min")
    compress()
    assert current(ctx, 1) == current(ctx, 2) == ["limit is now 500/min"]


def test_a_number_that_names_the_subject_does_not_supersede(ctx, remember, compress):
    notes = [remember(f"pool of worker {n} is now 8").content for n in (1, 2)]
    compress()
    assert current(ctx, 2) == notes


def test_the_upper_layers_wait_for_a_model(ctx, remember, compress):
    remember("A fact", layer=2)
    job = compress(2, l2_threshold=1)
    assert "the profile are waiting" in job.result["hint"]
    assert memory_store.count_pending(ctx.db, None)[2] == 1
    assert not steps.has_work(ctx, False, "", 2)


@pytest.mark.parametrize("fact", ["Use pnpm", "The package manager is pnpm."])
def test_a_model_is_later_offered_the_notes_and_makes_no_twins(
    ctx, model, remember, compress, fact
):
    for content in ("Use pnpm", "CI takes an hour", "We always squash"):
        remember(content)
    compress(provider="offline")
    assert steps.has_work(ctx, True, "", 1) and not steps.has_work(ctx, False, "", 1)

    model.script = [says(memory(fact), memory("CI is slow.", "i2"), skipped=["i3"])]
    compress()
    compress()

    assert current(ctx, 2) == [fact, "CI is slow.", "We always squash"]
    assert (len(current(ctx, 1)), len(model.requests)) == (3, 1)


def test_a_forgotten_fact_is_not_offered_to_the_model(ctx, model, remember, compress):
    remember("Use pnpm")
    compress(provider="offline")
    forgetting.forget(ctx, named(ctx, "Use pnpm").id)
    compress()
    assert asked(model) == []
