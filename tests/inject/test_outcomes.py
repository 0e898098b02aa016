import pytest

from nested_memory.inject import outcomes
from nested_memory.store import memories as memory_store
from scripts.harness.transcripts import tool_use

FAILURE = "Reverted. Worker threads made the export slower, since each row is copied between them."


@pytest.fixture
def ask(tell):
    return lambda prompt, **fields: tell("UserPromptSubmit", prompt=prompt, **fields)


@pytest.fixture(autouse=True)
def other_subjects(talk):
    talk("Make the logo green", "The logo is green now.")
    talk("Why do invoices round up?", "Invoices round half up in billing.py.")


def test_a_request_comes_with_how_it_ended(talk, ask):
    talk("Try worker threads for the export", "Done, it uses a pool.", "That is slower", FAILURE)

    told = ask("Would worker threads speed up the export?")

    assert told.index("Try worker threads") < told.index(FAILURE)
    assert "uses a pool" not in told


def test_a_request_that_got_no_reply_is_not_told(talk, ask):
    talk("Try worker threads for the export")
    assert ask("Would worker threads speed up the export?") == ""


@pytest.mark.parametrize("prompt", ["Add a Prisma model for refunds", "Is Prisma our ORM?"])
def test_a_choice_that_was_reversed_later_is_never_told_alone(talk, ask, prompt):
    talk("Which ORM for the refunds service? We chose Prisma", "Prisma it is, for its migrations.")
    talk("Prisma is too heavy on Lambda, go with Drizzle", "Switched the schema to Drizzle.")

    assert "Drizzle" in ask(prompt)


@pytest.mark.parametrize("prompt", ["Write a haiku about autumn", "yep do it", "/review 12"])
def test_a_prompt_on_another_subject_is_told_nothing(talk, ask, prompt):
    talk("Try worker threads for the export, then review it", FAILURE + " Yep, 12 of them.")
    assert ask(prompt) == ""


def test_a_conclusion_in_the_middle_of_a_long_reply_is_told(talk, ask):
    filler = "\n\n".join(f"I then read module number {n} and found it in order." for n in range(60))
    conclusion = "The webhook timeouts come from the DNS resolver, which retries for 30 seconds."
    talk("Why do the Stripe webhook calls hit timeouts?", f"{filler}\n\n{conclusion}\n\n{filler}")

    told = ask("Stripe webhook timeouts are back")

    assert conclusion in told
    assert "memory_get" in told
    assert len(told) < outcomes._LONGEST_OUTCOME + 500


def test_the_middle_that_the_handoff_cut_is_recalled_once(talk, tell, ask):
    filler = "\n\n".join(f"I then read module number {n} and found it in order." for n in range(60))
    conclusion = "The webhook timeouts come from the DNS resolver."
    talk("Look into the Stripe webhook timeouts", f"{filler}\n\n{conclusion}\n\n{filler}")
    briefing = tell("SessionStart", session_id="next")

    told = [ask("Stripe webhook timeouts are back", session_id="next") for _ in range(2)]

    assert "Stripe webhook" in briefing
    assert [conclusion in each for each in (briefing, *told)] == [False, True, False]


def test_a_long_reply_keeps_its_end_and_a_conclusion_in_other_words(talk, ask):
    filler = "\n\n".join(
        f"I then read module number {n} and found it in order." for n in range(150)
    )
    conclusion = "The root cause is a missing index on orders."
    talk("Investigate the slow checkout", f"{filler}\n\n{conclusion}\n\n{filler}\n\nNext: backfill")

    told = ask("Why is the checkout slow?")

    assert conclusion in told
    assert "Next: backfill" in told


def test_an_outcome_is_told_once_and_not_to_its_own_conversation(talk, ask):
    session = talk("Try worker threads for the export", FAILURE)
    prompt = "Would worker threads speed up the export?"

    assert [FAILURE in ask(prompt, session_id="next") for _ in range(2)] == [True, False]
    assert ask(prompt, session_id=session) == ""


def test_a_corrected_outcome_takes_its_request_along(ctx, talk, ask):
    talk("Try worker threads for the export", "Done, it uses a pool.", "That is slower", FAILURE)
    outcome = memory_store.select(ctx.db, "ORDER BY seq DESC LIMIT 1")[0]
    memory_store.update(ctx.db, [outcome.id], stale=True)

    assert ask("Would worker threads speed up the export?") == ""


@pytest.fixture
def read(home, tell):
    def send(path, **fields):
        given = {"file_path": str(home.work / path)}
        return tell("PostToolUse", tool_name="Read", tool_input=given, **fields)

    return send


def test_reading_a_file_brings_its_facts_once(home, remember, read):
    remember("Round half to even", layer=2, files=("tax.py",), project=str(home.work))

    assert ["half to even" in read("tax.py", session_id="s") for _ in range(2)] == [True, False]
    assert "half to even" in read("tax.py", session_id="s", agent_id="subagent")
    assert read("other.py") == read("../tax.py") == ""


def test_a_files_short_past_is_told_if_it_set_a_constraint(home, talk, read):
    def change(path, said):
        talk(said, *tool_use("Edit", {"file_path": str(home.work / path)}), "Done.")

    change("tax.py", "Round at the end, because the auditor sums unrounded lines")
    change("logo.py", "Make it bigger")
    for number in range(3):
        change("main.py", f"Add route {number}, because marketing asked")

    assert "the auditor" in read("tax.py")
    assert read("logo.py") == read("main.py") == ""


def test_function_words_of_another_language_recall_nothing(remember, talk, ask):
    remember("Wir nehmen Redis, weil es nicht abstürzt", layer=2)
    talk("Wir nehmen Kafka, weil es nicht langsam ist", "Gut, das ist eingerichtet.")

    assert ask("Ändere die Farbe, weil es nicht passt") == ""
