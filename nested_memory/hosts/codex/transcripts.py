"""Stream the events out of a Codex rollout.

Only its `event_msg` records are conversation. The others repeat them among injected text. Most
versions log a command only as a call and its output, and newer ones as an item too.
"""

import json
import posixpath
import re
import shlex
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO, NamedTuple
from urllib.parse import unquote

from nested_memory.hosts import codex, transcripts
from nested_memory.hosts.base import nested, text
from nested_memory.hosts.transcripts import (
    Command,
    Edit,
    Event,
    Forget,
    Opening,
    Private,
    Role,
    Turn,
    digest,
    forgets,
    todo_list,
)
from nested_memory.model import Json
from nested_memory.text import failures, shell

HISTORY = "*sessions/**/rollout-*.jsonl*"  # Also archived_sessions, and .zst.

_OLDER_ITEMS = {"user_message": "UserMessage", "agent_message": "AgentMessage"}
_OUTPUT = (
    r"(?s)(?:Chunk ID: \w+\n)?(?:Wall time: .*?\n)?(?:(?:Exit code:|Process exited with code) "
    r"(-?\d{1,9})|Process running with session ID (\d+))\n(?:[^\n]*\n){0,3}?Output:\n?(.*)"
)
_ROLLBACK = "thread_rolled_back"
_REQUEST = r"(?m)^## My request(?: for Codex)?:"
"""It follows the files and the selection that the editor has attached."""


def history_folder() -> Path:
    return codex.home_folder()


def opening(file: BinaryIO) -> Opening | None:
    header = transcripts.first_record(file)
    if header.get("type") != "session_meta":
        return None
    session = nested(header, "payload")
    return Opening(
        text(session, "cwd"), text(header, "timestamp"), text(nested(session, "git"), "branch")
    )


def read(file: BinaryIO) -> Iterator[tuple[Event, int]]:
    session = nested(transcripts.first_record(file), "payload")
    if "subagent" in nested(session, "source"):  # Its prompts are another agent's.
        return
    reader = _Reader(session)
    reply: list[tuple[Event, int]] = []
    for record, end in transcripts.records(file):
        for event in reader.events(record):
            if not isinstance(event, Turn | Private):
                reply = []  # What leads up to a tool call is commentary.
            elif isinstance(event, Turn) and event.role == "assistant":
                reply = [(event, end)]
                continue
            yield from reply
            reply = []
            yield event, end
        kind = nested(record, "payload").get("type")
        if kind in ("task_complete", _ROLLBACK):
            yield from reply
            reply = []
        if kind == _ROLLBACK:
            yield transcripts.rewind(_rolled_back(file, session, end)), end
    yield from reply


def _rolled_back(file: BinaryIO, session: Json, end: int) -> Iterator[Turn]:
    """Yield the prompts that the rollback before `end` names by their number."""
    wanted = 0
    for record in transcripts.records_before(file, end):
        payload = nested(record, "payload")
        if payload.get("type") == _ROLLBACK and isinstance(payload.get("num_turns"), int):
            wanted += payload["num_turns"]  # The turns of an earlier rollback are gone already.
        for event in _Reader(session).events(record):
            if isinstance(event, Turn) and event.role != "assistant":
                wanted -= 1
                yield event
        if wanted <= 0:
            return


class _Call(NamedTuple):
    id: str
    tool: str
    given: Json


