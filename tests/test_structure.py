"""The rules of docs/architecture.md."""

import re
import sys

import pytest

from scripts import lint_imports
from tests.support import REPO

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
