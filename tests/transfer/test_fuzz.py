"""No file crashes the import, and no text is changed by a round trip."""

import json
from contextlib import suppress
from dataclasses import replace

from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from nested_memory.errors import InvalidInput, NestedMemoryError
from nested_memory.memories import writing
from nested_memory.model import Memory
from nested_memory.text import dates
from nested_memory.transfer import exporting
from tests.transfer.support import by_id

fuzz = settings(
    max_examples=60, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)


def joined(pieces):
    """Text made of the pieces between the bars, and a little of anything."""
    return st.lists(st.sampled_from(pieces.split("|")) | st.text(max_size=2), max_size=25).map(
        "".join
    )


KEYS = """id content layer tags cues importance project source created_at status superseded_by
    derived_from entities pinned digested_at digested_by type name entityType observations from to
    relationType content_hash memories"""
DATES = joined("0|1|12|31|99|2026|0001|9999|-|/|.|:|T|Z|+|am|March|UTC|CST|e|年| ")
SCALARS = (
    st.sampled_from([None, True, "a", "b", "entity", "relation", "\ud800", "\0", "global"])
    | st.sampled_from(["0001-01-01", "9999-12-31T23:59:59"])
    | st.integers()
    | st.floats()
    | st.text()
)
VALUES = st.recursive(
    SCALARS,
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(KEYS.split()), inner)
    ),
    max_leaves=4,
)
ROWS = st.dictionaries(st.sampled_from(KEYS.split()) | st.text(), VALUES, max_size=4)
JSON_LIKE = joined('{|}|[|]|,|:|"|"content"|"memories"|"x"|1|null|\\|\n| ')
MARKDOWN = joined(
    "\n|\n\n|\r|  |\t|- |* |1. |# |## |===|---\n|```|> |name: |date: |word|:|[a](b.md)"
    "|_(|<!-- memory |{}| -->|<private>"
)


@fuzz
@given(rows=st.lists(ROWS | ROWS.map(lambda row: {"content": "x"} | row), max_size=6))
def test_every_json_row_is_imported_or_reported_and_only_once(ctx, bring, rows):
    lines = [{"content": "first"}, *rows]

    first, second = bring(lines), bring(lines)

    assert first.rows >= len(lines)
    assert second.imported == 0
    assert sum(1 for _ in exporting.json_lines(ctx.db)) >= first.imported


@fuzz
@given(
    data=st.binary() | JSON_LIKE | MARKDOWN | MARKDOWN.map(f"{exporting.TITLE}\n".__add__),
    name=st.sampled_from(["a.md", "a.json", "MEMORY.md"]),
)
def test_any_file_gives_a_report_or_a_refusal(bring, data, name):
    with suppress(NestedMemoryError):
        report = bring(data, name, dry_run=True)

        assert json.dumps(report.to_json()) and (report.rows or report.notes)


@fuzz
@given(spelling=DATES)
def test_any_date_is_refused_or_reads_back(spelling):
    with suppress(InvalidInput):
        moment = dates.parse_datetime(spelling, "date")

        assert dates.parse_datetime(dates.to_iso(moment), "date") == moment


@fuzz
@given(content=MARKDOWN.filter(lambda text: "<private>" not in text and text.strip("\0").strip()))
def test_any_text_survives_the_markdown_export(ctx, elsewhere, bring, content):
    memory = Memory(content=content, created_at=ctx.now())
    writing.write(ctx.db, replace(memory, project=memory.id))

    bring("\n".join(exporting.markdown(ctx.db, (memory.id,))), into=elsewhere)

    assert by_id(elsewhere)[memory.id]["content"] == content
