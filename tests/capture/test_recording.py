import shutil
from datetime import UTC, datetime

import pytest

from nested_memory.capture import exchanges
from nested_memory.memories import forgetting
from nested_memory.store import conversations
from scripts.harness.transcripts import append, lines, prompt, reply, tool_use

DECISION = "We moved the shop to Postgres 16."


def contents(notes):
    """Return all that the user said, in order."""
    said = (line for note in notes() if note.current for line in note.prompt.splitlines())
    return [line.removeprefix("User: ") for line in said]


def test_a_prompt_and_its_whole_reply_become_one_dated_exchange(home, transcript, capture, notes):
    place = {"gitBranch": "orders", "cwd": str(home.work)}
    long_reply = "word " * 900 + "So the pool stays at 5. " + "word " * 900 + "end"
    append(
        transcript,
        prompt(DECISION, **place),
        *tool_use("Edit", {"file_path": str(home.work / "src/db.py")}, **place),
        *tool_use("Edit", {"file_path": "refused.py"}, failed=True, **place),
        *tool_use("Write", {"file_path": str(home.path / ".claude/plans/a.md")}, **place),
        reply(long_reply, timestamp="2025-05-04T03:02:01Z", **place),
    )

    job = capture(transcript)

    [exchange] = notes()
    assert (exchange.prompt, exchange.reply) == (f"User: {DECISION}", long_reply)
    assert (exchange.origin, exchange.conversation) == ("conversation", "past")
    assert (exchange.branch, exchange.files) == ("orders", ("src/db.py",))
    assert exchange.created_at == datetime(2025, 5, 4, 3, 2, 1, tzinfo=UTC)
    assert (job.status, job.done, job.total) == ("done", *[transcript.stat().st_size] * 2)
    assert job.result["new_memory_ids"] == [exchange.id]


def test_capture_is_the_same_with_a_model_and_does_not_call_it(model, transcript, capture, notes):
    capture(append(transcript, prompt(DECISION), reply("Noted.")))

    assert [note.content for note in notes()] == [f"User: {DECISION}\nAssistant: Noted."]
    assert model.requests == []


def test_a_reply_that_comes_after_a_capture_joins_its_prompt(transcript, capture, notes):
    capture(append(transcript, prompt(DECISION)))
    capture(append(transcript, reply("The pool stays.")))

    [exchange] = [each for each in notes() if each.current]
    assert (exchange.prompt, exchange.reply) == (f"User: {DECISION}", "The pool stays.")


def test_the_reply_to_a_forgotten_prompt_is_not_kept(ctx, transcript, capture, notes):
    capture(append(transcript, prompt(DECISION)))
    forgetting.forget(ctx, notes()[0].id)

    capture(append(transcript, reply("Postgres 16 it is."), prompt("Use pnpm.")))

    assert [note.content for note in notes()] == ["User: Use pnpm."]


def test_a_scripts_prompt_is_not_the_users(transcript, capture, notes):
    asked = prompt("Write a commit message. Always answer in one line", entrypoint="sdk-cli")
    capture(append(transcript, asked, reply("Fix the pool")))

    [exchange] = notes()
    assert exchange.content.startswith("Script: Write")
    assert (exchange.origin, exchange.pending, exchange.digested_by) == ("agent", False, "excluded")


def test_open_to_dos_are_followed_across_captures_and_forgotten_with_an_exchange(
    ctx, transcript, capture, notes
):
    def create(number, subject):
        return tool_use("TaskCreate", {"subject": subject}, {"task": {"id": number}})

    made = *create("1", "Add the index"), *create("2", "Backfill orders")
    capture(append(transcript, prompt("Plan it"), *made, reply("Planned.")))
    closed = tool_use("TaskUpdate", {"taskId": "1", "status": "completed"})
    capture(append(transcript, prompt("Go"), *closed, reply("Indexed.")))
    assert conversations.last_todos(ctx.db, "past") == (
        "[x] 1. Add the index",
        "[ ] 2. Backfill orders",
    )

    forgetting.forget(ctx, notes()[0].id)

    assert conversations.last_todos(ctx.db, "past") == ()


def test_what_was_answered_is_not_read_again(transcript, capture, notes):
    capture(append(transcript, prompt("Use pnpm."), reply("x" * 5_000)))
    transcript.write_bytes(transcript.read_bytes().replace(b"pnpm", b"yarn"))

    capture(append(transcript, prompt(DECISION)))

    assert contents(notes) == ["Use pnpm.", DECISION]


