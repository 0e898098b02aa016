"""`nmem sync` as a user runs it."""

import pytest

from scripts.harness.machines import git


def test_two_databases_sync_through_workers_that_start_by_themselves(home, remote):
    home.env |= {"NESTED_MEMORY_AUTOSTART": "1"}
    home.run("add", "Releases are cut on Tuesdays", "--layer", "2")

    first = home.run("sync", "../remote.git", "--yes")
    second = home.run("sync", remote, "--yes", "--db", "other.db")

    assert f"What leaves this machine for {remote}, unencrypted: 1 memory" in first.stderr
    assert (first.stdout, second.stdout) == ("Synced: 1 sent.\n", "Synced: 1 received.\n")
    assert "Tuesdays" in home.run("search", "releases", "--db", "other.db").stdout


def test_a_person_is_asked_before_the_first_push(memory, nmem, remote, monkeypatch):
    memory.add("Use tabs")

    assert "unencrypted" in nmem("sync", remote, stdin="n\n", exits=1)
    assert "1  /" in nmem("sync", remote, "--dry-run")
    assert "no remote yet" in nmem("sync", exits=2)
    assert memory.jobs()["jobs"] == []


def test_the_remote_is_remembered_until_sync_is_turned_off(memory, nmem, remote):
    nmem("enqueue", "sync", remote, "--yes")
    assert "stays as it was" in nmem("enqueue", "sync", "mistyped.git", exits=2)
    nmem("enqueue", "sync", "--yes")
    assert [job["kind"] for job in memory.jobs()["jobs"]] == ["sync"]

    nmem("sync", "--off")
    nmem("enqueue", "sync", exits=2)


@pytest.mark.parametrize(
    ("remote", "message"),
    [
        (" ", "neither a git URL nor a path"),
        ("--upload-pack=x", "neither a git URL nor a path"),
        ("https://ann:hunter2@127.0.0.1/memory.git", "holds a password"),
        (".", "a project's own repository"),
        ("ssh://127.0.0.1/team/shop", "a project's own repository"),
    ],
)
def test_a_remote_that_would_do_harm_is_refused(repository, nmem, remote, message):
    git(repository, "remote", "add", "origin", "git@127.0.0.1:team/shop.git")

    printed = nmem("sync", "--", remote, exits=2)

    assert message in printed
    assert "hunter2" not in printed
