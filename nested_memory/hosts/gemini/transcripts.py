"""Stream the events out of a Gemini CLI session, in which a message is appended as it changes."""

import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain, islice, pairwise
from pathlib import Path
from typing import BinaryIO

from nested_memory import paths
from nested_memory.errors import InvalidInput
from nested_memory.hosts import gemini, transcripts
from nested_memory.hosts.base import nested, text
from nested_memory.hosts.transcripts import (
    Command,
    Edit,
    Event,
    Forget,
    Opening,
    digest,
    forgets,
    todo_list,
)
from nested_memory.model import Json
from nested_memory.text import failures

HISTORY = "*/chats/session-*.json*"

_HOST_OPENINGS = (
    "<session_context>",
    "<state_snapshot>",
    "System: ",
    "Here is the user's editor context",
    "Here is a summary of changes in the user's editor context",
    "I ran the following shell command:",
)
_WORKSPACE = re.compile(r"\*\*Workspace Directories:\*\*\n +- (.+)")


def history_folder() -> Path:
    return gemini.home_folder() / "tmp"


def opening(file: BinaryIO) -> Opening | None:
    header = transcripts.first_record(file)
    if not header and b'"projectHash"' in file.read(500):
        raise InvalidInput(
            f"{file.name} is a session of an older Gemini CLI, which names no folder. "
            "Resume it in a current one, which writes it as .jsonl."
        )
    if "projectHash" not in header:
        return None
    return Opening(_folder(file), text(header, "startTime"))


def read(file: BinaryIO) -> Iterator[tuple[Event, int]]:
    header = transcripts.first_record(file)
    if header.get("kind") == "subagent":  # Its prompts are another agent's.
        return
    source, folder = transcripts.source("gemini-cli", header.get("sessionId")), _folder(file)
    reply: list[tuple[Event, int]] = []
    reply_id = ""
    for record, end in _messages(file):
        if text(record, "id") != reply_id:
            yield from reply
        reply, reply_id = [], text(record, "id")
        if "$rewindTo" in record:
            yield transcripts.rewind(_rewound(file, source, record["$rewindTo"], end)), end
        elif record["type"] == "user":
            yield from ((turn, end) for turn in _prompt(source, record))
        elif calls := transcripts.blocks(record.get("toolCalls")):  # Its text is commentary.
            work = (event for call in calls for event in _work(call, source, folder))
            yield from ((event, end) for event in work)
        else:
            said, at = _text(record.get("content")), text(record, "timestamp")
            reply = [
                (turn, end)
                for turn in transcripts.turns_of(source, "assistant", said, reply_id, at)
            ]
    yield from reply


def _messages(file: BinaryIO) -> Iterator[tuple[Json, int]]:
    """Yield the messages, without the copies that are appended when the history is compressed.

    The copies have new ids. Those of replies name no model, and a patch follows the last copy.
    """
    for (record, end), (following, _) in pairwise(chain(transcripts.records(file), [({}, 0)])):
        if record.get("type") == "user":
            if not (_is_copied_reply(following) or "$patch" in following):
                yield record, end
        elif "$rewindTo" in record or (
            record.get("type") == "gemini" and not _is_copied_reply(record)
        ):
            yield record, end


def _rewound(file: BinaryIO, source: str, message_id: object, end: int) -> list[Event]:
    """Return the prompts from a message on."""
    passed: list[Event] = []
    for record in transcripts.records_before(file, end):
        passed += _prompt(source, record) if record.get("type") == "user" else ()
        if record.get("id") == message_id:
            return passed
    return []


def _is_copied_reply(record: Json) -> bool:
    in_parts = isinstance(record.get("content"), list)
    return record.get("type") == "gemini" and in_parts and "model" not in record


def _prompt(source: str, record: Json) -> Iterator[Event]:
    shown = _text(record.get("displayContent") or record.get("content"))
    # Only `gemini -p` puts the briefing before the prompt. Nothing else tells of a script.
    scripted = shown.startswith("<hook_context>")
    if not (said := gemini.typed(shown)).startswith(_HOST_OPENINGS):
        message_id, at = text(record, "id"), text(record, "timestamp")
        yield from transcripts.turns_of(
            source, "script" if scripted else "user", said, message_id, at
        )


def _work(call: Json, source: str, folder: str) -> Iterator[Event]:
    """Yield what a tool call did, once it has ended."""
    tool, given, done = (text(call, "name"), nested(call, "args"), call.get("status") == "success")
    parts = (nested(each, "functionResponse") for each in transcripts.blocks(call.get("result")))
    response = "".join(text(nested(each, "response"), "output") for each in parts)
    if tool == "run_shell_command" and (result := gemini.command_result(response)):
        yield Command(
            text(given, "command"),
            failures.excerpt(result.output),
            result.status,
            folder and str(Path(folder, text(given, "dir_path"))),
            transcripts.parse_time(call.get("timestamp")),
            source,
            digest("command", call.get("id"), call.get("timestamp")),
        )
    if done and tool in ("replace", "write_file"):
        yield Edit(text(given, "file_path"), folder)
    elif done and tool == "write_todos":
        yield todo_list(given.get("todos"), "description")
    elif done and forgets(tool, text(given, "command")):
        yield Forget()


def _text(content: object) -> str:
    parts = (each for each in transcripts.blocks(content) if not each.get("thought"))
    return "".join(text(each, "text") for each in parts)


def _folder(file: BinaryIO) -> str:
    """Return where the session ran, by its first message or the marker beside its folder."""
    position = file.tell()
    file.seek(0)
    start = "".join(_text(each.get("content")) for each, _ in islice(transcripts.records(file), 3))
    file.seek(position)
    if found := _WORKSPACE.search(start):
        return found[1]
    with suppress(OSError):
        marker = Path(file.name).parent.parent / ".project_root"
        return paths.decode(marker.read_bytes(), "replace").strip()
    return ""
