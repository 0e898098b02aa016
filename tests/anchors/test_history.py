import pytest

from nested_memory import InvalidInput, NestedMemoryError
from nested_memory.anchors import history
from scripts.harness.repository import Repository

CRLF = "End rows with CRLF\n\nThe importer rejects bare newlines."
QUOTES = "Quote part numbers\n\nLeading zeros were lost on import."


@pytest.fixture(autouse=True)
def start(repo, days_ago):
    repo.commit("Start", {"a.py": ""}, at=days_ago(30))


@pytest.fixture
def kept(memory, work):
    """Run the worker, and return the current memories' texts."""
    return lambda: work() or sorted(each["content"] for each in memory.list()["results"])


def test_a_commit_with_a_reason_becomes_a_note_that_costs_nothing(repo, memory, work, days_ago):
    trailers = "\n\nFixes #12\nSigned-off-by: A Person <a@example.com>\nChange-Id: I12ab"
    commit = repo.commit(CRLF + trailers, {"a.py": "1", "größe b.py": ""}, at=days_ago(9))
    repo.commit("Simplify", {"a.py": "2"})
    work()
    [note] = memory.list()["results"]
    assert (note["content"], note["origin"], note["layer"]) == (CRLF, "commit", 1)
    assert (note["files"], note["source"]) == (["a.py", "größe b.py"], f"git:{commit[:12]}")
    assert note["created_at"][:10] == days_ago(9).date().isoformat()
    assert memory.stats()["pending"]["1"] == 0


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        ("Pin numpy because 2.1 breaks the build", True),
        ("改用 UTC\n\n夏令时导致任务重复执行", True),
        ("Tidy\n\n- the cache grew, so we cap it", True),
        ("Quote fields\n\n- The importer strips leading zeros\n- Add a test", True),
        ("Fix typo", False),
        ("Fix typo\nReview-Checkpoint: 91220378d066", False),
        ("Tidy\n\nChanges:\n- Add a test for the parser\n- Rename the old helper module", False),
        ("Tidy\n\nCloses #12\n\nCo-authored-by: A Person <a@example.com>", False),
        ("fixup! Pin numpy because 2.1 breaks the build", False),
    ],
)
def test_only_a_reason_is_kept(message, expected):
    assert history.gives_reason(history.without_trailers(message)) is expected


def test_a_sentence_shaped_like_a_trailer_stays():
    message = "Cap it\n\nSide-effect: the cache is cold after each restart"
    assert history.without_trailers(message) == message


def test_a_rebase_and_an_amend_make_no_duplicates(repo, kept, memory):
    repo.git("checkout", "-b", "csv")
    repo.commit(CRLF, {"b.py": "1"})
    assert kept() == [CRLF]
    repo.git("checkout", "main")
    repo.commit("Other", {"c.py": ""})
    assert kept() and memory.list()["results"][0]["branch"] == "csv"
    repo.git("rebase", "main", "csv")
    assert kept() == [CRLF]
    repo.git("commit", "--amend", "-m", QUOTES)
    assert kept() == [QUOTES]


@pytest.mark.parametrize("squash_is_read_first", [False, True])
@pytest.mark.parametrize("message", [[], ["-m", f"Fix the export (#7)\n\n* {CRLF}\n\n* {QUOTES}"]])
def test_a_squash_makes_no_duplicates(repo, kept, message, squash_is_read_first):
    repo.git("checkout", "-b", "csv")
    repo.commit(CRLF, {"b.py": "1"})
    repo.commit(QUOTES, {"b.py": "2"})
    if not squash_is_read_first:
        assert kept() == [CRLF, QUOTES]
    repo.git("checkout", "main")
    repo.git("merge", "--squash", "csv")
    repo.git("commit", *message)
    [squash] = kept()
    assert CRLF in squash and QUOTES in squash and "@" not in squash
    repo.git("checkout", "csv")
    assert kept() == [squash]


def test_commits_on_two_branches_in_one_second_are_both_kept(repo, kept, days_ago):
    then = days_ago(1)
    repo.git("checkout", "-b", "csv")
    repo.commit(CRLF, {"b.py": "1"}, at=then)
    kept()
    repo.git("checkout", "main")
    repo.commit(QUOTES, {"b.py": "2"}, at=then)
    assert kept() == [CRLF, QUOTES]


def test_a_reverted_commit_is_history_until_the_revert_is_reverted(repo, kept, memory):
    repo.commit(CRLF, {"b.py": "1"})
    repo.git("revert", "HEAD")
    [revert] = kept()
    assert revert.startswith('Revert "End rows')
    found = memory.search("importer newlines", history=True)["results"]
    assert [each["status"] for each in found if each["content"] == CRLF] == ["superseded"]
    repo.git("revert", "HEAD")
    assert CRLF in kept() and revert not in kept()


