"""The current decision wins, and what rested on the old one is rebuilt."""

from datetime import timedelta

import pytest

from nested_memory import tasks
from nested_memory.memories import writing
from nested_memory.store import lineage, review
from scripts.harness.model_server import document
from scripts.harness.worker import drain
from tests.distill.playing import asked, current, found, fresh, memory, named, says

OLD, NEW = "limit is 100/min", "limit is now 500/min"


@pytest.fixture
def learn(model, remember, compress):
    """Distill one note into a fact in the same words."""

    def run(content, replaces="", **fields):
        note = remember(content, **fields)
        model.script = [says(memory(content, "i1", replaces))]
        compress()
        return note

    return run


def test_a_new_value_makes_the_old_fact_and_its_note_history(ctx, learn):
    learn(OLD)
    learn(NEW, "k1")
    assert current(ctx, 1) == current(ctx, 2) == found(ctx, "limit") == [NEW]
    assert lineage.versions(ctx.db, named(ctx, NEW)) == [named(ctx, OLD)]


@pytest.mark.parametrize(
    "items",
    [
        [memory(NEW, "i2", "i1")],
        [memory(NEW, "i1 i2", "i1")],
        [memory("The limit: 100/min."), memory(NEW, "i2", "i1")],
        [memory(OLD, "i1", "i2"), memory(NEW, "i2")],
    ],
)
def test_a_change_within_one_batch(ctx, model, remember, compress, items):
    remember(OLD)
    remember(NEW)
    model.script = [says(*items)]
    compress()
    assert current(ctx, 1) == current(ctx, 2) == [NEW]
    assert ["100" in each.content for each in lineage.versions(ctx.db, named(ctx, NEW))] == [True]


def test_an_outdated_note_waits_with_the_memory_that_failed_to_replace_it(
    ctx, model, remember, compress
):
    remember(OLD)
    change = remember(f"{NEW}, set in limits.py", importance=0.9).content
    model.script = [says(memory(NEW, "i2", "i1")), says(memory(change, "i2", "i1"))]
    compress()
    assert asked(model)[1] == [OLD, change]
    assert current(ctx, 1) == current(ctx, 2) == [change]


def test_the_rest_of_a_partly_outdated_note_stands(ctx, model, remember, compress):
    note = remember(f"{OLD}, and sessions live in Redis")
    remember(NEW)
    model.script = [says(memory("Sessions live in Redis."), memory(NEW, "i2", "i1"))]
    compress()
    assert current(ctx, 2) == ["Sessions live in Redis.", NEW]
    assert fresh(ctx, note).current


@pytest.mark.parametrize(
    ("first", "second", "standing"),
    [("limit is 200/min", NEW, 1), ("The limit applies to each key", "Bursts are allowed", 2)],
)
def test_two_notes_replace_one_fact(ctx, model, remember, compress, learn, first, second, standing):
    learn(OLD)
    remember(first)
    remember(second)
    model.script = [says(memory(second, "i2", "k1"), memory(first, "i1", "k1"))]
    compress()
    assert current(ctx, 2) == [first, second][-standing:]


def test_going_back_to_an_earlier_decision(ctx, learn):
    learn("Use npm")
    learn("Use pnpm", "k1")
    learn("Use npm", "k1")
    assert current(ctx, 2) == ["Use npm"]
    earlier = lineage.versions(ctx.db, named(ctx, "Use npm"))
    assert [each.content for each in earlier] == ["Use pnpm", "Use npm"]


def test_going_back_within_one_batch(ctx, model, remember, compress, learn):
    learn("Use npm")
    remember("Use pnpm")
    remember("back to npm")
    confirmed = [{"id": "k1", "sources": ["i2"]}]
    model.script = [says(memory("Use pnpm", "i1", "k1"), confirmed=confirmed)]
    compress()
    assert current(ctx, 2) == ["Use npm"]


def test_an_old_import_cannot_overturn_a_newer_decision(ctx, clock, learn):
    learn(NEW)
    learn(OLD, "k1", created_at=clock() - timedelta(days=365))
    assert current(ctx, 1) == current(ctx, 2) == [NEW]
    assert named(ctx, OLD).superseded_by == named(ctx, NEW).id


