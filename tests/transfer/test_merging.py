"""A second import, a round trip, and two machines."""

from dataclasses import replace

import pytest

from nested_memory.memories import forgetting, lifecycle, writing
from nested_memory.model import Entity, Memory
from nested_memory.store import lineage
from nested_memory.store import memories as memory_store
from nested_memory.transfer import backups, exporting, importing, merging
from tests.transfer.support import by_id, column, exported


def distill(ctx, content, sources, layer=2, **fields):
    memory = Memory(content=content, created_at=ctx.now(), layer=layer, **fields)
    ids = [each.id for each in sources]
    memory_store.update(ctx.db, ids, digested_at=ctx.now(), digested_by="model")
    return writing.write(ctx.db, memory, sources=ids, mentions=[Entity("Stripe", "tool")]).memory


@pytest.fixture
def varied(ctx, remember, clock):
    """Every kind of row, and text that is hard to write down."""
    clock.advance(microseconds=1500)
    notes = [remember(f"limit note {n}", source="standup", tags=("api",)) for n in range(2)]
    fact = distill(ctx, "The limit is 100/min", notes, cues=("quota",))
    other = remember("Retries back off", layer=2)
    distill(ctx, "Check the limit first", [fact, other], layer=3)
    remember("The limit is 500/min", layer=2, replaces=[fact.id], pinned=True, importance=0.9)
    remember("# no heading\n\n- no bullet\n  <!-- memory {} -->\n```", project="example.org/a/b")
    remember(" padded\r\n\x1b[31m\u2028\x85\0 订单 --> ", layer=4, tags=("<!-- memory x",))


@pytest.mark.usefixtures("varied")
@pytest.mark.parametrize("write", [exporting.json_lines, exporting.markdown])
def test_an_export_imports_with_nothing_changed(ctx, elsewhere, bring, clock, write):
    saved = "\n".join(write(ctx.db))
    clock.advance(days=9)

    report = bring(saved, "saved", into=replace(elsewhere, project="somewhere/else"))

    assert (report.problems, report.notes) == ([], {})
    everything = [replace(each, seq=0) for each in memory_store.select(ctx.db, "ORDER BY id")]
    assert [
        replace(each, seq=0) for each in memory_store.select(elsewhere.db, "ORDER BY id")
    ] == everything
    assert by_id(elsewhere) == by_id(ctx)
    assert memory_store.count_pending(elsewhere.db, None) == memory_store.count_pending(
        ctx.db, None
    )
    again = bring(saved, "saved")
    assert (again.imported, again.updated, again.duplicates) == (0, 0, len(everything))


@pytest.mark.usefixtures("varied")
def test_a_backup_imports_like_an_export(ctx, elsewhere, home):
    backups.save(ctx.db, home.work / "copy.db")

    importing.import_file(elsewhere, home.work / "copy.db")

    assert exported(elsewhere) == exported(ctx)


def test_items_added_to_a_markdown_export_by_hand_come_in(ctx, elsewhere, bring, remember):
    remember("exported")
    title, *rest = exporting.markdown(ctx.db)
    edited = "\r\n".join([title, "- first\r\n  of two lines", *rest, "", "- last", "- caf\udce9"])

    report = bring(edited.encode(errors="surrogateescape"), into=elsewhere)

    assert column(elsewhere) == ["first\nof two lines", "exported", "last"]
    assert "not UTF-8" in report.problems[0]


def test_a_second_import_adds_nothing_though_rows_have_no_id_or_date(ctx, bring, clock):
    turns = [{"content": text} for text in ("Thanks!", "Ship it?", "Thanks!", "Thanks!")]
    bring(turns)
    clock.advance(days=1)

    report = bring(turns)

    assert (report.imported, report.duplicates, report.updated) == (0, 4, 0)
    assert column(ctx) == ["Thanks!", "Ship it?", "Thanks!", "Thanks!"]
    assert bring([*turns, turns[0]]).imported == 1


def test_text_that_an_editor_has_respaced_or_decomposed_is_the_same(bring):
    bring([{"content": "café au lait"}])

    assert bring([{"content": "cafe\u0301 au\xa0lait "}]).duplicates == 1


@pytest.mark.parametrize("other", [{"created_at": "2020-01-02"}, {"source": "b"}, {"project": "q"}])
@pytest.mark.parametrize("numbered", [{}, {"id": 1}])
def test_the_same_text_at_another_date_source_or_project_is_new(bring, other, numbered):
    row = {"content": "ok", "created_at": "2020-01-01", "source": "a", "project": "p", **numbered}
    bring([row])

    assert bring([row | other]).imported == 1
    assert bring([row, row | other]).imported == 0


def test_files_that_number_their_rows_alike_keep_their_own_links(ctx, bring):
    bring([{"id": 1, "content": "first note"}, {"id": 2, "content": "first fact"}])
    second = [
        {"id": 1, "content": "old", "superseded_by": 2},
        {"id": 2, "content": "new"},
        {"id": 3, "content": "habit", "layer": 3, "derived_from": [2]},
    ]

    assert bring(second).imported == 3
    assert (bring(second).imported, bring(second).updated) == (0, 0)
    _, _, old, new, habit = exported(ctx)
    assert old["superseded_by"] == new["id"] != "2"
    assert habit["derived_from"] == [new["id"]]


