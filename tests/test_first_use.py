"""The first ten minutes, and seeing whether it works: setup, stats and the web UI."""

import re
from datetime import timedelta
from types import SimpleNamespace

import pytest
from starlette.testclient import TestClient

from nested_memory import NestedMemory
from nested_memory.web import app
from scripts.harness import transcripts
from tests.driver import Conversation
from tests.install.support import write
from tests.web.support import TOKEN, Reader

CHORE = "update the changelog and bump the version"
RULE = "Run the linter before every commit"


@pytest.fixture
def reader(user):
    with NestedMemory() as memory:
        yield Reader(TestClient(app.build(memory, TOKEN), base_url="http://127.0.0.1:8000"))


def past_conversations(user, count):
    """Leave transcripts from before nested-memory was installed. The last is unfinished."""
    for number in range(count):
        talk = Conversation(user)
        talk.ago = timedelta(days=count - number)
        talk.write(
            transcripts.prompt(f"Look at widget{number}"),
            transcripts.reply("It has moved to the new grid."),
        )
        talk.write(transcripts.prompt(CHORE), transcripts.reply("Done."))
    talk.write(transcripts.prompt("Now add partial refunds"))
    talk.todos(["Refund items"], ["Refund shipping"])
    talk.write(transcripts.reply("Items work."))


def test_setup_reads_the_past_and_shows_what_it_found(home, user):
    past_conversations(user, 5)

    shown = home.run("setup", "--yes", env={"NESTED_MEMORY_AUTOSTART": "1"}).stdout

    assert "Found 5 past conversations" in shown and "commit messages" in shown
    assert f"{CHORE} (5 conversations)" in shown
    assert "Refund shipping" in shown.partition("Unfinished work")[2]


def test_setup_spends_no_token_on_the_past_unasked(user, model):
    past_conversations(user, 2)

    assert "nmem capture --all" in user.nmem("setup", "--yes")
    user.work()
    assert user.notes() == model.requests == []


def test_setup_says_that_a_new_model_gets_what_was_stored_without_one(user):
    choose = ("setup", "--provider", "claude-cli", "--dry-run")
    assert "also be sent" not in user.nmem(*choose) and not user.home.db.exists()
    past_conversations(user, 3)
    user.nmem("capture", "--all")
    user.nmem("add", "The cache is warmed at six")
    user.nmem("enqueue", "compress")
    user.work()

    assert "also be sent the 3 conversations and 1 note " in user.nmem(*choose)


@pytest.mark.parametrize("fault", ["daily_token = 1000", "provider = [unclosed"])
def test_a_bad_setting_does_not_stop_uninstall(user, fault):
    user.nmem("setup", "--yes")
    user.home.config.write_text(fault)

    user.nmem("uninstall", "--yes")

    assert not (user.home.path / ".claude/settings.json").exists()
    assert user.home.config.read_text() == fault


def test_doctor_says_that_capture_is_off(user):
    assert "nothing is learned" not in user.nmem("doctor")
    user.configure(capture=False)
    assert "nothing is learned" in user.nmem("doctor")


def test_stats_count_what_was_said_before_and_since(user, reader):
    past_conversations(user, 4)
    user.nmem("capture", "--all")
    user.work()
    user.say(CHORE)

    counts = "Said in 4 conversations before it was learned, and in 1 since."
    assert f"···········▆  {counts}" in user.nmem("stats")
    assert counts in reader.get("/").text and counts in reader.get("/rules").text


def test_a_chore_becomes_a_skill_on_the_rules_page(user, reader):
    user.repository()
    past_conversations(user, 5)
    user.nmem("capture", "--all")
    user.work()
    form = next(e for e in reader.get("/rules").all("form") if "Write a skill" in e.text)
    item = re.search(r"item=(\w+)", form.attributes["action"])[1]

    assert "Written" in reader.post("/review", item=item, choice="accept", **{"from": "rules"}).text
    assert CHORE in next(user.folder.glob(".claude/skills/*/SKILL.md")).read_text()


def test_a_reminder_is_set_on_the_rules_page(user, reader):
    rule = SimpleNamespace(id=user.add(RULE))

    page = reader.post("/rules", rule, before="git commit\r\n", unless_ran="")

    assert "Due before git commit" in page.text
    assert RULE in user.start().attempt("git commit")


def test_a_conversation_is_read_in_order_with_the_very_text_told(user, reader):
    user.add(RULE)
    talk = Conversation(user)
    briefing = talk.start().told
    talk.say("Add partial refunds", "Refunds work for items.")
    talk.end()

    page = reader.follow(reader.get("/journal"), "Add partial refunds")

    assert [each.text for each in page.all("pre")] == [briefing]
    assert [e.text for e in page.all("p", "turn")] == [
        "Add partial refunds",
        "Refunds work for items.",
    ]


def test_a_page_that_is_out_of_date_changes_nothing(user, reader):
    old = user.add("The limit is 100")
    user.nmem("edit", old, "--content", "The limit is 500")

    assert reader.post("/steer", SimpleNamespace(id=old), action="mute").status == 409
    assert "500" in user.start().told


def test_a_memory_stored_between_two_pages_repeats_no_result(user, reader):
    for number in range(30):
        user.add(f"The queue q{number} is drained at night")
    first = reader.get("/memories", q="queue")
    user.add("queue")

    assert len({*first.listed(), *reader.follow(first, "Next").listed()}) == 30
    assert len(reader.follow(first, "Next").listed()) == 5


def test_a_shared_file_is_named_before_its_memory_is_forgotten(user):
    user.repository()
    shared = user.add("Refunds need a key")
    user.nmem("share", shared, "--yes")

    assert "refunds-need-a-key.md" in user.nmem("forget", shared, "--dry-run")
    user.nmem("wrong", shared)
    assert "would remove .claude/rules/refunds-need-a-key.md" in user.review()[0]["question"]


def test_an_outdated_memory_of_another_project_is_marked(user):
    repository = user.repository()
    repository.commit("Add it", {"limits.py": "LIMIT = 7"})
    fact = user.add("limits.py is generated")
    user.work()
    repository.git("rm", "limits.py")
    repository.commit("Drop it")
    user.say("Hello")

    assert "limits.py" in user.at("other").json("show", fact)["outdated"]


def test_a_hindi_word_is_found_without_its_nukta(user):
    user.add("रिलीज़ मंगलवार को होती है")

    assert user.json("search", "रिलीज")["results"]


def test_each_piece_of_a_decision_record_names_its_subject(user):
    record = "# Queue for emails\n\n## Considered Options\n\n* Kafka\n* RabbitMQ\n"
    user.nmem("import", write(user.folder / "0007-queue.md", record.encode()))

    assert user.facts() and all("Queue for emails" in each for each in user.facts())
