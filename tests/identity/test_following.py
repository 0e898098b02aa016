"""A project follows its repository, and takes over no other's memories."""

import os
import re
import shlex
import shutil
import sqlite3
import time
from contextlib import closing

import pytest

from scripts.harness.repository import Repository
from tests.driver import Conversation

SHOP, FACT = "github.com/acme/shop", "Orders live in SQLite"


def git(user, *arguments):
    Repository(user.folder).git(*arguments)


def repository(user, remote=None):
    """Make the user's folder a repository whose history is like no other's."""
    (user.folder / "README").write_text(os.urandom(8).hex())
    user.repository(remote and f"https://{remote}")
    return user


def set_remote(user, remote):
    git(user, "remote", "set-url", "origin", remote if "@" in remote else f"https://{remote}")


def clone(source, name, remote):
    there = source.at(name)
    Repository(there.folder, clone=["--no-local", source.folder])
    set_remote(there, remote)
    return there


def move(user, name):
    return user.at(user.folder.rename(user.home.path / name))


def add(user, content, *options):
    """Add a fact, and return the project that it went to."""
    return user.json("add", content, "--layer", 2, *options)["project"]


def seen(user):
    """Return the memories and doubts of a folder, on which a hook and a command must agree."""
    with closing(sqlite3.connect(user.db)) as db:
        version = db.execute("PRAGMA data_version").fetchone()
        Conversation(user).hook("SubagentStart")
        assert db.execute("PRAGMA data_version").fetchone() == version, "A reading hook wrote."
    told = user.start().told
    listed, doubts = user.texts(), "".join(user.json("stats")["warnings"])
    assert {each for each in user.texts("--project", "all") if each in told} == set(listed)
    assert doubts in told and commands(told) == commands(doubts)
    return sorted(listed), doubts


def commands(notice):
    return re.findall("`(nmem projects .+?)`", notice)


def settle(user, command):
    user.nmem(*shlex.split(command)[1:], stdin="y\n")


@pytest.fixture
def shop(user):
    there = repository(user.at("shop"), SHOP)
    there.add(FACT)
    return there


@pytest.fixture
def local(user):
    there = repository(user.at("notes"))
    there.add(FACT)
    return there


def test_a_renamed_remote_keeps_the_memories_under_both_names(user, shop):
    set_remote(shop, "git@github.com:newco/store.git")
    assert seen(shop) == ([FACT], "")
    assert add(user, "Another", "--project", SHOP) == "github.com/newco/store"
    assert seen(clone(shop, "old", SHOP)) == (["Another", FACT], "")


def test_an_exclusion_and_an_import_outlive_a_rename(user, shop):
    rules = user.folder / "rules.jsonl"
    rules.write_text('{"content": "Deploys go out on Tuesdays"}\n')
    shop.nmem("import", rules, "--no-distill")
    set_remote(shop, "github.com/acme/store")
    shop.nmem("import", rules, "--no-distill")
    shop.with_env(NESTED_MEMORY_CAPTURE_EXCLUDE="acme/shop").say("Fix the checkout page")
    assert shop.texts() == [FACT, "Deploys go out on Tuesdays"]


def test_a_restore_undoes_a_merge_but_not_a_new_remote(user, shop):
    user.add("Posts are Markdown", "--project", "blog")
    user.nmem("backup", "earlier.db")
    set_remote(shop, "github.com/newco/store")
    shop.nmem("projects", "merge", "blog", "store", "--yes")
    user.nmem("restore", "earlier.db", "--yes")
    assert seen(shop) == ([FACT], "")


def test_a_new_repository_under_a_name_that_was_given_up_is_separate(user, shop):
    set_remote(shop, "github.com/acme/legacy")
    seen(shop)
    newcomer = repository(user.at("new"), SHOP)
    assert seen(newcomer)[0] == []
    newcomer.add("Another")
    assert seen(shop) == ([FACT], "")


@pytest.mark.parametrize("recorded", [True, False])
def test_a_fork_added_as_origin_shares_the_project(user, recorded):
    shop = repository(user.at("shop"), SHOP)
    (shop if recorded else user).add(FACT, "--project", SHOP)
    git(shop, "remote", "rename", "origin", "upstream")
    git(shop, "remote", "add", "origin", "git@github.com:ann/shop")
    assert seen(shop) == ([FACT], "")
    assert add(shop, "Another") == SHOP


