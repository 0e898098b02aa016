from nested_memory.store import lineage
from nested_memory.store import memories as memory_store
from nested_memory.transfer import backups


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
    assert "until it is rebuilt" in reader.get("/memory", id=shop["release"].id).text


def test_pin_and_unpin(reader, ctx, remember):
    memory = remember("Never deploy on Friday")
    assert "Unpin" in reader.post("/pin", memory, pinned="True").text
    assert memory_store.get(ctx.db, memory.id).pinned
    reader.post("/pin", memory, pinned="False")
    assert not memory_store.get(ctx.db, memory.id).pinned


def test_forget_shows_what_will_go_and_then_what_was_kept(reader, ctx, remember, distill):
    note = remember("note")
    fact = distill("fact", [note])
    procedure = distill("procedure", [fact])
    question = reader.get("/forget", id=fact.id)
    assert question.listed() == ["fact", "procedure"]
    assert "Backups and exports may still hold the text" in question.text

    answer = reader.post("/forget", fact, shown=2)
    assert "Forgot 2 memories" in answer.text
    assert answer.listed() == ["note"]
    assert not memory_store.get(ctx.db, fact.id) and not memory_store.get(ctx.db, procedure.id)


def test_forget_asks_again_if_more_would_go_than_was_shown(reader, ctx, remember, distill):
    note = remember("note")
    distill("distilled meanwhile", [note])
    page = reader.post("/forget", note, shown=1)
    assert (page.status, page.listed()) == (409, ["note", "distilled meanwhile"])
    assert memory_store.get(ctx.db, note.id)


def test_backups_are_deleted_only_on_request(reader, ctx, remember):
    first, second = remember("first"), remember("second")
    backup = backups.rotate(ctx)
    assert "Also delete the 1 automatic backup" in reader.get("/forget", id=first.id).text
    assert "may still hold the text" in reader.post("/forget", first, shown=1).text
    assert backup.exists()
    page = reader.post("/forget", second, shown=1, clear_backups=1)
    assert "may still hold the text" not in page.text
    assert not backup.exists()
