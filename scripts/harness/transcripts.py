"""Records in the form of Claude Code's transcripts."""

import itertools
import json
from datetime import UTC, datetime, timedelta

_numbers = itertools.count(1)
_START = datetime(2026, 2, 1, 9, 0, tzinfo=UTC)


def record(role, content, message=None, **fields):
    """Each is a second later than the one made before it."""
    number = next(_numbers)
    return {
        "type": role,
        "uuid": f"uuid-{number}",
        "timestamp": (_START + timedelta(seconds=number)).isoformat().replace("+00:00", "Z"),
        "sessionId": "past",
        "isSidechain": False,
        "message": {"id": f"msg-{number}", "role": role, "content": content, **(message or {})},
        **fields,
    }


def prompt(text, **fields):
    return record("user", text, **fields)


def reply(text, message=None, **fields):
    message = {"stop_reason": "end_turn", **(message or {})}
    return record("assistant", [{"type": "text", "text": text}], message, **fields)


def typed_mid_turn(text, **fields):
    queued = {"type": "queued_command", "prompt": text, "commandMode": "prompt", **fields}
    filed = record("attachment", None, attachment=queued)
    del filed["message"]
    return filed


def tool_call(**fields):
    block = {"type": "tool_use", "id": "call", "name": "Read", "input": {"file_path": "README.md"}}
    return record("assistant", [block], **fields)


def tool_result(text, **fields):
    block = {"type": "tool_result", "tool_use_id": "call", "content": text}
    return record("user", [block], **fields)


def tool_use(name, given, result=None, *, failed=False, output="", **fields):
    """Return a tool's call and its result."""
    call_id = f"call-{next(_numbers)}"
    call = {"type": "tool_use", "id": call_id, "name": name, "input": given}
    answer = {"type": "tool_result", "tool_use_id": call_id, "content": output, "is_error": failed}
    return record("assistant", [call], **fields), record(
        "user", [answer], toolUseResult=result, **fields
    )


def lines(*records):
    return "".join(json.dumps(each) + "\n" for each in records).encode()


def append(path, *records):
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("ab") as file:
        file.write(lines(*records))
    return path
