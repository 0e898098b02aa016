"""A memory follows the code that it names, and is outdated once that code is gone."""

import json

import pytest

from nested_memory.anchors import checking
from nested_memory.repository import symbols, tree
from nested_memory.store import anchors
from scripts.harness.repository import Repository
from scripts.harness.transcripts import tool_use

RETRY = "def backoff_delay(n):\n    return 2 ** n\n\n\ndef give_up(n):\n    return n > 4\n"


@pytest.fixture(autouse=True)
def code(repo, days_ago):
    files = {"src/retry.py": RETRY, "src/app.py": "import os\n", "README.md": "backoff_delay"}
    repo.commit("Start", files, at=days_ago(30))


@pytest.fixture
def fact(user):
    """Add a fact, and return a function that shows it after the next check of the code."""

    def add(content, *options):
        added = user.add(content, *options)
        checked(user, added)
        return lambda: checked(user, added)

    return add


def checked(user, memory_id):
    """Show a memory once a new conversation has had the worker check the code."""
    user.start()
    user.work()
    return user.show(memory_id)


@pytest.mark.parametrize(
    "content",
    [
        "Waits are set in src/retry.py.",
        "See retry.py:12",
        "`backoff_delay` doubles",
        "retry.backoff_delay() doubles",
        "重试逻辑在src/retry.py里",
    ],
)
def test_a_memory_is_tied_to_the_file_that_it_names(fact, content):
    assert fact(content)()["files"] == ["src/retry.py"]


def test_what_the_repository_never_had_is_no_anchor(fact, repo):
    shown = fact("Node.js and PostgreSQL need lib/other.py and/or some_helper()")
    repo.commit("Edit", {"src/app.py": "# PostgreSQL\n"})
    assert shown().keys().isdisjoint({"files", "outdated"})


def test_a_memory_is_outdated_while_its_file_is_gone(user, fact, repo):
    shown = fact("Waits are set in src/retry.py")
    repo.commit("Edit", {"src/retry.py": "WAIT = 1\n"})
    assert "outdated" not in shown()
    repo.commit("Delete", {"src/retry.py": None})
    assert shown()["outdated"] == "src/retry.py is no longer in the code"
    [item] = user.review()
    assert item["kind"] == "outdated"
    assert user.json("search", "waits")["results"][0]["outdated"] == item["text"]
    repo.git("revert", "HEAD")
    assert "outdated" not in shown()
    assert user.review() == []


def test_a_symbol_is_gone_though_its_file_a_comment_and_the_docs_remain(user, fact, repo):
    shown = fact("backoff_delay in src/retry.py doubles each time")
    repo.commit("Edit", {"src/retry.py": "# backoff_delay was here\nWAIT = 1\n"})
    assert shown()["outdated"] == "backoff_delay is no longer in the code"
    assert "(outdated: backoff_delay is" in user.nmem("search", "doubles")


def test_a_class_is_gone_though_a_docstring_names_it(fact, repo):
    repo.commit("Add", {"src/app.py": "class BaseSession:\n    mount_path = 1\n"})
    shown = fact("BaseSession checks its mount_path")
    repo.commit("Edit", {"src/app.py": '"""No BaseSession, and no mount_path."""\n'})
    assert shown()["outdated"] == "BaseSession, mount_path are no longer in the code"


def test_a_module_is_a_symbol_too(fact, repo):
    repo.commit("Add", {"src/rate_limit.py": "", "src/app.py": "import rate_limit\n"})
    shown = fact("rate_limit counts by tenant")
    repo.commit("Edit", {"src/app.py": ""})
    assert (shown()["files"], shown().get("outdated")) == (["src/rate_limit.py"], None)


def test_a_class_is_gone_though_a_data_file_names_it(fact, repo):
    repo.commit("Add", {"cart.go": "type ShopCart struct {}\n", "glossary.json": '["ShopCart"]'})
    shown = fact("ShopCart is not thread-safe")
    repo.commit("Remove", {"cart.go": None})
    assert "ShopCart" in shown()["outdated"]


@pytest.mark.parametrize(
    "content, file, text",
    [
        ("Always pass --dry-run first", "cli.ts", 'program.option("--dry-run")'),
        ("Always pass --dry-run first", "cli.go", 'flags.Bool("dry-run", false, "")'),
        ("We pin `left-pad` at 1", "package.json", '{"dependencies": {"left-pad": "1"}}'),
        ("`pytest-cov` is slow", "pyproject.toml", 'test = ["pytest-cov>=4"]'),
    ],
)
def test_a_flag_and_a_dependency_are_anchors(fact, repo, content, file, text):
    repo.commit("Add", {file: text})
    shown = fact(content)
    assert shown()["files"] == [file]
    repo.commit("Remove", {file: ""})
    assert "outdated" in shown()


