import pytest

from nested_memory import database
from nested_memory.config import load_settings
from nested_memory.repository import checkout, git


def test_there_is_no_checkout_outside_git(ctx):
    assert ctx.checkout is None


def test_branch_and_head_are_read_from_loose_and_packed_refs(repo):
    assert checkout.find()[2:] == ("main", "")
    repo.git("checkout", "-b", "fix/zählen")
    head = repo.commit("First", {"src/a.py": ""})
    loose = checkout.find(repo.path / "src")
    assert (loose.root, loose.branch, loose.head) == (repo.path, "fix/zählen", head)
    repo.git("pack-refs", "--all")
    assert checkout.find() == loose
    repo.git("checkout", "--detach")
    assert checkout.find()[2:] == ("", head)


def test_a_worktree_has_its_own_head(repo, tmp_path):
    first = repo.commit("First")
    repo.git("worktree", "add", "-b", "side", tmp_path / "side")
    repo.commit("Second")
    assert checkout.find(tmp_path / "side") == (
        tmp_path / "side",
        repo.path / ".git",
        "side",
        first,
    )


def test_commands_and_hooks_know_their_checkout(repo):
    settings = load_settings()
    with database.opened(settings) as ctx, database.reading(settings, str(repo.path)) as hook:
        assert ctx.checkout.root == hook.checkout.root == repo.path


def test_paths_are_made_relative_to_the_root(repo, tmp_path):
    (tmp_path / "link").symlink_to(repo.path)
    here = checkout.find()
    assert here.relative(tmp_path / "link/src/../a.py") == here.relative("./a.py") == "a.py"
    assert here.relative("../a.py") is None


def test_a_missing_git_is_named(home):
    with pytest.raises(git.GitError, match="git is not installed"):
        git.run(home.work, "status")


def test_a_failure_quotes_git(repo):
    with pytest.raises(git.GitError, match=r"git log failed: .*nowhere") as caught:
        git.run(repo.path, "log", "nowhere")
    assert caught.value.status == 128


def test_a_git_that_hangs_is_stopped(repo):
    with pytest.raises(git.GitError, match="did not finish"):
        git.run(repo.path, "spin", config={"alias.spin": "!/bin/sleep 100"}, timeout=0.2)


def test_an_inherited_git_dir_is_ignored(repo, monkeypatch):
    head = repo.commit("First")
    monkeypatch.setenv("GIT_DIR", "/nowhere")
    assert git.run(repo.path, "rev-parse", "HEAD") == head
