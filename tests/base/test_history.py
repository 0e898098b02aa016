from nested_memory import history, memories
from nested_memory.store import counts, derivations, rows


def test_a_note_that_its_summary_left_out_outlives_the_summary(ctx, remember):
    told, dropped = remember("We chose React"), remember("Never force-push main")
    summary = remember("The front end uses React", layer=2)
    derivations.link(ctx.db, summary.id, [told.id, dropped.id])
    memories.update(ctx, summary.id, "The front end uses Svelte")
    assert [rows.find(ctx.db, each.id).current for each in (told, dropped)] == [False, True]


def test_a_stale_profile_is_rebuilt_from_its_newest_procedures_only(ctx, remember):
    done = {"layer": 3, "digested_at": ctx.now(), "digested_by": "model"}
    procedures = [remember(f"Procedure {n}", **done) for n in range(30)]
    derivations.link(ctx.db, remember("Careful", layer=4).id, [each.id for each in procedures])
    history.retire(ctx.db, procedures[0], None)
    assert counts.pending(ctx.db, None)[3] == history.PROFILE_REBUILT_FROM
    assert rows.find(ctx.db, procedures[-1].id).pending
