"""Wrong, mute and edit: each holds at once, and can be undone."""

from dataclasses import replace

import pytest

from nested_memory import InvalidInput, NestedMemory, tasks
from nested_memory.memories import steering
from nested_memory.model import utc_now
from nested_memory.store import lineage, review
from nested_memory.store import memories as memory_store
from scripts.harness.machines import sync
from scripts.harness.worker import drain
from tests.inject.test_briefing import crowd

FACT = "We decided that the Redis cache listens on port 6379"
ASK = "Which port does the Redis cache listen on?"


@pytest.fixture
def fact(ctx, remember):
    """A fact with the note behind it, and a procedure that rests on it."""
    note, fact = remember(FACT), remember(FACT, layer=2, origin="model")
    procedure = remember("To flush Redis, connect to port 6379", layer=3, origin="model")
    lineage.link(ctx.db, fact.id, [note.id])
    lineage.link(ctx.db, procedure.id, [fact.id])
    return fact


@pytest.fixture
def everything_told(tell):
    return lambda: tell("SessionStart") + tell("UserPromptSubmit", prompt=ASK)


@pytest.mark.parametrize("step", [["wrong"], ["mute"], ["edit", "--content", FACT[:-4] + "7000"]])
def test_a_step_holds_at_once_and_undo_brings_all_back(fact, nmem, everything_told, step):
    before = everything_told()
    assert FACT in before

    nmem(*step, fact.id[:8])
    assert FACT not in everything_told()
    assert "To flush" not in everything_told()
    assert FACT in nmem("undo")
    assert everything_told() == before
    assert "nothing to undo" in nmem("undo", exits=1)


def test_an_edit_of_a_note_is_undone_for_its_facts_too(ctx, fact, memory, everything_told):
    before, [note] = everything_told(), lineage.sources(ctx.db, fact.id)
    edited = memory.update(note.id, content=FACT[:-4] + "7000")
    memory.undo(edited["id"])
    assert everything_told() == before


def test_undo_takes_the_step_on_the_memory_that_it_names(memory):
    one, two = (memory.add(text, layer=2)["id"] for text in (FACT, "Orders live in Postgres"))
    memory.mark_wrong(one)
    memory.mark_wrong(two)
    memory.undo(one)
    assert [each["id"] for each in memory.list()["results"]] == [one]
    with pytest.raises(InvalidInput, match="history already"):
        memory.mark_wrong(two)


def test_an_edit_that_was_overtaken_is_not_undone(memory):
    edited = memory.update(memory.add(FACT, layer=2)["id"], content="Redis is on 7000")
    memory.add("Redis is on 8000", layer=2, replaces=[edited["id"]])
    with pytest.raises(InvalidInput, match="changed since"):
        memory.undo()
    assert [each["content"] for each in memory.list()["results"]] == ["Redis is on 8000"]


def test_the_steps_are_bounded(ctx, fact, monkeypatch):
    monkeypatch.setattr(review, "MAX_STEPS", 2)
    for muted in (True, False, True):
        steering.set_muted(ctx, fact.id, muted=muted)
    assert [steering.undo(ctx, None).action for _ in review.undo_steps(ctx.db)] == [
        "mute",
        "unmute",
    ]


def test_a_muted_memory_is_found_and_stays_muted_when_exported(home, fact, memory, nmem):
    memory.mute(fact.id)
    assert "(muted)" in nmem("search", "redis port")
    (home.path / "all.jsonl").write_text(nmem("export"))
    nmem("import", home.path / "all.jsonl", "--db", home.path / "other.db")
    with NestedMemory(home.path / "other.db") as other:
        assert other.get(fact.id)["muted"]
    assert "(muted)" not in nmem("mute", "--off", fact.id)


def test_a_mute_reaches_the_other_machine(machine):
    laptop, desktop = machine("laptop"), machine("desktop")
    fact = laptop.add(FACT)
    sync(laptop, desktop)
    steering.set_muted(laptop.ctx, fact.id, muted=True)
    sync(laptop, desktop)
    assert desktop.get(fact).muted


def test_the_fact_that_a_muted_note_becomes_is_muted(ctx, memory, everything_told):
    memory.mute(memory.add(FACT, importance=0.9)["id"])
    memory.compress()
    drain(tasks.Runner(replace(ctx, now=utc_now)))
    assert [each.muted for each in memory_store.select(ctx.db, "WHERE layer = 2")] == [True]
    assert everything_told() == ""


def test_muted_memories_leave_the_briefings_depth_to_others(ctx, clock, remember, memory):
    remember(FACT, layer=2, importance=0.2)
    crowd(ctx, clock, 300, layers=[2], importance=0.9, muted=True)
    assert FACT in memory.briefing()
