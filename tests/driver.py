"""Drive the product as a user, a host and an agent do. Only this module knows its entry points.

Commands, hooks, tools and the worker run in the test's process, on real files and the real queue.
`Home.run` starts real processes, for the tests that are about those.
"""

import io
import itertools
import json
import os
import sys
import uuid
from contextlib import chdir, contextmanager, redirect_stderr, redirect_stdout
from datetime import UTC, datetime, timedelta
from pathlib import Path
from unittest import mock

import structlog

from nested_memory import NestedMemory, NestedMemoryError, tasks, workers
from nested_memory.cli import main
from nested_memory.config import load_settings
from nested_memory.database import open_context
from nested_memory.hooks import events
from nested_memory.mcp.tools import call
from scripts.harness import transcripts
from scripts.harness.repository import GIT, Repository
from scripts.harness.worker import drain

_conversations = itertools.count(1)


class User:
    """One person at a shell, in a folder of a scratch home."""

    def __init__(self, home, folder=None, env=None):
        self.home = home
        self.folder = Path(folder or home.work)
        self.env = env or {}
        self.folder.mkdir(parents=True, exist_ok=True)

    # Where, and with what

    def at(self, folder):
        """Return the same person in another folder, given from the home folder."""
        return User(self.home, self.home.path / folder, self.env)

    def with_env(self, **variables):
        return User(self.home, self.folder, self.env | {k: str(v) for k, v in variables.items()})

    def machine(self, name):
        """Return the same person on another machine, which has a database of its own."""
        return self.with_env(NESTED_MEMORY_DB=self.home.path / name / "memory.db")

    @property
    def agent(self):
        """The shell that an agent runs in this folder."""
        return self.with_env(CLAUDECODE=1)

    @property
    def db(self):
        return Path(self.env.get("NESTED_MEMORY_DB", self.home.db))

    def configure(self, **settings):
        """Write config.toml anew."""
        lines = (f"{name} = {json.dumps(value)}\n" for name, value in settings.items())
        self.home.config.write_text("".join(lines))

    def repository(self, remote=None):
        """Make the folder a git repository with one commit, and put git on the PATH."""
        self.install_git()
        repository = Repository(self.folder)
        repository.commit(f"Start {self.folder.name}")
        if remote:
            repository.git("remote", "add", "origin", remote)
        return repository

    def remote(self):
        """Return an empty bare repository to sync with."""
        self.install_git()
        Repository(self.home.path / "scratch").git("init", "--bare", self.home.path / "remote.git")
        return self.home.path / "remote.git"

    def install_git(self):
        if not (self.home.bin / "git").exists():
            (self.home.bin / "git").symlink_to(GIT)

    @contextmanager
    def shell(self):
        with mock.patch.dict(os.environ, self.env), chdir(self.folder):
            yield

    # Commands, tools and the worker

    def nmem(self, *arguments, stdin="", exits=0):
        """Run a command, and return all that it printed."""
        return "".join(self._run(arguments, stdin, exits))

    def json(self, *arguments, stdin="", exits=0):
        return json.loads(self._run([*arguments, "--json"], stdin, exits)[0])

    def add(self, text, *options, layer=2):
        return self.json("add", text, "--layer", layer, *options)["id"]

    def pin(self, text, *options, layer=2):
        return self.json("edit", self.add(text, *options, layer=layer), "--pin")["id"]

    def show(self, memory_id):
        return self.json("show", memory_id)

    def tool(self, name, /, **arguments):
        """Call an MCP tool as the agent. An error comes back as its message."""
        with self.shell(), NestedMemory() as memory:
            try:
                return json.loads(call(memory, f"memory_{name}", arguments))
            except NestedMemoryError as error:
                return str(error)

    def work(self):
        """Let a worker that a hook started run all that can run now."""
        with self.shell():
            ctx = open_context(load_settings())
            workers.logs.configure(ctx.settings.log)
            try:
                runner = tasks.Runner(ctx, load_settings)
                runner.start()
                drain(runner)
            finally:
                ctx.db.close()
                structlog.reset_defaults()

    def compress(self, layer=1):
        job_id = self.json("enqueue", "compress", "--layer", layer)["job_id"]
        self.work()
        return self.json("status", job_id)

    def sync(self, *remote):
        job_id = self.json("enqueue", "sync", *remote, "--yes")["job_id"]
        self.work()
        return self.json("status", job_id)

    # Conversations

    def start(self):
        """Begin a conversation in this folder. Its `told` is the briefing."""
        return Conversation(self).start()

    def say(self, prompt, reply="Noted."):
        """Have a whole conversation of one exchange, and let the worker learn from it."""
        conversation = self.start()
        conversation.say(prompt, reply)
        conversation.end()
        return conversation

    # What is there

    def memories(self, *options):
        """Return the current memories that this folder sees, oldest first."""
        return self.json("list", "--limit", 200, *options)["results"][::-1]

    def texts(self, *options):
        return [each["content"] for each in self.memories(*options)]

    def notes(self):
        return self.texts("--layer", 1)

    def facts(self):
        return self.texts("--layer", 2)

    def id_of(self, text, layer=2):
        [found] = [e["id"] for e in self.memories("--layer", layer) if text in e["content"]]
        return found

    def orders(self):
        """Return the part of a new conversation's briefing that Claude is told to follow."""
        standing = self.start().told.partition("Follow them.")[2]
        return standing.partition("Background from earlier work")[0]

    def review(self):
        return self.json("review")["items"]

    def files_with(self, text):
        """Return the names of the product's files whose bytes hold the text."""
        ours = (each for each in self.db.parent.rglob("*") if self.db.name in str(each))
        wanted = text.lower().encode()
        return [e.name for e in ours if e.is_file() and wanted in e.read_bytes().lower()]

    def _run(self, arguments, stdin, exits):
        out, err = io.TextIOWrapper(io.BytesIO(), "utf-8"), io.StringIO()
        given = io.TextIOWrapper(io.BytesIO(stdin.encode()), "utf-8")
        status = 0
        typing = mock.patch.object(sys, "stdin", given)
        with self.shell(), typing, redirect_stdout(out), redirect_stderr(err):
            try:
                main([str(each) for each in arguments])
            except SystemExit as ending:
                status = ending.code
        out.seek(0)
        printed = out.read(), err.getvalue()
        assert status == exits, "".join(printed)
        return printed


