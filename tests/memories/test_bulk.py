"""Forget and move many memories at once."""

import json
import time
from datetime import UTC, datetime

import pytest

from nested_memory import InvalidInput, NotFound
from nested_memory.search import indexing
from nested_memory.store import lineage
from nested_memory.store import memories as memory_store
from nested_memory.transfer.importing import import_file


def remaining(ctx):
    return {each.content for each in memory_store.select(ctx.db, "")}


@pytest.fixture
def mixed(ctx, remember):
    remember("rules", project="shop", source="CLAUDE.md", origin="file", tags=("a", "b"))
    remember("chat", project="shop", source="claude-code:1", origin="conversation", tags=("a",))
    remember("old", created_at=datetime(2020, 1, 1, tzinfo=UTC), pinned=True)
    remember("theirs", project="blog", source="CLAUDE.md", origin="file")
    return remaining(ctx)


@pytest.mark.parametrize(
    ("filters", "deleted"),
    [
        ({"source": "CLAUDE.md"}, {"rules"}),
        ({"source": "CLAUDE.md", "project": "all"}, {"rules", "theirs"}),
        ({"source": "claude-code"}, {"chat"}),
        ({"source": "claude"}, set()),
        ({"origin": "Conversation"}, {"chat"}),
        ({"tags": "a,b"}, {"rules"}),
        ({"tags": ["a"], "origin": "file"}, {"rules"}),
        ({"before": "2020-01-02"}, {"old"}),
        ({"before": "2020-01-01"}, set()),
        ({"project": "shop"}, {"rules", "chat"}),
        ({"project": "global"}, {"old"}),
    ],
)
def test_filters_delete_what_the_dry_run_showed(ctx, memory, mixed, filters, deleted):
    shop = memory.in_project("shop")
    plan = shop.forget_many(**filters, dry_run=True)
    assert {each["content"] for each in plan["sample"]} == deleted
    assert remaining(ctx) == mixed
    assert shop.forget_many(**filters)["forgotten"] == plan["selected"]
    assert remaining(ctx) == mixed - deleted


@pytest.mark.parametrize(
    "arguments",
    [{}, {"source": " ", "origin": "file"}, {"tags": ","}, {"origin": "x"}, {"before": "soon"}],
)
def test_a_blank_or_wrong_filter_deletes_nothing(ctx, memory, mixed, arguments):
    with pytest.raises(InvalidInput):
        memory.forget_many(**arguments)
    assert remaining(ctx) == mixed


def test_one_unknown_id_deletes_nothing(ctx, memory, remember):
    with pytest.raises(NotFound):
        memory.forget_many([remember("kept").id, "nonesuch"])
    assert remaining(ctx) == {"kept"}


def test_the_file_is_rewritten_once(ctx, memory, remember):
    ids = [remember(f"junk {n}").id for n in range(5)]
    fact = remember("made of junk", layer=2)
    lineage.link(ctx.db, fact.id, ids[:2])
    statements = []
    with memory.context() as own:
        own.db.set_trace_callback(statements.append)
    assert memory.forget_many(ids)["forgotten"] == [*ids, fact.id]
    assert statements.count("VACUUM") == 1
    assert indexing.problems(ctx.db) == []


def test_the_command_undoes_an_import_after_a_count_and_a_sample(home, ctx, remember):
    remember("my own")
    rules = home.work / "rules.md"
    rules.write_text("".join(f"- Service number {n} deploys by hand\n" for n in range(42)))
    home.run("import", rules, "--no-distill")
    assert "--source rules.md" in home.run("forget", "--source", "other/rules.md").stderr
    shown = home.run("forget", "--source", "rules.md", "--dry-run").stdout
    assert "42 memories" in shown and "and 32 more" in shown and "number 41" in shown
    assert len(remaining(ctx)) == 43
    assert "Forgot 42 memories" in home.run("forget", "--source", "rules.md", stdin="y\n").stdout
    assert remaining(ctx) == {"my own"}


