"""The review queue: what it lists, and what each answer does."""

import json

import pytest

from nested_memory import InvalidInput, NotFound, ReviewReply
from nested_memory.cli import steering
from nested_memory.memories import lifecycle
from nested_memory.store import lineage, review
from scripts.harness.machines import git, sync
from tests.api.test_types import assert_fits
from tests.sharing.support import RULE

OLD, NEW = "The API gateway listens on port 8080", "The API gateway listens on port 9090"


@pytest.fixture
def items(memory):
    return lambda: memory.review()["items"]


def test_an_accepted_rule_is_the_users_and_rests_on_its_exchange(talk, memory, items, nmem, capsys):
    talk("Use pnpm, not npm", "Ok.")
    capsys.readouterr()
    listed = json.loads(nmem("review", "--json"))
    assert_fits(listed, ReviewReply)
    [item] = listed["items"]
    assert "Use pnpm, not npm" in nmem("review")

    reply = json.loads(nmem("review", "--accept", item["id"][:8], "--json"))

    rule = memory.get(reply["memory"]["id"])
    assert (rule["content"], rule["layer"], rule["origin"]) == ("Use pnpm, not npm", 2, "user")
    assert [each["id"] for each in rule["sources"]] == [item["memories"][0]["id"]]
    assert "## From the user" in memory.briefing()
    assert items() == []
    with pytest.raises(NotFound):
        memory.decide(item["id"], "accept")
    memory.undo()
    assert "## From the user" not in memory.briefing()
    assert [each["id"] for each in items()] == [item["id"]]


def test_a_rejected_rule_returns_neither_as_an_item_nor_as_a_fact(talk, memory, items):
    talk("Use pnpm, not npm", "Ok.", "use  PNPM, not npm.", "Ok.")
    [item] = items()
    memory.decide(item["id"], "reject")
    talk("USE pnpm,  not npm!", "Ok.")
    assert items() == memory.list(layer=2)["results"] == []


def test_a_rule_drops_out_once_it_is_a_fact(talk, memory, items):
    talk("Use pnpm, not npm", "Ok.")
    talk("Use tabs, not spaces", "Ok.")
    assert len(items()) == 2
    talk("use pnpm, not npm!", "Ok.")
    memory.add("Use tabs, not spaces.", layer=2)
    assert items() == []


def test_an_ignored_queue_keeps_only_the_newest_suggestions(ctx, remember, items):
    for n in range(50):
        said = remember(f"User: Use tool{n}", origin="conversation")
        review.propose(ctx.db, "rule", said.id, said.created_at, text=f"Use tool{n}")
    assert [each["text"] for each in items()] == [f"Use tool{n}" for n in range(49, 29, -1)]
    assert ctx.db.value("SELECT count(*) FROM review") == 20


@pytest.fixture(params=["pinned", "retired", "stale"])
def disagreement(request, ctx, remember):
    note = remember(OLD)
    old = remember(OLD, layer=2, pinned=request.param == "pinned", origin="model")
    lineage.link(ctx.db, old.id, [note.id])
    if request.param == "stale":
        procedure = remember("Check it on port 8080, where the API gateway listens", layer=3)
        lineage.link(ctx.db, procedure.id, [old.id])
        lineage.mark_firsthand(ctx.db, procedure.id)
        return procedure, remember(NEW, layer=2, replaces=[old.id])
    new = remember(NEW, layer=2, origin="model")
    if request.param == "pinned":
        lifecycle.report_pin_conflict(ctx.db, old, new)
    else:
        lifecycle.supersede(ctx.db, old, new)
        lifecycle.report_retired(ctx.db, old, new)
    return old, new


@pytest.mark.parametrize(
    ("choice", "content", "ports"),
    [
        ("accept", None, ["9090"]),
        ("reject", None, ["8080", "9090"]),
        ("reverse", None, ["8080"]),
        ("accept", "The API gateway listens on port 7070", ["7070"]),
    ],
)
def test_of_two_that_disagree_the_user_chooses(disagreement, memory, items, choice, content, ports):
    def told():
        return [port for port in ("7070", "8080", "9090") if f"port {port}" in memory.briefing()]

    before, [item] = told(), items()
    assert [each["id"] for each in item["memories"]] == [each.id for each in disagreement]

    memory.decide(item["id"], choice, content=content)
    assert (told(), items(), memory.stats()["warnings"]) == (ports, [], [])

    memory.undo()
    assert (told(), [each["id"] for each in items()]) == (before, [item["id"]])


