import pytest

from nested_memory.memories import writing
from nested_memory.model import Entity, Memory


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


def test_the_page_starts_in_the_working_folders_project_and_keeps_a_choice(reader, limits, home):
    (home.work / ".git").mkdir()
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
    assert len(reader.follow(reader.get("/memories", q="redis"), "Show up to").listed()) == 30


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
