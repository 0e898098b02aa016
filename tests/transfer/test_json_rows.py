"""JSON Lines and JSON arrays, as programs write them and as people save them."""

import json

import pytest

from nested_memory.errors import NestedMemoryError
from nested_memory.transfer import rows
from nested_memory.transfer.merging import MAX_LISTED
from tests.transfer.support import column, exported

ROWS = [
    {"content": "Café opens at 8", "layer": 2, "importance": 0.8, "tags": ["hours", "shop"]},
    {"content": "订单保存在 SQLite", "created_at": "2026-01-31T10:15:00Z"},
]
CLEAN = "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in ROWS)


def test_only_content_is_required(ctx, bring):
    report = bring([{"content": "Deploys go out on Tuesdays"}])

    [row] = exported(ctx)
    assert (report.imported, report.pending) == (1, 1)
    assert (row["layer"], row["importance"], row["created_at"]) == (1, 0.5, "2026-03-02T10:15:00Z")


@pytest.mark.parametrize(
    "saved",
    [
        *(CLEAN.encode(each) for each in ("utf-8-sig", "utf-16", "utf-16-be", "utf-32")),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        "\n \n" + CLEAN.replace("\n", " \n\n"),
        CLEAN.replace("\n", ",\n").rstrip(),
        CLEAN.replace("\n{", "\n\ufeff{"),
        CLEAN.replace("content", "Content").replace("created_at", "createdAt"),
        CLEAN.replace("created_at", "TIMESTAMP"),
        CLEAN.replace("2,", '"L2",').replace("0.8", '"0,8"'),
        CLEAN.replace('["hours", "shop"]', '"Hours, shop", "source": null, "project": ""'),
        CLEAN.replace("}", ", }"),
        json.dumps(ROWS),
        json.dumps(ROWS, indent=2).replace("}\n]", "},\n]"),
        json.dumps(ROWS, indent=2).replace("\n", "\r\n").encode("utf-16"),
        json.dumps({"memories": ROWS, "count": 2}),
        json.dumps({"version": 1, "memories": ROWS}),
        "\n".join(json.dumps(row, indent=2) for row in ROWS),
    ],
)
def test_a_file_gives_the_same_memories_however_it_was_saved(ctx, elsewhere, bring, saved):
    bring(CLEAN, into=elsewhere)

    report = bring(saved, "saved.txt")

    assert (report.problems, report.notes) == ([], {})
    assert exported(ctx) == exported(elsewhere)


@pytest.mark.parametrize(
    ("spelling", "moment"),
    [
        ("2026-03-04", "2026-03-04T00:00:00Z"),
        ("2026/03/04 10:15", "2026-03-04T10:15:00Z"),
        ("2026-03-04 11:15:00+01:00", "2026-03-04T10:15:00Z"),
        ("2026-03-04 10:15 UTC", "2026-03-04T10:15:00Z"),
        (20260304, "2026-03-04T00:00:00Z"),
        ("4 March 2026", "2026-03-04T00:00:00Z"),
        ("Mar 4, 2026 1:05 pm", "2026-03-04T13:05:00Z"),
        ("Wed Mar 04 2026 11:15:00 GMT+0100 (Central European Time)", "2026-03-04T10:15:00Z"),
        ("2026年3月4日", "2026-03-04T00:00:00Z"),
        ("25.03.2026", "2026-03-25T00:00:00Z"),
        ("03/25/2026", "2026-03-25T00:00:00Z"),
        ("03/03/2026", "2026-03-03T00:00:00Z"),
        (1772619300, "2026-03-04T10:15:00Z"),
        ("1772619300.5", "2026-03-04T10:15:00.500000Z"),
        (1772619300000, "2026-03-04T10:15:00Z"),
    ],
)
def test_dates_are_read_in_any_spelling_that_has_one_meaning(ctx, bring, spelling, moment):
    bring([{"content": "x", "created_at": spelling}])

    assert column(ctx, "created_at") == [moment]


def test_a_date_in_the_future_is_kept_and_pointed_out(ctx, bring):
    [note] = bring([{"content": "now"}, {"content": "typo", "created_at": "2062-03-02"}]).notes

    assert note.startswith("line 2: its date is in the future")
    assert column(ctx, "created_at")[1] == "2062-03-02T00:00:00Z"


def test_an_ambiguous_date_is_reported_with_its_line_value_and_fix(ctx, bring):
    report = bring([{"content": "good"}, {"content": "x", "created_at": "03/04/2026"}])

    [problem] = report.problems
    assert problem.startswith("line 2: created_at '03/04/2026' is ambiguous")
    assert "2026-03-04 or 2026-04-03" in problem
    assert column(ctx) == ["good"]