def test_a_name_that_the_title_spells_out_is_the_subject(fact, repo):
    shown = fact("The delay of a backoff doubles\n\nSee backoff_delay, and give_up too.")
    repo.commit("Remove", {"src/retry.py": "def give_up(n): ..."})
    assert "backoff_delay" in shown()["outdated"]


def test_a_file_in_a_list_of_changes_is_not_the_subject(fact, repo):
    shown = fact("Require Python 3.11\n\n* Update app.py")
    repo.commit("Remove", {"src/app.py": None})
    assert "outdated" not in shown()


def test_a_move_of_head_costs_only_what_it_changed(fact, repo, monkeypatch):
    monkeypatch.setattr("nested_memory.anchors.checking._UNCOMMITTED_MEMORIES", 0)
    lost, _ = fact("backoff_delay doubles"), fact("give_up stops at 4")
    read, checked = [], []
    used, survey = tree.used_words, checking._Survey.drift
    monkeypatch.setattr(tree, "used_words", lambda code: read.append(code) or used(code))
    monkeypatch.setattr(
        checking._Survey, "drift", lambda *given: checked.append(given[1].content) or survey(*given)
    )
    repo.commit("Rename", {"src/retry.py": RETRY.replace("backoff_delay", "pause")})
    assert "outdated" in lost()
    assert (len(read), checked) == (1, ["backoff_delay doubles"])
    repo.git("revert", "HEAD")
    assert "outdated" not in lost()
    repo.git("mv", "src", "lib")
    repo.commit("Move")
    assert lost()["files"] == ["lib/retry.py"]


def test_old_versions_of_files_leave_the_cache(fact, repo, memory, monkeypatch):
    monkeypatch.setattr(tree, "_SPARE_VERSIONS", 0)
    shown = fact("backoff_delay doubles")
    repo.commit("Edit", {"src/retry.py": RETRY + "# more"})
    assert "outdated" not in shown()
    with memory.context() as ctx:
        assert anchors.count_blobs(ctx.db, ctx.project) == 2


def test_one_lost_name_among_several_outdates_nothing(fact, repo):
    shown = fact("src/app.py, README.md and src/retry.py are formatted by hand")
    repo.commit("Delete", {"src/retry.py": None})
    assert "outdated" not in shown()


def test_renames_are_followed(user, fact, repo):
    shown = fact("It must stay simple", "--file", "src/retry.py")
    repo.git("mv", "src/retry.py", "src/wait.py")
    repo.commit("Rename")
    repo.git("mv", "src", "lib")
    repo.commit("Move")
    assert shown()["files"] == ["lib/wait.py"]
    assert "outdated" not in shown()
    assert user.json("search", "simple", "--file", "lib/wait.py")["results"] != []
    repo.git("reset", "--hard", "HEAD~2")
    assert shown()["files"] == ["src/retry.py"]


def test_a_renamed_folder_is_followed(fact, repo):
    shown = fact("Nothing in src/ may print")
    repo.git("mv", "src", "lib")
    repo.commit("Move")
    assert shown()["files"] == ["lib"]


def test_a_symbol_is_followed_into_another_file(fact, repo):
    shown = fact("backoff_delay in src/retry.py doubles")
    moved = "import math\n" * 20 + "def backoff_delay(tries):\n    pass\n"
    repo.commit("Fold in", {"src/retry.py": None, "src/app.py": moved})
    assert (shown()["files"], shown().get("outdated")) == (["src/app.py"], None)


@pytest.mark.parametrize(
    "content",
    [
        "We are deleting src/retry.py, as the SDK retries",
        "backoff_delay() is deprecated",
        "Use the SDK instead of `backoff_delay`",
        "Don't call backoff_delay",
        "src/retry.py 已删除",
    ],
)
def test_a_memory_about_the_removal_stays(fact, repo, content):
    shown = fact(content)
    repo.commit("Delete", {"src/retry.py": None})
    assert "outdated" not in shown()


@pytest.mark.parametrize(
    "text",
    ["Replace sleep with wait_for", "wait_for removes old rows", "Removed it. wait_for runs"],
)
def test_a_name_near_a_removal_is_not_the_thing_removed(text):
    assert not symbols.is_told_as_removed(text, "wait_for")


@pytest.mark.parametrize("text", ["Look in retry.py", "give_up() stops at 4"])
@pytest.mark.parametrize(("age", "outdated"), [(20, True), (5, False)])
def test_an_old_memory_is_anchored_to_what_the_repository_had_then(
    user, repo, days_ago, text, age, outdated
):
    repo.commit("Delete", {"src/retry.py": None}, at=days_ago(10))
    row = {"content": text, "created_at": days_ago(age).isoformat()}
    (user.folder / "old.jsonl").write_text(json.dumps(row))
    user.nmem("import", "old.jsonl")
    assert ("outdated" in checked(user, user.id_of(text, 1))) == outdated


