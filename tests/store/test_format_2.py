"""What the migration from format 1 makes of memories that did not record their origin."""

import sqlite3
from contextlib import closing
from importlib import resources

import pytest

from nested_memory import NestedMemory
from nested_memory.store import connection

REPORT = "The page shows a 500 instead of the invoice"
ROWS = [
    ("asked", 1, REPORT, "claude-code:past", 0.3, "offline", None),
    (
        "answered",
        1,
        "Assistant: The template lacked a null check.",
        "claude-code:past",
        0.2,
        None,
        None,
    ),
    ("guess", 2, REPORT, "", 0.3, None, "asked"),
    ("note", 1, "We chose pnpm", "", 0.5, "offline", None),
    ("promoted", 2, "We chose pnpm", "", 0.5, None, "note"),
    ("extracted", 1, "Refunds go through Stripe", "claude-code:older", 0.6, "model", None),
    ("distilled", 2, "Stripe handles the refunds.", "", 0.6, None, "extracted"),
    ("imported", 2, "Deploy on Tuesdays", "CLAUDE.md", 0.5, None, None),
]


@pytest.fixture
def memory(home):
    script = resources.files("nested_memory.store") / "migrations/0001_initial.sql"
    at = "2026-01-05T09:00:00.000000Z"
    with closing(sqlite3.connect(home.db)) as db, db:
        db.executescript(script.read_text("utf-8"))
        db.executescript(
            f"PRAGMA application_id = {connection.APPLICATION_ID}; PRAGMA user_version = 1"
        )
        for key, layer, content, source, importance, distiller, rests_on in ROWS:
            db.execute(
                """INSERT INTO memories VALUES
                   (NULL, ?, ?, 'shop', ?, ?, ?, 'current', NULL, 0, 0, 1, ?, ?, '[]', '[]', ?)""",
                (key, layer, source, importance, at, distiller and at, distiller, content),
            )
            if rests_on:
                db.execute("INSERT INTO derivations VALUES (?, ?)", (key, rests_on))
    with NestedMemory(project="shop") as opened:
        yield opened


def test_each_memory_keeps_its_text_and_gains_an_origin(memory):
    found = [memory.get(key) for key, *_ in ROWS]

    assert [each["content"] for each in found] == [content for _, _, content, *_ in ROWS]
    assert [each["origin"] for each in found] == [
        *("conversation", "conversation", "conversation", "agent", "agent"),
        *("conversation", "model", "file"),
    ]


def test_what_keywords_promoted_from_a_prompt_is_found_but_no_longer_told(memory):
    told = memory.briefing()

    assert [text in told for text in (REPORT, "pnpm", "Stripe handles")] == [False, True, True]
    assert [each["id"] for each in memory.search("invoice", layer=2)["results"]] == ["guess"]
