import shutil
from datetime import UTC, datetime

import pytest

from nested_memory.capture import offline, steps
from nested_memory.capture.turns import Turn
from nested_memory.memories import forgetting
from tests.support.transcripts import append, lines, prompt, reply

DECISION = "We moved the shop to Postgres 16."


def contents(notes):
    return [note.content for note in notes()]


def test_prompts_and_final_replies_become_dated_notes_of_low_importance(transcript, capture, notes):
    append(transcript, prompt(DECISION, timestamp="2025-05-04T03:02:01Z"), reply("word " * 900))

    job = capture(transcript)

    asked, answered = notes()
    assert (asked.content, asked.project, asked.source) == (DECISION, "shop", "claude-code:past")
    assert asked.created_at == datetime(2025, 5, 4, 3, 2, 1, tzinfo=UTC)
    assert answered.content.startswith("Assistant: word")
    assert len(answered.content) < 700
    assert answered.importance < asked.importance < 0.5
    assert (job.status, job.done, job.total) == ("done", *[transcript.stat().st_size] * 2)
    assert job.result["new_memory_ids"] == [asked.id, answered.id]


@pytest.mark.parametrize(
    ("text", "kept"),
    [
        ("Use pnpm.", True),
        ("Never deploy on Friday", True),
        ("选择使用SQLite保存订单", True),
        ("/srv/shop holds the uploads", True),
        ("Should checkout retries reuse the idempotency key?", True),
        ("Yes, please go ahead and fix it", False),
        ("ok thanks, looks good!", False),
        ("What did we decide?", False),
        ("好的，继续", False),
        ("/review README.md carefully", False),
        ("[redacted] [redacted]", False),
    ],
)
def test_only_what_says_something_by_itself_is_substantial(text, kept):
    assert offline.is_substantial(Turn("user", text, None, "", ())) is kept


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
        capture(append(transcript, prompt(text)))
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


def test_what_was_read_is_not_read_again(transcript, capture, notes):
    append(transcript, prompt("Use pnpm."), {"type": "attachment", "text": "x" * 5_000})
    capture(transcript)
    transcript.write_bytes(transcript.read_bytes().replace(b"pnpm", b"yarn"))

    capture(append(transcript, prompt(DECISION)))

    assert contents(notes) == ["Use pnpm.", DECISION]


@pytest.mark.parametrize("text", ["Use pnpm.", "Use pnpm, " + "and no other tool " * 9 + "ever."])
def test_a_replaced_file_is_read_from_its_start(transcript, capture, notes, text):
    capture(append(transcript, prompt(DECISION)))
    transcript.write_bytes(lines(prompt(text)))

    capture(transcript)

    assert contents(notes) == [DECISION, text]


def test_a_long_conversation_is_captured_whole_in_several_steps(
    transcript, capture, notes, monkeypatch
):
    monkeypatch.setattr(steps, "BATCH_TURNS", 3)
    for number in range(5):
        append(transcript, prompt(f"Start worker {number}"), reply(f"Worker {number} started"))

    assert capture(transcript).result["captured"] == len(notes()) == 10


def test_a_note_of_which_redaction_leaves_nothing_holds_up_no_other(transcript, capture, notes):
    capture(append(transcript, prompt("<pri<private></private>vate>Dana's pay"), prompt(DECISION)))
    assert contents(notes) == [DECISION]


def test_a_transcript_that_was_never_written_is_no_failure(transcript, capture):
    assert capture(transcript).status == "done"


def test_a_pasted_secret_reaches_no_file(home, transcript, capture, notes):
    secret = "q7Zx" * 6
    capture(append(transcript, prompt(f"Deploys need this:\nexport API_KEY={secret}")))

    assert "Deploys need this" in notes()[0].content
    ours = [path for path in home.path.rglob("*") if path.is_file() and path != transcript]
    assert not [path for path in ours if secret.encode() in path.read_bytes()]


def test_a_private_span_stays_out_of_a_reply_that_is_read_later_or_written_twice(
    transcript, capture, notes
):
    append(transcript, prompt("Use pnpm."), reply("Ok."), prompt("<private>Dana Voss</private>"))
    capture(transcript)
    echo = reply("The invoices go to Dana Voss monthly.")
    job = capture(append(transcript, echo))
    capture(append(transcript, prompt("Thanks."), echo))

    assert job.done == job.total
    assert [note.content for note in notes()] == [
        "Use pnpm.",
        "Assistant: The invoices go to [redacted] monthly.",
    ]