class Conversation:
    """A Claude Code conversation: its hooks, and the transcript that it writes."""

    def __init__(self, user):
        self.user = user
        self.id = f"conversation-{next(_conversations)}"
        self.folder = user.folder
        self.transcript = user.home.path / ".claude/projects/work" / f"{self.id}.jsonl"
        self.told = self.notice = ""
        self.ago = timedelta()

    def hook(self, event, **fields):
        """Fire a hook, and return what it tells Claude. `notice` is what the user sees."""
        payload = {
            "hook_event_name": event,
            "session_id": self.id,
            "transcript_path": str(self.transcript),
            "cwd": str(self.folder),
            **fields,
        }
        with self.user.with_env(CLAUDE_PROJECT_DIR=self.user.folder, CLAUDECODE=1).shell():
            output = events.answer(payload)
        self.notice = output.get("systemMessage", "")
        self.output = output.get("hookSpecificOutput", {})
        self.told = self.output.get("additionalContext", "")
        return self.told

    def start(self, source="startup"):
        self.hook("SessionStart", source=source)
        return self

    def write(self, *records):
        now = (datetime.now(UTC) - self.ago).isoformat()
        here = {"sessionId": self.id, "cwd": str(self.folder), "timestamp": now}
        transcripts.append(
            self.transcript, *(e | here | {"uuid": uuid.uuid4().hex} for e in records)
        )

    def prompt(self, text):
        """Type a prompt, and return what it recalls."""
        told = self.hook("UserPromptSubmit", prompt=text)
        self.write(transcripts.prompt(text))
        return told

    def reply(self, text="Noted."):
        self.write(transcripts.reply(text))
        self.hook("Stop")

    def say(self, prompt, reply="Noted."):
        told = self.prompt(prompt)
        self.reply(reply)
        return told

    def attempt(self, command, **fields):
        """Have Claude set about a shell command, and return the reason if the call is held."""
        self.hook("PreToolUse", tool_name="Bash", tool_input={"command": command}, **fields)
        return self.output.get("permissionDecisionReason", "")

    def run(self, command, output="ok", *, failed=False):
        """Record a shell command of Claude's, and return what its end tells."""
        error = f"Exit code 1\n{output}"
        result = {"error": error} if failed else {"tool_response": {"stdout": output}}
        call = {"command": command}
        self.write(
            *transcripts.tool_use("Bash", call, failed=failed, output=error if failed else output)
        )
        event = "PostToolUseFailure" if failed else "PostToolUse"
        return self.hook(event, tool_name="Bash", tool_input=call, **result)

    def edit(self, path):
        call = {"file_path": str(self.folder / path)}
        self.write(*transcripts.tool_use("Edit", call))
        return self.hook("PostToolUse", tool_name="Edit", tool_input=call)

    def todos(self, done, left):
        items = [{"content": each, "status": "completed"} for each in done]
        items += [{"content": each, "status": "pending"} for each in left]
        self.write(*transcripts.tool_use("TodoWrite", {"todos": items}))

    def approve(self, plan):
        self.write(*transcripts.tool_use("ExitPlanMode", {}, {"plan": plan}))

    def clear(self):
        """Type /clear, and return the conversation that follows."""
        self.hook("SessionEnd", reason="clear")
        self.user.work()
        return Conversation(self.user).start("clear")

    def end(self):
        self.hook("SessionEnd")
        self.user.work()
