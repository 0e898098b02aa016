import pytest

pytestmark = pytest.mark.hosts


def test_the_user_sees_the_notice_of_a_recall_and_the_model_does_not(home, claude, host_model):
    home.run("setup", "--yes")
    home.run("add", "Refunds go through the Stripe gateway", "--layer", "2")
    home.env["NESTED_MEMORY_BRIEFING_CHARS"] = "0"
    prompt = "How do refunds go through the Stripe gateway?"

    events = claude("-p", prompt, "--output-format", "stream-json", "--verbose")

    assert "See: nmem why" in events
    assert "See: nmem why" not in str(host_model.requests)
    assert [each["event"] for each in home.json("why")["events"]] == ["prompt"]
