from dataclasses import replace

import pytest
from starlette.testclient import TestClient

from nested_memory import NestedMemory
from nested_memory.api import browsing
from nested_memory.memories import visibility, writing
from nested_memory.model import Entity, Memory
from nested_memory.web import app, memories
from tests.web.support import TOKEN, Reader


@pytest.fixture
def limits(remember):
    remember("The limit is 100", project="a", tags=("api",))
    remember("The limit is 200", project="a", tags=("api", "eu"), layer=2)
    remember("The limit is 300", project="b")
    remember("The limit is 400")


@pytest.mark.parametrize("query", ["", "what is the limit?"])
@pytest.mark.parametrize(
    ("filters", "found"),
    [
        ({}, {100, 200, 300, 400}),
        ({"project": "a"}, {100, 200, 400}),
        ({"project": "global"}, {400}),
        ({"layer": "2"}, {200}),
        ({"tags": "API"}, {100, 200}),
        ({"tags": "api, eu"}, {200}),
    ],
)
def test_filters_apply_with_and_without_a_query(reader, limits, query, filters, found):
    page = reader.get("/memories", q=query, **filters)
    assert set(page.listed()) == {f"The limit is {n}" for n in found}


def test_the_page_starts_in_the_working_folders_project_and_keeps_a_choice(limits, home):
    reader = Reader(TestClient(app.build(NestedMemory(), TOKEN), base_url="http://127.0.0.1:8000"))
    page = reader.get("/memories")
    assert page.listed() == ["The limit is 400"]
    overview = reader.follow(reader.follow(page, "All projects"), "Overview")
    assert "The limit is 300" in overview.listed()


@pytest.mark.parametrize("query", ['foo" AND (', "NOT", "%", "*", "🙂", "rm -rf"])
def test_a_query_is_plain_text(reader, limits, query):
    assert "No match" in reader.get("/memories", q=query).text


def test_no_match_offers_a_way_on(reader, remember):
    remember("Kafka holds the orders", project="b")
    elsewhere = reader.get("/memories", q="kafka", project="a")
    assert reader.follow(elsewhere, "Search all projects").listed() == ["Kafka holds the orders"]
    filtered = reader.get("/memories", q="kafka", layer=3)
    assert reader.follow(filtered, "Clear the filters").listed() == ["Kafka holds the orders"]


def test_history_is_searched_on_request(reader, remember):
    old = remember("The limit is 100")
    remember("The limit is 500", replaces=[old.id])
    assert reader.get("/memories", q="limit").listed() == ["The limit is 500"]
    with_history = reader.get("/memories", q="limit", history=1)
    assert old.content in with_history.listed() and "superseded" in with_history.text


def test_a_tag_leads_to_its_memories_even_with_a_comma_in_it(reader, remember):
    remember("Tagged", tags=("a,b",))
    remember("Other", tags=("a", "b"))
    assert reader.follow(reader.get("/memories"), "#a,b").listed() == ["Tagged"]


def test_long_lists_come_in_pages(reader, ctx):
    texts = [f"Redis shard {n} is full" for n in range(30)]
    for text in texts:
        memory = Memory(content=text, created_at=ctx.now())
        writing.write(ctx.db, memory, mentions=[Entity("Redis")])
    for first, words in (
        (reader.get("/memories"), "Older"),
        (reader.get("/entity", name="redis"), "Next"),
    ):
        second = reader.follow(first, words)
        assert first.listed() + second.listed() == texts[::-1]
        assert second.link(words) is None
    assert len(reader.get("/memories", q="redis", limit=200).listed()) == 30


def test_entities_lead_to_the_memories_that_mention_them(reader, shop):
    page = reader.get("/entities")
    assert "PostgreSQL service4 memories" in page.text
    people = reader.follow(page, "person")
    assert "PostgreSQL" not in people.text
    assert reader.follow(people, "Support lead").listed() == [shop["refunds"].content]
    assert reader.get("/entity", name="Support lead", project="other").listed() == []


