import pytest

from nested_memory.hooks import events
from nested_memory.store import review
from tests.web.support import HOSTILE


@pytest.fixture
def fact(home, remember):
    fact = remember(HOSTILE, layer=2)
    remember(f"User: {HOSTILE}", conversation="today", reply_start=len(HOSTILE) + 6)
    start = {"hook_event_name": "SessionStart", "session_id": "today", "cwd": str(home.work)}
    events.answer(start)
    return fact


def test_empty_screens_say_what_will_appear(reader):
    assert "No conversation has started" in reader.get("/conversation").text
    assert "Nothing to review" in reader.get("/review").text


def test_a_conversation_shows_what_was_told_and_why_as_text(reader, fact):
    page = reader.follow(reader.get("/conversations"), HOSTILE)
    assert page.listed() == [HOSTILE]
    assert "Why: the user's own rule" in page.text
    assert "characters told in 1 conversation" in reader.get("/").text


@pytest.mark.parametrize(("action", "back"), [("wrong", "undo"), ("mute", "unmute")])
@pytest.mark.parametrize("conversation", ["today", ""])
def test_a_button_holds_at_once_and_offers_the_way_back(
    reader, fact, memory, action, back, conversation
):
    page = reader.post("/steer", fact, action=action, conversation=conversation)
    assert ("What Claude was told" in page.text) == bool(conversation)
    assert back in [each.attributes.get("value") for each in page.all("button")]
    assert memory.briefing() == ""
    reader.post("/steer", fact, action=back)
    assert fact.id[:8] in memory.briefing()
    assert reader.post("/steer", fact, action="other").status == 400


def test_an_edit_comes_back_to_the_conversation(reader, fact):
    page = reader.post("/edit", fact, content="Corrected", conversation="today")
    assert "Now: Corrected Undo the edit" in page.text


def test_a_review_item_is_edited_and_undone(ctx, reader, remember, memory):
    said = remember("User: Use pnpm", origin="conversation")
    review.propose(ctx.db, "rule", said.id, said.created_at, text=HOSTILE)
    [item] = memory.review()["items"]
    assert "1 item to review" in reader.get("/").text
    assert reader.follow(reader.get("/review"), "Edit").all("textarea")[0].text.strip() == HOSTILE
    answer = {"item": item["id"], "choice": "accept", "edit": item["id"]}

    refused = reader.post("/review", **answer, content="<private>x</private>")
    assert (refused.status, refused.all("textarea")[0].text) == (400, "\n<private>x</private>")

    assert "Nothing to review" in reader.post("/review", **answer, content="Use pnpm 9").text
    assert "Use pnpm 9" in memory.briefing()
    assert HOSTILE in reader.post("/review", undo=said.id).text
