"""Which stored facts a model is shown."""

from nested_memory.store import memories as memory_store
from tests.distill.playing import asked, current, memory, says


def test_a_new_fact_is_compared_with_a_close_one_that_its_note_missed(
    ctx, model, remember, compress
):
    old, new = (f"The invoice renderer writes {kind}." for kind in ("XPS", "PDF"))
    for text in (old, *(f"Filler number {n}." for n in range(20))):
        memory_store.update(ctx.db, [remember(text, layer=2).id], reconciled=True)
    remember("bills come out as PDF")
    model.script = [says(memory(new)), says(memory("", replaces="k1"))]
    compress()
    assert [old in known for known in asked(model, "known")] == [False, True]
    assert [text for text in current(ctx, 2) if "renderer" in text] == [new]
