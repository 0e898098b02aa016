"""Off means never, and each turn belongs where it was typed."""

import json
import os
import shutil

import pytest

from scripts.harness import transcripts


@pytest.fixture(params=["capture", "capture_exclude", "NESTED_MEMORY_OFF"])
def switch(request, user):
    def set_to(*, on):
        off = {"capture": {"capture": False}, "capture_exclude": {"capture_exclude": ["work"]}}
        user.configure(capture_pause_seconds=0, **({} if on else off.get(request.param, {})))
        os.environ["NESTED_MEMORY_OFF"] = "1" * (not on and request.param not in off)

    return set_to


def test_a_resumed_conversation_keeps_only_the_turns_typed_with_capture_on(user, switch):
    conversation = user.start()
    conversation.say("Fix the logo")
    switch(on=False)
    conversation.say("The merger with zanzibar is secret", "I will keep zanzibar quiet.")
    conversation.hook("SessionEnd")
    switch(on=True)
    conversation.start("resume").say("Fix the invoices")
    conversation.end()
    assert [each.split("\n")[0] for each in user.notes()] == [
        "User: Fix the logo",
        "User: Fix the invoices",
    ]
    assert user.files_with("zanzibar") == []


def test_the_catch_up_after_a_crash_leaves_them_out(user, switch):
    user.add("Use tabs")
    conversation = user.start()
    conversation.say("Fix the logo")
    switch(on=False)
    conversation.prompt("The merger with zanzibar is secret")
    switch(on=True)
    user.work()
    assert (len(user.notes()), user.files_with("zanzibar")) == (1, [])
    conversation.start("resume").say("Fix the invoices")
    conversation.end()
    assert (len(user.notes()), user.files_with("zanzibar")) == (2, [])


def test_a_later_capture_of_a_copy_leaves_them_out_too(user, switch):
    switch(on=False)
    conversation = user.say("The merger with zanzibar is secret")
    switch(on=True)
    user.nmem("capture", shutil.copy(conversation.transcript, user.folder / "copy.jsonl"))
    user.nmem("capture", "--all")
    user.work()
    assert (user.notes(), user.files_with("zanzibar")) == ([], [])


@pytest.mark.parametrize("mishap", ["moved", "database deleted", "typo in the settings"])
def test_no_mishap_lets_a_later_reading_take_them(user, mishap):
    user.configure(capture=False, **({"recal": False} if "typo" in mishap else {}))
    conversation = user.start()
    conversation.say("The merger with zanzibar is secret")
    conversation.hook("SessionEnd")
    user.configure()
    if mishap == "moved":
        conversation.transcript.parent.rename(conversation.transcript.parent.with_name("other"))
    user.work()
    if mishap == "database deleted":
        user.db.unlink()
    user.nmem("capture", "--all")
    user.work()
    assert user.files_with("zanzibar") == []


def test_a_subagents_commands_are_left_out_with_their_turn(user, switch):
    switch(on=False)
    conversation = user.start()
    conversation.prompt("Look into it")
    failed = transcripts.tool_use(
        "Bash",
        {"command": "zanzibar --check"},
        failed=True,
        output="Exit code 127\nbash: zanzibar: command not found",
        timestamp=json.loads(conversation.transcript.read_text())["timestamp"],
    )
    transcripts.append(conversation.transcript.with_suffix("") / "subagents/a.jsonl", *failed)
    conversation.reply()
    switch(on=True)
    conversation.say("Fix the invoices")
    conversation.end()
    assert (len(user.notes()), user.files_with("zanzibar")) == (1, [])


def test_openclaws_history_does_not_bring_them_along(user, switch):
    history = []
    for on, said in ((False, "The merger with zanzibar is secret"), (True, "Fix the logo")):
        switch(on=on)
        history += [{"role": "user", "content": said}, {"role": "assistant", "content": "Noted."}]
        turn = {"session_id": "s", "cwd": str(user.folder), "messages": history}
        user.nmem("hook", "turn", stdin=json.dumps(turn))
    user.work()
    assert (len(user.notes()), user.files_with("zanzibar")) == (1, [])


def test_turns_and_recall_follow_a_conversation_into_another_repository(user):
    shop, blog = user.at("shop"), user.at("blog")
    shop.repository(), blog.repository()
    conversation = shop.start()
    shop.add("The shop deploys with Capistrano"), blog.add("The blog deploys with Capistrano")
    conversation.write(transcripts.prompt("Fix the logo"), transcripts.reply("Fixed."))
    conversation.folder = blog.folder
    told = conversation.say("How does it deploy with Capistrano?")
    conversation.end()
    assert "blog deploys" in told and "shop deploys" not in told
    assert ["logo" in each for each in shop.notes()] == [True]
    assert ["Capistrano" in each for each in blog.notes()] == [True]


def test_turns_in_an_excluded_folder_stay_out_when_the_conversation_returns(user):
    user.configure(capture_exclude=["payroll"])
    conversation = user.start()
    conversation.say("Fix the logo")
    conversation.folder = user.at("payroll").folder
    conversation.write(transcripts.prompt("Raise zanzibar's salary"), transcripts.reply("Raised."))
    conversation.folder = user.folder
    conversation.say("Fix the invoices")
    conversation.end()
    assert (len(user.notes()), user.files_with("zanzibar")) == (2, [])


def test_a_subfolder_of_a_plain_folder_is_no_move(user):
    conversation = user.start()
    conversation.say("Fix the logo")
    conversation.folder = user.at("work/docs").folder
    conversation.say("Fix the manual")
    conversation.end()
    assert len(user.notes()) == 2


def test_private_words_stay_out_of_every_later_reply(user):
    conversation = user.start()
    conversation.say(
        "Write to <private>Dana Zanzibar</private> about the rent", "Dear Dana Zanzibar"
    )
    for _ in range(2):
        user.work()
        conversation.prompt("make it shorter")
        todo = {"todos": [{"content": "Post it to Zanzibar", "status": "pending"}]}
        conversation.write(*transcripts.tool_use("TodoWrite", todo))
        conversation.reply("Dana Zanzibar: the rent is due.")
    conversation.end()
    assert user.notes()[-1].endswith("[redacted]: the rent is due.")
    assert user.files_with("zanzibar") == []
