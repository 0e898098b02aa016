"""Rules and skills for a team: what is written, and when it is out of date."""

import os

import pytest
import yaml

from scripts.harness.machines import git
from tests.sharing.support import REFUNDS, RULE, commit


def parts(path):
    _, front, body = path.read_text().split("---\n", 2)
    return yaml.safe_load(front), body.strip()


def in_review(memory):
    memory.shared()
    with memory.context() as ctx:
        return ctx.db.column("SELECT text FROM review WHERE kind = 'shared'")


def test_the_text_is_shown_and_nothing_is_written_unasked(repository, memory, nmem):
    fact = memory.add(REFUNDS, layer=2)["id"]

    assert REFUNDS in nmem("share", "--yes")
    assert REFUNDS in nmem("share", fact, exits=1)
    assert not (repository / ".claude").exists()
    assert f"Wrote {RULE}" in nmem("share", fact[:8], stdin="y\n")

    front, body = parts(repository / RULE)
    assert (front["paths"], front["nested-memory"]["id"]) == (["billing/refunds.py"], fact)
    assert body == REFUNDS
    assert git(repository, "status", "--short") == "?? .claude/\n"
    assert "shared already" in nmem("share", fact)
    assert RULE in nmem("share")


def test_a_procedure_becomes_a_skill(repository, memory):
    steps = "To release: tag the commit.\n---\nname: other\n2. Push the tag."
    (change,) = memory.share(memory.add(steps, layer=3)["id"])["changes"]

    front, body = parts(repository / change["path"])
    assert change["path"] == f".claude/skills/{front['name']}/SKILL.md"
    assert front["description"].startswith("To release: tag the commit.")
    assert body == steps


def test_nothing_personal_or_active_goes_along(repository, memory, home):
    text = (
        f"Run {repository}/billing/refunds.py with {home.path}/.config/shop or /Users/ann/shop, "
        "see @~/.netrc and !`make clean`, mail ops@example.com. Use `@cache`."
    )
    (change,) = memory.share(memory.add(text, layer=2, source="my diary")["id"])["changes"]

    assert parts(repository / change["path"])[1] == (
        "Run billing/refunds.py with ~/.config/shop or ~/shop, "
        "see `@~/.netrc` and ! `make clean`, mail ops@example.com. Use `@cache`."
    )
    assert "diary" not in change["text"]


def test_names_that_collide_or_are_not_ascii_get_files_of_their_own(repository, memory):
    mine = repository / ".claude/rules/用制表符.md"
    mine.parent.mkdir(parents=True)
    mine.write_text("Written by a person")

    memory.share([memory.add(text, layer=2)["id"] for text in ("用制表符", "周二发布")])

    assert mine.read_text() == "Written by a person"
    assert parts(mine.with_name("用制表符-2.md"))[1] == "用制表符"


@pytest.mark.parametrize(
    ("fields", "project", "message"),
    [
        ({"layer": 1}, None, "Notes and the profile are never shared"),
        ({"layer": 4}, None, "Notes and the profile are never shared"),
        ({"layer": 2}, "elsewhere", "belongs to elsewhere"),
    ],
)
def test_what_must_not_be_shared_is_refused(repository, memory, nmem, fields, project, message):
    added = memory.in_project(project).add("Use tabs", **fields)

    assert message in nmem("share", added["id"], "--yes", exits=2)


def test_sharing_needs_a_repository(memory, nmem):
    assert "git repository" in nmem("share", "--check", exits=2)


def test_a_link_out_of_the_repository_is_not_written_through(repository, memory, nmem, home):
    (repository / ".claude").symlink_to(home.bin)

    assert "leads out" in nmem("share", memory.add(REFUNDS, layer=2)["id"], "--yes", exits=1)


def test_an_ignored_folder_is_pointed_out(repository, memory, nmem):
    (repository / ".gitignore").write_text(".claude/\n")

    assert "git ignores" in nmem("share", memory.add(REFUNDS, layer=2)["id"], "--yes")


def test_a_superseded_file_gets_a_name_that_is_true(repository, memory, nmem, shared):
    nmem("share", "--check")
    new = memory.update(shared, content="Refunds need no key any more.")["id"]

    assert "superseded" in nmem("share", "--check", exits=1)
    assert in_review(memory) == [str(repository / RULE)]
    assert "superseded" in nmem("share", shared, exits=2)
    nmem("share", "--update", exits=1)
    nmem("share", "--update", "--yes")

    assert not (repository / RULE).exists()
    front, body = parts(repository / ".claude/rules/refunds-need-no-key-any-more.md")
    assert (front["nested-memory"]["id"], body) == (new, "Refunds need no key any more.")
    assert in_review(memory) == []
    assert "up to date" in nmem("share", "--update")


