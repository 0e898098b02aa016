"""What is visible, what is told and how a memory changes, as a user meets them."""

import itertools
from dataclasses import replace

import pytest

from nested_memory.memories import visibility
from nested_memory.store import memories as memory_store
from scripts.harness.model_server import Answer, document
from scripts.harness.transcripts import tool_use
from tests.distill.playing import asked
from tests.driver import Conversation

PNPM = "We always use pnpm in this repo"
TIMEOUT = "The API timeout is 30 seconds"
INDENT = "From now on, indent Python and YAML files in this monorepo with {}"


def told(user, prompt):
    """Return all that a new conversation is told, at its start and with its first prompt."""
    conversation = user.start()
    return conversation.told + conversation.hook("UserPromptSubmit", prompt=prompt)


def distill_into(user, model, text, *, layer, **fields):
    """Have the model make one memory of all that is pending in the layer below."""

    def answer(request):
        sources = [each["id"] for each in document(request)["inputs"]]
        return Answer({"memories": [{"text": text, "sources": sources, **fields}]})

    model.script = [answer]
    user.compress(layer - 1)
    return user.id_of(text, layer)


@pytest.mark.parametrize(
    ("first", "later"),
    [
        (INDENT.format("tabs"), INDENT.format("spaces")),
        ("Always run the migrations before the seed", "Always run the seed before the migrations"),
        (
            "Always deploy the billing service from the release branch",
            "Always deploy the search service from the release branch",
        ),
    ],
)
def test_a_rule_in_nearly_the_same_words_is_no_confirmation(user, first, later):
    user.say(first)
    user.say(later)

    assert user.facts() == [first, later]
    assert f'later said "{later}"' in user.orders()
    [item] = user.review()
    user.nmem("review", "--accept", item["id"])
    assert user.facts() == [later]


def test_a_muted_better_match_does_not_hide_the_next_best(user):
    prompt = "What is the rate limit of the public search API in Redis?"
    first = "The public API has a rate limit of 500 requests"
    user.add(first, layer=1)
    user.nmem("mute", user.add("The rate limit of the public search API in Redis is 9", layer=1))
    assert first in told(user, prompt)


def test_an_exchange_about_a_deleted_file_is_not_handed_off(user):
    repository = user.repository()
    repository.commit("Add the exporter", {"src/exporter.py": "def export(): ...\n"})
    conversation = user.start()
    conversation.prompt("Make src/exporter.py stream its rows")
    conversation.write(*tool_use("Edit", {"file_path": str(user.folder / "src/exporter.py")}))
    conversation.reply("I changed src/exporter.py to stream. The header is still to do.")
    conversation.end()
    assert "exporter" in user.start().told

    repository.git("rm", "src/exporter.py")
    repository.commit("Drop it")
    user.start()
    user.work()
    assert "stream" not in user.start().told


def test_a_muted_rule_is_not_told_through_its_exchange_or_a_procedure(home, user, request):
    user.say(f"Install the chart library. {PNPM}", "Installed the chart library with pnpm.")
    rule = user.id_of(PNPM)
    distill_into(user, request.getfixturevalue("model"), "To install, use pnpm", layer=3)

    user.nmem("mute", rule)

    assert "pnpm" not in told(user, "How did we install the chart library in this repo?")
    assert "muted" in user.nmem("show", user.id_of("To install", 3))


def test_rejecting_one_rule_of_a_prompt_leaves_the_other_two(user):
    others = ["Always run the linter first.", "Never commit the secrets file."]
    user.say(INDENT.format("tabs"))
    user.say(" ".join([*others, INDENT.format("spaces")]))

    user.nmem("review", "--reverse", user.review()[0]["id"])

    orders = user.orders()
    assert all(each in orders for each in (*others, "tabs")) and "spaces" not in orders


def test_an_edit_leaves_alone_an_exchange_that_has_the_value_by_chance(user):
    fact = user.add(TIMEOUT)
    user.say("Rotate the S3 credentials", "Done. The partner's API waits for 30 seconds.")
    user.nmem("edit", fact, "--content", TIMEOUT.replace("30", "60"))
    assert "hidden" not in user.show(user.id_of("S3 credentials", 1))


def test_a_cue_recalls_its_fact(user, model):
    user.add("Events go through RabbitMQ", layer=1)
    distill_into(user, model, "Events go through RabbitMQ.", layer=2, cues=["broker"])
    assert "RabbitMQ" in Conversation(user).prompt("Which broker do we have?")


@pytest.mark.parametrize("place", [["--global"], ["--project", "other"]])
def test_a_memory_that_is_moved_loses_its_branch(user, place):
    repository = user.repository()
    repository.git("checkout", "-b", "redesign")
    fact = user.add("The header is sticky")
    repository.commit("Redesign")
    repository.git("checkout", "-")
    assert user.show(fact)["branch"] == "redesign"
    user.nmem("move", fact, *place)
    assert not user.show(fact).get("branch")


def test_what_stays_behind_a_move_is_listed(user):
    user.say(PNPM)
    exchange = user.id_of(PNPM, 1)
    assert exchange[:8] in user.nmem("move", user.id_of(PNPM), "--project", "other")


@pytest.mark.parametrize("then", [["move", "--global"], ["edit", "--pin"]])
def test_undoing_an_edit_keeps_a_later_move_or_pin(user, then):
    fact = user.add(TIMEOUT)
    edited = user.json("edit", fact, "--content", TIMEOUT.replace("30", "60"))["id"]
    user.nmem(then[0], edited, then[1])
    before = user.show(edited)

    user.nmem("undo", fact)

    [current] = user.memories()
    assert current["content"] == TIMEOUT
    assert [current.get(each) for each in ("project", "pinned")] == [
        before.get(each) for each in ("project", "pinned")
    ]


