import sqlite3
from contextlib import closing
from datetime import UTC, datetime

import pytest

from nested_memory import database
from nested_memory.errors import last_hook_error
from nested_memory.hooks import events
from nested_memory.inject import recall
from nested_memory.memories import writing
from nested_memory.model import Memory
from nested_memory.store import hookstate, review, told

FACT = "Stripe webhooks must be verified with the signing secret"
PROMPT = "How are Stripe webhooks verified?"


@pytest.fixture
def fact(remember):
    return remember(FACT, layer=2)


@pytest.fixture
def ask(told):
    return lambda **fields: told("UserPromptSubmit", **{"prompt": PROMPT, **fields})


def test_a_prompt_brings_up_a_memory_once_in_each_conversation(fact, ask):
    assert f"- [{fact.id[:8]} 2026-03-02] {FACT}" in ask()
    assert ask() == ""
    assert FACT in ask(session_id="tomorrow")


@pytest.mark.parametrize("prompt", ["Write a haiku about autumn", "", 'foo" AND (', None])
def test_an_unrelated_prompt_brings_up_nothing(fact, ask, prompt):
    assert ask(prompt=prompt) == ""
    assert last_hook_error() is None


def test_only_a_few_memories_come_at_once(remember, ask):
    for number in range(8):
        remember(f"{FACT} of account {number}", layer=2)
    assert 1 <= ask().count(FACT) <= recall.MAX_FACTS


def test_what_the_briefing_showed_is_not_recalled(fact, told, ask):
    assert FACT in told("SessionStart", source="startup")
    assert ask() == ""


def test_what_was_shown_does_not_return_as_a_duplicate_or_as_its_source_note(
    ctx, clock, remember, told, ask
):
    note = remember("Stripe webhooks are verified, Dana says", digested_at=clock())
    remember(FACT, digested_at=clock())
    summary = Memory(content="Payment callbacks are signed", created_at=clock(), layer=2)
    writing.write(ctx.db, summary, sources=[note.id])
    remember(FACT, layer=2)

    told("SessionStart", source="startup")

    assert ask() == ""
    assert "Dana says" in ask(session_id="unbriefed")


@pytest.mark.parametrize(("source", "again"), [("compact", True), ("resume", False)])
def test_a_memory_is_recalled_again_only_once_the_model_has_lost_it(
    remember, clock, told, ask, source, again
):
    remember(FACT, digested_at=clock(), digested_by="model")
    assert FACT in ask()

    assert FACT not in told("SessionStart", source=source)

    assert (FACT in ask()) is again


def test_a_conversations_own_words_are_not_echoed_until_a_compaction_drops_them(
    remember, told, ask
):
    told("SessionStart", source="startup")
    now = datetime.now(UTC)
    remember(FACT, conversation="today", created_at=now, digested_at=now)
    assert ask() == ""

    told("SessionStart", source="compact")

    assert FACT in ask()


def test_recall_can_be_turned_off(fact, ask, monkeypatch):
    monkeypatch.setenv("NESTED_MEMORY_RECALL", "0")
    assert ask() == ""


@pytest.mark.parametrize("roots", [("", "/plugin"), ("/plugin", "")])
def test_of_the_plugin_and_the_settings_only_the_first_answers_each_time(
    remember, told, ask, monkeypatch, roots
):
    for number in range(8):
        remember(f"{FACT} of account {number}", layer=2)

    def answered(fire):
        return [bool(monkeypatch.setenv("CLAUDE_PLUGIN_ROOT", root) or fire()) for root in roots]

    assert answered(ask) == [True, False]
    for _ in range(2):
        assert answered(lambda: told("SessionStart", source="clear")) == [True, False]


def test_a_claim_that_no_duplicate_came_for_lapses(ctx, clock):
    with hookstate.opened(ctx.settings.db) as state:
        assert hookstate.claim(state, "start", "settings", clock())
        clock.advance(minutes=1)
        assert hookstate.claim(state, "start", "plugin", clock())


def test_the_user_is_shown_that_distillation_fails(ctx, event):
    review.warn(ctx.db, "job.rejected", "The API key was refused.")
    output = events.answer(event("SessionStart"))
    assert output["systemMessage"] == "nested-memory: The API key was refused."


