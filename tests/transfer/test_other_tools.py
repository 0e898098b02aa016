"""claude-mem, the MCP memory server and mcp-memory-service."""

import json
import sqlite3
from contextlib import closing
from dataclasses import replace

import pytest

from nested_memory.errors import NestedMemoryError
from nested_memory.transfer import importing
from tests.transfer.support import column, exported, insert

OBSERVATION = {
    "project": "Shop",
    "type": "decision",
    "title": "Carts move to Redis",
    "narrative": "Sessions were lost on each deploy.",
    "facts": '["Carts last 14 days"]',
    "concepts": '["caching"]',
    "created_at": "2025-11-02T08:30:00.000Z",
}


@pytest.fixture
def claude_mem(home):
    path = home.work / "other tool?" / "claude-mem.db"
    path.parent.mkdir()
    with closing(sqlite3.connect(path, isolation_level=None)) as db:
        db.execute("PRAGMA journal_mode = WAL")
        db.execute(
            f"CREATE TABLE observations (id INTEGER PRIMARY KEY, text, {','.join(OBSERVATION)})"
        )
        db.execute("CREATE TABLE session_summaries (project, request, next_steps, created_at)")
        insert(db, "observations", OBSERVATION)
        summary = {"project": "api", "request": "Fix login", "next_steps": "Add a test"}
        insert(db, "session_summaries", summary | {"created_at": "2025-11-03T09:00:00.000Z"})
    return path


def test_claude_mem_keeps_its_text_and_dates_and_is_left_untouched(ctx, claude_mem):
    before = claude_mem.read_bytes()

    importing.import_file(ctx, claude_mem)

    observation, summary = exported(ctx)
    assert observation["content"] == (
        "Carts move to Redis\nSessions were lost on each deploy.\n- Carts last 14 days"
    )
    assert observation["tags"] == ["decision", "caching"]
    assert observation["created_at"] == "2025-11-02T08:30:00Z"
    assert summary["content"] == "Request: Fix login\nNext steps: Add a test"
    assert claude_mem.read_bytes() == before
    assert list(claude_mem.parent.iterdir()) == [claude_mem]


def test_what_a_running_claude_mem_has_just_written_comes_in(ctx, claude_mem):
    with closing(sqlite3.connect(claude_mem, isolation_level=None)) as running:
        running.execute("DROP TABLE session_summaries")
        insert(running, "observations", {"text": b"old style \xff", "facts": "no JSON"})
        insert(running, "observations", {"project": "empty"})

        report = importing.import_file(ctx, claude_mem)

    assert column(ctx)[1:] == ["old style \ufffd\n- no JSON"]
    assert report.problems[0].startswith("observations, row 3: content is missing")


def test_base_names_meet_our_projects_where_only_one_fits(ctx, claude_mem, remember):
    for name in ("example.org/acme/shop", "/srv/a/api", "/srv/b/api"):
        remember("already here", project=name)

    report = importing.import_file(ctx, claude_mem)

    assert report.projects == {"example.org/acme/shop": 1, "api": 1}
    assert ["'api'" in note for note in report.notes] == [True]


def test_importing_again_from_inside_a_repository_moves_its_memories(ctx, claude_mem):
    importing.import_file(ctx, claude_mem)

    report = importing.import_file(replace(ctx, project="example.org/acme/shop"), claude_mem)

    assert (report.imported, report.updated) == (0, 1)
    assert column(ctx, "project") == ["example.org/acme/shop", "api"]


def test_the_memory_servers_graph_becomes_facts_with_entities(ctx, bring):
    graph = [
        {"type": "entity", "name": "Ana", "entityType": "Person", "observations": ["Likes Go"]},
        {"Type": "Entity", "Name": "Acme", "EntityType": "company", "Observations": []},
        {"type": "relation", "from": "Ana", "to": "Acme", "relationType": "works_at"},
        {"type": "relation", "from": "Ana", "relationType": "knows"},
    ]

    report = bring(graph, "memory.json")

    assert column(ctx) == ["Ana: Likes Go", "Acme: company", "Ana works_at Acme"]
    assert column(ctx, "entities")[2] == [
        {"name": "Acme", "type": "company"},
        {"name": "Ana", "type": "person"},
    ]
    assert report.problems == ["line 4: to is missing or blank."]
    assert bring(graph, "memory.json").imported == 0


@pytest.mark.parametrize("indent", [None, 2])
def test_the_memory_services_export_keeps_dates_and_tags(ctx, bring, indent):
    memory = {"content": "Use uv", "content_hash": "ab12", "tags": ["Python"], "metadata": {}}
    memory |= {"created_at": 1735722000.25, "memory_type": "note"}
    export = {"export_metadata": {"memories": 1}, "memories": [memory]}

    report = bring(json.dumps(export, indent=indent), "export.json")

    [row] = exported(ctx)
    assert (row["tags"], row["created_at"]) == (["python", "note"], "2025-01-01T09:00:00.250000Z")
    assert not report.notes


def test_an_unknown_database_and_the_one_in_use_are_refused(ctx, home):
    with closing(sqlite3.connect(home.work / "photos.db")) as db:
        db.execute("CREATE TABLE memories (photo)")

    with pytest.raises(NestedMemoryError, match="unknown kind"):
        importing.import_file(ctx, home.work / "photos.db")
    with pytest.raises(NestedMemoryError, match="in use"):
        importing.import_file(ctx, home.db)


@pytest.mark.parametrize("indent", [None, 2])
def test_claude_mems_export_is_read_and_a_worktree_goes_to_its_repository(ctx, bring, indent):
    observation = {"project": "shop/fix-tax", "title": "Tax is rounded", "facts": '["Per line"]'}
    export = {
        "exportedAt": "2026-03-01T09:00:00Z",
        "observations": [observation, 7],
        "summaries": [{"project": "shop", "learned": "VAT varies"}],
        "prompts": [{"prompt_text": "fix the tax"}],
    }
    shop = replace(ctx, project="example.org/acme/shop")

    report = bring(json.dumps(export, indent=indent), "export.json", into=shop)

    assert column(ctx) == ["Tax is rounded\n- Per line", "Learned: VAT varies"]
    assert (report.projects, report.rejected) == ({"example.org/acme/shop": 2}, 1)
