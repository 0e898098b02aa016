"""A project follows its repository, and takes over no other's memories."""

import json
import os
import re
import shlex
import shutil
import time
from contextlib import chdir, closing

import pytest

from nested_memory import InvalidInput, NestedMemory, NotFound, database
from nested_memory.cli import main
from nested_memory.config import load_settings
from nested_memory.hooks import events
from nested_memory.store import connection
from scripts.harness.repository import Repository

SHOP, FACT = "github.com/acme/shop", "Orders live in SQLite"


def repository(path, remote=None):
    made = Repository(path)
    made.commit("Start", {"README": os.urandom(8).hex()})
    if remote:
        made.git("remote", "add", "origin", f"https://{remote}")
    return made


def clone(source, path, remote):
    made = Repository(path, clone=["--no-local", source.path])
    made.git("remote", "set-url", "origin", remote if "@" in remote else f"https://{remote}")
    return made


def add(folder, content=FACT, project=None):
    with chdir(folder), NestedMemory(project=project) as memory:
        return memory.add(content, layer=2)["project"]


def seen(folder):
    """Return the memories and doubts of a folder, on which a hook and the API must agree."""
    with database.reading(load_settings(), str(folder)) as ctx:
        marks = ", ".join("?" * len(ctx.scope()))
        told = ctx.db.column(
            f"SELECT content FROM memories WHERE project IN ({marks})", ctx.scope()
        )
        assert ctx.db.total_changes == 0
    with chdir(folder), NestedMemory() as memory:
        listed = [each["content"] for each in memory.list()["results"]]
        assert (sorted(told), [*ctx.notices]) == (sorted(listed), memory.stats()["warnings"])
    return sorted(listed), "".join(ctx.notices)


def nmem(folder, command):
    with chdir(folder), pytest.raises(SystemExit) as ending:
        main([*shlex.split(command)[1:], *["--yes"] * (" merge " in command)])
    assert ending.value.code == 0


def commands(notice):
    return re.findall("`(.+?)`", notice)


@pytest.fixture
def shop(home):
    made = repository(home.work / "shop", SHOP)
    add(made.path)
    return made


@pytest.fixture
def local(home):
    made = repository(home.work / "notes")
    add(made.path)
    return made


def test_a_renamed_remote_keeps_the_memories_under_both_names(home, shop):
    shop.git("remote", "set-url", "origin", "git@github.com:newco/store.git")
    assert seen(shop.path) == ([FACT], "")
    assert add(home.work, "Another", project=SHOP) == "github.com/newco/store"
    assert seen(clone(shop, home.work / "old", SHOP).path) == (["Another", FACT], "")


def test_an_exclusion_and_an_import_outlive_a_rename(home, shop):
    rules = home.work / "rules.jsonl"
    rules.write_text('{"content": "Deploys go out on Tuesdays"}\n')
    nmem(shop.path, f"nmem import {rules} --no-distill")
    shop.git("remote", "set-url", "origin", "https://github.com/acme/store")
    nmem(shop.path, f"nmem import {rules} --no-distill")
    assert seen(shop.path)[0] == ["Deploys go out on Tuesdays", FACT]
    os.environ["NESTED_MEMORY_CAPTURE_EXCLUDE"] = "acme/shop"
    assert not events.is_capturing(load_settings(), str(shop.path))


def test_a_restore_undoes_a_merge_but_not_a_new_remote(home, shop):
    add(home.work, "Posts are Markdown", project="blog")
    nmem(home.work, "nmem backup earlier.db")
    shop.git("remote", "set-url", "origin", "https://github.com/newco/store")
    nmem(shop.path, "nmem projects merge blog store")
    nmem(home.work, "nmem restore earlier.db --yes")
    assert seen(shop.path) == ([FACT], "")


def test_a_new_repository_under_a_name_that_was_given_up_is_separate(home, shop):
    shop.git("remote", "set-url", "origin", "https://github.com/acme/legacy")
    seen(shop.path)
    newcomer = repository(home.work / "new", SHOP)
    assert seen(newcomer.path)[0] == []
    add(newcomer.path, "Another")
    assert seen(shop.path) == ([FACT], "")


@pytest.mark.parametrize("recorded", [True, False])
def test_a_fork_added_as_origin_shares_the_project(home, recorded):
    shop = repository(home.work / "shop", SHOP)
    add(shop.path if recorded else home.work, project=SHOP)
    shop.git("remote", "rename", "origin", "upstream")
    shop.git("remote", "add", "origin", "git@github.com:ann/shop")
    assert seen(shop.path) == ([FACT], "")
    assert add(shop.path) == SHOP


