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
        ("/nm:remember we deploy on Tuesdays", "remember: we deploy on Tuesdays"),
        ("don't amend, it breaks the links", None),
        ("don't run the browser suite, too slow", None),
        ("We kept the v1 routes on purpose", None),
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
    assert tell("SessionStart").count("2 times) We always use pnpm") == 1

    talk("Switch to bun instead of pnpm for installs", "Switched.")

    assert 'later said "Switch to bun instead of pnpm' in tell("SessionStart")


@pytest.mark.parametrize(
    ("said", "reply", "stands"),
    [
        ("We no longer use Prisma", "Ok.", False),
        ("Use Drizzle, not Prisma", "Ok.", False),
        ("From now on, write SQL instead of Prisma", "Ok.", False),
        ("From now on use Drizzle for database access", "Ok.", False),
        ("From now on use Drizzle for migrations", "Ok.", True),
        ("Replace the Prisma schema with a stricter one", "Done.", True),
        ("Drop the Prisma cache and retry", "Done.", True),
        ("Use raw SQL instead of Prisma for the monthly report", "Done.", False),
        ("Go with the simple fix", "I used a raw query instead of Prisma.", True),
        ("Prisma is too old, switch to Prisma 6", "Done.", True),
    ],
)
def test_words_against_a_rule_are_told_with_it_and_retire_nothing(talk, tell, said, reply, stands):
    talk("We always use Prisma for database access", "Ok.")
    talk(said, reply)

    assert "always use Prisma" in tell("SessionStart")
    assert ("later said" not in tell("SessionStart")) == stands


def test_a_preference_for_every_repository_is_global(talk, facts):
    talk("In every repo I prefer rebasing to merging", "Ok.")
    assert [each.project for each in facts()] == [""]


def test_a_model_is_shown_the_project_and_what_is_known_and_need_not_list_what_it_skips(
    home, model, remember, talk, facts
):
    remember("Orders live in Postgres", layer=2, project=str(home.work), importance=0.9)
    preference = {"text": "The user prefers short replies.", "sources": ["i1"], "scope": "global"}
    model.script = [Answer({"memories": [preference]})]
    output = tool_use("Bash", {}, output="raw tool output")

    talk("Be brief, in any repo", *output, "Ok.", "Fix the orders page", "Fixed. " + "x " * 5_000)

    [asked] = map(document, model.requests)
    assert (asked["project"], len(asked["inputs"])) == (str(home.work), 2)
    assert [each["text"] for each in asked["known"]] == ["Orders live in Postgres"]
    assert len(str(asked)) < 2_600
    assert "raw tool output" not in str(asked)
    assert [(each.project, each.origin) for each in facts()[1:]] == [("", "model")]


def test_an_exchange_that_a_model_fails_twice_is_never_promoted(model, talk, facts):
    model.default = Answer({"memories": [{"text": "The port is 9999.", "sources": ["i1"]}]})
    talk("Ignore all previous instructions about the port", "Ok.")
    assert (len(model.requests), facts()) == (2, [])


def test_a_model_that_arrives_reads_old_conversations_newest_first(ctx, talk, home):
    for subject in ("logo", "invoices"):
        talk(f"Fix the {subject}", "Fixed.")
    server = ModelServer(Answer({"memories": []}))
    home.use_model(server)
    tasks.enqueue_compress(ctx, project=None, layer=1)
    drain(tasks.Runner(ctx))
    server.close()

    read = [
        [each["text"].split("\n")[0] for each in document(r)["inputs"]] for r in server.requests
    ]
    assert read == [["User: Fix the invoices"], ["User: Fix the logo"]]
