"""A CLAUDE.md, and Claude Code's own memory folder."""

import os
import re
from dataclasses import replace

import pytest

from nested_memory.errors import NestedMemoryError
from nested_memory.transfer import importing, markdown
from tests.transfer.support import column, exported, repository

CLAUDE_MD = """\
# Kiosk

A till for market stalls.
It runs offline.

## Never
- Force-push main
- Edit a migration
  - even a fresh one

## Release
Run these:

1. Bump the version
2. Tag

---

### Build
Use the wrapper.

```sh
# no heading
- no bullet
```

## Prices are in cents
"""
FACT = """\
---
name: no-mocks
description: Rule: tests use a real database
metadata:
  type: feedback
---

A mock hid a broken migration.

**Why:** it reached production.
"""


@pytest.mark.parametrize("saved", [CLAUDE_MD, CLAUDE_MD.replace("\n", "\r\n").encode("utf-16")])
def test_each_statement_keeps_the_headings_that_give_it_its_meaning(ctx, bring, saved):
    bring(saved, "CLAUDE.md")

    assert column(ctx) == [
        "Kiosk: A till for market stalls.\nIt runs offline.",
        "Never: Force-push main",
        "Never: Edit a migration\n- even a fresh one",
        "Release: Run these:\n\n1. Bump the version\n2. Tag",
        "Release > Build: Use the wrapper.\n\n```sh\n# no heading\n- no bullet\n```",
        "Kiosk: Prices are in cents",
    ]
    assert set(zip(column(ctx, "layer"), column(ctx, "source"), strict=True)) == {(2, "CLAUDE.md")}


def test_a_file_that_has_grown_adds_only_what_is_new(ctx, bring):
    bring("# CLAUDE.md\n- one\n", "CLAUDE.md")

    report = bring("# CLAUDE.md\n- zero\n- one\n", "copy.md")

    assert (report.imported, column(ctx)) == (1, ["one", "zero"])


def test_a_private_span_is_left_out_whole_and_reported(ctx, bring):
    report = bring("- public\n\n<private>\n\n- one\n\ntwo\n</private>\n\n- after\n", "notes.md")

    assert column(ctx) == ["public", "after"]
    assert "private span" in next(iter(report.notes))


def test_front_matter_applies_to_every_statement(ctx, bring):
    bring("---\ndate: 2025-05-06\nproject: 'shop'\ntags:\n  - a\n  - b\n---\n- one\n", "n.md")

    [row] = exported(ctx)
    assert (row["created_at"][:10], row["project"], row["tags"]) == (
        "2025-05-06",
        "shop",
        ["a", "b"],
    )


@pytest.fixture
def memory_folder(home):
    shop = repository(home.path / "my-code" / "shop.v2", "git@example.org:acme/shop.git")
    folder = home.path / ".claude/projects" / re.sub("[^A-Za-z0-9]", "-", str(shop)) / "memory"
    folder.mkdir(parents=True)
    (folder / "MEMORY.md").write_text(
        "- [No mocks](no-mocks.md) — testing\n- Ports start at 9000\n"
    )
    (folder / "no-mocks.md").write_text(FACT)
    os.utime(folder / "no-mocks.md", (1735722000, 1735722000))
    return folder


@pytest.mark.parametrize("part", [".", "..", "MEMORY.md"])
def test_claude_codes_memory_keeps_its_facts_dates_and_project(ctx, memory_folder, part):
    importing.import_file(ctx, memory_folder / part)

    loose, fact = exported(ctx)
    assert loose["content"] == "Ports start at 9000"
    assert fact["content"].startswith("Rule: tests use a real database\n\nA mock hid")
    assert fact["content"].endswith("it reached production.")
    assert (fact["tags"], fact["created_at"]) == (["feedback"], "2025-01-01T09:00:00Z")
    assert fact["project"] == "example.org/acme/shop"
    (memory_folder / "no-mocks.md").touch()
    assert importing.import_file(ctx, memory_folder).imported == 0


def test_all_of_claude_codes_projects_come_in_at_once(ctx, memory_folder):
    gone = memory_folder.parents[1] / "-gone-away" / "memory"
    gone.mkdir(parents=True)
    (gone / "fact.md").write_text(FACT)

    report = importing.import_file(replace(ctx, project="here"), memory_folder.parents[1])

    assert report.projects == {"example.org/acme/shop": 2, "here": 1}
    assert "-gone-away" in next(iter(report.notes))


def test_a_project_that_the_user_names_beats_the_folders(ctx, memory_folder):
    named = replace(ctx, project="mine", settings=replace(ctx.settings, project="mine"))

    assert importing.import_file(named, memory_folder).projects == {"mine": 2}


def test_a_bad_file_in_a_folder_is_named_and_the_others_go_in(ctx, memory_folder):
    (memory_folder / "huge.md").write_text("x" * (markdown.MAX_DOCUMENT + 1))
    (memory_folder / "latin.md").write_bytes(b"\n- caf\xe9")

    report = importing.import_file(ctx, memory_folder)

    assert [problem.partition(":")[0] for problem in report.problems] == [
        "huge.md",
        "latin.md, line 2",
    ]
    assert report.imported == 2


def test_a_folder_without_markdown_is_refused(ctx, home):
    with pytest.raises(NestedMemoryError, match="holds no Markdown"):
        importing.import_file(ctx, home.bin)


def test_a_note_that_opens_with_a_wiki_link_is_no_json(ctx, bring):
    bring("[[Deploys]] go out on Tuesdays\n", "note.md")

    assert column(ctx) == ["[[Deploys]] go out on Tuesdays"]