def test_a_move_and_a_copy_keep_the_memories(home, local):
    moved = local.path.rename(home.work / "moved")
    assert seen(moved) == ([FACT], "")
    copy = shutil.copytree(moved, home.work / "copy", copy_function=shutil.copy)
    assert seen(copy) == seen(moved) == ([FACT], "")
    assert add(copy) == str(moved)


def test_an_expired_reflog_changes_nothing(home, local):
    local.git("reflog", "expire", "--expire=now", "--all")
    local.commit("Later")
    assert seen(local.path.rename(home.work / "moved")) == ([FACT], "")


@pytest.mark.parametrize("remote", [None, "github.com/acme/blog"])
@pytest.mark.parametrize("first_is_seen_first", [False, True])
def test_an_unrelated_repository_at_the_same_path_is_separate(
    home, local, remote, first_is_seen_first
):
    moved = local.path.rename(home.work / "moved")
    if first_is_seen_first:
        seen(moved)
    newcomer = repository(local.path, remote)
    assert seen(newcomer.path)[0] == []
    add(newcomer.path, "Another")
    assert seen(moved) == ([FACT], "")
    assert seen(newcomer.path)[0] == ["Another"]


def test_a_plain_folder_at_an_old_path_does_not_lead_a_new_repository_to_its_memories(shop):
    shutil.rmtree(shop.path)
    shop.path.mkdir()
    os.environ["CLAUDE_PROJECT_DIR"] = str(shop.path)
    assert seen(shop.path)[0] == []
    add(shop.path, "Another")
    assert seen(repository(shop.path, "github.com/acme/blog").path)[0] == ["Another"]


def test_a_copy_with_another_remote_is_asked_about_and_takes_nothing(home, shop):
    copy = Repository(shutil.copytree(shop.path, home.work / "blog"))
    copy.git("remote", "set-url", "origin", "https://github.com/acme/blog")
    memories, notice = seen(copy.path)
    assert memories == [] and SHOP in notice
    nmem(copy.path, commands(notice)[1])
    assert (seen(copy.path), seen(shop.path)) == (([], ""), ([FACT], ""))


def test_a_conversation_opens_with_the_doubt_and_the_command_settles_it(home, shop):
    fresh = clone(shop, home.work / "store", "github.com/newco/store")
    payload = {"hook_event_name": "SessionStart", "session_id": "s", "cwd": str(fresh.path)}
    answer = events.answer(payload)
    merge = commands(answer["systemMessage"])[0]
    assert merge in answer["hookSpecificOutput"]["additionalContext"]
    nmem(fresh.path, merge)
    assert seen(fresh.path) == seen(shop.path) == ([FACT], "")


@pytest.mark.parametrize(("answer", "left"), [(0, [FACT]), (1, [])])
def test_one_of_two_clones_changes_its_remote(home, shop, answer, left):
    second = clone(shop, home.work / "second", SHOP)
    seen(second.path)
    second.git("remote", "set-url", "origin", "https://github.com/acme/store")
    memories, notice = seen(second.path)
    assert memories == [FACT]
    nmem(second.path, commands(notice)[answer])
    assert (seen(second.path), seen(shop.path)) == ((left, ""), ([FACT], ""))


def test_two_projects_that_both_hold_memories_are_never_joined_unasked(home, shop):
    add(home.work, "Posts are Markdown", project="github.com/acme/blog")
    shop.git("remote", "set-url", "origin", "https://github.com/acme/blog")
    memories, notice = seen(shop.path)
    assert memories == ["Posts are Markdown"] and f"merge {SHOP}" in notice


@pytest.mark.parametrize("host", ["work", "work.github.com"])
def test_a_clone_by_an_unknown_alias_is_known_by_its_history(home, shop, host):
    by_ssh = clone(shop, home.work / "ssh", f"git@{host}:acme/shop")
    assert seen(by_ssh.path) == ([FACT], "")
    assert add(by_ssh.path, "By ssh") == SHOP


def test_an_unknown_alias_with_another_history_is_in_doubt(home, shop):
    other = repository(home.work / "other")
    other.git("remote", "add", "origin", "git@work:acme/shop")
    memories, notice = seen(other.path)
    assert (memories, commands(notice)[0]) == ([], f"nmem projects merge {SHOP} work/acme/shop")


