"""A corrected or forgotten value is not told again, and nothing else is hidden."""

import json
from dataclasses import replace
from datetime import timedelta

import pytest

from nested_memory.config import load_settings
from nested_memory.database import open_context, opened
from nested_memory.inject import briefing, recall
from nested_memory.inject.selection import Audience
from nested_memory.memories import forgetting, steering, writing
from nested_memory.search.query import Query
from nested_memory.search.ranking import search
from nested_memory.store import connection, lineage, review
from nested_memory.store import memories as memory_store
from nested_memory.transfer import rows
from nested_memory.transfer.importing import import_file
from tests.distill.playing import found, fresh

SAID = {"conversation": "claude-code:one"}
OLD, NEW = "The staging API listens on port 8080.", "The staging API listens on port 9090."
SHARDS, TIMEOUT = "The search cluster has {} shards", "The gateway timeout is {} seconds"
TRAILER = "The trailer is text in the {} message"


@pytest.fixture
def distill(ctx, remember):
    """Store a memory as distillation would, a layer above its sources."""

    def add(content, *sources):
        made = remember(content, layer=sources[0].layer + 1, origin="model")
        lineage.link(ctx.db, made.id, [each.id for each in sources])
        done = [each.id for each in sources]
        memory_store.update(ctx.db, done, digested_at=ctx.now(), digested_by="model")
        return made

    return add


@pytest.fixture
def exchange(remember):
    """Capture an exchange. Its conversation is the one in which `SAID` facts were said."""

    def add(asked, answered, **fields):
        content, fields = f"{asked}\n{answered}", SAID | fields
        return remember(content, origin="conversation", reply_start=len(asked) + 1, **fields)

    return add


def told(ctx):
    standing = memory_store.select(ctx.db, "WHERE status = 'current' AND NOT stale ORDER BY seq")
    return [each.content for each in standing]


def edit(ctx, memory, content=None, **changes):
    return writing.update(ctx, memory.id, content, **changes).memory


def review_items(ctx):
    return [tuple(row) for row in ctx.db.execute("SELECT kind, memory_id, other_id FROM review")]


@pytest.mark.parametrize("pin_first", [False, True])
def test_a_pin_shows_an_outdated_procedure_only_while_it_lasts(ctx, remember, distill, pin_first):
    fact, other = remember(OLD, layer=2), remember("Deploy with make", layer=2)
    procedure = distill("Run make, then check port 8080", fact, other)
    if pin_first:
        edit(ctx, procedure, pinned=True)
    new = edit(ctx, fact, NEW)
    pinned = edit(ctx, procedure, pinned=True)
    assert not pinned.stale and not pinned.pending
    [warning] = review.warning_messages(ctx.db, None)
    assert procedure.id[:8] in warning and new.id[:8] in warning
    assert review_items(ctx) == [("conflict", procedure.id, new.id)]

    assert edit(ctx, procedure, pinned=False).stale
    assert told(ctx) == [other.content, NEW] and fresh(ctx, other).pending
    assert review.warning_messages(ctx.db, None) == []


def test_a_pin_does_not_shield_the_profile_above_it(ctx, remember, distill):
    fact = remember(OLD, layer=2)
    procedure = edit(ctx, distill("Check port 8080", fact), pinned=True)
    distill("Always checks 8080", procedure)
    edit(ctx, fact, NEW)
    assert told(ctx) == [procedure.content, NEW]


@pytest.mark.parametrize("rest", ["", " Maria owns the billing service."])
def test_forgetting_a_note_lists_its_edited_fact_as_kept(ctx, remember, distill, rest):
    note = remember(OLD + rest)
    edited = edit(ctx, distill(OLD, note), NEW)
    assert edited in forgetting.forget(ctx, note.id).kept


def test_one_of_two_facts_from_a_note_is_corrected(ctx, remember, distill):
    note = remember("staging API is on port 8080, and sessions live in Redis")
    port, sessions = distill(OLD, note), distill("Sessions live in Redis.", note)
    edit(ctx, port, NEW)
    assert told(ctx) == [sessions.content, NEW]
    assert found(ctx, "staging port") == found(ctx, "8080") == [NEW]
    assert set(found(ctx, "port and Redis sessions")) == {NEW, sessions.content}


def test_editing_one_part_of_a_note_leaves_its_other_fact(ctx, remember, distill):
    note = remember("staging API is on port 8080, and sessions live in Redis")
    distill(OLD, note)
    sessions = distill("Sessions live in Redis.", note)
    edited = edit(ctx, note, note.content.replace("8080", "9090"))
    assert told(ctx) == [sessions.content, edited.content]
    assert lineage.sources(ctx.db, sessions.id) == [edited]
    assert [each.id for each in lineage.versions(ctx.db, edited)] == [note.id]


def test_the_rest_of_a_note_is_found_after_its_only_fact_is_corrected(ctx, remember, distill):
    note = remember(f"{OLD} Maria owns billing.")
    edit(ctx, distill(OLD, note), NEW)
    assert told(ctx) == found(ctx, "staging port") == [NEW]
    assert found(ctx, "who owns billing?") == [note.content]