class _Reader:
    """Keeps what one record needs of those before it."""

    def __init__(self, session: Json) -> None:
        self._source = transcripts.source("codex", session.get("id"))
        self._folder = text(session, "cwd")
        self._scripted = session.get("source") in ("exec", "mcp")
        self._scheduled = session.get("thread_source") == "automation"
        self._trigger = ""
        self._branch = ""
        self._calls: dict[str, _Call] = {}
        """Those that await their output, by their id or by that of their running process."""

    def events(self, record: Json) -> Iterator[Event]:
        payload = nested(record, "payload")
        kind, at = (text(payload, "type") or text(record, "type"), text(record, "timestamp"))
        if kind == "session_meta":  # Later on, the hook knows the branch better.
            self._branch = text(nested(payload, "git"), "branch")
        elif kind == "turn_context":
            self._folder = text(payload, "cwd") or self._folder
        elif kind == "task_started":
            self._trigger = text(nested(payload, "turn_attribution"), "turn_trigger")
        elif kind in ("function_call", "custom_tool_call", "local_shell_call"):
            yield from self._call(payload)
        elif kind.endswith("_call_output") and (
            call := self._calls.pop(text(payload, "call_id"), None)
        ):
            yield from self._output(call, payload.get("output"), at)
        elif kind == "item_completed":
            yield from self._item(nested(payload, "item"), at)
        elif kind in _OLDER_ITEMS and record.get("type") == "event_msg":
            item = {"type": _OLDER_ITEMS[kind], "content": payload.get("message"), "id": at}
            yield from self._item(payload | item, at)

    def _item(self, item: Json, at: str) -> Iterator[Event]:
        kind, done = item.get("type"), item.get("status") == "completed"
        said = "\n".join(text(each, "text") for each in transcripts.blocks(item.get("content")))
        self._calls.pop(text(item, "id") * (kind in ("FileChange", "CommandExecution")), None)
        if kind == "UserMessage":
            # A script's conversation may be resumed by a person.
            scripted = self._scheduled or (self._scripted and self._trigger in ("", "exec"))
            request = re.split(_REQUEST, said)[-1]
            yield from self._turn("script" if scripted else "user", request, item, at)
        elif kind in ("AgentMessage", "Plan") and item.get("phase") != "commentary":
            yield from self._turn("assistant", said or text(item, "text"), item, at)
        elif kind == "FileChange" and done:
            for path, change in nested(item, "changes").items():
                moved = text(change, "move_path") if isinstance(change, dict) else ""
                yield Edit(moved or path, self._folder)
        elif kind == "CommandExecution" and isinstance(item.get("exit_code"), int):
            given = item | {"workdir": unquote(text(item, "cwd").removeprefix("file://"))}
            call = _Call(text(item, "id"), "", given)
            yield from self._command(call, text(item, "aggregated_output"), item["exit_code"], at)
        elif kind == "McpToolCall" and done and forgets(text(item, "tool"), ""):
            yield Forget()

    def _turn(self, role: Role, said: str, item: Json, at: str) -> Iterator[Turn | Private]:
        # Some servers number their messages anew in each conversation.
        message_id = text(item, "id") + at * (role == "assistant")
        for each in transcripts.turns_of(self._source, role, said, message_id, at):
            yield (
                each._replace(branch=self._branch, folder=self._folder)
                if isinstance(each, Turn)
                else each
            )

    def _call(self, payload: Json) -> Iterator[Event]:
        given = _object(payload.get("arguments")) or nested(payload, "action") or payload
        call = _Call(text(payload, "call_id"), text(payload, "name"), given)
        if call.tool == "update_plan":
            yield todo_list(given.get("plan"), "step")
        elif call.tool == "write_stdin":  # It polls a command that is still running.
            call = self._calls.get(str(given.get("session_id")), call)
        self._calls[text(payload, "call_id")] = call

    def _output(self, call: _Call, given: object, at: str) -> Iterator[Event]:
        output = transcripts.text_of(given) or "".join(
            text(e, "text") for e in transcripts.blocks(given)
        )
        older, found = _object(output), re.match(_OUTPUT, output)
        status = int(found[1]) if found and found[1] else nested(older, "metadata").get("exit_code")
        if call.tool == "request_user_input":
            yield from self._turn("user", _answers(call.given, older), {"id": call.id}, at)
        elif call.tool == "apply_patch" and (status == 0 or output.startswith("Success")):
            yield from (
                Edit(each, self._folder) for each in shell.patched(text(call.given, "input"))
            )
        elif found and found[2]:
            self._calls[found[2]] = call
        elif isinstance(status, int) and call.given.keys() & {"cmd", "command"}:
            yield from self._command(call, found[3] if found else text(older, "output"), status, at)
        elif forgets(call.tool, ""):
            yield Forget()

    def _command(self, call: _Call, output: str, status: int, at: str) -> Iterator[Event]:
        given = call.given.get("cmd") or call.given.get("command")
        words = [*map(str, given)] if isinstance(given, list) else ["sh", "-c", str(given)]
        in_shell = words[-2:-1] in (["-lc"], ["-c"], ["-Command"]) and "sh" in words[0]
        line = words[-1] if in_shell else shlex.join(words)
        folder = posixpath.join(self._folder, text(call.given, "workdir")).rstrip("/")
        when, identity = transcripts.parse_time(at), digest("command", call.id, at)
        yield Command(
            line, failures.excerpt(output), abs(status), folder, when, self._source, identity
        )
        if not status and forgets("", line):
            yield Forget()


def _answers(asked: Json, reply: Json) -> str:
    questions = {
        text(e, "id"): text(e, "question") for e in transcripts.blocks(asked.get("questions"))
    }
    chosen = {key: nested(nested(reply, "answers"), key).get("answers") for key in questions}
    return transcripts.answers(
        (questions[key], ", ".join(map(str, each)))
        for key, each in chosen.items()
        if each and isinstance(each, list)
    )


def _object(value: object) -> Json:
    """Return the object that a field holds as JSON text, or else an empty one."""
    with suppress(ValueError, RecursionError):
        if isinstance(value, str) and value.startswith("{"):
            return dict(json.loads(value))
    return {}
