import pytest

from nested_memory.memories import lifecycle, writing
from nested_memory.store import lineage
from nested_memory.store import memories as memory_store
from scripts.harness.model_server import Answer, document


def test_a_note_that_its_summary_left_out_outlives_the_summary(ctx, remember):
    told, dropped = remember("We chose React"), remember("Never force-push main")
    summary = remember("The front end uses React", layer=2)
    lineage.link(ctx.db, summary.id, [told.id, dropped.id])
    writing.update(ctx, summary.id, "The front end uses Svelte")
    assert [memory_store.find(ctx.db, each.id).current for each in (told, dropped)] == [False, True]


def test_a_stale_profile_is_rebuilt_from_its_newest_procedures_only(ctx, remember):
    done = {"layer": 3, "digested_at": ctx.now(), "digested_by": "model"}
    procedures = [remember(f"Procedure {n}", **done) for n in range(30)]
    lineage.link(ctx.db, remember("Careful", layer=4).id, [each.id for each in procedures])
    lifecycle.retire(ctx.db, procedures[0], None)
    assert memory_store.count_pending(ctx.db, None)[3] == lifecycle.PROFILE_REBUILT_FROM
    assert memory_store.find(ctx.db, procedures[-1].id).pending


@pytest.mark.parametrize("settle", ["forget", "edit", "unpin"])
def test_a_conflict_with_a_pin_ends_when_the_user_settles_it(home, model, memory, remember, settle):
    def newer_replaces_older(request):
        asked = document(request)
        older, newer = sorted(asked["inputs"] + asked["known"], key=lambda each: each["at"])
        source = asked["inputs"][0]
        other = older if source is newer else newer
        return Answer({"memories": [{"sources": [source["id"]], "replaces": [other["id"]]}]})

    def compress():
        memory.compress()
        home.run("worker", "--once")

    pinned = remember("The limit is 100/min", layer=2, pinned=True)
    compress()
    model.default = newer_replaces_older
    newer = remember("The limit is 500/min", layer=2)
    compress()
    assert memory.stats()["warnings"]
    if settle == "forget":
        memory.forget(newer.id)
    elif settle == "edit":
        memory.update(newer.id, content="Staging allows 500/min")
    else:
        memory.update(pinned.id, pinned=False)
        compress()
        assert memory.get(pinned.id)["superseded_by"] == newer.id
    assert memory.stats()["warnings"] == []
