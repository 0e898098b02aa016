import sqlite3
import sys
from contextlib import closing

import pytest

from nested_memory.errors import InvalidInput
from nested_memory.memories import forgetting, writing
from nested_memory.model import Entity
from nested_memory.store import memories as memory_store
from nested_memory.store import review
from tests.distill.playing import current, found, fresh, memory, named, says

WORD = "zqxwvutk"


def on_disk(home):
    files = [each for each in home.db.parent.glob(f"{home.db.name}*") if each.is_file()]
    # Another process reads them: closing a file here would drop this process's SQLite locks.
    script = (
        "import sys; print(any(b'xwvut' in open(f, 'rb').read().lower() for f in sys.argv[1:]))"
    )
    return home.run("-c", script, *files, program=[sys.executable]).stdout.strip() == "True"


def test_forget_removes_a_note_and_all_above_it_from_the_bytes(
    ctx, home, model, remember, compress
):
    for n in range(30):
        remember(f"filler {n} " * 40)
    compress()
    note, other = remember(f"{WORD} " * 2_000, tags=(WORD,), source=WORD), remember("harmless")
    fact = memory(f"About {WORD}", "i1 i2", cues=[WORD], entities=[WORD.title()])
    model.script = [says(fact)]
    compress(l2_threshold=1, l3_threshold=1)
    assert on_disk(home)

    forgotten = forgetting.forget(ctx, note.id)

    assert [each.layer for each in forgotten.plan.deleted] == [1, 2, 3, 4]
    assert forgotten.scrubbed and not on_disk(home)
    assert fresh(ctx, other).pending
    compress()
    assert "harmless" in current(ctx, 2) and found(ctx, WORD) == []


def test_a_forgotten_fact_does_not_come_back(ctx, model, remember, compress):
    note, other = remember("Ann is leaving; use pnpm"), remember("use pnpm")
    model.script = [says(memory("Ann is leaving."), memory("Use pnpm.", "i1 i2"))]
    compress()
    forgetting.forget(ctx, named(ctx, "Ann is leaving.").id)
    forgetting.forget(ctx, other.id)  # This makes what is left of the first note pending again.
    compress()
    assert (fresh(ctx, note), current(ctx, 2)) == (None, ["[forgotten] use pnpm"])


@pytest.mark.parametrize("change", [forgetting.forget, lambda *a: writing.update(*a, "edited")])
def test_a_direct_fact_outlives_a_note_that_confirmed_it(ctx, model, remember, compress, change):
    fact, note = remember("We use pnpm", layer=2), remember("pnpm again")
    model.script = [says(confirmed=[{"id": "k1", "sources": ["i1"]}])]
    compress()
    change(ctx, note.id)
    assert fresh(ctx, fact).pending


def test_forgetting_a_version_takes_the_earlier_ones_and_leaves_the_later(ctx, remember):
    first = remember("one")
    second = remember("two", replaces=[first.id])
    third = remember("three", replaces=[second.id])
    assert forgetting.forget(ctx, second.id).kept == [third]
    assert (fresh(ctx, first), current(ctx, 1)) == (None, ["three"])


def test_a_reader_only_delays_the_scrub(ctx, home, remember, compress):
    note = remember(WORD)
    ctx.db.execute("PRAGMA busy_timeout = 10")
    with closing(sqlite3.connect(home.db)) as reader:
        reader.execute("BEGIN")
        reader.execute("SELECT * FROM memories").fetchall()
        assert not forgetting.forget(ctx, note.id).scrubbed
    assert fresh(ctx, note) is None
    assert "may linger" in review.warning_messages(ctx.db, None)[0]
    compress()
    assert not on_disk(home) and review.warning_messages(ctx.db, None) == []


def test_forget_overwrites_the_text_when_vacuum_cannot_run(ctx, home, remember):
    note = remember(f"{WORD} " * 2_000)
    unfinished = ctx.db.execute("SELECT * FROM (VALUES (1), (2), (3))")  # SQLite refuses to vacuum.
    assert not forgetting.forget(ctx, note.id).scrubbed
    unfinished.close()
    assert fresh(ctx, note) is None and not on_disk(home)
    assert forgetting.finish(ctx.db)


def test_new_content_keeps_the_description_and_the_entities_that_it_still_names(ctx, remember):
    old = remember("Ann uses Vim", layer=2, tags=("tools",), importance=0.9)
    writing.annotate(ctx.db, old, mentions=[Entity("Ann"), Entity("Vim")])
    new = writing.update(ctx, old.id, "Ann uses Emacs").memory
    assert (new.tags, new.importance, new.reconciled) == (("tools",), 0.9, False)
    assert memory_store.entities_of(ctx.db, new.seq) == [Entity("Ann")]
    assert writing.update(ctx, old.id, None, tags=("editors",)).memory.id == new.id
    assert found(ctx, "editors") == ["Ann uses Emacs"]


def test_a_refused_edit_changes_nothing(ctx, remember):
    old = remember("A note")
    with pytest.raises(InvalidInput, match="private"):
        writing.update(ctx, old.id, "<private>all of it</private>")
    assert memory_store.select(ctx.db, "") == [old]