def test_a_long_conversation_is_captured_whole_in_several_steps(
    transcript, capture, notes, monkeypatch
):
    monkeypatch.setattr(exchanges, "BATCH_EXCHANGES", 2)
    for number in range(5):
        append(transcript, prompt(f"Start worker {number}"), reply(f"Worker {number} started"))

    assert capture(transcript).result["captured"] == len(notes()) == 5


def test_a_prompt_of_which_redaction_leaves_nothing_holds_up_no_other(transcript, capture, notes):
    hidden = prompt("<pri<private></private>vate>Dana's pay")
    capture(append(transcript, hidden, prompt(DECISION), reply("Noted.")))

    assert [note.content for note in notes()] == [f"User: {DECISION}\nAssistant: Noted."]


def test_a_private_span_stays_out_of_a_reply_that_is_read_later(transcript, capture, notes):
    capture(append(transcript, prompt("Bill <private>Dana Voss</private> monthly")))
    capture(append(transcript, reply("The invoices go to Dana Voss monthly.")))

    assert notes()[-1].reply == "The invoices go to [redacted] monthly."


def test_the_same_transcript_ten_times_adds_nothing(transcript, capture, notes):
    append(transcript, prompt(DECISION))
    for _ in range(10):
        capture(transcript)
    assert contents(notes) == [DECISION]


@pytest.mark.parametrize(
    "rewritten", [{}, {"uuid": "new"}, {"timestamp": "2026-02-09T00:00:00Z"}], ids=str
)
def test_a_conversation_resumed_under_another_name_adds_only_what_is_new(
    transcript, capture, notes, rewritten
):
    first = prompt(DECISION)
    capture(append(transcript, first))
    resumed = first | {"sessionId": "fork"} | rewritten

    capture(append(transcript.with_name("fork.jsonl"), resumed, prompt("Use pnpm.")))

    assert contents(notes) == [DECISION, "Use pnpm."]


def test_a_record_that_a_compaction_appends_again_is_one_turn(transcript, capture):
    first = prompt(DECISION)
    assert capture(append(transcript, first, first)).result["turns"] == 1


def test_a_decision_that_is_taken_again_later_is_noted_again(transcript, capture, notes):
    for text in ("Indent with tabs", "Indent with spaces", "Indent with tabs"):
        capture(append(transcript, prompt(text), reply("Done.")))
    assert contents(notes)[1:] == ["Indent with spaces", "Indent with tabs"]


def test_a_forgotten_note_does_not_come_back(ctx, transcript, capture, notes):
    capture(append(transcript, prompt(DECISION)))
    forgetting.forget(ctx, notes()[0].id)

    capture(transcript)
    capture(shutil.copy(transcript, transcript.with_name("copy.jsonl")))

    assert notes() == []


def test_a_half_written_line_is_captured_once_it_is_whole(transcript, capture, notes):
    whole = append(transcript, prompt(DECISION), prompt("Use pnpm.")).read_bytes()
    transcript.write_bytes(whole[:-30])
    capture(transcript)
    assert contents(notes) == [DECISION]

    transcript.write_bytes(whole)
    capture(transcript)
    assert contents(notes) == [DECISION, "Use pnpm."]


@pytest.mark.parametrize("text", ["Use pnpm.", "Use pnpm, " + "and no other tool " * 9 + "ever."])
def test_a_replaced_file_is_read_from_its_start(transcript, capture, notes, text):
    capture(append(transcript, prompt(DECISION)))
    transcript.write_bytes(lines(prompt(text)))

    capture(transcript)

    assert contents(notes) == [DECISION, text]


def test_a_transcript_that_was_never_written_is_no_failure(transcript, capture):
    assert capture(transcript).status == "done"


def test_a_pasted_secret_reaches_no_file(home, transcript, capture, notes):
    secret = "q7Zx" * 6
    capture(append(transcript, prompt(f"Deploys need this:\nexport API_KEY={secret}")))

    assert "Deploys need this" in notes()[0].content
    ours = [path for path in home.path.rglob("*") if path.is_file() and path != transcript]
    assert not [path for path in ours if secret.encode() in path.read_bytes()]


@pytest.mark.parametrize(
    ("tool", "given"),
    [
        ("mcp__nested-memory__memory_forget", {}),
        ("Bash", {"command": "nmem forget 0a1b2c3d --yes"}),
    ],
)
def test_asking_to_forget_something_does_not_store_it_again(
    transcript, capture, notes, tool, given
):
    asked = prompt("Forget that the port is 8080"), *tool_use(tool, given), reply("8080 is gone.")
    capture(append(transcript, *asked, prompt(DECISION)))

    assert contents(notes) == [DECISION]