def test_a_move_and_a_copy_keep_the_memories(user, local):
    moved = move(local, "moved")
    assert seen(moved) == ([FACT], "")
    copy = user.at(shutil.copytree(moved.folder, user.folder / "copy", copy_function=shutil.copy))
    assert seen(copy) == seen(moved) == ([FACT], "")
    assert add(copy, "Another") == str(moved.folder)


def test_an_expired_reflog_changes_nothing(local):
    git(local, "reflog", "expire", "--expire=now", "--all")
    git(local, "commit", "--allow-empty", "--message", "Later")
    assert seen(move(local, "moved")) == ([FACT], "")


@pytest.mark.parametrize("remote", [None, "github.com/acme/blog"])
@pytest.mark.parametrize("first_is_seen_first", [False, True])
def test_an_unrelated_repository_at_the_same_path_is_separate(
    user, local, remote, first_is_seen_first
):
    moved = move(local, "moved")
    if first_is_seen_first:
        seen(moved)
    newcomer = repository(user.at(local.folder), remote)
    assert seen(newcomer)[0] == []
    newcomer.add("Another")
    assert seen(moved) == ([FACT], "")
    assert seen(newcomer)[0] == ["Another"]


def test_a_plain_folder_at_an_old_path_does_not_lead_a_new_repository_to_its_memories(shop):
    shutil.rmtree(shop.folder)
    plain = shop.with_env(CLAUDE_PROJECT_DIR=shop.folder)
    assert seen(plain)[0] == []
    plain.add("Another")
    assert seen(repository(plain, "github.com/acme/blog"))[0] == ["Another"]


def test_a_copy_with_another_remote_is_asked_about_and_takes_nothing(user, shop):
    copy = user.at(shutil.copytree(shop.folder, user.folder / "blog"))
    set_remote(copy, "github.com/acme/blog")
    memories, notice = seen(copy)
    assert memories == [] and SHOP in notice
    settle(copy, commands(notice)[1])
    assert (seen(copy), seen(shop)) == (([], ""), ([FACT], ""))


def test_a_conversation_opens_with_the_doubt_and_the_command_settles_it(shop):
    fresh = clone(shop, "store", "github.com/newco/store")
    conversation = fresh.start()
    merge = commands(conversation.notice)[0]
    assert merge in conversation.told
    settle(fresh, merge)
    assert seen(fresh) == seen(shop) == ([FACT], "")


@pytest.mark.parametrize(("answer", "left"), [(0, [FACT]), (1, [])])
def test_one_of_two_clones_changes_its_remote(shop, answer, left):
    second = clone(shop, "second", SHOP)
    seen(second)
    set_remote(second, "github.com/acme/store")
    memories, notice = seen(second)
    assert memories == [FACT]
    settle(second, commands(notice)[answer])
    assert (seen(second), seen(shop)) == ((left, ""), ([FACT], ""))


def test_two_projects_that_both_hold_memories_are_never_joined_unasked(user, shop):
    user.add("Posts are Markdown", "--project", "github.com/acme/blog")
    set_remote(shop, "github.com/acme/blog")
    memories, notice = seen(shop)
    assert memories == ["Posts are Markdown"] and f"merge {SHOP}" in notice


@pytest.mark.parametrize("host", ["work", "work.github.com"])
def test_a_clone_by_an_unknown_alias_is_known_by_its_history(shop, host):
    by_ssh = clone(shop, "ssh", f"git@{host}:acme/shop")
    assert seen(by_ssh) == ([FACT], "")
    assert add(by_ssh, "By ssh") == SHOP


def test_an_unknown_alias_with_another_history_is_in_doubt(user, shop):
    other = user.at("other")
    other.repository("git@work:acme/shop")
    memories, notice = seen(other)
    assert (memories, commands(notice)[0]) == ([], f"nmem projects merge {SHOP} work/acme/shop")


