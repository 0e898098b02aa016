import shutil
import subprocess

import pytest

from nested_memory import NestedMemory
from nested_memory.project import detect, normalise_remote

GIT = shutil.which("git")


def git(folder, *arguments):
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.com"]
    subprocess.run([GIT, *identity, *map(str, arguments)], cwd=folder, check=True)


def repository(folder):
    folder.mkdir(parents=True, exist_ok=True)
    git(folder, "init", "-q")
    return folder


@pytest.mark.parametrize(
    "url",
    [
        "https://example.com/shop/api.git",
        "https://user:p@ss@example.com/Shop/api/",
        "git@example.com:shop/api.git",
        "ssh://git@example.com:2222/shop/api",
        "https://example.com/shop/api.git?token=abc",
    ],
)
def test_every_spelling_of_a_remote_is_one_project_without_credentials(url):
    assert normalise_remote(url) == "example.com/shop/api"


def test_worktrees_and_subfolders_share_a_project(home):
    main = repository(home.work / "api")
    git(main, "commit", "-q", "--allow-empty", "-m", "start")
    git(main, "worktree", "add", "-q", home.work / "feature")
    (main / "src").mkdir()
    assert detect(main) == detect(main / "src") == detect(home.work / "feature")


def test_unrelated_folders_of_one_name_are_separate(home):
    assert detect(repository(home.work / "a/api")) != detect(repository(home.work / "b/api"))


def test_origin_is_preferred_among_remotes(home):
    git(repository(home.work), "remote", "add", "fork", "git@example.com:me/api")
    assert detect().name == "example.com/me/api"
    git(home.work, "remote", "add", "origin", "git@example.com:shop/api")
    assert detect().name == "example.com/shop/api"


def test_outside_git_only_a_folder_that_the_host_names_is_a_project(home, monkeypatch):
    assert detect().name == detect(home.path).name == detect("/").name == ""
    monkeypatch.setenv("CLAUDE_PROJECT_DIR", str(home.work))
    assert detect().name == str(home.work)


def test_dotfiles_in_git_do_not_swallow_the_folders_below(home):
    repository(home.path)
    assert detect(home.work).name == str(home.work)


def test_gaining_a_remote_keeps_the_memories(home):
    repository(home.work)
    with NestedMemory() as memory:
        memory.add("Orders live in SQLite")
        git(home.work, "remote", "add", "origin", "https://example.com/shop/api.git")
        [found] = memory.search("orders")["results"]
        assert found["project"] == "example.com/shop/api"
        assert memory.stats()["pending"]["1"] == 1
