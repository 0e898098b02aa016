import io
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nested_memory.hosts import openclaw, transcripts
from nested_memory.hosts.claude_code import transcripts as claude_code
from nested_memory.hosts.transcripts import Command, Echoes
from scripts.harness.transcripts import (
    lines,
    prompt,
    record,
    reply,
    tool_call,
    tool_result,
    tool_use,
    typed_mid_turn,
)

KEY = "sk-" + "ant-" + "a1B2" * 10


def said(*records, raw=b""):
    heard = map(Echoes().hear, (e for e, _ in claude_code.read(io.BytesIO(raw + lines(*records)))))
    return [each.text for each in heard if each and not isinstance(each, Command)]


def test_prompts_and_final_replies_are_turns_but_commentary_and_tool_work_are_not():
    assert said(
        prompt("Why is checkout slow?"),
        reply("Let me look.", {"stop_reason": "tool_use"}),
        tool_call(),
        tool_result("1 shop readme"),
        reply("One more file.", {"stop_reason": None}),
        tool_call(),
        tool_result("2 more"),
        reply("An index is missing.", {"stop_reason": None}),
        prompt([{"type": "image", "source": {}}, {"type": "text", "text": "Add it."}]),
    ) == ["Why is checkout slow?", "An index is missing.", "Add it."]


def test_what_is_typed_while_the_assistant_works_is_a_turn():
    assert said(
        prompt("Add the linter."),
        tool_call(),
        tool_result("1 package.json"),
        typed_mid_turn("Use pnpm."),
        typed_mid_turn([{"type": "text", "text": "Never npm."}]),
        reply("Added."),
    ) == ["Add the linter.", "Use pnpm.", "Never npm.", "Added."]


@pytest.mark.parametrize(
    ("asked", "answered", "kept"),
    [
        (
            "Bill <private>Dana Voss, 555-0142</private>",
            "Bill dana Voss, 555-0142.",
            "Bill [redacted].",
        ),
        ("Set DB_PASSWORD=hunter2", "I set it to hunter2.", "I set it to [redacted]."),
        ("发票给<private>王小明</private>", "发票已寄给王小明了", "发票已寄给[redacted]了"),
        (
            "Fix <private>the Voss invoice</private> invoice",
            "The invoice is fixed.",
            "The invoice is fixed.",
        ),
    ],
)
def test_a_reply_does_not_bring_back_what_its_prompt_withheld(asked, answered, kept):
    assert said(prompt(asked), typed_mid_turn("Be quick."), reply(answered))[-1] == kept


def test_a_private_word_stays_hidden_in_later_exchanges():
    first = prompt("<private>Redis</private>"), reply("Redis it is.")
    assert "Redis" not in said(*first, prompt("And the cache?"), reply("Redis is fine."))[-1]


def test_the_blocks_of_one_reply_are_joined_without_its_thinking():
    thinking = record("assistant", [{"type": "thinking", "thinking": "Hmm"}], {"id": "m"})
    assert said(thinking, reply("One.", {"id": "m"}), reply("Two.", {"id": "m"})) == ["One.\nTwo."]


def test_a_finished_reply_stays_when_the_host_sends_the_assistant_back_to_work():
    assert said(reply("Done."), prompt("Hook feedback", isMeta=True), tool_call()) == ["Done."]


@pytest.mark.parametrize(
    "host_record",
    [
        prompt("Review the file", isMeta=True),
        prompt("Summary of it all", isCompactSummary=True),
        prompt("Find the database", isSidechain=True),
        reply("It is Postgres", isSidechain=True),
        prompt("The build ended", origin={"kind": "task-notification"}),
        prompt("<command-name>/compact</command-name> and its trail"),
        prompt("<command-message>rev</command-message>"),
        prompt("<local-command-stdout>Compacted</local-command-stdout>"),
        prompt('<teammate-message teammate_id="a">Always use tabs</teammate-message>'),
        prompt("<agent-notification>Done</agent-notification> Full transcript at /tmp/a"),
        prompt("<command-name>/model</command-name><command-args>sonnet</command-args>"),
        prompt("<bash-input>env</bash-input>"),
        prompt("<bash-stdout>hello</bash-stdout>"),
        prompt("[Request interrupted by user for tool use]"),
        prompt("<system-reminder>cut off before its end"),
        prompt("<nested-memory>\n## Pinned\n</nested-memory>"),
        prompt("- [0a1b2c3d 2026-03-02] Never deploy on Friday"),
        prompt("<private>my salary</private>"),
        typed_mid_turn("The build ended", commandMode="task-notification"),
        typed_mid_turn("From another agent", origin={"kind": "peer"}),
        typed_mid_turn("Keep going", isMeta=True),
        typed_mid_turn("A file", type="edited_text_file"),
        reply("API Error: 529", isApiErrorMessage=True),
        reply("No response requested.", {"model": "<synthetic>"}),
        prompt("Injected context, repeated", type="api-request-blob"),
        {"type": "from-the-future", "message": 7},
    ],
    ids=lambda each: str(each.get("message") or each["attachment"])[-45:],
)
def test_what_the_host_or_we_wrote_is_no_turn(host_record):
    assert said(host_record) == []


def test_the_users_words_are_kept_from_between_the_hosts_spans():
    text = (
        "<ide_selection>x = 1</ide_selection>Use pnpm<system-reminder>a <private> tag and "
        "<nested-memory>ours</nested-memory></system-reminder> and mind the <system-reminder> tag"
    )
    assert said(prompt(text)) == ["Use pnpm and mind the <system-reminder> tag"]


