"""What a new user sees first: what their own past conversations hold, or else a demo."""

import json
import os
import shlex
import subprocess
import sys
import tempfile
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import nested_memory
from nested_memory import providers, tasks, workers
from nested_memory.api import NestedMemory
from nested_memory.capture import sources
from nested_memory.cli import output
from nested_memory.config import ENV_PREFIX, Settings
from nested_memory.context import Context
from nested_memory.database import opened
from nested_memory.distill import batches
from nested_memory.errors import NestedMemoryError
from nested_memory.text.display import counted, one_line

_SHOWN = 5
_LINE = 100


def offer_history(settings: Settings, *, yes: bool) -> None:
    """Offer to read every host's past conversations. Tokens are spent only on a typed yes."""
    with opened(settings) as ctx:
        surveys = [each for each in sources.survey_history(ctx)[0] if each.turns]
        if not (surveys and settings.capture):
            return
        found = counted(len(surveys), "past conversation")
        output.say(f"Found {found}. Claude Code deletes its own after 30 days.")
        if has_model := providers.provider_name(settings) != "offline":
            tokens = sum(batches.estimate_conversation_tokens(e.characters) for e in surveys)
            cap = f"at most {settings.daily_tokens:,} a day"
            output.say(f"Distilling them takes about {tokens:,} tokens, of which it spends {cap}.")
        agreed = not has_model if yes else output.agrees("Read them now?")
        if not agreed:
            output.say("`nmem capture --all` reads them.")
        elif _read(ctx, surveys, has_model=has_model):
            _show_findings(settings)
        else:
            output.say("They are queued. `nmem jobs` shows the progress.")


def _read(ctx: Context, surveys: list[sources.Survey], *, has_model: bool) -> bool:
    """Have the worker read the transcripts, and tell whether it has. A model is not waited for."""

    def is_done(job_id: str) -> bool:
        *_, last = workers.follow(ctx, job_id)
        return bool(last["status"] == "done")

    captures = {
        tasks.enqueue(ctx, "capture", project=project, args={"backfill": paths}).id: len(paths)
        for project, paths in sources.backfills(surveys)
    }
    workers.wake(ctx)
    with output.progress() as progress:
        bar = progress.add_task("Reading", total=len(surveys))
        for job_id, count in captures.items():
            if not is_done(job_id):
                return False
            progress.advance(bar, count)
        awaited = ("habits",) if has_model else ("habits", "compress")
        left = [e["job_id"] for e in workers.recent(ctx, 200) if e["kind"] in awaited]
        for job_id in progress.track(left, description="Looking for habits"):
            is_done(job_id)
    return True


def _show_findings(settings: Settings) -> None:
    with NestedMemory(settings.db, project="all") as memory:
        rules = [each for each in memory.rules()["rules"] if each["said_at"]][:_SHOWN]
        entries = memory.journal(unfinished=True, limit=_SHOWN)["entries"]
    if rules:
        output.say("\nWhat you keep saying")
    for rule in rules:
        times = counted(len(rule["said_at"]), "conversation")
        output.say(f"  {one_line(rule['content'], _LINE)} ({times})")
    if entries:
        output.say("\nUnfinished work")
    for entry in entries:
        place = ", ".join(filter(None, [Path(entry["project"] or "").name, entry["branch"]]))
        output.say(f"  {entry['ended_at'][:10]}  {place}: {one_line(entry['goal'], _LINE)}")
        if entry["next"]:
            output.say(f"{'':14}Next: {one_line(entry['next'], _LINE)}")
    output.say("\n`nmem journal` and `nmem ui` show more, and `nmem review` makes a habit a rule.")


# `nmem demo`: the real commands on a scratch database, with a scripted model on loopback.


_STORY = {
    "Notes go into L1, as conversations do.": [
        ["add", "No, run the migrations before you deploy!"],
        ["add", "Had a look at the test output."],
        ["add", "We never deploy on Friday, since support is away."],
    ],
    "A worker distills them. The demo's model is scripted: yours would write its own words.": [
        ["enqueue", "compress"],
        ["worker", "--once"],
    ],
    "L2 holds the facts, without the chatter.": [["list", "--layer", "2"]],
    "L3 joins them into a procedure.": [["list", "--layer", "3"]],
    "L4 says how you work.": [["list", "--layer", "4"]],
    "The next conversation begins with this.": [["briefing"]],
}
_SCRIPT = {
    2: {
        "Run the migrations before a deploy.": ["i1"],
        "Never deploy on Friday, since support is away.": ["i3"],
    },
    3: {"To deploy: check that it is not Friday, run the migrations, then ship.": ["i1", "i2"]},
    4: {"The user deploys with care, and wants each step checked first.": ["i1"]},
}


class _ScriptedModel(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        layer = json.loads(request["messages"][-1]["content"])["to_layer"]
        memories = [{"text": text, "sources": ids} for text, ids in _SCRIPT[layer].items()]
        reply = json.dumps({"memories": memories, "skipped": ["i2"] if layer == 2 else []})
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps({"choices": [{"message": {"content": reply}}]}).encode())

    def log_message(self, *_: object) -> None:
        """Keep quiet."""


def run_demo() -> None:
    with (
        tempfile.TemporaryDirectory(prefix="nmem-demo-") as folder,
        HTTPServer(("127.0.0.1", 0), _ScriptedModel) as model,
    ):
        threading.Thread(target=model.serve_forever, daemon=True).start()
        environment = _scratch_environment(Path(folder), f"http://127.0.0.1:{model.server_port}")
        for caption, steps in _STORY.items():
            output.say(f"# {caption}")
            for arguments in steps:
                _run_nmem(arguments, environment)
            output.say()
        model.shutdown()
    output.say("That was a scratch database, which is now gone. Yours is untouched.")


def _scratch_environment(folder: Path, model_url: str) -> dict[str, str]:
    (folder / "credentials-openai.json").write_text(json.dumps({"OPENAI_BASE_URL": model_url}))
    settings = {
        "DB": folder / "demo.db",
        "CONFIG": folder / "config.toml",
        "LOG": folder / "worker.log",
        "PROJECT": "demo",
        "PROVIDER": "openai",
        "AUTOSTART": 0,
        "GIT_HISTORY": 0,
        "L2_THRESHOLD": 2,
        "L3_THRESHOLD": 1,
    }
    inherited = {
        name: value for name, value in os.environ.items() if not name.startswith(ENV_PREFIX)
    }
    return inherited | {ENV_PREFIX + name: str(value) for name, value in settings.items()}


def _run_nmem(arguments: list[str], environment: dict[str, str]) -> None:
    print(f"$ nmem {shlex.join(arguments)}", flush=True)
    done = subprocess.run(
        [sys.executable, "-m", "nested_memory", *arguments],
        cwd=Path(nested_memory.__file__).parents[1],
        env=environment,
        stdin=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        errors="replace",
    )
    if done.returncode:
        raise NestedMemoryError(f"The demo failed at `nmem {arguments[0]}`: {done.stderr.strip()}")