def test_a_date_in_the_future_does_not_win(ctx, model, clock, learn):
    learn(OLD, created_at=clock().replace(year=2062))
    learn(NEW, "k1")
    assert current(ctx, 1) == current(ctx, 2) == [NEW]
    assert "2062" not in str([document(each) for each in model.requests])


def test_retiring_an_important_fact_is_shown_until_it_is_reviewed(ctx, learn):
    learn(OLD, importance=0.9)
    learn(NEW, "k1")
    [warning] = review.warning_messages(ctx.db, None)
    assert named(ctx, OLD).id[:8] in warning
    assert ctx.db.column("UPDATE review SET verdict = 'accepted' RETURNING kind") == ["retired"]
    assert review.warning_messages(ctx.db, None) == []


def test_a_confirmation_counts_as_the_time_of_a_fact(ctx, model, clock, learn):
    learn("Use npm")
    clock.advance(days=10)
    again = learn("Use npm")
    learn("Use pnpm", "k1", created_at=clock() - timedelta(days=5))
    assert current(ctx, 2) == ["Use npm"]
    assert document(model.requests[-1])["known"][0]["at"].startswith(f"{again.created_at:%F}")


def test_notes_of_one_instant_keep_their_order_across_batches(
    ctx, model, clock, remember, compress
):
    instant = clock()
    remember(OLD + " " * 24_000, created_at=instant)
    remember(NEW, created_at=instant)
    model.script = [says(memory(OLD)), says(memory(NEW, "i1", "k1"))]
    compress()
    assert current(ctx, 2) == [NEW]


def test_direct_facts_are_reconciled_and_keep_their_text(ctx, model, remember, compress):
    old, new = remember(OLD, layer=2), remember(NEW, layer=2)
    model.script = [says(memory(""), memory("Reworded 9", "i2", "i1", cues=["throttling"]))]
    job = compress()
    compress()
    [request] = map(document, model.requests)
    assert (request["from_layer"], request["to_layer"], request["known"]) == (2, 2, [])
    assert current(ctx, 2) == found(ctx, "throttling") == [NEW]
    assert fresh(ctx, old).superseded_by == new.id
    assert fresh(ctx, new).pending
    assert (job.result["reconciled"], job.result["new_memory_ids"]) == (2, [])


def test_a_direct_fact_that_cannot_be_reconciled_is_left_as_it_is(ctx, model, remember, compress):
    remember(OLD, layer=2)
    model.default = says()
    compress()
    compress()
    assert (current(ctx, 2), len(model.requests)) == ([OLD], 2)


def test_a_pin_turns_a_conflict_into_a_warning(ctx, learn):
    learn(OLD)
    pinned = writing.update(ctx, named(ctx, OLD).id, None, pinned=True).memory
    learn(NEW, "k1")
    assert current(ctx, 2) == [OLD, NEW]
    [warning] = review.warning_messages(ctx.db, None)
    assert pinned.id[:8] in warning and "/min" not in warning
    writing.update(ctx, pinned.id, "limit is 500/min")
    assert review.warning_messages(ctx.db, None) == []


def test_a_pinned_note_warns_when_its_fact_is_replaced(ctx, learn):
    note = learn(OLD, pinned=True)
    learn(NEW, "k1")
    assert (current(ctx, 1), current(ctx, 2)) == ([OLD, NEW], [NEW])
    [warning] = review.warning_messages(ctx.db, None)
    assert note.id[:8] in warning and named(ctx, NEW).id[:8] in warning


@pytest.fixture
def tower(ctx, model, remember, compress):
    """Two facts, the procedure that rests on them, and the profile that rests on that."""
    facts = remember(OLD, layer=2), remember("Back off when throttled", layer=2)
    model.script = [says(memory("Keep to 100/min", "i1 i2")), says(memory("Careful about 100/min"))]
    compress(2)
    compress(3)
    return *facts, named(ctx, "Keep to 100/min", 3), named(ctx, "Careful about 100/min", 4)