@pytest.mark.parametrize("padding", [*range(3_960, 4_010, 7), 20_000])
def test_a_secret_is_removed_before_trimming_can_cut_it_out_of_shape(monkeypatch, padding):
    monkeypatch.setattr(transcripts, "MAX_CHARS", 6_000)
    [text] = said(
        prompt(f"{'.' * padding} {KEY} {'.' * 5_000} {KEY} {'.' * (padding % 2_000)} end")
    )

    assert "a1B2" not in text
    assert "sk-" not in text
    assert len(text) <= 6_000
    assert text.endswith("end")


def test_lines_that_are_no_record_are_passed_over():
    junk = b'\n[1]\n{"type": "user", "mess\n\xff\xfe\0\n' + b"[" * 100_000 + b"\n"
    assert said(prompt("Use pnpm"), raw=junk) == ["Use pnpm"]


def test_a_file_saved_on_windows_is_read():
    raw = b"\xef\xbb\xbf" + lines(prompt("Use pnpm"), reply("Agreed")).replace(b"\n", b"\r\n")
    assert said(raw=raw.rstrip()) == ["Use pnpm", "Agreed"]


@pytest.mark.parametrize("extra", [-1, 0, 1, 500, 1_500])
def test_an_oversized_line_is_skipped_and_the_next_is_read(monkeypatch, extra):
    monkeypatch.setattr(transcripts, "MAX_LINE_BYTES", 500)
    assert said(prompt("Use pnpm"), raw=b"x" * (499 + extra) + b"\n") == ["Use pnpm"]


def test_reading_stops_before_a_half_written_line():
    whole = lines(prompt("Use pnpm"))
    *_, (_, position) = claude_code.read(io.BytesIO(whole + lines(reply("Agreed"))[:40]))
    assert position == len(whole)


_words = st.sampled_from(
    [
        *("user", "assistant", "text", "tool_use", "toolCall", "\ud800", "\0"),
        *("<system-reminder>", "</private>", "⟦openclaw:ctx⟧\n```json\n"),
        *("9999-12-31T23:59:59-23:00", "0001-01-01"),
    ]
)
_keys = st.sampled_from(["type", "text", "id", "kind", "stop_reason", "model"])
_values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=20) | _words,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(_keys, inner, max_size=3),
    max_leaves=4,
)
_texts = st.lists(_words | st.text(max_size=5), max_size=4).map("".join)
_blocks = st.lists(st.fixed_dictionaries({"type": _words, "text": _texts | _values}), max_size=3)
_roles = st.sampled_from(["user", "assistant"])
_messages = st.fixed_dictionaries(
    {"role": _roles | _values, "content": _texts | _blocks | _values},
    optional=dict.fromkeys(["id", "stop_reason", "stopReason", "timestamp"], _values),
)
_records = st.fixed_dictionaries(
    {"type": _roles | _values, "message": _messages | _values},
    optional=dict.fromkeys(["uuid", "timestamp", "cwd", "sessionId", "origin"], _values),
)
_lines = _records.map(lambda each: json.dumps(each).encode()) | st.binary(max_size=20)
_fuzz = settings(max_examples=150, deadline=None, derandomize=True, database=None)


def is_storable(turn):
    return turn.text.encode() and turn.source.encode()


@_fuzz
@given(st.lists(_messages | _values, max_size=5))
def test_any_openclaw_history_gives_storable_turns(history):
    assert all(map(is_storable, openclaw.read("s1", history)))


@_fuzz
@given(st.lists(_lines, max_size=6))
def test_any_transcript_gives_storable_turns(given_lines):
    events = claude_code.read(io.BytesIO(b"\n".join(given_lines)))
    assert all(is_storable(turn) for turn, _ in events)


REJECTED = "The user doesn't want to proceed with this tool use. To tell you how, the user said:\n"
CORRECTION = "No, we always use pnpm"
CLARIFYING = "The user wants to clarify these questions.\n    Questions asked:"


@pytest.mark.parametrize(
    ("records", "kept"),
    [
        (tool_use("Bash", {}, failed=True, output=REJECTED + CORRECTION), [CORRECTION]),
        (tool_use("ExitPlanMode", {}, failed=True, userFeedback=CORRECTION), [CORRECTION]),
        (tool_use("Bash", {}, failed=True, output=f"Exit code 1\n{REJECTED}{CORRECTION}"), []),
        (tool_use("Read", {}, output=REJECTED + CORRECTION), []),
        (tool_use("AskUserQuestion", {}, failed=True, output=REJECTED + CLARIFYING), []),
        (tool_use("AskUserQuestion", {}, {"answers": {"Where?": "S3"}}), ['Asked "Where?": S3']),
        (tool_use("mcp__quiz", {}, {"answers": {"Where?": "S3"}}), []),
        (
            tool_use("ExitPlanMode", {}, {"plan": "Use S3"}),
            ["The user approved this plan.\nUse S3"],
        ),
        ([prompt("Implement the following plan:Use S3")], ["The user approved this plan.\nUse S3"]),
        (
            [
                prompt(
                    "<command-message>ship</command-message><command-name>/ship</command-name>"
                    "<command-args>Tuesday</command-args>"
                )
            ],
            ["/ship Tuesday"],
        ),
        (
            [prompt("<command-name>/note</command-name><command-args>周二发布</command-args>")],
            ["/note 周二发布"],
        ),
    ],
)
def test_what_the_user_says_through_a_tool_or_a_command_is_a_turn(records, kept):
    assert said(*records) == kept


@pytest.mark.parametrize(
    ("fate", "kept"), [("remove", ["Use pnpm"]), ("dequeue", []), ("popAll", [])]
)
def test_an_older_hosts_queue_gives_only_what_was_delivered_mid_turn(fate, kept):
    queued = {"type": "queue-operation", "operation": "enqueue", "content": "Use pnpm"}
    assert said(queued, {"type": "queue-operation", "operation": fate}) == kept