def test_one_id_twice_in_a_file_is_one_memory_only_if_the_text_agrees(ctx, bring):
    twice = [{"id": "a", "content": text} for text in ("same", "same", "other")]

    assert bring(twice, dry_run=True).imported == bring(twice).imported == 2
    assert bring(twice).imported == 0
    assert column(ctx) == ["same", "other"]


def test_a_supersession_made_on_either_side_holds(ctx, elsewhere, bring, remember):
    limit, host = remember("limit 100", layer=2), remember("host alpha", layer=2)
    bring(exported(ctx), into=elsewhere)
    writing.update(ctx, limit.id, "limit 500")
    writing.update(elsewhere, host.id, "host beta")
    writing.update(elsewhere, limit.id, None, pinned=True, cues=("quota",))

    ours, theirs = exported(ctx), exported(elsewhere)
    bring(theirs)
    bring(ours, into=elsewhere)

    assert by_id(ctx) == by_id(elsewhere)
    current = {row["content"] for row in exported(ctx) if row["status"] == "current"}
    assert current == {"limit 500", "host beta"}


@pytest.mark.parametrize("superseded_here", [True, False])
def test_what_one_side_built_on_a_fact_falls_with_it(
    ctx, elsewhere, bring, remember, superseded_here
):
    fact = remember("limit 100", layer=2)
    bring(exported(ctx), into=elsewhere)
    decider, builder = (ctx, elsewhere) if superseded_here else (elsewhere, ctx)
    habit = distill(builder, "stay under 100", [fact], layer=3)
    writing.update(decider, fact.id, "limit 500")

    bring(exported(elsewhere))

    assert memory_store.get(ctx.db, habit.id).stale


def test_two_replacements_of_one_memory_are_both_kept_and_named(ctx, elsewhere, bring, remember):
    fact = remember("limit 100", layer=2)
    bring(exported(ctx), into=elsewhere)
    ours = writing.update(ctx, fact.id, "limit 500").memory
    theirs = writing.update(elsewhere, fact.id, "limit 600").memory

    [note] = bring(exported(elsewhere)).notes

    assert ours.id[:8] in note and theirs.id[:8] in note
    assert memory_store.count_current(ctx.db, None)[2] == 2


def test_opposite_supersessions_leave_one_current(ctx, bring):
    a, b = {"id": "a", "content": "tabs"}, {"id": "b", "content": "spaces"}
    bring([a | {"superseded_by": "b"}, b])

    bring([a, b | {"superseded_by": "a"}])

    assert column(ctx, "status") == ["superseded", "current"]


def test_what_the_other_side_distilled_is_not_paid_for_again(ctx, elsewhere, bring, remember):
    note = remember("limit note")
    bring(exported(ctx), into=elsewhere)
    distill(elsewhere, "The limit is 100/min", [note])

    bring(exported(elsewhere))

    assert by_id(ctx) == by_id(elsewhere)


@pytest.fixture
def duplicates(ctx, elsewhere, bring, remember):
    """One fact, which each side has distilled from the same note."""
    note = remember("limit note")
    bring(exported(ctx), into=elsewhere)
    return [distill(side, "The limit is 100/min", [note]) for side in (ctx, elsewhere)]


def test_what_both_sides_distilled_alike_is_one_memory(ctx, elsewhere, bring, duplicates):
    habit = distill(elsewhere, "Stay under the limit", duplicates[1:], layer=3)

    first, second = bring(exported(elsewhere)), bring(exported(elsewhere))

    assert (first.imported, second.imported, second.updated) == (1, 0, 0)
    assert column(ctx) == ["limit note", "The limit is 100/min", "Stay under the limit"]
    assert lineage.source_ids(ctx.db, habit.id) == [duplicates[0].id]


@pytest.mark.parametrize("side", [0, 1])
def test_an_edit_of_either_duplicate_holds(ctx, elsewhere, bring, duplicates, side):
    writing.update((ctx, elsewhere)[side], duplicates[side].id, "The limit is 500/min")

    bring(exported(elsewhere))

    current = [row["content"] for row in exported(ctx) if row["status"] == "current"]
    assert current == ["The limit is 500/min"]


def test_a_rebuild_in_the_same_words_is_no_twin_of_what_it_replaced(
    ctx, elsewhere, bring, remember
):
    fact = remember("limit 100", layer=2)
    old = distill(ctx, "mind the limit", [fact], layer=3)
    bring(exported(ctx), into=elsewhere)
    lifecycle.retire(elsewhere.db, old, distill(elsewhere, "mind the limit", [fact], layer=3))

    bring(exported(elsewhere))

    assert by_id(ctx) == by_id(elsewhere)


def test_one_missing_replacement_is_not_named_as_two(bring):
    file = [{"id": "a", "content": "old", "superseded_by": "gone"}]
    bring(file)

    assert not bring(file).notes