def test_a_reverted_commit_that_is_made_again_holds_again(repo, kept, days_ago):
    repo.commit(CRLF, {"b.py": "1"}, at=days_ago(3))
    repo.git("revert", "HEAD", at=days_ago(2))
    assert CRLF not in kept()
    repo.commit(CRLF, {"b.py": "1"})
    assert kept() == [CRLF]


def test_a_dropped_commit_is_history_until_it_is_back(repo, kept):
    commit = repo.commit(CRLF, {"b.py": "1"})
    assert kept() == [CRLF]
    repo.git("reset", "--hard", "HEAD~")
    assert kept() == []
    repo.git("reset", "--hard", commit)
    assert kept() == [CRLF]


def test_a_commit_folded_into_another_keeps_its_reason(repo, kept, days_ago):
    repo.commit(CRLF, {"b.py": "1\n"}, at=days_ago(1))
    kept()
    repo.git("reset", "--soft", "HEAD~")
    repo.commit("Export", {"b.py": "1\n2\n"})
    assert kept() == [CRLF]


@pytest.mark.parametrize("back, left", [("HEAD~", [CRLF]), ("HEAD~2", [])])
def test_dropping_a_revert_restores_what_is_still_there(repo, kept, back, left):
    repo.commit(CRLF, {"b.py": "1"})
    repo.git("revert", "HEAD")
    assert CRLF not in kept()
    repo.git("reset", "--hard", back)
    assert kept() == left


def test_a_revert_on_a_branch_holds_only_there_until_it_is_merged(repo, kept, memory):
    def shown():
        kept()
        return [each for each in memory.list()["results"] if each["content"] == CRLF]

    repo.commit(CRLF, {"b.py": "1"})
    repo.git("checkout", "-b", "try")
    repo.git("revert", "HEAD")
    assert "reverted" in shown()[0]["outdated"]
    repo.git("checkout", "main")
    assert "outdated" not in shown()[0]
    repo.git("merge", "try")
    assert shown() == []


def test_reverting_a_merge_undoes_its_commits(repo, kept):
    repo.git("checkout", "-b", "csv")
    repo.commit(CRLF, {"b.py": "1"})
    repo.git("checkout", "main")
    repo.git("merge", "--no-ff", "csv")
    repo.git("revert", "-m", "1", "HEAD")
    assert CRLF not in kept()


def test_a_forgotten_commit_does_not_come_back(repo, kept, memory):
    repo.commit(CRLF, {"b.py": "1"})
    kept()
    memory.forget(memory.list()["results"][0]["id"])
    repo.git("commit", "--amend", "--no-edit", "--date=2020-01-01")
    assert memory.import_git()["imported"] == 0
    assert kept() == []


def test_secrets_in_a_message_are_redacted(repo, kept):
    repo.commit("Rotate the key\n\nThe old one leaked in a log: ghp_" + "a1B2" * 9)
    assert "a1B2" not in kept()[0]


def test_import_reports_what_it_read(repo, home):
    repo.commit(CRLF, {"b.py": "1"})
    assert "Imported 1 memory from 2 commits." in home.run("import", "--git").stdout
    again = home.json("import", "--git", "--no-distill")
    assert (again["imported"], again["duplicates"]) == (0, 1)


def test_a_shallow_clone_says_what_it_lacks(repo, memory, tmp_path, monkeypatch):
    repo.commit(CRLF, {"b.py": "1"})
    repo.commit(QUOTES, {"c.py": "1"})
    clone = Repository(tmp_path / "clone", clone=["--depth=1", repo.path.as_uri()])
    monkeypatch.chdir(clone.path)
    assert "shallow" in memory.import_git()["notes"][0]
    assert "files" not in memory.list()["results"][0]
    clone.git("fetch", "--unshallow")
    assert memory.import_git()["imported"] == 1


def test_only_the_newest_commits_are_read(repo, memory, monkeypatch):
    monkeypatch.setattr(history, "MAX_COMMITS", 1)
    repo.commit(CRLF)
    repo.commit(QUOTES)
    assert memory.import_git()["notes"] == ["Only the newest 1 commits are read."]
    assert [each["content"] for each in memory.list()["results"]] == [QUOTES]


def test_import_says_why_it_cannot_read(memory, home, monkeypatch, tmp_path):
    (home.bin / "git").unlink()
    with pytest.raises(NestedMemoryError, match="git is not installed"):
        memory.import_git()
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InvalidInput, match="not in a git repository"):
        memory.import_git()
