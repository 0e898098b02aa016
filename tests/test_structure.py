"""The rules of docs/architecture.md."""

import ast
import re
import sys

import pytest

from tests.support import REPO

LEVELS = [
    "__init__ __main__",
    "cli",
    "mcp",
    "web hooks",
    "install",
    "api",
    "workers",
    "tasks",
    "connect",
    "transfer",
    "capture",
    "distill",
    "inject",
    "anchors",
    "memories",
    "search",
    "providers",
    "context store",
    "text",
    "checkout config decoding errors git job model paths project validate __version__",
]
DEPTH = {name: depth for depth, level in enumerate(LEVELS) for name in level.split()}
SOURCES = [
    path for top in ("nested_memory", "tasks", "workers") for path in (REPO / top).rglob("*.py")
]


def part_of(path):
    parts = path.relative_to(REPO).with_suffix("").parts
    return parts[1] if parts[0] == "nested_memory" else parts[0]


def parts_imported_by(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.ImportFrom) and (node.module or "").startswith("nested_memory"):
            yield from node.module.split(".")[1:2] or [alias.name for alias in node.names]


def test_imports_point_down():
    upward = [
        (str(path.relative_to(REPO)), imported)
        for path in SOURCES
        for imported in parts_imported_by(path)
        if DEPTH[imported] < DEPTH[part_of(path)]
    ]
    assert upward == []


def test_all_sql_is_in_the_store():
    statement = re.compile(r"\bdb\.(execute\w*|value|column)\(")
    outside = [path for path in SOURCES if part_of(path) not in ("store", "text")]
    assert [path for path in outside if statement.search(path.read_text(encoding="utf-8"))] == []


@pytest.mark.parametrize(
    ("arguments", "unwanted"),
    [
        (["--version"], {"anthropic", "huey", "mcp", "rich", "structlog"}),
        (["add", "note", "--json"], {"anthropic", "mcp", "starlette"}),
        (["enqueue", "compress"], {"anthropic", "mcp", "pydantic"}),
        (["serve"], {"anthropic", "jinja2", "numpy"}),
    ],
)
def test_a_command_imports_no_more_than_it_needs(home, model, arguments, unwanted):
    program = [sys.executable, "-X", "importtime", REPO / "cli.py"]
    lines = home.run(*arguments, program=program).stderr.splitlines()
    imported = {line.rpartition("|")[2].strip() for line in lines}
    assert "typer" in imported
    assert imported & unwanted == set()
