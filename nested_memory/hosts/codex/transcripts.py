"""Stream the events out of a Codex rollout.

Only its `event_msg` records are conversation. The others repeat them among injected text.
"""

import json
import re
import shlex
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO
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
from nested_memory.text import shell

HISTORY = "*sessions/**/rollout-*.jsonl"  # Also archived_sessions.

_OLDER_ITEMS = {"user_message": "UserMessage", "agent_message": "AgentMessage"}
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


class _Reader:
    """Keeps what one record needs of those before it."""

    def __init__(self, session: Json) -> None:
        self._source = transcripts.source("codex", session.get("id"))
        self._folder = text(session, "cwd")
        self._scripted = session.get("source") in ("exec", "mcp")
        self._scheduled = session.get("thread_source") == "automation"
        self._trigger = ""
        self._branch = ""

    def events(self, record: Json) -> Iterator[Event]:
        payload = nested(record, "payload")
        kind, at = (
            text(payload, "type") or text(record, "type"),
            text(record, "timestamp"),
        )
        if kind == "session_meta":  # Later on, the hook knows the branch better.
            self._branch = text(nested(payload, "git"), "branch")
        elif kind == "turn_context":
            self._folder = text(payload, "cwd") or self._folder
        elif kind == "task_started":
            self._trigger = text(nested(payload, "turn_attribution"), "turn_trigger")
        elif kind == "function_call" and payload.get("name") == "update_plan":
            with suppress(ValueError, LookupError, TypeError):
                yield todo_list(json.loads(payload["arguments"])["plan"], "step")
        elif kind == "item_completed":
            yield from self._item(nested(payload, "item"), at)
        elif kind in _OLDER_ITEMS and record.get("type") == "event_msg":
            item = {"type": _OLDER_ITEMS[kind], "content": payload.get("message"), "id": at}
            yield from self._item(payload | item, at)

    def _item(self, item: Json, at: str) -> Iterator[Event]:
        kind, done = item.get("type"), item.get("status") == "completed"
        said = "\n".join(text(each, "text") for each in transcripts.blocks(item.get("content")))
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
            yield (command := self._command(item, at))
            if done and forgets("", command.line):
                yield Forget()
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

    def _command(self, item: Json, at: str) -> Command:
        given = item.get("command")
        words = [*map(str, given)] if isinstance(given, list) else []
        in_shell = words[-2:-1] in (["-lc"], ["-c"], ["-Command"])
        return Command(
            words[-1] if in_shell else shlex.join(words),
            shell.excerpt(text(item, "aggregated_output")),
            item["exit_code"] != 0,
            unquote(text(item, "cwd").removeprefix("file://")) or self._folder,
            transcripts.parse_time(at),
            self._source,
            digest("command", item.get("id"), at),
        )
