import pytest

from scripts.harness.repository import Repository
from scripts.harness.transcripts import tool_use

ENDING = "The index is in place, but the backfill still times out at 2 million rows."


@pytest.fixture
def repo(home):
    repository = Repository(home.work)
    repository.commit("Start", {"README.md": "shop"})
    return repository


def work(home):
    todos = [{"content": "Add index", "status": "completed"}, {"content": "Batch the backfill"}]
    return (
        *tool_use("Edit", {"file_path": str(home.work / "src/orders.py")}),
        *tool_use("TodoWrite", {"todos": todos}),
    )


def test_the_next_conversation_on_a_branch_is_told_how_the_last_one_ended(home, repo, talk, tell):
    repo.git("checkout", "-b", "orders")
    talk("Speed up the orders page", *work(home), "Indexed.", "And the backfill?", ENDING)

    told = tell("SessionStart")

    for part in ("branch orders", "Speed up", ENDING, "Batch the backfill", "src/orders.py"):
        assert part in told
    assert "Add index" not in told
    assert "No commits have landed" in told
    repo.commit("Batch it", {"src/orders.py": "batch"})
    assert "Commits have landed" in tell("SessionStart")
    repo.git("checkout", "-b", "another")
    assert tell("SessionStart") == ""


@pytest.mark.parametrize(("length", "whole"), [(1_200, True), (5_000, False)])
def test_the_last_reply_is_whole_or_else_its_start_and_its_end(talk, tell, length, whole):
    ending = "First the index. " + "x" * (length - 36) + " Next, the backfill"
    talk("Speed up the orders page", ending)

    told = tell("SessionStart")

    assert (ending in told) is whole
    assert "First the index." in told
    assert "Next, the backfill" in told


def test_a_request_that_was_left_unanswered_is_said_to_be(talk, tell):
    talk("Speed up the orders page", ENDING, "Now try a partial index")
    assert 'Left unanswered: "Now try a partial index"' in tell("SessionStart")


def test_a_scripts_question_does_not_take_the_place_of_a_persons_work(talk, tell):
    talk("Speed up the orders page", ENDING)
    for _ in range(4):
        talk("Write a commit message. Always answer in one line", "Fix it", entrypoint="sdk-cli")

    told = tell("SessionStart")

    assert ENDING in told
    assert "one line" not in told


def test_a_conversation_is_not_handed_to_itself(talk, tell):
    session = talk("Speed up the orders page", ENDING)
    assert tell("SessionStart", session_id=session, source="resume") == ""


def test_finished_work_on_the_trunk_is_left_behind_once_others_have_moved_on(repo, talk, tell):
    talk("Speed up the orders page", ENDING)
    repo.commit("Merge it", {"a.py": "a"})
    assert ENDING in tell("SessionStart")

    for number in range(3):
        talk(f"Fix b{number}", "Fixed.", gitBranch="bugs")

    assert tell("SessionStart") == ""


def test_a_closing_thanks_does_not_hide_how_the_work_ended(talk, tell):
    talk("Speed up the orders page", "Indexed.", "And the backfill?", ENDING, "ok, thanks!", "Bye!")

    assert f"Its last reply: {ENDING}" in tell("SessionStart")