@pytest.mark.parametrize(("answer", "kept"), [(0, [FACT]), (1, [])])
def test_a_repository_that_is_newer_than_what_version_1_stored_at_its_path_asks(home, answer, kept):
    path = home.work / "shop"
    add(home.work, project=str(path))
    repository(path)
    later = time.time_ns() + 10**9 | 1  # A file's clock may lag behind the system's.
    os.utime(path / ".git/description", ns=(later, later))
    memories, notice = seen(path)
    assert memories == [FACT]
    nmem(path, commands(notice)[answer])
    assert seen(path) == (kept, "")


def test_what_version_1_stored_under_an_alias_joins_the_project(home, shop):
    add(home.work, "By ssh", project="github-work/acme/shop")
    by_ssh = clone(shop, home.work / "ssh", "git@github-work:acme/shop")
    assert seen(by_ssh.path) == seen(shop.path) == (["By ssh", FACT], "")


@pytest.mark.parametrize("same_repository", [True, False])
def test_what_version_1_stored_under_a_path_goes_only_to_the_repository_that_was_there(
    home, same_repository
):
    path = home.work / "shop"
    if same_repository:
        Repository(path)
    add(home.work, project=str(path))
    repository(path, SHOP)
    memories, notice = seen(path)
    assert (memories, str(path) in notice) == (([FACT], False) if same_repository else ([], True))


def test_a_submodule_reads_its_parent_too(home, shop):
    library = repository(home.work / "library")
    shop.git("-c", "protocol.file.allow=always", "submodule", "add", library.path, "vendor/lib")
    add(shop.path / "vendor/lib", "The library is pure C")
    assert seen(shop.path / "vendor/lib")[0] == [FACT, "The library is pure C"]
    assert seen(shop.path)[0] == [FACT]
    assert seen(repository(shop.path / "no submodule").path)[0] == []


def test_a_read_does_not_wait_for_a_writer_in_order_to_rename(home, shop):
    shop.git("remote", "set-url", "origin", "https://github.com/acme/store")
    with closing(connection.connect(home.db)) as db, db.transaction():
        assert seen(shop.path) == ([FACT], "")


@pytest.mark.parametrize("name", ["shop", "Acme/Shop", "github.com/Acme/Shop/", f"https://{SHOP}"])
def test_a_short_or_differently_spelled_name_means_this_project(home, shop, name):
    add(home.work, project="gitlab.com/acme/shop")
    assert add(shop.path, "Another", project=name) == SHOP
    os.environ["NESTED_MEMORY_PROJECT"] = name
    assert seen(shop.path)[0] == ["Another", FACT]


def test_an_exact_name_wins_and_an_ambiguous_one_is_refused(home):
    assert add(home.work, project="shop") == "shop"
    shop = repository(home.work / "shop", SHOP)
    assert add(shop.path, project="shop") == "shop"
    add(shop.path), add(home.work, project="gitlab.com/acme/shop")
    with pytest.raises(InvalidInput, match="Give more of the name"):
        add(home.work, project="acme/shop")


@pytest.mark.parametrize("name", ["my  notes", "my\u3000notes"])
def test_a_folder_with_odd_spaces_has_one_name(home, name):
    folder = repository(home.work / name).path
    assert add(folder) == add(home.work, "Another", project=str(folder))
    assert seen(folder)[0] == ["Another", FACT]


def test_a_name_that_the_user_chose_outlives_a_new_remote(home, shop, capsys):
    nmem(home.work, "nmem projects rename shop Webshop")
    shop.git("remote", "set-url", "origin", "https://github.com/acme/store")
    assert add(shop.path) == add(home.work, project=SHOP) == "Webshop"
    nmem(shop.path, "nmem projects")
    assert re.search(r"\* .* Webshop \(also github", capsys.readouterr().out)
    nmem(shop.path, "nmem projects --json")
    assert json.loads(capsys.readouterr().out)["projects"][0]["folders"] == [str(shop.path)]


def test_a_rename_neither_merges_nor_invents(home, shop, memory):
    add(home.work, project="blog")
    for old, new, error in [
        ("blog", SHOP, InvalidInput),
        ("blog", "global", InvalidInput),
        ("global", "blog2", InvalidInput),
        ("blog", "blog", InvalidInput),
        ("wiki", "blog2", NotFound),
    ]:
        with pytest.raises(error):
            memory.rename_project(old, new)
