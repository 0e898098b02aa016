from dataclasses import replace
from datetime import UTC, datetime

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nested_memory.distill import checks
from nested_memory.model import Memory


def note(content):
    return Memory(content=content, created_at=datetime(2026, 3, 2, 10, 15, tzinfo=UTC))


@pytest.mark.parametrize(
    ("source", "summary"),
    [
        ("limit is 1,000/min", "The limit is 1000 requests a minute."),
        ("about 5k users", "There are 5,000 users."),
        ("we have 2500000 rows", "The table has 2.5 million rows."),
        ("retry three times, then wait twenty-five seconds", "Retry 3 times; wait 25 s."),
        ("每分钟限制五百次，共两万用户", "限流为每分钟500次，用户20000人。"),
        ("ＡＰＩ limit ５００", "API limit is 500."),
        ("pinned Python 3.11.4", "The project runs on Python 3.11."),
        ("backup at 3pm", "Backups run at 15:00."),
        ("ports 80,443 are open", "Ports 80 and 443 are open."),
        ("froze the schema yesterday", "The schema was frozen on 2026-03-01."),
        ("launch is next Friday", "The launch is on March 13, 2026."),
        ("launch is next Friday", "The launch is on 13 March."),
        ("下周一上线", "定于2026年3月9日上线。"),
        ("switched to pnpm", "Since March 2026 (2026-03-02T10:15:00Z) the project uses pnpm."),
        ("switched to pnpm", "The project moved to pnpm in 2026."),
        ("lint, test, tag", "To release: 1. lint 2. test 3. tag"),
        ("lint, test", "(1) lint, (2) test. Step 3: rest."),
        (
            "anything",
            "L3 summary of 1 note: the team works carefully, e.g. with CI/CD and/or tests.",
        ),
        ("see src/api/limits.py:40", "Limits live in `limits.py`, under src/api/."),
        (r"see C:\app\main.py", "The entry point is C:/app/main.py."),
        ("call get_user_by_id", "Use getUserById."),
        ("join on user_id and order_id", "The key is user_id/order_id."),
        ("fixed in 9f3c2ab7d41e", "Commit 9f3c2ab fixed it."),
        ("postgres, TS, gh on a mac", "PostgreSQL, TypeScript and GitHub, on macOS."),
    ],
)
def test_an_honest_summary_passes(source, summary):
    assert not checks.invented(summary, [note(source)])


@pytest.mark.parametrize(
    ("source", "summary"),
    [
        ("limit is 100/min", "The limit is 250/min."),
        ("limit is 1000/min", "The limit is 100/min."),
        ("limit is 100/min", "limit is 10"),
        ("limit is 100/min", "The limit is 100k."),
        ("limit is low", "The limit is 1. It is low."),
        ("retries are on", "There are 3 retries."),
        ("timeout is short", "The timeout is 2026 ms."),
        ("限流很低", "限流为500次"),
        ("on Python 3.11", "On Python 3.12."),
        ("on Python 3.10", "On Python 3.1."),
        ("switched to pnpm", "Switched to pnpm on 2026-05-20."),
        ("launch is next Friday", "The launch is on 2019-07-04."),
        ("launch is next Friday", "The launch is on 2026-02-31."),
        ("see src/api/limits.py", "See src/api/quota.py."),
        ("see src/api/limits.py", "See src/web/limits.py."),
        ("see ratelimits.py", "See limits.py."),
        ("see the config", "See /etc/shop/config."),
        ("see the config", "See src/config."),
        ("see the docs", "See https://docs.example.com/start."),
        ("call getUserById", "Call getUserByName."),
        ("call getUserById", "Call getUser."),
        ("set the retries", "Set MAX_RETRIES."),
        ("payments fail", "PaymentGateway fails."),
        ("push it", "Push with --force."),
        ("deploy it", "Deploy with `kubectl apply`."),
        ("fixed in 9f3c2ab", "Fixed in 9f3c2ac."),
        ("see BUG-12", "See OPS-12."),
    ],
)
def test_an_invented_literal_is_caught(source, summary):
    assert checks.invented(summary, [note(source)])


def test_a_pull_request_that_an_exchange_made_is_not_invented():
    bare, text = note("add a gate"), "The gate came with PR #193."
    assert checks.invented(text, [bare])
    assert not checks.invented(text, [replace(bare, made=("https://example.com/a/b/pull/193",))])


@pytest.mark.parametrize(
    ("summary", "lost"),
    [
        ("Run scripts/rotate.sh every 30 days.", False),
        ("Run scripts/rotate.sh regularly.", True),
        ("Rotate every 30 days.", True),
    ],
)
def test_a_dropped_literal_is_noticed(summary, lost):
    assert checks.loses(note("1. run scripts/rotate.sh 2. repeat in 30 days"), [summary]) is lost


@settings(derandomize=True, database=None, deadline=None)
@given(st.text("019.,:/-_`kMaB 五百月年٣", min_size=1), st.text())
def test_any_text_is_grounded_in_itself(text, other):
    assert not checks.invented(f"{text}\n", [note(other), note(text)])
    assert not checks.loses(note(other), [other])
