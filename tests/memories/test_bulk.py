"""Forget and move many memories at once."""

import json
import sys

import pytest


def load(user, *rows):
    (user.folder / "rows.jsonl").write_text("\n".join(map(json.dumps, rows)))
    user.nmem("import", "rows.jsonl")


def remaining(user):
    """Return the text of every memory, history and other projects included."""
    return {json.loads(row)["content"] for row in user.nmem("export").splitlines()}


@pytest.fixture
def shop(user):
    return user.with_env(NESTED_MEMORY_PROJECT="shop")


@pytest.fixture
def mixed(shop):
    load(
        shop,
        {"content": "rules", "source": "CLAUDE.md", "tags": "a,b"},
        {"content": "chat", "source": "claude-code:1", "origin": "conversation", "tags": "a"},
        {"content": "old", "project": "global", "date": "2020-01-01", "pinned": True},
        {"content": "theirs", "project": "blog", "source": "CLAUDE.md"},
    )
    return {"rules", "chat", "old", "theirs"}


@pytest.mark.parametrize(
    ("filters", "deleted"),
    [
        ("--source CLAUDE.md", {"rules"}),
        ("--source CLAUDE.md --project all", {"rules", "theirs"}),
        ("--source claude-code", {"chat"}),
        ("--source claude", set()),
        ("--origin Conversation", {"chat"}),
        ("--tags a,b", {"rules"}),
        ("--tags a --origin file", {"rules"}),
        ("--before 2020-01-02", {"old"}),
        ("--before 2020-01-01", set()),
        ("--project shop", {"rules", "chat"}),
        ("--project global", {"old"}),
    ],
)
def test_filters_delete_what_the_dry_run_showed(shop, mixed, filters, deleted):
    plan = shop.json("forget", *filters.split(), "--dry-run")
    assert {each["content"] for each in plan["sample"]} == deleted
    assert remaining(shop) == mixed
    assert shop.json("forget", *filters.split(), "--yes")["forgotten"] == plan["selected"]
    assert remaining(shop) == mixed - deleted


@pytest.mark.parametrize(
    "filters",
    [
        [],
        ["--source", " ", "--origin", "file"],
        ["--tags", ","],
        ["--origin", "x"],
        ["--before", "soon"],
    ],
)
def test_a_blank_or_wrong_filter_deletes_nothing(shop, mixed, filters):
    shop.nmem("forget", *filters, "--yes", exits=2)
    assert remaining(shop) == mixed


def test_one_unknown_id_deletes_nothing(user):
    assert "nonesuch" in user.nmem("forget", user.add("kept"), "nonesuch", "--yes", exits=1)
    assert remaining(user) == {"kept"}


def test_the_file_is_rewritten_once(user, memory):
    ids = [user.add(f"junk {n}", layer=1) for n in range(5)]
    load(user, {"content": "made of junk", "layer": 2, "derived_from": ids[:2]})
    fact, statements = user.id_of("made of junk"), []
    with memory.context() as own:
        own.db.set_trace_callback(statements.append)
    assert memory.forget_many(ids)["forgotten"] == [*ids, fact]
    assert statements.count("VACUUM") == 1
    assert "ok index" in " ".join(user.nmem("doctor").split())


def test_the_command_undoes_an_import_after_a_count_and_a_sample(user):
    user.add("my own")
    rules = user.folder / "rules.md"
    rules.write_text("".join(f"- Service number {n} deploys by hand\n" for n in range(42)))
    user.nmem("import", rules, "--no-distill")
    assert "--source rules.md" in user.nmem("forget", "--source", "other/rules.md")
    shown = user.nmem("forget", "--source", "rules.md", "--dry-run")
    assert "42 memories" in shown and "and 32 more" in shown and "number 41" in shown
    assert len(remaining(user)) == 43
    assert "Forgot 42 memories" in user.nmem("forget", "--source", "rules.md", stdin="y\n")
    assert remaining(user) == {"my own"}


def test_matches_in_other_projects_are_named(shop, mixed):
    assert shop.json("forget", "--origin", "file", "--dry-run")["other_projects"] == ["blog"]


def test_a_moved_memory_keeps_its_id_and_lineage(user, shop):
    note, first = shop.add("I prefer tabs", layer=1), shop.add("Prefers spaces")
    fact = shop.add("Prefers tabs", "--replaces", first)
    load(shop, shop.show(fact) | {"sources": [], "derived_from": [note]})
    moved = user.json("move", first, "--global", "--layer", 4)["moved"]
    assert [(each["id"], each["layer"]) for each in moved] == [(fact, 4)]
    blog = user.at("blog")
    assert [each["id"] for each in blog.json("search", "tabs", "--layer", 4)["results"]] == [fact]
    detail = blog.show(fact)
    assert (detail["sources"][0]["id"], detail["history"][0]["id"]) == (note, first)


@pytest.mark.parametrize("to", [[], ["--project", "all"], ["--project", ""], ["--layer", 5]])
def test_a_move_needs_a_destination(user, to):
    user.nmem("move", user.add("note"), *to, exits=2)


def test_a_short_prefix_resolves_only_within_the_project(shop):
    load(shop, {"content": "theirs", "id": "9abcdef012345678", "project": "blog"})
    for command in (["forget", "--yes"], ["show"], ["add", "mine", "--replaces"]):
        assert "No memory" in shop.nmem(*command, "9", exits=1)
    assert shop.show("9abcdef0")["content"] == "theirs"
    load(shop, {"content": "ours", "id": "9000000000000000"})
    assert shop.json("forget", "9", "--yes")["forgotten"] == ["9000000000000000"]


@pytest.mark.skipif(sys.platform == "win32", reason="TZ does not set its time zone.")
def test_a_date_spares_all_that_is_shown_on_that_day(user):
    load(user, {"content": "the evening before", "date": "2020-01-01T14:00Z"})
    load(user, {"content": "that morning", "date": "2020-01-01T23:00Z"})

    user.home.run("forget", "--before", "2020-01-02", "--yes", env={"TZ": "JST-9"})

    assert remaining(user) == {"that morning"}


def test_a_path_undoes_the_import_of_that_folder_alone(user):
    api, docs = user.at("api").folder, user.at("api-docs").folder
    for folder, text in [
        (api, "Deploys go out on Tuesday"),
        (api, "Deploys go out on Thursday"),
        (docs, "Pages are in English"),
    ]:
        (folder / "CLAUDE.md").write_text(text)
        user.nmem("import", folder)

    user.nmem("forget", "--source", api, "--yes")

    assert remaining(user) == {"Pages are in English"}


def test_a_memory_of_the_trunk_is_not_marked_with_its_branch(user):
    load(user, {"content": "Prices are in cents", "branch": "main"})
    note = user.id_of("Prices", 1)

    assert "branch" not in user.json("forget", note, "--dry-run")["sample"][0]
    assert "branch" not in user.json("move", note, "--layer", 2)["moved"][0]


@pytest.mark.parametrize("folder", ["", "./"])
def test_an_import_of_rows_is_undone_by_its_file(user, folder):
    held = user.show(user.add("Here before"))
    rows = [{"content": "One"}, {"content": "Two", "source": "wiki"}, held]
    (user.folder / "notes.jsonl").write_text("\n".join(map(json.dumps, rows)))
    (user.folder / "old-notes.jsonl").write_text('{"content": "From another file"}')
    user.nmem("import", "notes.jsonl")
    user.nmem("import", "old-notes.jsonl")

    user.nmem("forget", "--source", f"{folder}notes.jsonl", "--yes")

    assert remaining(user) == {"Here before", "From another file"}
