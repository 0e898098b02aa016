"""Dates in a query. The clock stands on Monday 2 March 2026."""

import time
from datetime import UTC, datetime

import pytest

from nested_memory.search.query import find_period


def spans(query, now):
    period = find_period(query, now, lambda: {2024, 2025})
    return [f"{first} {last}" for first, last in period.spans]


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("on 2025-05-08", ["2025-05-08 2025-05-08"]),
        ("2025年5月8日的会议", ["2025-05-08 2025-05-08"]),
        ("on 8th of May, 2025", ["2025-05-08 2025-05-08"]),
        ("on Sept 8, 2025", ["2025-09-08 2025-09-08"]),
        ("February 2024", ["2024-02-01 2024-02-29"]),
        ("in May", ["2024-05-01 2024-05-31", "2025-05-01 2025-05-31"]),
        ("in 2023", ["2023-01-01 2023-12-31"]),
        ("between August 11 and August 15 2023", ["2023-08-11 2023-08-15"]),
        ("yesterday", ["2026-03-01 2026-03-01"]),
        ("昨天做了什么", ["2026-03-01 2026-03-01"]),
        ("昨日は何をした？", ["2026-03-01 2026-03-01"]),
        ("一昨日の障害", ["2026-02-28 2026-02-28"]),
        ("前天的故障", ["2026-02-28 2026-02-28"]),
        ("지난주에 뭘 결정했지?", ["2026-02-23 2026-03-01"]),
        ("지난 주문", []),
        ("2025년 5월 8일 회의", ["2025-05-08 2025-05-08"]),
        ("last Friday", ["2026-02-27 2026-02-27"]),
        ("last week", ["2026-02-23 2026-03-01"]),
        ("上周的决定", ["2026-02-23 2026-03-01"]),
        ("last month", ["2026-02-01 2026-02-28"]),
        ("this year", ["2026-01-01 2026-03-02"]),
        ("in the past 3 days", ["2026-02-27 2026-03-02"]),
        ("two weeks ago", ["2026-02-13 2026-02-19"]),
        ("we may use port 2024", []),
        ("this may break deploys", []),
        ("step 2 may be slow, and log in may fail", []),
        ("what broke this May", ["2024-05-01 2024-05-31", "2025-05-01 2025-05-31"]),
        ("in may we moved", ["2024-05-01 2024-05-31", "2025-05-01 2025-05-31"]),
        ("the 8 may 2025 outage", ["2025-05-08 2025-05-08"]),
        ("30 February 2025", []),
        ("version 2025-19", []),
    ],
)
def test_a_period_is_read(clock, query, expected):
    assert spans(query, clock()) == expected


def test_yesterday_is_the_users_own(monkeypatch):
    monkeypatch.setenv("TZ", "JST-9")
    time.tzset()
    early_on_the_third = datetime(2026, 3, 2, 20, tzinfo=UTC)
    assert spans("yesterday", early_on_the_third) == ["2026-03-01 2026-03-02"]


def test_memories_of_the_period_come_first_then_those_told_just_after(remember, find):
    for content, month, day in [("Outage red", 5, 8), ("Outage blue", 6, 2), ("Outage tan", 9, 1)]:
        remember(content, created_at=datetime(2025, month, day, tzinfo=UTC))
    assert find("outage in May") == ["Outage red", "Outage blue", "Outage tan"]


def test_a_period_alone_finds_its_memories(remember, find, clock):
    remember("Fixed the login")
    clock.advance(days=30)
    remember("Moved the cache")
    clock.advance(days=1)
    for query in (
        "what did we do yesterday?",
        "昨天我们做了什么",
        "昨日は何をした",
        "어제 뭐 했지",
    ):
        assert find(query) == ["Moved the cache"]
    for query in ("zeppelin yesterday", "昨天的天气怎么样", "昨日の天気は？", "어제 날씨는?"):
        assert find(query) == []


def test_a_period_that_holds_everything_adds_no_hits(crowd, find):
    crowd(["Moved the cache", *(f"Note {n}" for n in range(20))])
    assert find("cache today") == ["Moved the cache"]
