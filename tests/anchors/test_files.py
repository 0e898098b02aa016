import json

import pytest

from nested_memory import InvalidInput
from nested_memory.mcp import tools


def contents(reply):
    return [each["content"] for each in reply["results"]]


@pytest.mark.parametrize(
    "typed", ["src/a.py", "./src/a.py", "src\\a.py", "src/a.py:12", "~/work/src/a.py"]
)
def test_a_path_is_stored_as_git_spells_it(repo, memory, typed):
    assert memory.get(memory.add("Note", files=[typed])["id"])["files"] == ["src/a.py"]


def test_a_path_may_start_at_the_working_folder_or_at_the_root(repo, memory, monkeypatch):
    repo.commit("First", {"src/a.py": "", "b.py": ""})
    monkeypatch.chdir(repo.path / "src")
    added = memory.add("Note", files=["a.py", "b.py", "src/new.py"])
    assert memory.get(added["id"])["files"] == ["src/a.py", "b.py", "src/new.py"]
    with pytest.raises(InvalidInput, match="outside this repository"):
        memory.add("Note", files=["/etc/hosts"])


def test_files_work_outside_git(memory, home):
    memory.add("Keep it short", files=[str(home.work / "notes.txt")])
    assert contents(memory.search("", files="notes.txt")) == ["Keep it short"]


def test_a_search_keeps_to_a_file_or_a_folder(repo, memory):
    memory.add("Retry twice", files=["src/a.py"])
    memory.add("Sort the rows", files=["src/b.py"])
    memory.add("Retry never", files=["src.py"])
    assert contents(memory.search("retry", files=["src/a.py", "src/b.py"])) == ["Retry twice"]
    assert contents(memory.search("", files=["src"])) == ["Sort the rows", "Retry twice"]
    assert contents(memory.search("", files=["src"], layer=2)) == []


def test_the_tools_and_commands_take_files(repo, memory, home):
    tools.call(memory, "memory_add", {"content": "Retry twice", "files": ["a.py"]})
    home.run("add", "Retry never", "--file", "b.py")
    found = json.loads(tools.call(memory, "memory_search", {"query": "retry", "files": "b.py"}))
    assert contents(found) == ["Retry never"]
    assert "Retry twice [a.py]" in home.run("search", "--file", "a.py").stdout
