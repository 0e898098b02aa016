"""What release 1.0 promoted by keyword, after an upgrade."""

from contextlib import closing

import pytest

from nested_memory import NestedMemory
from nested_memory.store import connection, schema

RULE = "Never deploy on Friday."
LIKELY = "We decided to always use pnpm for installs, never npm."
AMID_A_TASK = "Fix the header. From now on use tabs."
QUESTION = "Why does it always fail?"
REPLY = "Assistant: Always run the linter."


@pytest.fixture
def upgraded(home):
    insert = """INSERT INTO memories (id, layer, content, importance, project, source, created_at,
                                      status, pinned, stale, reconciled, tags, cues)
                VALUES (?, ?, ?, ?, 'shop', 'claude-code:past', '2026-01-05T09:00:00.000000Z',
                        'current', 0, 0, 1, '[]', '[]')"""
    with closing(connection.connect(home.db, 1)) as db, db.transaction():
        schema.migrate(db, 0, 1)
        for number, said in enumerate((RULE, LIKELY, AMID_A_TASK, QUESTION, REPLY)):
            note, fact = f"a{number:015}", f"b{number:015}"
            for memory_id, layer in ((note, 1), (fact, 2)):
                db.execute(insert, (memory_id, layer, said, 0.2 if said == REPLY else 0.3))
            db.execute("INSERT INTO derivations (memory_id, source_id) VALUES (?, ?)", (fact, note))
    with NestedMemory(project="shop") as memory:
        yield memory


def test_a_clear_rule_is_still_told_and_nothing_else_is(upgraded):
    told = upgraded.briefing().partition("## Unfinished work")[0]
    assert [each for each in (RULE, LIKELY, "tabs", QUESTION, "linter") if each in told] == [RULE]


def test_a_likely_rule_is_asked_about_and_then_told(upgraded):
    items = upgraded.review()["items"]
    assert {each["text"] for each in items} == {LIKELY, "From now on use tabs."}
    for each in items:
        upgraded.decide(each["id"], "accept")
    assert LIKELY in upgraded.briefing() and "use tabs" in upgraded.briefing()
