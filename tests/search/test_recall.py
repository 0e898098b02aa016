"""The threshold of automatic recall."""

from dataclasses import replace
from functools import partial

import pytest

from nested_memory.memories import writing
from nested_memory.memories.visibility import visible
from nested_memory.search.recall import relevant
from nested_memory.store import lineage

LIMIT = "The public API has a rate limit of 500 requests per minute, kept in Redis."


@pytest.fixture
def recall(ctx):
    def contents(prompt, limit=3, project=""):
        found = relevant(replace(ctx, project=project), prompt, partial(visible, ctx))
        return [memory.content for memory in found][:limit]

    return contents


@pytest.mark.parametrize("others", [0, 600])
def test_only_a_related_prompt_recalls_in_any_size_of_database(remember, crowd, recall, others):
    remember(LIMIT)
    crowd(f"Changed file number {n} and ran the tests" for n in range(others))
    for prompt in ("what is our rate limit?", "Clients hit the rate limit, please look", "redis"):
        assert recall(prompt) == [LIMIT]
    for prompt in (
        "",
        "yes please",
        "What is the capital of France?",
        "Write a poem about a public garden in spring",
        "Give me 500 words on volcanoes",
        "run the tests",
    ):
        assert recall(prompt) == []


def test_an_empty_database_recalls_nothing(recall):
    assert recall("what is our rate limit?") == []


def test_chinese_needs_more_than_a_shared_sign(remember, recall):
    remember("选择使用SQLite保存订单")
    assert recall("订单保存在哪里？") == ["选择使用SQLite保存订单"]
    assert recall("给我一个简单的菜谱") == []


def test_a_chinese_question_word_does_not_raise_the_floor(remember, recall):
    remember("接口限流为每分钟500次")
    assert recall("限流是多少") == ["接口限流为每分钟500次"]


def test_a_request_after_a_huge_paste_is_read(remember, recall):
    remember(LIMIT)
    pasted = "Traceback: something went wrong in module\n" * 50_000
    assert recall(f"{pasted}Is this the API rate limit?") == [LIMIT]


def test_history_stale_memories_and_other_projects_are_not_recalled(remember, recall):
    old = remember("The rate limit is 100", project="a")
    remember("The rate limit is 500", project="a", replaces=[old.id])
    remember("Mind the rate limit", project="a", layer=3, stale=True)
    remember("The rate limit is 9", project="b")
    assert recall("rate limit", project="a") == ["The rate limit is 500"]


def test_a_fact_is_recalled_without_its_only_note(remember, distill, recall):
    note = remember("We set the rate limit to 500")
    fact = distill("The rate limit is 500", note)
    assert recall("rate limit") == [fact.content]


def test_the_limit_keeps_the_most_important(remember, recall):
    remember("The rate limit is strict", importance=0.9)
    remember("The rate limit is new")
    assert recall("rate limit", limit=1) == ["The rate limit is strict"]


def test_a_fact_is_recalled_however_often_it_has_changed(ctx, remember, recall):
    with ctx.db.transaction():
        fact = remember("The upload limit is 1 file", layer=2)
        for n in range(100):
            fact = writing.update(ctx, fact.id, f"The upload limit is {n} files").memory
    assert recall("what is the upload limit?") == [fact.content]
    fact = writing.update(ctx, fact.id, "The upload limit is gone").memory
    assert recall("what is the upload limit for files?") == [fact.content]


def test_a_fact_is_recalled_however_often_it_was_confirmed(ctx, remember, recall):
    with ctx.db.transaction():
        fact = remember("The upload limit is 5 files", layer=2)
        lineage.link(ctx.db, fact.id, [remember(fact.content).id for _ in range(100)])
    assert recall("what is the upload limit?") == [fact.content]
