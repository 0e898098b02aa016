"""A corrected or forgotten value is not told again, and nothing else is hidden."""

import json
import uuid
from datetime import timedelta

import pytest

from nested_memory.store import connection
from nested_memory.store import memories as memory_store
from tests.driver import Conversation

OLD, NEW = "The staging API listens on port 8080.", "The staging API listens on port 9090."
SHARDS, TIMEOUT = "The search cluster has {} shards", "The gateway timeout is {} seconds"
TRAILER = "The trailer is text in the {} message"
NOTE, SESSIONS = f"{OLD} Maria owns billing.", "Sessions live in Redis."
TWO_THINGS = "staging API is on port 8080, and sessions live in Redis"


def load(user, *rows):
    (user.folder / "rows.jsonl").write_text("\n".join(map(json.dumps, rows)))
    user.nmem("import", "rows.jsonl")


def exported(user):
    return [json.loads(row) for row in user.nmem("export").splitlines()]


def distill(user, content, *sources):
    """Import a memory as distillation would leave it, a layer above its sources."""
    below = [row | {"digested_by": "model"} for row in exported(user) if row["id"] in sources]
    made = {"id": uuid.uuid4().hex[:16], "content": content, "layer": below[0]["layer"] + 1}
    load(user, *below, made | {"origin": "model", "derived_from": sources})
    return made["id"]


def exchange(conversation, asked, answered):
    """Have an exchange captured, and return its id."""
    conversation.say(asked, answered)
    conversation.user.work()
    return conversation.user.id_of(asked, 1)


def edit(user, memory_id, content):
    return user.json("edit", memory_id, "--content", content)["id"]


def valid(user):
    """Return the current memories that hold no corrected or forgotten value, oldest first."""
    rows = exported(user)
    return [row["content"] for row in rows if row["status"] == "current" and "stale" not in row]


def found(user, query):
    return [each["content"] for each in user.json("search", query)["results"]]


def warnings(user):
    return user.json("stats")["warnings"]


@pytest.mark.parametrize("pin_first", [False, True])
def test_a_pin_shows_an_outdated_procedure_only_while_it_lasts(user, pin_first):
    fact, other = user.add(OLD), user.add("Deploy with make")
    procedure = distill(user, "Run make, then check port 8080", fact, other)
    if pin_first:
        user.nmem("edit", procedure, "--pin")
    new = edit(user, fact, NEW)
    assert "stale" not in user.json("edit", procedure, "--pin")
    assert user.json("stats")["pending"]["3"] == 0
    [warning], [item] = warnings(user), user.review()
    assert procedure[:8] in warning and new[:8] in warning
    assert item["kind"] == "conflict"
    assert [each["id"] for each in item["memories"]] == [procedure, new]

    assert user.json("edit", procedure, "--unpin")["stale"]
    assert valid(user) == ["Deploy with make", NEW]
    assert "digested_at" not in user.show(other)
    assert warnings(user) == []


def test_a_pin_does_not_shield_the_profile_above_it(user):
    fact = user.add(OLD)
    procedure = distill(user, "Check port 8080", fact)
    user.nmem("edit", procedure, "--pin")
    distill(user, "Always checks 8080", procedure)
    edit(user, fact, NEW)
    assert valid(user) == ["Check port 8080", NEW]


@pytest.mark.parametrize("rest", ["", " Maria owns the billing service."])
def test_forgetting_a_note_lists_its_edited_fact_as_kept(user, rest):
    note = user.add(OLD + rest, layer=1)
    edited = edit(user, distill(user, OLD, note), NEW)
    assert edited in user.json("forget", note, "--yes")["kept"]


def test_one_of_two_facts_from_a_note_is_corrected(user):
    note = user.add(TWO_THINGS, layer=1)
    port, _ = distill(user, OLD, note), distill(user, SESSIONS, note)
    edit(user, port, NEW)
    assert valid(user) == [SESSIONS, NEW]
    assert found(user, "staging port") == found(user, "8080") == [NEW]
    assert set(found(user, "port and Redis sessions")) == {NEW, SESSIONS}


