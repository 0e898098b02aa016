import shutil
import subprocess

import pytest

from nested_memory import NestedMemory
from nested_memory.repository import projects
from nested_memory.repository.projects import detect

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
    assert projects.remote_name(url) == "example.com/shop/api"


SSH_CONFIG = """
Include conf.d/*
Host work
    HostName=ssh.github.com
Host git.corp.example
    HostName 10.0.0.7
"""


@pytest.mark.parametrize(
    ("url", "host"),
    [
        ("git@github-work:acme/shop", "github.com"),
        ("git@github.com-ann:acme/shop.git", "github.com"),
        ("ssh://git@ssh.github.com:443/acme/shop", "github.com"),
        ("https://www.github.com/Acme/Shop", "github.com"),
        ("work:acme/shop", "github.com"),
        ("gh:acme/shop", "github.com"),
        ("git@github-corp:acme/shop", "git.corp.example"),
        ("git@git.corp.example:acme/shop", "git.corp.example"),
        ("git@github.corp.example:acme/shop", "github.corp.example"),
        ("git@nas:acme/shop", "nas"),
    ],
)
def test_a_host_has_one_name_behind_any_alias(home, url, host):
    (home.path / ".ssh/conf.d").mkdir(parents=True)
    (home.path / ".ssh/config").write_text(SSH_CONFIG)
    (home.path / ".ssh/conf.d/corp").write_text("Host *-corp\n  Hostname git.corp.example\n")
    (home.path / ".gitconfig").write_text('[url "git@github.com:"]\n\tinsteadOf = gh:\n')
    assert projects.remote_name(url) == f"{host}/acme/shop"


def test_azure_has_one_name_over_ssh_and_https():
    ssh, https = (
        "git@ssh.dev.azure.com:v3/acme/web/shop",
        "https://a@dev.azure.com/acme/web/_git/shop",
    )
    assert projects.remote_name(ssh) == projects.remote_name(https) == projects.as_written(https)


def test_worktrees_and_subfolders_share_a_project(home):
    main = repository(home.work / "api")
    git(main, "commit", "-q", "--allow-empty", "-m", "start")
    git(main, "worktree", "add", "-q", home.work / "feature")
    (main / "src").mkdir()
    assert detect(main).name == detect(main / "src").name == detect(home.work / "feature").name


def test_unrelated_folders_of_one_name_are_separate(home):
    one, other = (detect(repository(home.work / each / "api")) for each in "ab")
    assert one.name != other.name


def test_origin_is_preferred_among_remotes(home):
    git(repository(home.work), "remote", "add", "fork", "git@example.com:me/api")
    assert detect().name == "example.com/me/api"
    git(home.work, "remote", "add", "origin", "git@example.com:shop/api")
    assert detect().name == "example.com/shop/api"


def test_outside_git_a_folder_is_a_project_unless_it_is_home_or_the_root(home, monkeypatch):
    assert detect(home.path).name == detect("/").name == ""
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