@pytest.mark.parametrize("step", ["wrong", "undo"])
def test_wrong_or_undo_below_a_procedure_rebuilds_it(user, model, step):
    fact = user.add(TIMEOUT)
    user.add("Deploy with make")
    if step == "undo":
        fact = user.json("edit", fact, "--content", TIMEOUT.replace("30", "60"))["id"]
    seconds = user.show(fact)["content"][-10:]
    distill_into(user, model, f"Deploy with make, and wait {seconds}", layer=3)

    user.nmem(step, fact)
    user.work()

    assert "Deploy with make" in asked(model)[-1]
    [procedure] = user.texts("--layer", 3)
    assert seconds not in procedure


def conflict_with_a_pin(user, model):
    """Pin a fact, let a model contradict it, and return the pin and the item for review."""
    pin = user.pin(TIMEOUT)
    user.add("The API timeout is now 60 seconds", layer=1)
    distill_into(user, model, "The API timeout is 60 seconds.", layer=2, replaces=["k1"])
    return pin, user.review()[0]["id"]


def test_keeping_both_holds_after_an_unpin_and_the_next_distillation(user, model):
    pin, item = conflict_with_a_pin(user, model)
    user.nmem("review", "--reject", item)
    user.nmem("edit", pin, "--unpin")
    user.compress()
    assert len(user.facts()) == 2 and user.review() == []


def test_undoing_keep_both_brings_the_warning_back(user, model):
    _, item = conflict_with_a_pin(user, model)
    user.nmem("review", "--reject", item)
    assert "conflicts with" not in user.orders()
    user.nmem("undo")
    assert "conflicts with" in user.orders()


def test_a_models_fact_that_wins_against_a_pin_is_not_pinned(user, model):
    _, item = conflict_with_a_pin(user, model)
    user.nmem("review", "--accept", item)
    [winner] = user.memories("--layer", 2)
    assert "60" in winner["content"] and not winner.get("pinned")


def test_undo_takes_back_a_move_and_not_the_step_before_it(user):
    wrong, moved = user.add(TIMEOUT), user.add(PNPM)
    project = user.show(moved)["project"]
    user.nmem("wrong", wrong)
    user.nmem("move", moved, "--global")

    user.nmem("undo")

    assert (user.facts(), user.show(moved)["project"]) == ([PNPM], project)


def test_the_copy_of_a_wrong_fact_is_not_told(user):
    first = user.add(TIMEOUT)
    user.add(TIMEOUT)
    user.nmem("wrong", first)
    assert "30 seconds" not in told(user, "What is the API timeout?")


def test_the_copy_of_an_edited_fact_is_not_told(user):
    first = user.add(TIMEOUT)
    user.add(TIMEOUT)
    user.nmem("edit", first, "--content", TIMEOUT.replace("30", "60"))
    assert "30 seconds" not in told(user, "What is the API timeout?")


def test_a_conflict_outlasts_an_edit_of_the_later_rule_and_ends_with_its_move(user):
    user.say(INDENT.format("tabs"))
    user.say(INDENT.format("spaces"))
    edited = user.json("edit", user.id_of("spaces"), "--content", "Indent with two spaces")["id"]
    assert 'later said "Indent with two spaces"' in user.orders() and len(user.review()) == 1

    user.nmem("move", edited, "--project", "other")
    assert "later said" not in user.orders() and user.review() == []


def test_a_muted_rule_is_not_handed_off_in_a_reply_that_repeats_it(user):
    rule = user.add(PNPM)
    user.say("Add the date picker", f"{PNPM}, so I ran pnpm add. The styles are still to do.")
    user.nmem("mute", rule)
    assert "pnpm" not in user.start().told


def test_a_fact_that_is_no_longer_wrong_is_distilled_again(user, model):
    fact = user.add(TIMEOUT)
    user.add("Deploy with make")
    distill_into(user, model, "Deploy with make, and wait 30 seconds", layer=3)
    user.nmem("wrong", fact)
    user.work()
    user.nmem("undo")
    user.compress(2)
    assert TIMEOUT in asked(model)[-1]


def test_each_of_an_edit_a_move_and_a_pin_can_be_undone(user):
    fact = user.add(TIMEOUT)
    before = user.memories()
    edited = user.json("edit", fact, "--content", TIMEOUT.replace("30", "60"))["id"]
    user.nmem("move", edited, "--global")
    user.nmem("undo", fact)
    user.nmem("edit", fact, "--pin")
    user.nmem("undo")
    user.nmem("undo")
    assert user.memories() == before


def test_the_prefilter_agrees_with_the_reasons(ctx, remember):
    flags = ("muted", "stale", "guess", "pinned")
    for status, *values in itertools.product(("current", "superseded"), *[(False, True)] * 4):
        stored = remember(f"A fact that is {status} and {values}", layer=2)
        fields = dict(zip(flags, values, strict=True), status=status)
        memory_store.update(ctx.db, [stored.id], **fields)
        clauses = f"WHERE id = ? AND {memory_store.MAY_BE_VISIBLE}"
        passes = bool(memory_store.select(ctx.db, clauses, (stored.id,)))
        assert passes != bool(visibility.as_seen(ctx, [replace(stored, **fields)])[0].hidden)


def test_rules_that_differ_in_a_sign_are_two(user):
    user.say("From now on use C++ in this repo")
    user.say("From now on use C# in this repo")

    assert "From now on use C# in this repo" in user.facts()


@pytest.mark.parametrize("line", ["htpasswd -cb users ann S3cret99x", "mysql\xa0-pS3cret99x shop"])
def test_a_password_is_removed_however_its_option_is_typed(user, line):
    assert "S3cret99x" not in user.show(user.add(line))["content"]