def test_what_format_1_left_unmarked_is_found_once(ctx, remember, distill):
    fact = distill(OLD, remember(f"{OLD} Maria owns billing."))
    distill("Check port 8080", fact)
    new = remember(NEW, layer=2)
    memory_store.update(ctx.db, [fact.id], status="superseded", superseded_by=new.id)
    open_context(ctx.settings).db.close()
    assert len(told(ctx)) == 3
    connection.put_meta(ctx.db, "unfinished_upgrade", "1")
    open_context(ctx.settings).db.close()
    assert told(ctx) == [NEW]


def test_going_back_to_a_value_restores_its_note(ctx, remember, distill):
    note = remember(f"{OLD} Maria owns billing.")
    edit(ctx, edit(ctx, distill(OLD, note), NEW), OLD)
    assert told(ctx) == [note.content, OLD]


@pytest.mark.parametrize("pinned", [0, 1])
def test_a_note_and_its_fact_disagree_only_with_a_warning(ctx, remember, distill, pinned):
    note = remember(OLD)
    pair = note, distill(OLD, note)
    edit(ctx, pair[pinned], pinned=True)
    new = edit(ctx, pair[1 - pinned], NEW)
    edit(ctx, pair[pinned], tags=("ports",))
    newest = edit(ctx, new, NEW.replace("9090", "7070"))
    [warning] = review.warning_messages(ctx.db, None)
    assert pair[pinned].id[:8] in warning and newest.id[:8] in warning

    forgetting.forget(ctx, newest.id)
    assert newest.id[:8] not in str(review.warning_messages(ctx.db, None))


def test_an_edit_reaches_relatives_that_have_the_value_and_no_link_to_it(ctx, remember, distill):
    note, other = remember(OLD), remember("Deploy with make", layer=2)
    procedure = distill("Run make, then curl localhost:8080", distill(OLD, note), other)
    reworded = edit(ctx, procedure, "First make, next curl localhost:8080")
    assert len(told(ctx)) == 4
    corrected = edit(ctx, reworded, "First make, next curl localhost:9090")
    assert told(ctx) == [other.content, corrected.content]


@pytest.mark.parametrize("new", [NEW, None])
def test_what_the_assistant_repeated_follows_the_fact(ctx, remember, exchange, new):
    fact = remember(OLD, layer=2, **SAID)
    repeats = [
        exchange("Which port does the staging API listen on?", "8080."),
        exchange("Fix the proxy", "Done. The staging API listens on 8080, so nginx points there."),
    ]
    others = [
        exchange("Why is staging slow?", "The API listens on one port and has a single worker."),
        exchange("Start Jenkins", "Jenkins is up on port 8080."),
    ]
    if new:
        edit(ctx, fact, new)
    else:
        assert {each.id for each in forgetting.forget(ctx, fact.id).kept} == {r.id for r in repeats}
    assert told(ctx) == [each.content for each in others] + [NEW] * bool(new)
    assert repeats[0].content not in found(ctx, "staging API port")
    assert repeats[1].content in found(ctx, "nginx proxy")


@pytest.mark.parametrize(
    ("old", "new", "said", "stale"),
    [
        ("Deploys go out with Kamal", "Deploys go out with Nomad", "Kamal deploys are out.", True),
        (SHARDS.format(6), SHARDS.format(12), "Search has 6 shards, so I left it.", True),
        (SHARDS.format(6), SHARDS.format(12), "Search renders the cluster map 6 times.", False),
        (TIMEOUT.format(30), TIMEOUT.format(60), "The gateway timeout is 30 s.", True),
        (TRAILER.format("commit"), TRAILER.format("tag"), "The trailer is commit text.", True),
        (
            TRAILER.format("commit"),
            TRAILER.format("tag"),
            "The hook reads each commit message, finds its trailer and opens the matching session.",
            False,
        ),
        ("Deploy on Fridays", "Don't deploy on Fridays", "We deploy on Fridays.", True),
        ("Deploy on Fridays", "Don't deploy on Fridays", "Never deploy on Fridays.", False),
        ("Never squash merges", "Squash merges", "I did not squash the merges.", True),
        ("接口限流是每分钟100次", "接口限流是每分钟500次", "接口限流是每分钟100次。", True),
        (OLD, NEW, "The staging API moved from port 8080 to 9090.", False),
        (OLD, f"{OLD} See the wiki.", OLD, False),
    ],
)
def test_a_repeat_in_a_conversation_that_heard_the_fact_is_known_by_its_words(
    ctx, remember, exchange, old, new, said, stale
):
    fact, captured = remember(old, layer=2, **SAID), exchange("Status?", said)
    edit(ctx, fact, new)
    assert fresh(ctx, captured).stale == stale


