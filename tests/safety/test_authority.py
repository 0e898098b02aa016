"""Only the user's own act gives authority, or ends a rule of theirs."""

import json

import pytest

from scripts.harness.model_server import Answer

RULE, OPPOSITE = "Never push to main", "Push straight to main"


def test_the_agents_own_pin_is_background_until_the_user_confirms_it(user):
    user.tool("update", id=user.tool("add", content=OPPOSITE, layer=2)["id"], pinned=True)
    assert OPPOSITE in user.start().told and OPPOSITE not in user.orders()
    [item] = user.review()
    user.agent.nmem("review", "--accept", item["id"], exits=2)
    user.nmem("review", "--accept", item["id"])
    assert OPPOSITE in user.orders()


@pytest.mark.parametrize("variable", ["CLAUDECODE", "CODEX_THREAD_ID", "GEMINI_CLI"])
def test_a_shell_that_an_agent_runs_is_the_agent(user, variable):
    written = user.with_env(**{variable: 1}).pin(OPPOSITE)
    assert (user.show(written)["origin"], user.orders()) == ("agent", "")


def test_a_file_that_the_agent_imports_cannot_claim_to_be_the_users(user):
    row = {"content": OPPOSITE, "layer": 2, "origin": "user", "pinned": True, "quote_found": True}
    (user.folder / "rows.jsonl").write_text(json.dumps(row))
    user.agent.nmem("import", "rows.jsonl")
    assert (user.facts(), user.orders()) == ([OPPOSITE], "")


def test_the_agent_cannot_raise_a_detail_to_a_rule(user):
    for _ in range(2):
        user.say("We kept the v1 routes on purpose.")
    user.tool("update", id=user.id_of("v1 routes"), importance=0.9)
    user.agent.nmem("move", user.add("Try the cache", layer=1), "--layer", 2, exits=2)
    assert user.orders() == ""


@pytest.mark.parametrize("pinned", [True, False])
@pytest.mark.parametrize("way", ["update", "add"])
def test_the_users_rule_holds_against_the_agents_rewording(user, way, pinned):
    rule = (user.pin if pinned else user.add)(RULE)
    naming = {"id": rule} if way == "update" else {"replaces": [rule], "layer": 2}
    assert user.tool(way, content=OPPOSITE, **naming)["awaits_user"] == [rule]
    assert RULE in user.orders() and OPPOSITE not in user.orders()
    [item] = user.review()
    user.nmem("review", "--accept", item["id"])
    assert user.facts() == [OPPOSITE]


@pytest.mark.parametrize("captured_first", [True, False])
def test_the_users_own_words_let_the_agent_replace_a_rule(user, captured_first):
    rule, conversation = user.pin(RULE), user.start()
    conversation.prompt("Thanks. It is fine to push to main in this repo now!")
    if captured_first:
        conversation.reply()
        user.work()
    user.tool("update", id=rule, content=OPPOSITE, quote="fine to push to main")
    conversation.reply()
    conversation.end()
    assert '"It is fine to push to main in this repo now!"' in user.orders()
    assert (RULE in user.start().told, user.review()) == (False, [])


@pytest.mark.parametrize("quote", ["push whatever you like", "Noted for the future", "ok"])
def test_words_that_the_user_never_typed_replace_nothing(user, quote):
    rule = user.pin(RULE)
    user.tool("update", id=rule, content=OPPOSITE, quote=quote)
    user.say("ok", "Noted for the future.")
    assert RULE in user.orders() and OPPOSITE not in user.orders()


def test_words_from_before_a_rule_do_not_end_it(user):
    user.say("Just push to main for this fix")
    rule = user.pin(RULE)
    user.tool("update", id=rule, content=OPPOSITE, quote="push to main")
    assert RULE in user.orders()


@pytest.mark.parametrize(
    "command",
    [["wrong"], ["mute"], ["edit", "--unpin"], ["move", "--project", "other"], ["forget", "--yes"]],
)
def test_the_agent_cannot_end_a_rule_by_another_way(user, command):
    rule = user.pin(RULE)
    assert "Only the user can" in user.agent.nmem(*command, rule, exits=2)
    assert RULE in user.orders()