def test_a_fact_that_became_a_procedure_moves_to_a_skill(repository, memory, shared):
    memory.add("To refund, make a key first.", layer=3, replaces=shared)

    memory.update_shared()
    skill = repository / ".claude/skills/to-refund-make-a-key-first"
    assert (skill / "SKILL.md").exists()
    assert not (repository / RULE).exists()

    memory.forget(memory.shared()["files"][0]["id"])
    memory.update_shared()
    assert not skill.exists()


def test_a_forgotten_file_is_reported_without_its_words_and_removed(
    repository, memory, nmem, shared
):
    memory.forget(shared)

    assert "forgotten" in nmem("share", "--check", exits=1)
    assert in_review(memory) == [str(repository / ".claude/rules")]
    assert memory.search("idempotency")["results"] == []
    nmem("share", "--update", "--yes")
    assert not (repository / RULE).exists()


def test_a_file_whose_code_is_gone_is_removed(repository, memory, nmem, shared):
    (repository / "billing/refunds.py").write_text("def other():\n    pass\n")
    commit(repository)

    assert "issue_refund is no longer in the code" in nmem("share", "--check", exits=1)
    nmem("share", "--update", "--yes")
    assert not (repository / RULE).exists()


def test_a_rename_is_followed(repository, memory, nmem, shared):
    git(repository, "mv", "billing/refunds.py", "billing/[id].py")
    commit(repository)

    nmem("share", "--check", exits=1)
    nmem("share", "--update", "--yes")

    front, body = parts(repository / RULE)
    assert front["paths"] == [r"billing/\[id\].py"]
    assert "billing/[id].py" in body
    nmem("share", "--check")


def test_a_persons_edit_is_never_overwritten(repository, memory, nmem, shared):
    rule = repository / RULE
    rule.write_text(edited := rule.read_text() + "Ask finance first.\n")
    nmem("share", "--check")
    new = memory.update(shared, content="Refunds need no key any more.")["id"]

    assert "it was edited" in nmem("share", "--update", "--yes", exits=1)
    assert "it was edited" in nmem("share", new, "--yes", exits=1)
    assert rule.read_text() == edited


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_saving_a_file_on_windows_is_no_edit(repository, memory, shared, encoding):
    rule = repository / RULE
    rule.write_text(rule.read_text(), encoding=encoding, newline="\r\n")
    memory.forget(shared)

    assert [each["action"] for each in memory.update_shared()["changes"]] == ["remove"]


def test_ci_checks_the_anchors_and_makes_no_database(repository, nmem, shared, home):
    os.environ["NESTED_MEMORY_DB"] = str(home.path / "ci.db")
    nmem("share", "--check")

    git(repository, "rm", "billing/refunds.py")
    commit(repository)

    assert "no longer in the code" in nmem("share", "--check", exits=1)
    assert "No memory here" in nmem("share", "--update", "--yes", exits=1)
    assert not (home.path / "ci.db").exists()


def test_damaged_front_matter_is_named(repository, nmem, shared):
    rule = repository / RULE
    rule.write_text(rule.read_text().replace("paths:", "<<<<<<< HEAD\npaths: ["))

    assert "cannot be read" in nmem("share", "--check", exits=1)


@pytest.mark.parametrize("commented", ["# Agreed in review.\npaths:", "paths: # Only these."])
def test_a_comment_in_the_front_matter_is_an_edit(repository, memory, nmem, shared, commented):
    rule = repository / RULE
    rule.write_text(rule.read_text().replace("paths:", commented))
    memory.forget(shared)

    assert "it was edited" in nmem("share", "--update", "--yes", exits=1)
    assert commented in rule.read_text()


@pytest.mark.parametrize(
    ("written", "shown"),
    [
        ("file:///Users/robin/logs", "~/logs"),
        ("/mnt/c/Users/robin/logs", "~/logs"),
        ("/c/Users/robin/logs", "~/logs"),
        ("/var/home/robin/logs", "~/logs"),
        (r"C:\\Users\\robin", "~"),
        ("(/home/robin)", "(~)"),
        ("https://example.com/home/feed", "https://example.com/home/feed"),
    ],
)
def test_a_home_folder_of_another_machine_stays_behind(repository, memory, written, shown):
    fact = memory.add(f"The logs are in {written}.", layer=2)["id"]

    (change,) = memory.share(fact, dry_run=True)["changes"]

    assert change["text"].endswith(f"The logs are in {shown}.\n")
    assert "robin" not in change["path"]
