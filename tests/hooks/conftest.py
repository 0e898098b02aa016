import sqlite3
from contextlib import closing, contextmanager

import pytest

from nested_memory.hooks import events


@pytest.fixture
def event(home):
    """A hook's payload."""

    def payload(name, **fields):
        return {
            "session_id": "today",
            "transcript_path": str(home.path / "today.jsonl"),
            "cwd": str(home.work),
            "hook_event_name": name,
            **fields,
        }

    return payload


@pytest.fixture
def told(event):
    """What a hook adds to the model's context."""

    def fire(name, **fields):
        output = events.answer(event(name, **fields)).get("hookSpecificOutput")
        assert not output or output["hookEventName"] == name
        return output["additionalContext"] if output else ""

    return fire


@pytest.fixture
def locked(home):
    @contextmanager
    def hold():
        with closing(sqlite3.connect(home.db, isolation_level=None)) as other:
            other.execute("BEGIN EXCLUSIVE")
            yield

    return hold
