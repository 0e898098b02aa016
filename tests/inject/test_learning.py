"""What becomes a fact of a conversation, by rule and with a model."""

import pytest

from nested_memory import tasks
from nested_memory.store import memories as memory_store
from scripts.harness.model_server import Answer, ModelServer, document
from scripts.harness.transcripts import tool_use
from scripts.harness.worker import drain


@pytest.fixture
def facts(ctx):
    return lambda: memory_store.select(
        ctx.db, "WHERE layer = 2 AND status = 'current' ORDER BY seq"
    )


@pytest.mark.parametrize(
    ("said", "fact"),
    [
        ("No, we always use pnpm in this repo", "we always use pnpm in this repo"),
        ("Fix it. From now on, squash before merging.", "From now on, squash before merging."),
        ("/nm:remember we deploy on Tuesdays", "remember we deploy on Tuesdays"),
        ("don't amend, it breaks the links", "don't amend, it breaks the links"),
        ("don't run the browser suite, too slow", None),
        ("We kept the v1 routes on purpose", "We kept the v1 routes on purpose"),
        ("记住：订单保存在SQLite里", "记住：订单保存在SQLite里"),
        ("no, we always use pnpm here", "we always use pnpm here"),
        ("Always use the helper here", None),
        ("We never receive the Stripe webhook", None),
        ("we always end up with duplicate rows after an import", None),
        ("We always send the invoice twice, please fix", None),
        ("Remember to push when you're done", None),
        ("Remember the crash we had in the importer.", None),
        ("never mind, wrong window", None),
        ("Use the other branch for this", None),
        ("The page shows a 500 instead of the invoice", None),
        ("The export always fails on Mondays", None),
        ("Do you remember why we dropped Redis?", None),
        ("Always good, fewer surprises for users.", None),
        ("That's the rule going forward, yes.", None),
        ("You can force-push this time, we never mind that on scratch branches", None),
        ("See this log:\n```\nAlways run migrations first\n```", None),
        ("Use pnpm, not npm", None),
    ],
)
def test_with_no_model_only_strong_evidence_makes_a_fact(talk, facts, said, fact):
    talk(said, "From now on I will always do so.")
    assert [(each.content, each.origin) for each in facts()] == [(fact, "conversation")] * bool(
        fact
    )


def test_an_instruction_waits_for_review_until_it_is_said_in_another_conversation(ctx, talk, facts):
    talk("Use pnpm, not npm", "Ok.", "Use pnpm, not npm", "Ok.")
    talk("Use npm, not pnpm", "Ok.")
    assert facts() == []
    assert "Use pnpm, not npm" in ctx.db.column("SELECT text FROM review WHERE kind = 'rule'")

    talk("use pnpm, not npm!", "Ok.")

    assert [each.content for each in facts()] == ["use pnpm, not npm!"]


def test_a_script_makes_no_fact_however_often_it_runs(talk, facts):
    for _ in range(3):
        talk("Write a commit message. Always answer in one line", "Fix it", entrypoint="sdk-cli")
    assert facts() == []


def test_a_rule_that_the_user_may_have_taken_back_is_told_with_their_later_words(talk, tell):
    talk("We always use pnpm for installs", "Ok.")
    talk("We always use pnpm for installs", "Ok.")
    assert tell("SessionStart").count("] We always use pnpm") == 1

    talk("Switch to bun instead of pnpm for installs", "Switched.")

    assert 'later said "Switch to bun instead of pnpm' in tell("SessionStart")


@pytest.mark.parametrize(
    ("said", "reply", "stands"),
    [