def test_a_locked_database_still_briefs_and_recalls_once(fact, told, ask, locked):
    with locked():
        assert FACT in told("SessionStart", session_id="other")
        assert [bool(ask()), bool(ask())] == [True, False]


def test_a_repository_that_gained_a_remote_is_briefed_while_the_database_is_locked(
    home, remember, told, locked
):
    remember(FACT, layer=2, project=str(home.work))
    (home.work / ".git").mkdir()
    (home.work / ".git" / "config").write_text('[remote "origin"]\nurl = git@example.com:a/b.git')

    with locked():
        assert FACT in told("SessionStart")


def test_the_project_is_the_launch_folder_wherever_the_shell_has_gone(
    home, remember, told, monkeypatch
):
    remember(FACT, layer=2, project=str(home.work))
    monkeypatch.setenv("CLAUDE_PROJECT_DIR", str(home.work))

    assert FACT in told("SessionStart", cwd=str(home.work / "src"))
    assert told("SessionStart", cwd=str(home.path / "elsewhere")) == ""


def test_another_programs_database_is_refused_untouched(home, event):
    with closing(sqlite3.connect(home.db)) as other:
        other.execute("CREATE TABLE bookmarks (url)")
    before = home.db.read_bytes()

    assert "another program's" in events.answer(event("SessionStart"))["systemMessage"]
    assert home.db.read_bytes() == before


@pytest.mark.parametrize("sound_bytes", [0, 4_096])
def test_a_damaged_state_file_is_started_afresh(home, fact, ask, sound_bytes):
    ask()
    path = hookstate.path_for(home.db)
    path.write_bytes(path.read_bytes()[:sound_bytes].ljust(path.stat().st_size, b"x"))

    assert FACT in ask()


def test_the_log_is_bounded(ctx, fact, ask, monkeypatch):
    monkeypatch.setattr(told, "MAX_TELLINGS", 2)
    for session_id in "abc":
        ask(session_id=session_id)

    with hookstate.opened(ctx.settings.db) as state:
        assert state.column("SELECT conversation FROM tellings") == ["b", "c"]
        assert state.column("SELECT memory_id FROM told") == [fact.id, fact.id]


def test_a_resumed_conversation_is_told_only_what_is_new(fact, remember, told):
    assert FACT in told("SessionStart", source="startup")
    assert told("SessionStart", source="resume") == ""
    remember("Orders live in Postgres", layer=2)

    news = told("SessionStart", source="resume")

    assert ("Postgres" in news, FACT in news) == (True, False)
    assert told("SessionStart", source="resume") == ""


def test_a_memory_that_was_told_cut_short_is_recalled_whole(remember, told, ask):
    remember(f"{FACT}, {'as the audit asks, ' * 40}every single time", layer=2)

    assert "every single time" not in told("SessionStart")
    assert "every single time" in ask()
    assert ask() == ""


def test_a_subagent_gets_the_pins_and_rules_although_its_parent_was_told(remember, told):
    remember("Never deploy on Friday", pinned=True)
    remember("Use pnpm, never npm", layer=2)
    remember("The logo is green", layer=2, origin="model")
    for number in range(60):
        remember(f"Service {number} belongs to another team", layer=2, importance=0.1)
    told("SessionStart")

    rules = told("SubagentStart", agent_id="a1")

    assert ["Friday" in rules, "pnpm" in rules, "logo" in rules] == [True, True, False]
    assert len(rules) < 2_000


def test_an_offline_user_is_told_once_what_a_model_would_add(remember, event):
    remember("A note")
    notices = [events.answer(event("SessionStart")).get("systemMessage") for _ in range(2)]

    assert "--provider claude-cli" in notices[0]
    assert notices[1] is None


def test_a_locked_state_file_holds_up_no_prompt(home, fact, ask):
    ask(session_id="other")
    with closing(sqlite3.connect(hookstate.path_for(home.db), isolation_level=None)) as other:
        other.execute("BEGIN EXCLUSIVE")
        assert FACT in ask()


def test_kept_connections_follow_new_memories_and_a_replaced_file(home, remember, fact, ask):
    with database.kept_open():
        assert FACT in ask()
        remember("Stripe webhooks are verified within five minutes", layer=2)
        assert "five minutes" in ask()
        hookstate.path_for(home.db).unlink()
        assert FACT in ask()