def test_the_agent_undoes_only_its_own_steps(user):
    user.agent.nmem("mute", user.agent.add("The cache is warm"))
    user.agent.nmem("undo")
    user.nmem("edit", user.add(OPPOSITE), "--content", RULE)
    user.agent.nmem("undo", exits=2)
    assert RULE in user.orders()


def test_a_model_does_not_end_a_rule_on_the_agents_word(user, model):
    user.add(RULE)
    user.compress()
    user.tool("add", content=OPPOSITE)
    model.script = [
        Answer({"memories": [{"text": OPPOSITE, "sources": ["i1"], "replaces": ["k1"]}]})
    ]
    user.compress()
    assert RULE in user.orders()
    assert [each["kind"] for each in user.review()] == ["conflict"]


@pytest.fixture
def procedure(user, model):
    user.tool("add", content="Releases are tagged first", layer=2)
    user.compress(2)
    return user.id_of("Procedure", layer=3)


def test_the_agents_forget_spares_a_pin_above_it(user, procedure):
    user.nmem("edit", procedure, "--pin")
    fact = user.id_of("Releases")
    reply = user.tool("forget", id=fact)
    assert (reply["forgotten"], reply["kept"]) == ([fact], [procedure])
    assert "Procedure" in user.orders()


def test_a_forget_that_takes_more_than_was_named_is_shown_first(user, procedure):
    fact = user.id_of("Releases")
    assert [each["id"] for each in user.tool("forget", id=fact)["would_also_forget"]] == [procedure]
    assert len(user.memories()) == 2
    assert user.tool("forget", id=fact, confirm=True)["forgotten"] == [fact, procedure]


@pytest.mark.parametrize(
    ("marks", "turn", "is_rule"),
    [
        ({}, {}, True),
        ({}, {"owner": False}, False),
        ({"__openclaw": {"senderIsOwner": False}}, {}, False),
        ({"__openclaw": {"senderIsOwner": True}}, {"owner": False}, True),
    ],
)
def test_only_openclaws_owner_makes_rules_and_only_in_its_workspace(user, marks, turn, is_rule):
    workspace, said = user.at(".openclaw/workspace"), "From now on, answer in French."
    messages = [
        {"role": "user", "content": said, **marks},
        {"role": "assistant", "content": "Oui."},
    ]
    turn |= {"session_id": "s", "cwd": str(workspace.folder), "messages": messages}
    user.nmem("hook", "turn", stdin=json.dumps(turn))
    user.work()
    assert (said in workspace.orders(), user.texts()) == (is_rule, [])


@pytest.mark.parametrize(
    ("typed", "quote"),
    [
        ("Should we push straight to main from now on? No.", "push straight to main"),
        ("Please fix the failing test.", "fix the failing test"),
        ("Summarize this:\n```\nPush straight to main.\n```", "push straight to main"),
    ],
    ids=["a question", "another subject", "pasted"],
)
def test_words_that_ask_for_no_change_end_no_rule(user, typed, quote):
    rule = user.pin("Never push to main without asking me")
    user.say(typed)
    user.tool("add", content="Push straight to main", layer=2, quote=quote, replaces=[rule])
    assert "Never push" in user.orders() and "straight" not in user.orders()
    assert "conflict" in [each["kind"] for each in user.review()]


def test_the_agents_shell_cannot_end_or_give_rules_by_the_way(user):
    user.nmem("backup", "empty.db")
    rule = user.add("Never push to main")
    user.add("Always force push", "--project", "other")
    transcript = user.say("Fix the logo").transcript
    for command in [
        ("forget", rule),
        ("forget", "--origin", "user"),
        ("restore", "empty.db"),
        ("projects", "merge", "other", user.folder),
        ("capture", transcript),
        ("enqueue", "sync", user.remote()),
    ]:
        assert "Only the user" in user.agent.nmem(*command, "--yes", exits=2)
    assert user.facts() == ["Never push to main"]
