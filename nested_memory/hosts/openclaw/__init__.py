"""Find the turns in the history that OpenClaw sends, whole, after every turn."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from typing import cast

from nested_memory.hosts import transcripts
from nested_memory.hosts.base import nested, text
from nested_memory.hosts.transcripts import (
    Echoes,
    Edit,
    Forget,
    Turn,
    digest,
    forgets,
    private_words,
)
from nested_memory.model import Json
from nested_memory.text import shell

_HEARTBEAT = "[OpenClaw heartbeat poll]"
_HOST_OPENINGS = (
    "[Internal task completion event]",
    "A new session was started via /new or /reset",
    "Pre-compaction memory flush",
    "HEARTBEAT_OK",
    "NO_REPLY",
)
_HOST_TEXT = re.compile(
    r"<<<BEGIN_OPENCLAW_INTERNAL_CONTEXT>>>(?s:.*?)(?:<<<END_OPENCLAW_INTERNAL_CONTEXT>>>|\Z)"
    # A marked heading with its JSON block or paragraph, such as who sent the message.
    r"|^.*⟦openclaw:ctx⟧(?:\n```json\n(?s:.*?)(?:^```|\Z)|(?:\n.+)*+)"
    r"|^\[[A-Za-z]{3} \d{4}-\d\d-\d\d \d\d:\d\d[^\]\n]{0,40}\] *",
    re.MULTILINE,
)


def read(
    session_id: str, history: Sequence[object], folder: str = "", *, by_owner: bool = True
) -> Iterator[Turn | Edit | Forget]:
    """Yield the turns of a history, and what the tool calls between them changed.

    The host changes a prompt's time and shape once it is history, and gives it no id.
    So a turn is known by how often its words have occurred in the session, and by the time of the
    assistant's message at or after it, which stays the same when the session is renamed.

    Anyone may write to OpenClaw, and only its owner is the user. The newest prompt does not say
    whose it is yet, so `by_owner` does.
    """
    kept = list(_without_heartbeats(history))
    source = transcripts.source("openclaw", session_id)
    occurrences: Counter[tuple[str, str]] = Counter()
    echoes = Echoes()
    calls: dict[str, Json] = {}
    for message, answered_at in zip(kept, _answer_times(kept), strict=True):
        calls |= {text(each, "id"): each for each in transcripts.blocks(message.get("content"))}
        if message.get("role") == "toolResult" and not message.get("isError"):
            yield from _effects(calls.get(text(message, "toolCallId"), {}), folder)
        if not _is_prompt_or_reply(message):
            continue
        role, said = message["role"], _said(message)
        for each in private_words(role, said):
            echoes.hear(each)
        if (words := transcripts.own_words(said)) and not words.startswith(_HOST_OPENINGS):
            occurrences[role, words] += 1
            digests = [
                digest(role, transcripts.identifying(words), session_id, occurrences[role, words])
            ]
            digests += (
                [digest(role, transcripts.identifying(words), answered_at)] if answered_at else []
            )
            if role == "user" and not nested(message, "__openclaw").get("senderIsOwner", by_owner):
                role = "script"
            turn = Turn(role, words, _time(message), source, tuple(digests))
            yield cast(Turn, echoes.hear(turn))


def _effects(call: Json, folder: str) -> Iterator[Edit | Forget]:
    tool, given = text(call, "name"), nested(call, "arguments")
    if tool in ("edit", "write"):
        yield Edit(text(given, "path") or text(given, "file_path"), folder)
    elif tool == "apply_patch":
        yield from (Edit(path, folder) for path in shell.patched(text(given, "input")))
    elif forgets(tool, text(given, "command")):
        yield Forget()


def _without_heartbeats(history: Sequence[object]) -> Iterator[Json]:
    """Leave out heartbeats, which the plugin skips but the next turn's history holds."""
    in_heartbeat = False
    for message in (each for each in history if isinstance(each, dict)):
        if message.get("role") == "user":
            in_heartbeat = (
                transcripts.without_host_text(_said(message)).lstrip().startswith(_HEARTBEAT)
            )
        if not in_heartbeat:
            yield message


def _is_prompt_or_reply(message: Json) -> bool:
    content = transcripts.blocks(message.get("content"))
    unfinished = message.get("stopReason") in ("toolUse", "error", "aborted")
    calls_tool = any(block.get("type") == "toolCall" for block in content)
    return message.get("role") in ("user", "assistant") and not (unfinished or calls_tool)


def _said(message: Json) -> str:
    return _HOST_TEXT.sub("", transcripts.text_of(message.get("content")))


def _answer_times(kept: list[Json]) -> list[datetime | None]:
    times: list[datetime | None] = [None]
    for message in reversed(kept):
        times.append(_time(message) if message.get("role") == "assistant" else times[-1])
    return times[:0:-1]


def _time(message: Json) -> datetime | None:
    timestamp = message.get("timestamp")
    if not isinstance(timestamp, int | float):
        return transcripts.parse_time(timestamp)
    try:
        return datetime.fromtimestamp(timestamp / 1000, UTC)
    except (ValueError, OverflowError, OSError):
        return None
