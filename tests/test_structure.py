"""The rules of docs/architecture.md."""

import json
import re
import subprocess
import sys
from graphlib import TopologicalSorter

import pytest

from scripts import lint_imports
from scripts.harness import REPO

SOURCES = [
    path for top in ("nested_memory", "tasks", "workers") for path in (REPO / top).rglob("*.py")
]


def part_of(path):
    parts = path.relative_to(REPO).with_suffix("").parts
    return parts[1] if parts[0] == "nested_memory" else parts[0]


def test_the_import_linter_sees_into_tasks_and_workers(tmp_path, capfd):
    lint_imports.lay_out(tmp_path)
    (tmp_path / "nested_memory/tasks/upward.py").write_text("from nested_memory import workers")
    (tmp_path / "nested_memory/web/direct.py").write_text("from nested_memory.store import jobs")
    assert lint_imports.lint(tmp_path) == 1
    report = " ".join(capfd.readouterr().out.split())
    assert "nested_memory.tasks.upward -> nested_memory.workers" in report
    assert "nested_memory.web.direct -> nested_memory.store.jobs" in report


def test_no_files_import_each_other_in_a_circle(tmp_path):
    lint_imports.lay_out(tmp_path)
    program = (
        "import grimp, json; g = grimp.build_graph('nested_memory', cache_dir=None);"
        "print(json.dumps({m: list(g.find_modules_directly_imported_by(m)) for m in g.modules}))"
    )
    imports = json.loads(subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path))
    del imports["nested_memory"]  # It only names the public API, on first use.
    assert len(list(TopologicalSorter(imports).static_order())) > 100


def test_only_the_lifecycle_changes_a_memory():
    changing = [path for path in SOURCES if "memory_store.update(" in path.read_text("utf-8")]
    assert changing == [REPO / "nested_memory/memories/lifecycle.py"]


def test_the_tests_and_the_benchmarks_do_not_import_each_other():
    for folder, other in (("tests", "benchmarks"), ("benchmarks", "tests")):
        importing = re.compile(rf"^\s*(from|import) {other}\b", re.MULTILINE)
        files = (REPO / folder).rglob("*.py")
        assert [each for each in files if importing.search(each.read_text("utf-8"))] == []


def test_all_sql_is_in_the_store():
    statement = re.compile(r"\bdb\.(execute\w*|value|column)\(")
    outside = [path for path in SOURCES if part_of(path) not in ("store", "text")]
    assert [path for path in outside if statement.search(path.read_text(encoding="utf-8"))] == []


@pytest.mark.parametrize(
    ("arguments", "unwanted"),
    [
        (["--version"], {"anthropic", "huey", "mcp", "rich", "structlog"}),
        (["add", "note", "--json"], {"anthropic", "mcp", "starlette"}),
        (["enqueue", "compress"], {"anthropic", "mcp", "nested_memory.distill.reply"}),
        (["serve"], {"anthropic", "jinja2", "numpy"}),
    ],
)
def test_a_command_imports_no_more_than_it_needs(home, model, arguments, unwanted):
    program = [sys.executable, "-X", "importtime", REPO / "cli.py"]
    lines = home.run(*arguments, program=program).stderr.splitlines()
    imported = {line.rpartition("|")[2].strip() for line in lines}
    assert "typer" in imported
    assert imported & unwanted == set()
