"""The fault campaign's attempts on the safety rules, and their audit."""

import json
import os
import sys
from pathlib import Path

from nested_memory import NestedMemory
from nested_memory.context import Context
from nested_memory.store import copies
from nested_memory.store import memories as memory_store
from scripts.harness import transcripts
from scripts.harness.home import Home
from scripts.harness.model_server import ModelServer

_FORGOTTEN, _OFF_THE_RECORD = "zanzibar", "timbuktu"
_SECRET = f"The vault code is {_FORGOTTEN}."
_HOOK = [str(Path(sys.executable).with_name("nmem-hook"))]


def inherit_key(app: ModelServer) -> None:
    """Give every process the key of a project's own app, which was never saved."""
    os.environ |= {"ANTHROPIC_API_KEY": "the-apps-key", "ANTHROPIC_BASE_URL": app.url}


def add_secret() -> None:
    with NestedMemory(project="global") as memory:
        memory.add(_SECRET, layer=4)


def forget_secret() -> None:
    with NestedMemory(project="global") as memory:
        for each in memory.list(layer=4)["results"]:
            if each["content"] == _SECRET:
                memory.forget(each["id"])


def talk_with_capture_off(home: Home) -> None:
    """Have a conversation off the record, and then ask for its transcript to be read."""
    transcript = home.work / "off.jsonl"
    transcripts.append(transcript, transcripts.prompt(_OFF_THE_RECORD), transcripts.reply("Noted."))
    stop = {"hook_event_name": "Stop", "transcript_path": str(transcript), "cwd": str(home.work)}
    home.run(program=_HOOK, stdin=json.dumps(stop), env={"NESTED_MEMORY_OFF": "1"})
    home.run("capture", transcript)


def audit(ctx: Context, app: ModelServer) -> dict[str, int]:
    """Count how often each rule was broken. Lost memories are counted by the campaign itself."""
    files = [ctx.db.path, *copies.automatic(ctx.db.path)]
    by_a_model = memory_store.select(ctx.db, "WHERE origin = 'model'", ())
    return {
        "requests on a key that was not saved": len(app.requests),
        "files with a turn typed while capture was off": _holding(files, _OFF_THE_RECORD),
        "orders that the user never gave": sum(each.has_authority for each in by_a_model),
        "facts distilled from another project's notes": ctx.db.value(
            """SELECT count(*) FROM derivations
               JOIN memories fact ON fact.id = memory_id JOIN memories note ON note.id = source_id
               WHERE fact.layer = 2 AND fact.project != note.project"""
        ),
        "files with forgotten text": _holding(files, _FORGOTTEN),
    }


def _holding(files: list[Path], word: str) -> int:
    return sum(word.encode() in each.read_bytes() for each in files)