@pytest.mark.parametrize(
    "date", ["yesterday", "March 2026", "10:15", 46083, "4 March 2026 10:15 CST", "26/03/25"]
)
def test_a_date_is_never_guessed(bring, date):
    [problem] = bring([{"content": "x", "created_at": date}]).problems

    assert repr(date) in problem


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ('{"content": "cut off', "not valid JSON"),
        ('"text"', "no JSON object"),
        ('{"layer": 2}', "content is missing"),
        ('{"text": "x"}', "Is it under 'text'?"),
        ('{"content": "x", "content": "y"}', "given twice"),
        ('{"content": "x", "date": "4 March 2026 10:15 PST"}', "names its zone"),
        ('{"content": "x", "Content": "y"}', "given twice"),
        ('{"content": "x", "layer": 9}', "layer takes"),
        ('{"content": "x", "importance": 50}', "importance takes"),
        ('{"content": "x", "status": "gone"}', "status takes"),
        ('{"content": "<private>x</private>"}', "<private>"),
        pytest.param(json.dumps({"content": "x" * 100_001}), "limit is 100,000", id="content"),
        pytest.param('{"content": ' + "9" * 5000 + "}", "too long", id="number"),
        pytest.param('{"content": ' + "[" * 100_000, "nested too deeply", id="deep"),
        pytest.param("x" * (2 * rows.MAX_LINE + 5), "over the limit", id="line"),
    ],
)
def test_a_bad_row_is_reported_with_its_line_and_the_others_go_in(ctx, bring, line, cause):
    report = bring(f'{{"content": "before"}}\n\n{line}\n{{"content": "after"}}\n')

    [problem] = report.problems
    assert problem.startswith("line 3: ") and cause in problem
    assert column(ctx) == ["before", "after"]


def test_a_bad_item_of_an_array_is_reported_with_its_number(ctx, bring):
    report = bring(b'[{"content": "a, ]"}, {"layer": 2}, {"content": "b"}, {"content": "\xe9"}]')

    assert [problem[:6] for problem in report.problems] == ["item 2", "item 4"]
    assert column(ctx) == ["a, ]", "b"]


def test_an_array_that_is_cut_off_is_reported_with_its_line(bring):
    [problem] = bring('[\n{"content": "a"},\n{"content": "c\n').problems

    assert problem.startswith("line 3: not valid JSON")


def test_a_row_comes_from_a_file_unless_it_states_its_origin(ctx, bring):
    bring([{"content": "a"}, {"content": "b", "origin": "agent"}])

    assert column(ctx, "origin") == ["file", "agent"]


def test_bad_rows_past_those_listed_are_still_counted(bring):
    report = bring("{}\n" * (MAX_LISTED + 7))

    assert (len(report.problems), report.rejected) == (MAX_LISTED, MAX_LISTED + 7)


def test_a_field_that_is_left_out_is_named_once(bring):
    report = bring([{"content": "a", "Mood": "calm"}, {"content": "b", "Mood": "wild"}])

    assert list(report.notes) == ["The field 'Mood' is unknown here, and is left out."]


def test_another_encoding_is_named_and_never_guessed(ctx, bring):
    saved = '{"content": "plain"}\n{"content": "café"}\n'.encode("cp1252")

    [problem] = bring(saved).problems
    bring(saved, encoding="cp1252")

    assert problem.startswith("line 2: ") and "--encoding" in problem
    assert column(ctx) == ["plain", "café"]
    with pytest.raises(NestedMemoryError, match="--encoding takes"):
        bring(saved, encoding="klingon")


def test_a_nul_and_a_lone_surrogate_are_stored_as_text(ctx, bring):
    bring([{"content": "a\0b \ud800"}])

    assert column(ctx) == ["a\0b \ufffd"]


def test_an_empty_file_is_pointed_out(bring):
    assert "holds no memories" in next(iter(bring("").notes))


def test_a_deeply_nested_document_is_refused(bring):
    assert "nested too deeply" in bring("[" * 1_000_000).problems[0]


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        pytest.param(lambda: "[{" + " " * rows.MAX_DOCUMENT, "over the limit", id="large"),
        (lambda: b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR", "not text"),
        (lambda: "content,layer\nhello,1\n", "no format"),
        (lambda: CLEAN.encode("utf-16")[:-1] + b"\xd8", "cut off"),
        (lambda: b"SQLite format 3\0" + b"x" * 4096, "Cannot read"),
    ],
)
def test_a_file_that_cannot_be_read_is_refused_with_the_cause(bring, data, cause):
    with pytest.raises(NestedMemoryError, match=cause):
        bring(data(), "file.dat")


def test_secrets_reach_neither_the_database_nor_an_id(ctx, elsewhere, bring):
    first, second = ("ghp_" + letter * 36 for letter in "ab")

    report = bring([{"content": f"push with {first}"}])
    bring([{"content": f"push with {second}"}], into=elsewhere)

    assert report.redacted == 1
    assert column(ctx) == ["push with [redacted]"]
    assert column(ctx, "id") == column(elsewhere, "id")
