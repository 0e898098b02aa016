from nested_memory.store import lineage
from nested_memory.store import memories as memory_store


def test_new_text_supersedes_the_old(reader, ctx, remember):
    old = remember("The limit is 100", tags=("api",))
    page = reader.post("/edit", old, content="The limit is 500\r\nper key", tags="api, EU")
    new = lineage.latest(ctx.db, old.id)
    assert (new.content, new.tags) == ("The limit is 500\nper key", ("api", "eu"))
    assert "Saved." in page.text
    assert page.listed() == ["The limit is 500 per key", old.content]
    assert reader.get("/edit", id=old.id).all("textarea")[0].text == "\n" + new.content


def test_fields_that_were_left_alone_stay_exactly_as_they_were(reader, ctx, remember):
    memory = remember("one\r\ntwo\nnul \0", tags=("a,b",), importance=1 / 3)
    as_sent = {"content": "one\r\ntwo\r\nnul \ufffd", "tags": "a,b", "importance": "0.333333"}
    reader.post("/edit", memory, **as_sent)
    assert memory_store.get(ctx.db, memory.id) == memory
    reader.post("/edit", memory, **as_sent | {"tags": ""})
    changed = memory_store.get(ctx.db, memory.id)
    assert (changed.current, changed.tags, changed.importance) == (True, (), 1 / 3)


def test_a_refused_edit_keeps_what_was_typed(reader, ctx, remember):
    memory = remember("The limit is 100")
    page = reader.post("/edit", memory, content="A long correction", importance="50")
    assert page.status == 400
    assert "importance takes a number from 0 to 1" in page.text
    assert page.all("textarea")[0].text == "\nA long correction"
    assert memory_store.get(ctx.db, memory.id) == memory


def test_the_longest_text_fits_in_a_form(reader, ctx, remember):
    memory = remember("Short")
    reader.post("/edit", memory, content="🙂" * 100_000)
    assert len(lineage.latest(ctx.db, memory.id).content) == 100_000


def test_a_secret_typed_into_an_edit_is_removed_and_the_page_says_so(reader, remember):
    secret = "ghp_" + "a1B2" * 9
    page = reader.post("/edit", remember("We use GitHub"), content=f"The token is {secret}")
    assert "without a secret" in page.text and secret not in page.html


def test_what_rested_on_an_edited_fact_awaits_rebuilding(reader, shop):
    reader.post("/edit", shop["canary"], content="There is no canary any more.")
    assert "corrected or forgotten" in reader.get("/memory", id=shop["release"].id).text


def test_pin_and_unpin(reader, ctx, remember):
    memory = remember("Never deploy on Friday")
    assert "Unpin" in reader.post("/pin", memory, pinned="True").text
    assert memory_store.get(ctx.db, memory.id).pinned
    reader.post("/pin", memory, pinned="False")
    assert not memory_store.get(ctx.db, memory.id).pinned


def test_forget_shows_what_will_go_and_what_will_be_cut(reader, ctx, remember, distill):
    note = remember("A fact. Another matter.")
    fact = distill("fact", [note])
    procedure = distill("procedure", [fact])
    question = reader.get("/forget", id=fact.id)
    assert question.listed() == ["fact", "procedure", note.content]
    assert "These will lose the sentences that say it" in question.text

    answer = reader.post("/forget", fact, shown=2)
    assert "Forgot 2 memories" in answer.text
    assert not memory_store.get(ctx.db, fact.id) and not memory_store.get(ctx.db, procedure.id)


def test_forget_asks_again_if_more_would_go_than_was_shown(reader, ctx, remember, distill):
    note = remember("note")
    distill("distilled meanwhile", [note])
    page = reader.post("/forget", note, shown=1)
    assert (page.status, page.listed()) == (409, ["note", "distilled meanwhile"])
    assert memory_store.get(ctx.db, note.id)


def test_an_edit_of_a_replaced_version_is_a_conflict_and_keeps_what_was_typed(
    reader, ctx, remember
):
    old = remember("The limit is 100")
    newer = remember("The limit is 500", replaces=[old.id])
    page = reader.post("/edit", old, content="The limit is 100 a minute")
    assert page.status == 409 and newer.content in page.text
    assert page.all("textarea")[0].text == "\nThe limit is 100 a minute"
    assert newer.id in page.all("form", "card")[0].attributes["action"]
    assert lineage.latest(ctx.db, old.id).id == newer.id


def test_an_old_form_does_not_undo_a_change_of_tags(reader, ctx, remember):
    memory = remember("The limit is 100", tags=("since",))
    assert reader.post("/edit", memory, was_tags="old", tags="mine").status == 409
    reader.post("/edit", memory, was_tags="old", tags="old", importance="0.9")
    saved = memory_store.get(ctx.db, memory.id)
    assert (saved.tags, saved.importance) == (("since",), 0.9)


def test_a_pin_of_a_replaced_version_pins_nothing(reader, ctx, remember):
    old = remember("The limit is 100")
    newer = remember("The limit is 500", replaces=[old.id])
    page = reader.post("/pin", old, pinned="True")
    assert page.status == 409 and newer.content in page.text
    assert not memory_store.get(ctx.db, newer.id).pinned


def test_a_memory_is_added_as_the_users_own(reader, memory):
    assert reader.follow(reader.get("/memories"), "Add a memory").all("textarea")
    page = reader.post("/add", content="Deploy on Tuesday", into="shop", tags="#ops #ci")
    [stored] = memory.in_project("shop").list()["results"]
    assert (stored["layer"], stored["project"], stored["origin"]) == (2, "shop", "user")
    assert stored["tags"] == ["ops", "ci"]
    assert "Saved." in page.text


def test_a_refused_addition_keeps_what_was_typed(reader):
    page = reader.post("/add", content="A long thought", importance="7")
    assert (page.status, page.all("textarea")[0].text) == (400, "\nA long thought")


def test_sending_a_forget_again_is_no_error(reader, remember):
    memory = remember("note")
    reader.post("/forget", memory, shown=1)
    for page in (reader.post("/forget", memory, shown=1), reader.get("/forget", id=memory.id)):
        assert (page.status, page.all("h1")[0].text) == (200, "Already forgotten")


def test_many_are_forgotten_at_once(reader, memory, remember, distill):
    junk = [remember(f"junk {n}") for n in range(42)]
    distill("derived", junk[:2])
    remember("kept")
    ids = [each.id for each in junk]
    assert "Forget 43 memories?" in reader.get("/forget", id=ids).text
    assert "Forgot 43 memories" in reader.post("/forget", id=ids, shown=43).text
    assert [each["content"] for each in memory.list()["results"]] == ["kept"]


def test_many_are_moved_at_once(reader, memory, remember):
    ids = [remember(f"rule {n}", project="shop").id for n in range(3)]
    assert len(reader.get("/move", id=ids[:2]).listed()) == 2
    assert "Nowhere to move to" in reader.post("/move", id=ids[:2]).text
    assert "Moved 2 memories" in reader.post("/move", id=ids[:2], into="global", layer=2).text
    places = [(each["layer"], each.get("project")) for each in map(memory.get, ids)]
    assert places == [(2, None), (2, None), (1, "shop")]


def test_an_empty_selection_says_so(reader):
    assert "No memory is selected" in reader.get("/forget").text