@pytest.mark.usefixtures("varied")
def test_a_markdown_export_is_recognised_in_a_folder(ctx, elsewhere, home):
    (home.work / "saved.md").write_text("\n".join(exporting.markdown(ctx.db)), encoding="utf-8")

    importing.import_file(elsewhere, home.work)

    assert by_id(elsewhere) == by_id(ctx)


@pytest.mark.parametrize("known_before", [True, False])
def test_a_fact_that_a_note_only_confirms_outlives_it(
    ctx, elsewhere, bring, remember, known_before
):
    fact, note = remember("limit 100", layer=2), remember("the limit is still 100")
    if known_before:
        bring(exported(ctx), into=elsewhere)
    lineage.link(ctx.db, fact.id, [note.id])
    lineage.mark_firsthand(ctx.db, fact.id)

    bring(exported(ctx), into=elsewhere)
    forgetting.forget(elsewhere, note.id)

    assert column(elsewhere) == ["limit 100"]


def test_an_old_export_does_not_cancel_a_rebuild(ctx, bring, remember):
    facts = [remember(text, layer=2) for text in ("limit 100", "retries back off")]
    distill(ctx, "mind the limit", facts, layer=3)
    before = exported(ctx)
    writing.update(ctx, facts[0].id, "limit 500")

    bring(before)

    assert memory_store.get(ctx.db, facts[1].id).pending


def test_a_forgotten_memory_does_not_come_back_with_the_file(ctx, bring):
    bring([{"content": "kept in the file"}])
    forgetting.forget(ctx, column(ctx, "id")[0])

    report = bring([{"content": "kept in the file"}])
    assert (report.imported, report.forgotten) == (0, 1)


def test_what_another_machine_distilled_from_a_forgotten_note_stays_out(ctx, bring):
    note = {"id": "a" * 16, "content": "The vault code is on the fridge."}
    fact = {"id": "b" * 16, "content": "Code: fridge.", "layer": 2, "derived_from": ["a" * 16]}
    habit = {"content": "Check the fridge.", "layer": 3, "derived_from": ["b" * 16]}
    bring([note])
    forgetting.forget(ctx, note["id"])

    assert bring([note, fact, habit]).forgotten == 3
    assert column(ctx) == []


def test_forgotten_rows_come_back_on_request_with_their_lineage(ctx, bring):
    note = {"id": "a" * 16, "content": "A note"}
    rows = [note, {"id": "b" * 16, "content": "A fact", "layer": 2, "derived_from": [note["id"]]}]
    bring(rows)
    for _ in range(2):
        forgetting.forget(ctx, column(ctx, "id")[0])
        assert bring(rows, include_forgotten=True).imported == 2

    again = bring(rows)

    assert (again.duplicates, again.updated) == (2, 0)
    assert note["id"] not in column(ctx, "id")
    assert column(ctx, "derived_from") == [None, column(ctx, "id")[:1]]


def test_a_forgotten_row_number_does_not_block_another_files_row(ctx, bring):
    bring([{"id": "1", "content": "first file"}])
    forgetting.forget(ctx, "1")

    bring([{"id": "1", "content": "first file"}])
    bring([{"id": "1", "content": "second file"}])

    assert column(ctx) == ["second file"]


def test_no_distill_leaves_nothing_for_a_model(ctx, bring):
    given = [{"content": "note"}, {"content": "fact", "layer": 2}]

    report = bring([*given, {"content": "by rule", "digested_by": "offline"}], distill=False)

    assert report.pending == 0
    stored = memory_store.select(ctx.db, "")
    assert {(each.digested_by, each.reconciled) for each in stored} == {("excluded", True)}


def test_a_dry_run_reports_the_same_and_changes_nothing(ctx, bring, remember):
    old = remember("old")
    before = exported(ctx)
    file = [before[0] | {"superseded_by": "n", "pinned": True}, {"id": "n", "content": "new"}, {}]

    planned = bring(file, dry_run=True).to_json()

    assert exported(ctx) == before
    assert bring(file).to_json() == planned | {"dry_run": False}
    assert planned["pending"] > 0
    assert not memory_store.get(ctx.db, old.id).current


def test_an_interrupted_import_keeps_its_chunks_and_the_next_adds_the_rest(ctx, bring):
    file = [{"content": f"note {n % 7}"} for n in range(importing._CHUNK_ROWS + 50)]

    def interrupt(done, share):
        assert not ctx.db.in_transaction and 0 < share <= 1
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        bring(file, on_progress=interrupt)

    assert bring(file).imported == 50
    assert column(ctx) == [row["content"] for row in file]


def test_a_large_import_leaves_the_postings_in_one_segment(ctx, remember, bring, monkeypatch):
    monkeypatch.setattr(merging, "_LARGE_IMPORT", 2)
    remember("Retries back off")

    bring('{"content": "Invoices are monthly"}\n{"content": "Refunds take a week"}', "two.jsonl")

    assert ctx.db.value("SELECT count(DISTINCT segid) FROM search_postings_idx") == 1