@pytest.mark.parametrize(("answer", "kept"), [(0, [FACT]), (1, [])])
def test_a_repository_that_is_newer_than_what_version_1_stored_at_its_path_asks(user, answer, kept):
    user.add(FACT, "--project", user.home.path / "shop")
    shop = repository(user.at("shop"))
    later = time.time_ns() + 10**9 | 1  # A file's clock may lag behind the system's.
    os.utime(shop.folder / ".git/description", ns=(later, later))
    memories, notice = seen(shop)
    assert memories == [FACT]
    settle(shop, commands(notice)[answer])
    assert seen(shop) == (kept, "")


def test_what_version_1_stored_under_an_alias_joins_the_project(user, shop):
    user.add("By ssh", "--project", "github-work/acme/shop")
    by_ssh = clone(shop, "ssh", "git@github-work:acme/shop")
    assert seen(by_ssh) == seen(shop) == (["By ssh", FACT], "")


@pytest.mark.parametrize("same_repository", [True, False])
def test_what_version_1_stored_under_a_path_goes_only_to_the_repository_that_was_there(
    user, same_repository
):
    path = user.home.path / "shop"
    if same_repository:
        Repository(path)
    user.add(FACT, "--project", path)
    memories, notice = seen(repository(user.at(path), SHOP))
    assert (memories, str(path) in notice) == (([FACT], False) if same_repository else ([], True))


def test_a_submodule_reads_its_parent_too(user, shop):
    library = repository(user.at("library"))
    git(shop, "-c", "protocol.file.allow=always", "submodule", "add", library.folder, "vendor/lib")
    submodule = user.at("shop/vendor/lib")
    submodule.add("The library is pure C")
    assert seen(submodule)[0] == [FACT, "The library is pure C"]
    assert seen(shop)[0] == [FACT]
    assert seen(repository(user.at("shop/no submodule")))[0] == []


def test_a_read_does_not_wait_for_a_writer_in_order_to_rename(shop):
    set_remote(shop, "github.com/acme/store")
    with closing(sqlite3.connect(shop.db)) as writer:
        writer.execute("BEGIN IMMEDIATE")
        assert seen(shop) == ([FACT], "")


@pytest.mark.parametrize("name", ["shop", "Acme/Shop", "github.com/Acme/Shop/", f"https://{SHOP}"])
def test_a_short_or_differently_spelled_name_means_this_project(user, shop, name):
    user.add("Invoices live in Postgres", "--project", "gitlab.com/acme/shop")
    assert add(shop, "Another", "--project", name) == SHOP
    assert seen(shop.with_env(NESTED_MEMORY_PROJECT=name))[0] == ["Another", FACT]


def test_an_exact_name_wins_and_an_ambiguous_one_is_refused(user):
    assert add(user, FACT, "--project", "shop") == "shop"
    shop = repository(user.at("shop"), SHOP)
    assert add(shop, FACT, "--project", "shop") == "shop"
    shop.add(FACT)
    user.add(FACT, "--project", "gitlab.com/acme/shop")
    assert "Give more of the name" in user.nmem("add", FACT, "--project", "acme/shop", exits=2)


@pytest.mark.parametrize("name", ["my  notes", "my\u3000notes"])
def test_a_folder_with_odd_spaces_has_one_name(user, name):
    there = repository(user.at(name))
    assert add(there, FACT) == add(user, "Another", "--project", there.folder)
    assert seen(there)[0] == ["Another", FACT]


def test_a_name_that_the_user_chose_outlives_a_new_remote(user, shop):
    user.nmem("projects", "rename", "shop", "Webshop")
    set_remote(shop, "github.com/acme/store")
    assert add(shop, FACT) == add(user, FACT, "--project", SHOP) == "Webshop"
    assert re.search(r"\* .* Webshop \(also github", shop.nmem("projects"))
    assert shop.json("projects")["projects"][0]["folders"] == [str(shop.folder)]


@pytest.mark.parametrize(
    ("old", "new", "status"),
    [
        ("blog", SHOP, 2),
        ("blog", "global", 2),
        ("global", "blog2", 2),
        ("blog", "blog", 2),
        ("wiki", "blog2", 1),
    ],
)
def test_a_rename_neither_merges_nor_invents(user, shop, old, new, status):
    user.add(FACT, "--project", "blog")
    assert "Error:" in user.nmem("projects", "rename", old, new, exits=status)