def test_editing_one_part_of_a_note_leaves_its_other_fact(user):
    note, corrected = user.add(TWO_THINGS, layer=1), TWO_THINGS.replace("8080", "9090")
    _, sessions = distill(user, OLD, note), distill(user, SESSIONS, note)
    edited = edit(user, note, corrected)
    assert valid(user) == [SESSIONS, corrected]
    assert [each["id"] for each in user.show(sessions)["sources"]] == [edited]
    assert [each["id"] for each in user.show(edited)["history"]] == [note]


def test_the_rest_of_a_note_is_found_after_its_only_fact_is_corrected(user):
    edit(user, distill(user, OLD, user.add(NOTE, layer=1)), NEW)
    assert valid(user) == found(user, "staging port") == [NEW]
    assert found(user, "who owns billing?") == [NOTE]


def test_what_format_1_left_unmarked_is_found_once(user, ctx):
    fact = distill(user, OLD, user.add(NOTE, layer=1))
    distill(user, "Check port 8080", fact)
    memory_store.update(ctx.db, [fact], status="superseded", superseded_by=user.add(NEW))
    assert len(valid(user)) == 3
    connection.put_meta(ctx.db, "unfinished_upgrade", "1")
    assert valid(user) == [NEW]


def test_going_back_to_a_value_restores_its_note(user):
    fact = distill(user, OLD, user.add(NOTE, layer=1))
    edit(user, edit(user, fact, NEW), OLD)
    assert valid(user) == [NOTE, OLD]


@pytest.mark.parametrize("pinned", [0, 1])
def test_a_note_and_its_fact_disagree_only_with_a_warning(user, pinned):
    note = user.add(OLD, layer=1)
    pair = note, distill(user, OLD, note)
    user.nmem("edit", pair[pinned], "--pin")
    new = edit(user, pair[1 - pinned], NEW)
    user.nmem("edit", pair[pinned], "--tags", "ports")
    newest = edit(user, new, NEW.replace("9090", "7070"))
    [warning] = warnings(user)
    assert pair[pinned][:8] in warning and newest[:8] in warning

    user.nmem("forget", newest, "--yes")
    assert newest[:8] not in str(warnings(user))


def test_an_edit_reaches_relatives_that_have_the_value_and_no_link_to_it(user):
    fact, other = distill(user, OLD, user.add(OLD, layer=1)), user.add("Deploy with make")
    procedure = distill(user, "Run make, then curl localhost:8080", fact, other)
    reworded = edit(user, procedure, "First make, next curl localhost:8080")
    assert len(valid(user)) == 4
    edit(user, reworded, "First make, next curl localhost:9090")
    assert valid(user) == ["Deploy with make", "First make, next curl localhost:9090"]


@pytest.mark.parametrize("step", ["edit", "forget"])
def test_what_the_assistant_repeated_follows_the_fact(user, step):
    fact, talk = user.add(OLD), user.start()
    proxy = "Done. The staging API listens on 8080, so nginx points there."
    repeats = [
        exchange(talk, "Which port does the staging API listen on?", "8080."),
        exchange(talk, "Fix the proxy", proxy),
    ]
    exchange(talk, "Why is staging slow?", "The API listens on one port and has a single worker.")
    exchange(talk, "Start Jenkins", "Jenkins is up on port 8080.")
    about_port, about_proxy, *others = user.notes()
    if step == "edit":
        edit(user, fact, NEW)
        assert valid(user) == [*others, NEW]
    else:
        assert set(user.json("forget", fact, "--yes")["kept"]) == set(repeats)
        assert valid(user) == others
    assert about_port not in found(user, "staging API port")
    assert about_proxy in found(user, "nginx proxy")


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
    user, old, new, said, stale
):
    fact = user.add(old)
    captured = exchange(user.start(), "Status?", said)
    edit(user, fact, new)
    assert ("stale" in user.show(captured)) == stale


def test_an_exchange_that_is_captured_after_the_edit_is_checked_too(user):
    edit(user, user.add(OLD), NEW)
    conversation = user.start()
    late = exchange(conversation, "Where is it?", OLD)
    reverted = exchange(conversation, "Put the staging API back on port 8080", OLD)
    assert ["stale" in user.show(each) for each in (late, reverted)] == [True, False]


