import doctest
from typing import is_typeddict

import pytest

import nested_memory
from nested_memory import InvalidInput, NotFound
from scripts.harness import REPO


def contents(reply):
    return [each["content"] for each in reply["results"]]


def test_the_released_names_are_still_public():
    names = ["InvalidInput", "NestedMemory", "NestedMemoryError", "NotFound", "__version__"]
    assert set(names) <= set(nested_memory.__all__)
    assert all(getattr(nested_memory, name) for name in nested_memory.__all__)
    assert not hasattr(nested_memory, "Memory")


def test_the_type_of_every_reply_is_public():
    methods = [each for name, each in vars(nested_memory.NestedMemory).items() if name[0] != "_"]
    returned = [getattr(each, "__annotations__", {}).get("return") for each in methods]
    replies = {each.__name__ for each in returned if is_typeddict(each)}
    assert "AddReply" in replies
    assert replies <= set(nested_memory.__all__)


def test_the_documented_example_runs():
    result = doctest.testfile(str(REPO / "docs/python.md"), module_relative=False, encoding="utf-8")
    assert result.attempted
    assert not result.failed


@pytest.mark.parametrize("tags", ['["a","B"]', "a, b", "a，b", ["A", "a", "ｂ", " "], "['a', 'b']"])
def test_tags_are_read_as_meant(memory, tags):
    assert memory.get(memory.add("note", tags=tags)["id"])["tags"] == ["a", "b"]
    assert contents(memory.list(tags="B,a")) == ["note"]
    assert contents(memory.list(tags="a,c")) == []


@pytest.mark.parametrize("layer", [2, "2", 2.0, "L2", "l2", " Semantic "])
def test_a_layer_has_several_spellings(memory, layer):
    assert memory.add("fact", layer=layer)["layer"] == 2


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"layer": 9}, "layer takes 1 to 4"),
        ({"layer": True}, "layer takes 1 to 4"),
        ({"importance": 50}, "importance takes a number from 0 to 1, not 50"),
        ({"importance": "nan"}, "importance takes a number"),
        ({"content": " \n"}, "content is blank"),
        ({"content": ["a"]}, "content takes text"),
        ({"content": "<private>all of it</private>"}, "wholly inside <private>"),
        ({"content": "x" * 100_001}, "the limit is 100,000"),
        ({"tags": list(range(51))}, "the limit is 50"),
        ({"tags": [["a"]]}, "tags takes text"),
        ({"entities": [{"type": "tool"}]}, "entities takes names"),
        ({"entities": list(range(51))}, "the limit is 50"),
    ],
)
def test_a_bad_field_is_named_and_nothing_is_stored(memory, arguments, message):
    with pytest.raises(InvalidInput, match=message):
        memory.add(**{"content": "note"} | arguments)
    assert contents(memory.list()) == []


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda memory: memory.search("x" * 10_001), "the limit is 10,000"),
        (lambda memory: memory.search("x", limit=201), "limit takes a number from 1 to 200"),
        (lambda memory: memory.search("x", since="some day"), "since takes a day"),
        (lambda memory: memory.search("x", history="maybe"), "history takes true or false"),
        (lambda memory: memory.search("x", since="2026-03-02", until="2026-03-01"), "later than"),
        (lambda memory: memory.list(cursor="page 2"), "cursor takes the next_cursor"),
        (lambda memory: memory.compress(layer=4), "no layer above L4"),
        (lambda memory: memory.update("abc"), "Nothing to change"),
        (lambda memory: memory.forget(" "), "id is blank"),
    ],
)
def test_other_bad_arguments_are_named(memory, call, message):
    with pytest.raises(InvalidInput, match=message):
        call(memory)


def test_awkward_text_reads_back(memory):
    stored = memory.add("\ufeffcafé\0订单 \ud83d end 🙂")
    assert memory.get(stored["id"])["content"] == "\ufeffcafé\0订单 \ufffd end 🙂"


def test_an_id_may_be_any_unique_prefix(memory, remember):
    remember("one", id="abc1")
    remember("two", id="abc12")
    assert memory.get("abc1")["content"] == "one"
    with pytest.raises(InvalidInput, match="ambiguous"):
        memory.get("abc")
    with pytest.raises(NotFound):
        memory.get("%")