def test_a_disagreement_drops_out_when_it_is_settled_elsewhere(disagreement, memory, items):
    memory.mark_wrong(disagreement[1].id)
    assert items() == []


def test_the_version_that_lost_in_a_sync_can_win(machine, nmem, capsys):
    laptop, desktop = machine("laptop"), machine("desktop")
    fact = laptop.add("The API gateway listens on port 80")
    sync(laptop, desktop)
    laptop.update(fact, OLD)
    desktop.update(fact, NEW)
    sync(laptop, desktop, laptop)
    capsys.readouterr()
    [item] = json.loads(nmem("review", "--json", "--db", laptop.db.path))["items"]
    nmem("review", "--reverse", item["id"], "--db", laptop.db.path)
    sync(laptop, desktop, laptop)
    assert laptop.current() == desktop.current() == [OLD]
    assert desktop.reviews() == []


def test_a_rule_of_several_projects_can_become_global(memory, items):
    texts = ["Always squash commits before merging", "always squash commits before merging."]
    for project, text in zip("abc", [*texts, texts[0]], strict=True):
        memory.in_project(project).add(text, layer=2)
        memory.in_project(project).add(OLD, layer=2)
    memory.in_project("d").add("Never squash commits before merging", layer=2)
    here, everywhere = memory.in_project("a"), memory.in_project("all")
    [item] = here.review()["items"]
    assert everywhere.review()["items"] == [item]

    here.decide(item["id"], "accept")

    found = everywhere.search("always squash")["results"]
    assert {each.get("project") for each in found} == {None, "d"}
    assert everywhere.review()["items"] == []
    memory.undo()
    assert {each["project"] for each in everywhere.search("squash")["results"]} == set("abcd")
    here.decide(item["id"], "reject")
    assert everywhere.review()["items"] == memory.in_project("c").review()["items"] == []


@pytest.mark.parametrize(
    ("choice", "content", "told"),
    [("accept", None, ""), ("reject", None, "issue_refund"), ("accept", "Use a key", "Use a key")],
)
def test_an_outdated_memory_is_retired_upheld_or_rewritten(
    repository, memory, items, choice, content, told
):
    fact = memory.add("Call `issue_refund` in billing/refunds.py with a key", layer=2)
    memory.shared()  # It checks the anchors.
    git(repository, "rm", "billing/refunds.py")
    git(repository, "commit", "--message", "Remove refunds")
    memory.shared()
    [item] = items()
    assert (item["kind"], memory.briefing()) == ("outdated", "")

    memory.decide(item["id"], choice, content=content)

    assert told in memory.briefing() if told else not memory.briefing()
    assert (memory.get(fact["id"])["status"] == "current") == (choice == "reject")
    assert items() == []


def test_a_shared_file_is_updated_unless_someone_edited_it(repository, shared, memory, items):
    edited = memory.update(shared, content="Refunds need a ticket number.")
    [item] = items()
    with pytest.raises(InvalidInput, match="one of accept, reject"):
        memory.decide(item["id"], "reverse")
    assert memory.decide(item["id"], "accept")["undo"] is None
    [file] = (repository / RULE).parent.iterdir()
    assert "ticket number" in file.read_text()
    assert items() == []

    file.write_text(file.read_text() + "And a reason.\n")
    memory.forget(edited["id"])
    [item] = items()
    with pytest.raises(InvalidInput, match="it was edited"):
        memory.decide(item["id"], "accept")
    memory.decide(item["id"], "reject")
    assert items() == []


def test_one_key_accepts_edits_rejects_skips_or_undoes(talk, memory, items, monkeypatch, capsys):
    for rule in ("tabs, not spaces", "pnpm, not npm", "ruff, not black", "uv, not pip"):
        talk(f"Use {rule}", "Ok.")
    monkeypatch.setattr("typer.getchar", iter("?ruAers").__next__)
    monkeypatch.setattr("nested_memory.cli.output.edit_text", lambda text: f"{text} or flake8")

    steering.go_through(memory)

    facts = [each["content"] for each in memory.list(layer=2)["results"]]
    assert facts == ["Use ruff, not black or flake8", "Use uv, not pip"]
    assert [each["text"] for each in items()] == ["Use tabs, not spaces"]
    assert "1 item skipped" in capsys.readouterr().out
