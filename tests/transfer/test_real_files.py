"""Decision records, rules and changed files. The samples are model-written."""

import pytest

from nested_memory.store import memories as memory_store
from nested_memory.transfer import importing
from tests.transfer.support import column, exported

RECORD = """\
# 7. Retire the search proxy

Date: 2025-03-04

## Status

Accepted

## Context

It only forwards requests.

## Decision

We will remove it in June.

## Consequences

TBD
"""
MADR = """\
---
status: "rejected"
date: 2025-03-04
---
# Cache prices in the browser

* Deciders: the shop team

## Context and Problem Statement
Pages load slowly.

## Decision Outcome
Chosen option: "a day's cache".
"""


def current(ctx):
    return [row["content"] for row in exported(ctx) if row["status"] == "current"]


def test_a_decision_record_is_one_memory_that_names_its_subject(ctx, bring):
    bring(RECORD, "0007.md")

    [row] = exported(ctx)
    assert row["content"] == (
        "Retire the search proxy: We will remove it in June.\n\nContext: It only forwards requests."
    )
    assert (row["created_at"][:10], row["status"], row["origin"]) == (
        "2025-03-04",
        "current",
        "file",
    )


@pytest.mark.parametrize(
    ("record", "status"),
    [
        (RECORD.replace("Accepted", "Superseded by [9. Keep it](0009.md)"), "superseded"),
        (RECORD.replace("Accepted", "Accepted\n\nSuperceded by [9](0009.md)"), "superseded"),
        (RECORD.replace("## Status\n\nAccepted", "**Status:** Rejected"), "superseded"),
        (RECORD.replace("## Status\n\nAccepted", "## Status: Deprecated"), "superseded"),
        (MADR, "superseded"),
        (RECORD.replace("Accepted", "~~Accepted~~ Superseded by 9"), "superseded"),
        (RECORD.replace("Accepted", "~~Rejected~~ Accepted"), "current"),
        (RECORD.replace("## Status\n\nAccepted", "| Status | Rejected |\n|-|-|"), "superseded"),
        (RECORD.replace("Accepted", "Accepted\n\nSupersedes [2](0002.md)"), "current"),
        (RECORD.replace("Accepted", "Partly superseded"), "current"),
    ],
)
def test_a_withdrawn_decision_is_history(ctx, bring, record, status):
    report = bring(record, "0007.md")

    assert (column(ctx, "status"), report.problems) == ([status], [])


@pytest.mark.parametrize(
    "table",
    [
        "| Status | Date |\n|---|---|\n| Rejected | 2026-01-05 |",
        "| Date | **Status** | Author |\n|:--|:--|:--|\n| 2026-01-05 | Rejected | Ops |",
        "| | |\n|---|---|\n| Status | Rejected |\n| Date | 2026-01-05 |",
    ],
)
def test_a_record_may_give_its_fields_in_a_table(ctx, bring, table):
    bring(f"# Use Kafka\n\n{table}\n\n## Decision\n\nWe will run it ourselves.\n", "0004.md")

    assert column(ctx) == ["Use Kafka (Rejected): We will run it ourselves."]
    assert column(ctx, "status") == ["superseded"]


def test_a_log_of_decisions_gives_one_memory_each(ctx, bring):
    first = RECORD.replace("# ", "## ")
    bring(
        f"# Log\n\n{first}\n{first.replace('search', 'mail').replace('Accepted', 'Proposed')}",
        "log.md",
    )

    assert [each.partition(":")[0] for each in column(ctx)] == [
        "Retire the search proxy",
        "Retire the mail proxy (Proposed)",
    ]


def test_cursor_rules_come_in_one_by_one_with_their_subject_and_files(ctx, home):
    folder = home.work / ".cursor/rules/web"
    folder.mkdir(parents=True)
    (folder / "react.mdc").write_text(
        "---\ndescription: React components\nglobs: **/*.tsx\nalwaysApply: false\n---\n"
        "Follow these:\n- Name exports\n- Avoid classes\n\nHooks\n\n- Keep them pure\n"
    )

    importing.import_file(ctx, home.work / ".cursor/rules")

    assert column(ctx) == [
        f"React components > {rule}\n(Applies to *.tsx)"
        for rule in (
            "Follow these: Name exports",
            "Follow these: Avoid classes",
            "Hooks: Keep them pure",
        )
    ]


def test_a_long_file_with_front_matter_is_no_single_fact(ctx, bring):
    steps = "".join(
        f"{n}. Check that service {n} answers before you go on.\n" for n in range(1, 31)
    )
    bring(
        f"---\ndescription: Operations\n---\n## Deploys\n- Tag first\n## Checks\n{steps}", "ops.md"
    )

    assert len(column(ctx)) == 31
    assert column(ctx)[0] == "Operations > Deploys: Tag first"


def test_what_says_nothing_is_skipped(ctx, bring):
    bring(
        "<!-- GENERATED:START -->\n- Prices are in cents <!-- sic -->\n<!-- GENERATED:END -->\n\n"
        "<!--\n\n- an old rule\n\n-->\n\n![logo](logo.png)\n\n[![CI](ci.svg)](ci)\n\n"
        "- [Gone](gone.md) — a deleted note\n- [Setup](#setup)\n- TODO\n- [Add rules here]\n"
        "- {project name}\n- TBD: fill in\n- Keep `<!-- keep -->` in pages\n\n"
        "## Lessons from past incidents\n_No entries yet._\n\n## Notes\n",
        "CLAUDE.md",
    )

    assert column(ctx) == ["Prices are in cents", "Keep `<!-- keep -->` in pages"]


def test_a_reworded_statement_retires_its_earlier_version_each_time(ctx, bring):
    for day in ("Tuesday", "Thursday", "Tuesday", "Tuesday", "Friday"):
        bring(f"## Release\n- Deploy on {day}\n- Tag first\n## Freeze\n{day}\n", "CLAUDE.md")

        assert set(current(ctx)) == {
            f"Release: Deploy on {day}",
            "Release: Tag first",
            f"Freeze: {day}",
        }
    assert not any("superseded_by" in each for each in exported(ctx))


def test_a_deleted_statement_stays_and_another_file_corrects_nothing(ctx, home, bring):
    (home.work / "api").mkdir()
    bring("- Deploy on Tuesday\n- Tag first\n", "CLAUDE.md")

    bring("- Deploy on Thursday\n", "api/CLAUDE.md")
    report = bring("- Tag first\n- Prices are in cents\n", "CLAUDE.md")

    assert (report.replaced, len(current(ctx))) == (0, 4)


def test_a_dry_run_supersedes_nothing(ctx, bring):
    bring("- Deploy on Tuesday\n", "CLAUDE.md")
    bring("- Deploy on Thursday\n", "CLAUDE.md", dry_run=True)

    assert current(ctx) == ["Deploy on Tuesday"]


def test_an_import_from_before_paths_were_recorded_is_corrected_too(ctx, remember, bring):
    old = remember(
        "Deploy on Tuesday", layer=2, origin="file", source="CLAUDE.md", project=ctx.project
    )
    assert bring("- Deploy on Thursday\n", "CLAUDE.md").replaced == 1
    assert not memory_store.get(ctx.db, old.id).current


def test_a_decision_that_is_withdrawn_later_becomes_history(ctx, bring):
    bring(RECORD, "0007.md")
    bring(RECORD.replace("Accepted", "Rejected"), "0007.md")

    assert (len(exported(ctx)), current(ctx)) == (2, [])