def test_pages_cover_every_memory_once_while_others_are_added(memory, remember, clock):
    for n in range(7):
        remember(
            f"n{n}", layer=n % 4 + 1, project="ab"[n % 2], created_at=clock.time.replace(second=0)
        )
    seen, cursor = [], None
    for _ in range(3):
        page = memory.in_project("all").list(limit=3, cursor=cursor)
        seen, cursor = seen + contents(page), page["next_cursor"]
        memory.add("newer")
    assert (seen, cursor) == ([f"n{n}" for n in reversed(range(7))], None)


def test_a_project_sees_its_own_and_global_memories(memory):
    shop, blog = memory.in_project("shop"), memory.in_project("blog")
    shop.add("The limit is 100", entities=["Stripe"])
    blog.add("The limit is 500 for comments")
    assert shop.in_project("global").add("No limit on coffee")["project"] is None
    assert sorted(contents(shop.search("limit"))) == ["No limit on coffee", "The limit is 100"]
    assert contents(shop.in_project("global").list()) == ["No limit on coffee"]
    assert (shop.stats()["layers"]["1"], memory.in_project("all").stats()["layers"]["1"]) == (2, 3)
    assert blog.entities() == {"entities": []}
    assert shop.search("comments")["other_projects"] == ["blog"]


def test_a_remote_url_names_its_project(memory):
    memory.in_project("deploy@example.com:shop/api.git").add("note")
    assert contents(memory.in_project("example.com/shop/api").list()) == ["note"]


def test_until_includes_its_whole_day(memory, remember):
    remember("deploy done")
    assert contents(memory.search("deploy", since="2026-03-02", until="2026-03-02"))
    assert not contents(memory.search("deploy", until="2026-03-02T11:00+01:00"))


def test_entities_are_counted_over_current_memories(memory):
    memory.add("a", entities=["stripe", {"name": "Redis", "type": "Tool"}])
    memory.add("b", entities='[{"name": "Stripe", "type": "tool"}]')
    memory.update(memory.add("c", entities=["Stripe"])["id"], content="d")
    assert memory.entities(type="TOOL")["entities"] == [
        {"name": "stripe", "type": "tool", "mentions": 2},
        {"name": "Redis", "type": "tool", "mentions": 1},
    ]
    assert memory.entities(type="person")["entities"] == []


def test_an_add_points_at_what_it_may_outdate(memory):
    old = memory.add("The API rate limit is 100 requests a minute", layer=2)
    new = memory.add("The API rate limit is now 500 requests a minute", layer=2)
    assert [each["id"] for each in new["similar"]] == [old["id"]]


def test_a_replaced_memory_is_history(memory):
    old = memory.add("limit is 100/min", layer=2)
    new = memory.add("limit is now 500/min", layer=2, replaces=old["id"][:8])
    assert contents(memory.search("limit")) == ["limit is now 500/min"]
    assert memory.get(old["id"])["superseded_by"] == new["id"]
    assert [each["id"] for each in memory.get(new["id"])["history"]] == [old["id"]]


def test_replacing_an_unknown_memory_stores_nothing(memory):
    with pytest.raises(NotFound):
        memory.add("note", replaces=["nope"])
    assert contents(memory.list()) == []


def test_the_reply_says_that_a_secret_was_removed(memory, home):
    secret = "ghp" + "_" + "a1" * 18
    reply = memory.add(f"use {secret}", tags=[secret, "ci"], source=secret, entities=[secret])
    assert reply["redacted"] == ["token"]
    assert memory.get(reply["id"])["tags"] == ["ci"]
    assert memory.update(reply["id"], content=f"or {secret}")["redacted"] == ["token"]
    assert not any(secret.encode() in file.read_bytes() for file in home.path.glob("*.db*"))


def test_a_secret_in_a_tag_is_seen_before_its_case_is_folded(memory):
    reply = memory.add("note", tags=["AKIA" + "IOSFODNN7EXAMPLE"])
    assert reply["redacted"] == ["token"]
    assert "tags" not in memory.get(reply["id"])


def test_the_add_that_reaches_the_threshold_names_its_job(memory):
    replies = [memory.add(f"note {n}") for n in range(50)]
    assert ["job_id" in reply for reply in replies] == [False] * 49 + [True]
    assert memory.compress_status()["job_id"] == replies[-1]["job_id"]