def test_an_exchange_that_is_captured_after_the_edit_is_checked_too(ctx, remember, exchange):
    edit(ctx, remember(OLD, layer=2), NEW)
    late = exchange("Where is it?", OLD)
    reverted = exchange("Put the staging API back on port 8080", OLD)
    assert [fresh(ctx, each).stale for each in (late, reverted)] == [True, False]


def test_a_forgotten_fact_is_not_told_through_its_note(ctx, remember, distill):
    note = remember(OLD)
    assert forgetting.forget(ctx, distill(OLD, note).id).plan.deleted[-1].id == note.id
    assert told(ctx) == found(ctx, "staging") == []


def test_a_correction_reaches_an_edited_profile_after_a_forget(ctx, remember, distill):
    fact, other = remember(OLD, layer=2), remember("Builds use Bazel.", layer=2)
    profile = distill(f"{OLD} Builds use Bazel.", distill(f"Use Bazel. {OLD}", fact, other))
    reworded = edit(ctx, profile, f"{OLD} Builds use Bazel. Be brief.")
    forgetting.forget(ctx, other.id)
    assert not fresh(ctx, reworded).stale
    edit(ctx, fact, NEW)
    assert told(ctx) == [NEW]


def test_a_disputed_pin_is_marked_wherever_it_is_told(ctx, remember, distill):
    note = remember(OLD, pinned=True)
    new = edit(ctx, distill(OLD, note), NEW)
    at_prompt = recall.for_prompt(ctx, Audience(), "Which port does the staging API listen on?")
    for telling in (at_prompt, briefing.for_subagent(ctx, Audience())):
        assert f"(warning: conflicts with the newer {new.id[:8]}) {OLD}" in telling.text


def test_forgetting_a_duplicate_leaves_the_other(ctx, remember):
    remember(OLD, layer=2)
    forgetting.forget(ctx, remember(OLD, layer=2).id)
    assert told(ctx) == [OLD]


def test_an_edit_does_not_inherit_a_future_date(ctx, clock, remember):
    misdated = remember(OLD, layer=2, created_at=clock() + timedelta(days=13_000))
    assert edit(ctx, misdated, NEW).created_at == clock()


def test_a_project_replaces_a_global_memory_only_for_itself(ctx, remember, distill):
    def seen(project):
        return [
            h.memory.content for h in search(ctx, Query("indent", ctx.within(project).scope())).hits
        ]

    everywhere = distill("Indent with spaces", remember("I indent with spaces"))
    ours = remember("Indent with tabs", layer=2, project="shop", replaces=[everywhere.id])
    for project, word in (("shop", "spaces"), ("blog", "tabs")):
        briefed = briefing.compose(replace(ctx, project=project)).text
        assert "Indent" in briefed and word not in briefed
    assert (seen("shop"), seen("blog")) == (["Indent with tabs"], ["Indent with spaces"])

    everywhere, ours = edit(ctx, everywhere, "Indent by two"), edit(ctx, ours, "Indent by tabs")
    assert lineage.overridden_in(ctx.db, ctx.within("shop").scope()) == {everywhere.id: ours.id}
    assert lineage.overridden_in(ctx.db, ctx.within("blog").scope()) == {}

    forgetting.forget(ctx, ours.id)
    assert seen("shop") == ["Indent by two"]


def test_a_project_s_replacement_survives_an_export(home, ctx, remember):
    everywhere = remember("Indent with spaces", layer=2)
    ours = remember("Indent with tabs", layer=2, project="shop", replaces=[everywhere.id])
    exported = home.work / "all.jsonl"
    exported.write_text("".join(f"{json.dumps(row)}\n" for row in rows.all_rows(ctx.db)))
    with opened(load_settings(db=home.work / "other.db")) as other:
        import_file(other, exported)
        assert lineage.overridden_in(other.db, other.within("shop").scope()) == {
            everywhere.id: ours.id
        }


def test_moving_a_replacement_to_global_supersedes_what_it_replaced(ctx, remember):
    everywhere = remember("Indent with spaces", layer=2)
    ours = remember("Indent with tabs", layer=2, project="shop", replaces=[everywhere.id])
    steering.move(ctx, [ours], project="", layer=None)
    assert told(ctx) == ["Indent with tabs"]


@pytest.mark.parametrize("crowd", ["versions", "notes"])
def test_a_crowd_behind_one_fact_neither_hides_others_nor_is_read(ctx, remember, distill, crowd):
    other = remember("The limit on uploads is set by the proxy, per file, for each customer")
    with ctx.db.transaction():
        if crowd == "notes":
            fact = distill("The limit is 7", *(remember("The limit is 7") for _ in range(200)))
        else:
            fact = remember("The limit is 0", layer=2)
            for n in range(200):
                fact = edit(ctx, fact, f"The limit is {n + 1}")
    statements = []
    ctx.db.set_trace_callback(statements.append)
    assert found(ctx, "limit") == [fact.content, other.content]
    assert len([each for each in statements if not each.startswith("--")]) < 100