def test_matches_in_other_projects_are_named(memory, mixed):
    plan = memory.in_project("shop").forget_many(origin="file", dry_run=True)
    assert plan["other_projects"] == ["blog"]


def test_a_moved_memory_keeps_its_id_and_lineage(home, ctx, memory, remember):
    note = remember("I prefer tabs", project="shop")
    first = remember("Prefers spaces", project="shop", layer=2)
    fact = remember("Prefers tabs", project="shop", layer=2, replaces=[first.id])
    lineage.link(ctx.db, fact.id, [note.id])
    reply = json.loads(home.run("move", first.id, "--global", "--layer", "4", "--json").stdout)
    assert [(each["id"], each["layer"]) for each in reply["moved"]] == [(fact.id, 4)]
    blog = memory.in_project("blog")
    assert [each["id"] for each in blog.search("tabs", layer=4)["results"]] == [fact.id]
    detail = blog.get(fact.id)
    assert (detail["sources"][0]["id"], detail["history"][0]["id"]) == (note.id, first.id)


@pytest.mark.parametrize("arguments", [{}, {"project": "all"}, {"project": ""}, {"layer": 5}])
def test_a_move_needs_a_destination(memory, remember, arguments):
    with pytest.raises(InvalidInput):
        memory.move(remember("note").id, **arguments)


def test_a_short_prefix_resolves_only_within_the_project(memory, remember):
    remember("theirs", id="9abcdef012345678", project="blog")
    shop = memory.in_project("shop")
    for attempt in (shop.forget, shop.get, lambda id: shop.add("mine", replaces=[id])):
        with pytest.raises(NotFound):
            attempt("9")
    assert shop.get("9abcdef0")["content"] == "theirs"
    remember("ours", id="9000000000000000", project="shop")
    assert shop.forget("9")["forgotten"] == ["9000000000000000"]


@pytest.fixture
def in_tokyo():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TZ", "JST-9")
        time.tzset()
        yield
    time.tzset()


def test_a_date_spares_all_that_is_shown_on_that_day(ctx, memory, remember, in_tokyo):
    remember("the evening before", created_at=datetime(2020, 1, 1, 14, tzinfo=UTC))
    remember("that morning", created_at=datetime(2020, 1, 1, 23, tzinfo=UTC))

    memory.forget_many(before="2020-01-02")

    assert remaining(ctx) == {"that morning"}


def test_a_path_undoes_the_import_of_that_folder_alone(ctx, memory, tmp_path):
    for folder, text in [
        ("api", "Deploys go out on Tuesday"),
        ("api", "Deploys go out on Thursday"),
        ("api-docs", "Pages are in English"),
    ]:
        (tmp_path / folder).mkdir(exist_ok=True)
        (tmp_path / folder / "CLAUDE.md").write_text(text)
        import_file(ctx, tmp_path / folder)

    memory.forget_many(source=str(tmp_path / "api"))

    assert remaining(ctx) == {"Pages are in English"}


def test_a_memory_of_the_trunk_is_not_marked_with_its_branch(memory, remember):
    note = remember("Prices are in cents", branch="main")

    assert "branch" not in memory.forget_many([note.id], dry_run=True)["sample"][0]
    assert "branch" not in memory.move([note.id], layer=2)["moved"][0]


@pytest.mark.parametrize("folder", ["", "./"])
def test_an_import_of_rows_is_undone_by_its_file(ctx, memory, remember, home, monkeypatch, folder):
    monkeypatch.chdir(home.work)
    held = remember("Here before")
    rows = [{"content": "One"}, {"content": "Two", "source": "wiki"}, held.to_json()]
    (home.work / "notes.jsonl").write_text("\n".join(map(json.dumps, rows)))
    (home.work / "old-notes.jsonl").write_text('{"content": "From another file"}')
    import_file(ctx, "notes.jsonl")
    import_file(ctx, "old-notes.jsonl")

    memory.forget_many(source=f"{folder}notes.jsonl")

    assert remaining(ctx) == {"Here before", "From another file"}