def test_a_forgotten_fact_is_not_told_through_its_note(user):
    note = user.add(OLD, layer=1)
    assert user.json("forget", distill(user, OLD, note), "--yes")["forgotten"][-1] == note
    assert valid(user) == found(user, "staging") == []


def test_a_correction_reaches_an_edited_profile_after_a_forget(user):
    fact, other = user.add(OLD), user.add("Builds use Bazel.")
    procedure = distill(user, f"Use Bazel. {OLD}", fact, other)
    profile = distill(user, f"{OLD} Builds use Bazel.", procedure)
    reworded = edit(user, profile, f"{OLD} Builds use Bazel. Be brief.")
    user.nmem("forget", other, "--yes")
    assert "stale" not in user.show(reworded)
    edit(user, fact, NEW)
    assert valid(user) == [NEW]


def test_a_disputed_pin_is_marked_wherever_it_is_told(user):
    edit(user, distill(user, OLD, user.pin(OLD, layer=1)), NEW)
    marked = f'later said "{NEW}", which comes first where they differ) {OLD}'
    assert marked in Conversation(user).prompt("Which port does the staging API listen on?")
    assert marked in Conversation(user).hook("SubagentStart")


def test_forgetting_a_duplicate_leaves_the_other(user):
    user.add(OLD)
    user.nmem("forget", user.add(OLD), "--yes")
    assert valid(user) == [OLD]


def test_an_edit_does_not_inherit_a_future_date(user, clock, remember):
    misdated = remember(OLD, layer=2, created_at=clock() + timedelta(days=13_000))
    before = user.show(user.add("Deploy with make"))["created_at"]
    edited = user.show(edit(user, misdated.id, NEW))["created_at"]
    assert before <= edited <= user.show(user.add(SESSIONS))["created_at"]


def test_a_project_replaces_a_global_memory_only_for_itself(user):
    shop, blog = user.at("shop"), user.at("blog")
    note = user.add("I indent with spaces", "--global", layer=1)
    everywhere = distill(user.with_env(NESTED_MEMORY_PROJECT="global"), "Indent with spaces", note)
    ours = shop.add("Indent with tabs", "--replaces", everywhere)
    for project, word, other in ((shop, "tabs", "spaces"), (blog, "spaces", "tabs")):
        briefing = project.start().told
        assert word in briefing and other not in briefing
        assert found(project, "indent") == [f"Indent with {word}"]

    everywhere, ours = edit(user, everywhere, "Indent by two"), edit(shop, ours, "Indent by tabs")
    assert f"{ours[:8]} takes its place" in shop.show(everywhere)["hidden"]
    assert "hidden" not in blog.show(everywhere)

    shop.nmem("forget", ours, "--yes")
    assert found(shop, "indent") == ["Indent by two"]


def test_a_project_s_replacement_survives_an_export(user):
    everywhere, laptop = user.add("Indent with spaces", "--global"), user.machine("laptop")
    ours = user.add("Indent with tabs", "--replaces", everywhere)
    load(laptop, *exported(user))
    assert f"{ours[:8]} takes its place" in laptop.show(everywhere)["hidden"]


def test_moving_a_replacement_to_global_supersedes_what_it_replaced(user):
    everywhere = user.add("Indent with spaces", "--global")
    user.nmem("move", user.add("Indent with tabs", "--replaces", everywhere), "--global")
    assert valid(user) == ["Indent with tabs"]


@pytest.mark.parametrize("crowd", ["versions", "notes"])
def test_a_crowd_behind_one_fact_neither_hides_others_nor_is_read(user, memory, crowd):
    other = "The limit on uploads is set by the proxy, per file, for each customer"
    user.add(other, layer=1)
    if crowd == "notes":
        notes = [memory.add("The limit is 200")["id"] for _ in range(200)]
        distill(user, "The limit is 200", *notes)
    else:
        fact = user.add("The limit is 0")
        for n in range(200):
            fact = memory.update(fact, content=f"The limit is {n + 1}")["id"]
    statements = []
    with memory.context() as own:
        own.db.set_trace_callback(statements.append)
    results = memory.search("limit")["results"]
    assert [each["content"] for each in results] == ["The limit is 200", other]
    assert 0 < len([each for each in statements if not each.startswith("--")]) < 100
