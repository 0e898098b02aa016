"""A project sees itself and what is global, through every front end."""

import shutil

import pytest

from scripts.harness.repository import Repository


def test_the_home_folder_sees_only_what_is_global(user):
    user.add("Deploy the shop on Tuesday")
    user.add("Answer briefly", "--global")
    at_home = user.at(".")
    assert "Answer briefly" in at_home.orders() and "shop" not in at_home.start().told
    assert at_home.texts() == [each["content"] for each in at_home.tool("list")["results"]]
    assert at_home.texts() == ["Answer briefly"]
    assert len(at_home.texts("--project", "all")) == 2


def test_a_folder_with_no_git_is_the_same_project_in_a_shell_as_in_a_hook(user):
    acme, other = user.at("acme"), user.at("other")
    acme.add("Acme pays in euros")
    (acme.folder / "notes.md").write_text("- Acme wants weekly reports\n")
    acme.nmem("import", "notes.md")
    acme.say("Fix the logo"), other.say("Fix the invoices")
    acme.nmem("forget", "--origin", "conversation", "--yes")
    assert sorted(acme.texts()) == ["Acme pays in euros", "Acme wants weekly reports"]
    assert ["invoices" in each for each in other.texts()] == [True]
    assert "euros" in acme.orders()


@pytest.mark.parametrize("newcomer", ["clone", "clone with no remote", "init and pull"])
@pytest.mark.parametrize("written_by", ["shell", "hook"])
def test_a_repository_at_the_path_of_a_folder_that_was_moved_starts_empty(
    user, newcomer, written_by
):
    upstream = user.at("upstream").repository().path
    client = user.at("client")
    (client.add if written_by == "shell" else client.say)("We always bill Acme in euros")
    shutil.move(client.folder, user.home.path / "archive")
    if newcomer == "init and pull":
        Repository(client.folder).git("pull", upstream, "main")
        Repository(client.folder).git("remote", "add", "origin", "https://example.com/me/blog")
    else:
        clone = Repository(client.folder, clone=[upstream])
        if newcomer == "clone with no remote":
            clone.git("remote", "remove", "origin")
    assert "euros" not in client.start().told
    assert client.texts() == []


def test_git_init_in_a_folder_keeps_its_memories(user):
    user.add("Bill in euros")
    user.repository("https://example.com/me/shop")
    assert user.facts() == ["Bill in euros"]