def test_what_rested_on_an_outdated_fact_is_rebuilt(ctx, model, compress, tower):
    limit, other, procedure, profile = tower
    writing.update(ctx, limit.id, NEW)
    assert fresh(ctx, procedure).stale and fresh(ctx, profile).stale and fresh(ctx, other).pending

    model.script = [says(memory("Keep to 500/min", "i1 i2"))]
    compress(2)
    compress(3)

    assert (asked(model)[2], asked(model, "known")[2]) == ([other.content, NEW], [])
    assert (current(ctx, 3), current(ctx, 4)) == (["Keep to 500/min"], ["Profile: Keep to 500/min"])
    assert fresh(ctx, procedure).superseded_by == named(ctx, "Keep to 500/min", 3).id


@pytest.mark.parametrize("sources", ["i1", "i1 i2"])
@pytest.mark.parametrize(
    "captured", [{}, {"origin": "conversation", "conversation": "c", "reply_start": len(NEW)}]
)
def test_the_job_that_changes_a_fact_rebuilds_its_procedure(
    ctx, model, remember, compress, sources, captured
):
    remember(OLD, layer=2)
    remember("Back off when throttled", layer=2)
    compress()
    model.script = [says(memory("Keep to 100/min", sources), skipped=["i2"])]
    compress(2)
    remember(NEW, **captured)
    model.script = [says(memory(NEW, "i1", "k1")), says(memory("Keep to 500/min", sources))]
    if captured:
        tasks.enqueue(ctx, "learn", project="", args={"conversation": "c"})
        drain(tasks.Runner(ctx))
    else:
        compress()
    assert current(ctx, 3) == ["Keep to 500/min"]


def test_an_edit_under_a_procedure_starts_its_rebuild(ctx, tower):
    writing.update(ctx, tower[0].id, NEW)
    tasks.enqueue_due(ctx, "")
    drain(tasks.Runner(ctx))
    assert not any(fresh(ctx, each).current for each in tower[2:])
    assert current(ctx, 3) and tasks.enqueue_due(ctx, "") is None


def test_a_stale_procedure_retires_even_if_nothing_takes_its_place(ctx, model, compress, tower):
    new = writing.update(ctx, tower[0].id, NEW).memory
    model.script = [says(skipped=["i1", "i2"])]
    compress(2)
    assert current(ctx, 3) == current(ctx, 4) == []
    assert fresh(ctx, tower[2]).superseded_by == new.id


def test_pinning_a_stale_memory_keeps_it(ctx, model, compress, tower):
    writing.update(ctx, tower[0].id, NEW)
    writing.update(ctx, tower[2].id, None, pinned=True)
    compress(2)
    assert fresh(ctx, tower[2]).current and not fresh(ctx, tower[2]).stale


def test_a_stale_profile_is_rebuilt_without_waiting_for_its_threshold(
    ctx, model, remember, compress
):
    first, _ = remember("Test by hand", layer=3), remember("Review twice", layer=3)
    compress(3)
    writing.update(ctx, first.id, "Test in CI")
    compress(auto_l4=False)
    assert len(model.requests) == 1
    compress()
    assert current(ctx, 4) == ["Profile: Review twice"]


def test_a_revision_carries_on_the_sources_of_what_it_revises(
    ctx, model, remember, compress, tower
):
    added = remember("Rehearse migrations", layer=3)
    model.script = [says(memory("Careful about 100/min and migrations", "i1 k1", "k1 i1"))]
    compress(3)
    [text] = current(ctx, 4)
    assert set(lineage.source_ids(ctx.db, named(ctx, text, 4).id)) == {tower[2].id, added.id}
    assert fresh(ctx, added).current


def test_l4_stays_small_when_the_model_only_adds(ctx, model, remember, compress):
    remember("Written by the user", layer=4)
    for n in range(8):
        remember(f"habit {n}", layer=3)
        compress(3)
    assert current(ctx, 4) == ["Written by the user", *(f"Profile: habit {n}" for n in range(3, 8))]
