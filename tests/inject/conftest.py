import itertools
from datetime import timedelta

import pytest

from nested_memory import tasks
from nested_memory.hooks import events
from nested_memory.model import utc_now
from scripts.harness.transcripts import append, prompt, reply
from scripts.harness.worker import drain


@pytest.fixture
def tell(home):
    """Send a hook event, by default of a new conversation, and return what the agent is told."""
    sessions = itertools.count()

    def send(name, **fields):
        payload = {"session_id": f"new-{next(sessions)}", "cwd": str(home.work)} | fields
        output = events.answer(payload | {"hook_event_name": name})
        return output.get("hookSpecificOutput", {}).get("additionalContext", "")

    return send


@pytest.fixture
def talk(home, ctx, clock, tell):
    """Hold a whole conversation, a day after the last. Texts alternate, the user's first."""
    sessions = itertools.count()
    clock.time = utc_now()

    def hold(*turns, **fields):
        number = next(sessions)
        session, speakers = f"past-{number}", itertools.cycle((prompt, reply))
        records = [next(speakers)(each) if isinstance(each, str) else each for each in turns]
        day = clock() - timedelta(days=100 - number)
        place = {"sessionId": session, "cwd": str(home.work), **fields}
        dated = (
            each | place | {"timestamp": (day + timedelta(minutes=n)).isoformat()}
            for n, each in enumerate(records)
        )
        path = append(home.path / f"{session}.jsonl", *dated)
        tell("SessionEnd", session_id=session, transcript_path=str(path))
        clock.time = utc_now()
        drain(tasks.Runner(ctx))
        return session

    return hold
