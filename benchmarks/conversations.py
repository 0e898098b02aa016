"""Play conversations through the hooks and the worker, in this process, and keep what is told."""

import json
import os
import subprocess
import sys
from contextlib import closing, contextmanager
from pathlib import Path
from typing import NamedTuple

from nested_memory import tasks, workers
from nested_memory.config import load_settings
from nested_memory.database import open_context
from nested_memory.errors import last_hook_error
from nested_memory.hooks import events
from scripts.harness.home import scratch_home
from scripts.harness.worker import drain

GIT_IDENTITY = ("-c", "user.name=Benchmark", "-c", "user.email=benchmark@example.com")


class Told(NamedTuple):
    event: str
    about: str
    """The prompt, path or command."""
    text: str


class Stage:
    """A scratch home with one clone in it."""

    def __init__(self, home, ctx):
        self.home, self.ctx = home, ctx
        self.clone = home.work.resolve()
        self._runner = tasks.Runner(ctx)

    def git(self, *arguments, **environment):
        command = [self.home.bin / "git", *GIT_IDENTITY, *map(str, arguments)]
        env = self.home.env | environment
        done = subprocess.run(command, cwd=self.clone, env=env, capture_output=True, check=True)
        return done.stdout.decode().strip()

    def borrow_history(self, repository, remote):
        """Start a clone that can reach the repository's objects, and has no ref to any."""
        self.git("init", "--quiet")
        self.git("remote", "add", "origin", remote)
        objects = self.git(
            "-C", repository, "rev-parse", "--path-format=absolute", "--git-path", "objects"
        )
        (self.clone / ".git/objects/info/alternates").write_text(objects + "\n")

    def transcript(self, session):
        return self.home.path / "transcripts" / f"{session}.jsonl"

    def send(self, session, event, about="", **fields):
        payload = {
            "session_id": session,
            "transcript_path": str(self.transcript(session)),
            "cwd": str(self.clone),
            "hook_event_name": event,
        }
        output = events.answer(payload | fields).get("hookSpecificOutput", {})
        if error := last_hook_error():  # Silence from a broken hook must not pass for tact.
            sys.exit(error)
        return Told(
            event,
            about,
            output.get("additionalContext") or output.get("permissionDecisionReason", ""),
        )

    def end(self, session, transcript):
        """Write the conversation's transcript, send SessionEnd and run the worker."""
        path = self.transcript(session)
        path.parent.mkdir(exist_ok=True)
        path.write_text(transcript, encoding="utf-8")
        self.send(session, "SessionEnd")
        self.work()
        path.unlink()

    def work(self, *, layers=()):
        for layer in layers:
            tasks.enqueue_compress(self.ctx, project=None, layer=layer)
        self._runner.start()
        drain(self._runner)


@contextmanager
def stage(git):
    """`git` is the program's path, since the scratch home has an empty PATH."""
    with scratch_home() as home:
        (home.bin / "git").symlink_to(git)
        del os.environ["NESTED_MEMORY_PROJECT"], home.env["NESTED_MEMORY_PROJECT"]
        os.environ["NESTED_MEMORY_DAILY_TOKENS"] = str(10**9)  # Months are played in one day.
        workers.logs.configure(home.log)
        ctx = open_context(load_settings())
        with closing(ctx.db):
            ctx.db.execute("PRAGMA synchronous = OFF")
            yield Stage(home, ctx)


def read_lines(path):
    return [json.loads(line) for line in Path(path).read_text(encoding="utf-8").splitlines()]