def test_a_memory_shows_its_history_and_an_old_one_points_to_the_current(reader, shop):
    current, old = shop["limit"], shop["old-limit"]
    assert reader.get("/memory", id=current.id[:8]).listed()[:2] == [current.content, old.content]
    page = reader.get("/memory", id=old.id)
    assert f"Now: {current.content}" in page.text
    assert page.link("Edit") is None


def test_the_longest_memory_is_shown_whole(reader, remember):
    memory = remember("订单 " * 33_332 + "end")
    assert reader.get("/memory", id=memory.id).all("p", "content")[0].text == memory.content


def test_the_pages_of_a_search_are_cut_from_one_ranking(reader, ctx, monkeypatch):
    texts = [f"Redis shard {n} is {'very ' * (n % 7)}full" for n in range(260)]
    with ctx.db.transaction():
        for text in texts:
            writing.write(ctx.db, Memory(content=text, created_at=ctx.now()))
    page = reader.get("/memories", q="redis", limit=100)
    seen = page.listed()
    while page.link("Next"):
        page = reader.follow(page, "Next")
        seen += page.listed()
    assert sorted(seen) == sorted(texts)
    assert "260 matches, best first 201 to 260" in page.text

    for module in (browsing, memories):
        monkeypatch.setattr(module, "MOST_RANKED", 30)
    assert "The best 30 matches" in reader.get("/memories", q="redis").text


@pytest.mark.parametrize("query", ["", "terraform"])
def test_a_tag_may_be_typed_as_it_is_shown(reader, remember, query):
    remember("Terraform runs in CI", tags=("infra", "ci"))
    remember("Terraform bug", tags=("#12",))
    for tags in ("#infra", "#infra #ci"):
        assert reader.get("/memories", q=query, tags=tags).listed() == ["Terraform runs in CI"]
    assert reader.get("/memories", q=query, tags="#12").listed() == ["Terraform bug"]


def test_a_short_id_in_the_search_box_finds_its_memory(reader, remember):
    memory = remember("We chose SQLite")
    assert reader.get("/memories", q=f" {memory.id[:8]}").listed() == [memory.content]


def test_history_is_listed_with_no_query(reader, remember):
    old = remember("The limit is 100", tags=("api",))
    new = remember("The limit is 500", tags=("api",), replaces=[old.id])
    remember("Untagged")
    first = reader.get("/memories", history=1, tags="api", layer=1, limit=1)
    assert first.listed() + reader.follow(first, "Next").listed() == [new.content, old.content]


def test_the_201st_entity_is_on_the_next_page(reader, ctx):
    for start in range(0, 201, 3):
        mentions = [Entity(f"tool-{n:03}") for n in range(start, start + 3)]
        writing.write(ctx.db, Memory(content="Tools", created_at=ctx.now()), mentions=mentions)
    first = reader.get("/entities")
    assert "tool-200" not in first.text
    assert "tool-200" in reader.follow(first, "Next").text


def test_a_project_with_no_memory_stays_in_the_menu(reader, home):
    (home.work / ".git").mkdir()
    assert reader.get("/", project="all").link(home.work.name)


def test_origin_files_and_the_outdated_mark_are_shown(reader, remember, monkeypatch):
    memory = remember("Prices are cached", origin="commit", files=("src/cache.py",))
    as_seen, why = visibility.as_seen, "it was deleted"
    monkeypatch.setattr(
        visibility,
        "as_seen",
        lambda *given: [replace(e, outdated=why, hidden=why) for e in as_seen(*given)],
    )
    detail = reader.get("/memory", id=memory.id)
    for page in (reader.get("/memories"), reader.get("/memories", q="prices"), detail):
        assert all(each in page.text for each in ("from a commit", "src/cache.py", "outdated"))
    assert "it was deleted" in detail.text


def test_the_speakers_of_an_exchange_stand_out_in_a_list(reader, remember):
    remember("User: is <b> safe?\nAssistant: Yes.")
    remember("The form says User: and then a name.")
    page = reader.get("/memories")
    assert [each.text for each in page.all("b", "speaker")] == ["User: ", "Assistant: "]
    assert "User: is <b> safe? Assistant: Yes." in page.listed()