def test_code_that_is_committed_after_the_memory_is_anchored_then(fact, repo):
    shown = fact("src/cache.py holds the sessions")
    repo.commit("Add", {"src/cache.py": "CACHE = {}\n"})
    assert shown()["files"] == ["src/cache.py"]


def test_an_exchange_is_not_outdated_by_a_file_that_it_only_changed(user, repo):
    conversation = user.start()
    conversation.prompt("Make the waits longer")
    conversation.write(*tool_use("Edit", {"file_path": str(user.folder / "src/retry.py")}))
    conversation.reply("Done")
    conversation.end()
    exchange = user.id_of("waits", 1)
    repo.git("mv", "src/retry.py", "wait.py")
    repo.commit("Rename")
    assert checked(user, exchange)["files"] == ["wait.py"]
    repo.commit("Delete", {"wait.py": None})
    assert "outdated" not in checked(user, exchange)


def test_each_worktree_has_its_own_drift(user, fact, repo):
    shown, side = fact("Waits are set in src/retry.py"), user.at("side")
    repo.git("worktree", "add", "--detach", side.folder)
    Repository(side.folder).commit("Delete", {"src/retry.py": None})
    assert "outdated" in checked(side, shown()["id"])
    assert "outdated" not in shown()


def test_forgetting_leaves_no_name_behind(user, fact, repo):
    shown = fact("backoff_delay doubles")
    repo.commit("Delete", {"src/retry.py": None})
    user.nmem("forget", shown()["id"], "--yes")
    assert user.files_with("backoff_delay") == []


@pytest.mark.parametrize(
    "merge",
    [
        [("merge", "--no-ff", "cache")],
        [("merge", "--squash", "cache"), ("commit", "-m", "Cache")],
        [("cherry-pick", "cache~1", "cache")],
    ],
)
def test_a_fact_carries_its_branch_until_that_is_merged(fact, repo, merge):
    repo.git("checkout", "-b", "cache")
    repo.commit("Add", {"src/cache.py": "CACHE = {}\n"})
    repo.commit("Grow", {"src/cache.py": "CACHE = {1: 2}\n"})
    shown = fact("src/cache.py holds the sessions")
    assert "branch" not in shown()
    repo.git("checkout", "main")
    repo.commit("Other", {"other.py": ""})
    assert (shown()["branch"], shown().get("outdated")) == ("cache", None)
    for command in merge:
        repo.git(*command)
    repo.git("branch", "-D", "cache")
    assert "branch" not in shown()


def test_a_fact_from_the_trunk_holds_on_a_branch(fact, repo):
    repo.git("branch", "old")
    repo.commit("Later")
    shown = fact("We deploy on Mondays")
    repo.git("checkout", "old")
    assert "branch" not in shown()


@pytest.mark.parametrize(
    "line",
    [
        "    async def Thing(self):",
        "func (s *Store) Thing(ctx context.Context) error {",
        "pub(crate) fn Thing<T>(x: T) {",
        "export default class Thing extends Base {",
        "export const Thing = () => 1",
        "    public static List<String> Thing(int n) throws IOException {",
        "static char *Thing(void)\n{",
        "  defp Thing(x) do",
        "(defn Thing [x]",
        "#define Thing 3",
        "Thing <- function(x) x",
    ],
)
def test_definitions_are_known_in_many_languages(line):
    assert tree.defined_words(line.encode()) == {b"Thing"}


def test_a_branch_deleted_unseen_is_merged_only_if_a_merge_names_it(user, repo):
    added = []
    for branch in ("kept", "dropped"):
        repo.git("checkout", "-b", branch, "main")
        repo.commit("Add", {f"{branch}.py": ""})
        added.append(user.add(f"We chose {branch}"))
    repo.git("checkout", "main")
    repo.git("merge", "--no-ff", "kept")
    repo.git("branch", "-D", "kept", "dropped")
    assert [checked(user, each).get("branch") for each in added] == [None, "dropped"]


def test_a_partial_clone_is_checked_without_fetching(user, repo):
    repo.commit("Edit", {"src/retry.py": RETRY + "\n"})
    repo.git("config", "uploadpack.allowFilter", "true")
    there = user.at("clone")
    clone = Repository(there.folder, clone=["--filter=blob:none", repo.path.as_uri()])
    packs = sorted(clone.path.glob(".git/objects/pack/*"))
    added = there.add("retry.py has no old_helper")
    checked(there, added)
    clone.git("mv", "src/retry.py", "src/wait.py")
    clone.commit("Rename")
    assert checked(there, added)["files"] == ["src/wait.py"]
    assert sorted(clone.path.glob(".git/objects/pack/*")) == packs
