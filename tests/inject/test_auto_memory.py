"""Living beside CLAUDE.md and Claude Code's own memory."""

import pytest

from nested_memory import NestedMemory
from nested_memory.hooks import events
from nested_memory.hosts import claude_code

TUESDAY, THURSDAY = "We deploy on Tuesdays only.", "We deploy on Thursdays only."


@pytest.fixture
def memory(home):
    with NestedMemory(project=str(home.work)) as opened:
        yield opened


@pytest.fixture
def save(home, talk):
    """Have Claude Code save a fact, or delete it, during a conversation."""
    folder = claude_code.auto_memory_folder(home.work)
    folder.mkdir(parents=True)

    def write(text, name="deploys.md"):
        front = "---\r\nname: deploys\r\ndescription: Release day\r\n---\r\n" * (
            name != "MEMORY.md"
        )
        (folder / name).write_text(front + text) if text else (folder / name).unlink()
        talk()

    return write


def found(memory):
    return [each["content"] for each in memory.search("deploy", layer=2)["results"]]


def test_what_it_saves_is_found_and_reaches_other_hosts_but_is_not_told_back(
    home, save, memory, tell
):
    save(TUESDAY)

    assert found(memory) == [f"Release day\n{TUESDAY}"]
    assert TUESDAY in events.openclaw_context({"cwd": str(home.work)})["context"]
    assert tell("SessionStart") == tell("UserPromptSubmit", prompt="Deploy on Tuesdays?") == ""


def test_a_changed_file_gains_a_history_and_a_deleted_one_becomes_history(save, memory):
    save(TUESDAY)
    save(THURSDAY)

    [hit] = memory.search("deploy")["results"]
    assert (THURSDAY in hit["content"], hit["origin"]) == (True, "file")
    assert TUESDAY in memory.get(hit["id"])["history"][0]["content"]
    save("")
    assert found(memory) == []


def test_an_unchanged_file_does_not_win_over_a_newer_fact(save, memory, tell):
    save(TUESDAY)
    memory.add(THURSDAY, layer=2, replaces=[memory.search("deploy")["results"][0]["id"]])
    save(TUESDAY)

    assert found(memory) == [THURSDAY]
    assert "deploys.md says) We deploy on Thursdays" in tell("SessionStart")


def test_a_forgotten_one_stays_away(save, memory):
    save(TUESDAY)
    memory.forget(memory.search("deploy")["results"][0]["id"])
    save(TUESDAY)
    assert found(memory) == []


def test_the_index_gives_what_is_written_in_it_but_not_its_links(save, memory):
    save(
        f"# Memory\n- [Deploys](deploys.md) — when we deploy\n## Releases\n- {TUESDAY}\n",
        "MEMORY.md",
    )
    assert found(memory) == [f"Releases: {TUESDAY}"]


def test_what_claude_md_says_is_not_told_again(home, memory, tell):
    (home.work / "CLAUDE.md").write_text(f"# Rules\n- {TUESDAY} Never use npm.\n")
    for fact in (TUESDAY, "Use npm"):
        memory.add(fact, layer=2)

    told = tell("SessionStart")

    assert (TUESDAY in told, "Use npm" in told) == (False, True)
