"""Answer the hook events of every host.

Each event loads only what it needs: the user is waiting.
"""

import os
import sqlite3
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from datetime import timedelta
from functools import partial
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from nested_memory import anchors, capture, database, hosts, paths
from nested_memory.config import Settings, is_off, load_settings, switched_off
from nested_memory.context import Context
from nested_memory.errors import DatabaseUnusable, NestedMemoryError, record_hook_error
from nested_memory.hosts.base import ToolUse, text
from nested_memory.inject import reminders, selection
from nested_memory.inject.selection import Audience, Injection, Line
from nested_memory.model import Json, utc_now
from nested_memory.repository import checkout
from nested_memory.store import connection, hookstate, told
from nested_memory.store import memories as memory_store
from nested_memory.store.connection import Database
from nested_memory.text import failures, shell
from nested_memory.text.display import one_line

if TYPE_CHECKING:
    from nested_memory.store.jobs import JobArgs


_NOTICE_CHARS = 600
_FILES_AT_ONCE = 8
_READ_ONLY = "{} is read-only here, so nothing new is kept."


class _Call(NamedTuple):
    """One event, with the databases open."""

    ctx: Context
    state: Database
    payload: Json

    def event(self, kind: told.Kind) -> told.Event:
        session, agent = text(self.payload, "session_id"), text(self.payload, "agent_id")
        return told.Event(kind, session, agent, self.ctx.project, self.ctx.now())

    def tell(
        self,
        kind: told.Kind,
        compose: Callable[[Context, Audience], Injection],
        *,
        fresh: bool = False,
        thread: Sequence[str] = (),
    ) -> Json:
        """Return the hook's output for what `compose` has to say, and log it."""
        ctx, payload = self.ctx, self.payload
        session, agent = text(payload, "session_id"), text(payload, "agent_id")
        files = hosts.of(payload).files(Path(hosts.folder(payload)))
        # A subagent has not seen the conversation's turns.
        audience = Audience("" if agent else session, thread=thread, loads=files.hold)
        said, lines = selection.tell(
            self.state, self.event(kind), audience, partial(compose, ctx), fresh=fresh
        )
        output = {"hookEventName": payload["hook_event_name"], "additionalContext": said}
        announced = lines and kind != "start" and not agent and ctx.settings.recall_notice
        notice = _notice(_recall_notice(lines)) if announced else {}
        return {"hookSpecificOutput": output, **notice} if said else {}


def answer(payload: Json) -> Json:
    """Return the hook's output, which is empty if it has nothing to say."""
    name = text(payload, "hook_event_name")
    if name not in EVENTS:
        return {}
    try:
        settings = observed_settings(payload)
        return {} if is_off() else EVENTS[name](settings, payload)
    except Exception as error:
        problem, is_news = record_hook_error(name, error)
        if is_off():
            return {}
        if is_news and name in ("Stop", "AfterAgent"):
            return _notice(f"This conversation could not be captured. {problem}")
        # Said once in a conversation, and not with every prompt.
        return _notice(problem) if name == "SessionStart" else {}


Handler = Callable[[Settings, Json], Json]


def _reading(respond: Callable[[_Call], Json]) -> Handler:
    def handle(settings: Settings, payload: Json) -> Json:
        if not settings.db.exists():
            return {}

        def claimed(ctx: Context, state: Database) -> Json:
            call = _Call(ctx, state, payload)
            return respond(call) if _is_ours_to_answer(call) else {}

        at_tool = "tool_name" in payload
        return database.answer_hook(settings, hosts.folder(payload), claimed, needs_log=at_tool)

    return handle


def _start(settings: Settings, payload: Json) -> Json:
    is_due = settings.git_history and not settings.db.exists()

    def brief(call: _Call) -> Json:
        nonlocal is_due
        is_due = anchors.is_due(call.ctx)
        return _brief(call)

    output = _reading(brief)(settings, payload)
    if is_due:
        _check_checkout(settings, hosts.folder(payload))
    return output


def _brief(call: _Call) -> Json:
    from nested_memory.inject import briefing

    if path := text(call.payload, "transcript_path"):
        hookstate.watch(
            call.state, str(paths.absolute(path)), call.ctx.project, hosts.folder(call.payload)
        )
    source, session = text(call.payload, "source"), text(call.payload, "session_id")
    if source == "clear":
        hookstate.succeed(call.state, session, hosts.folder(call.payload), utc_now())
    elif source == "compact":
        told.rearm_holds(call.state, session)
    thread = hookstate.thread(call.state, session) if source in ("clear", "compact") else ()
    output = call.tell("start", briefing.at_start, fresh=source != "resume", thread=thread)
    advice = _unsaved_key(call.ctx, call.state) or _what_a_model_adds(call.ctx, call.state)
    if call.ctx.db.is_read_only:  # Nothing can be marked as said.
        return output | _notice(_READ_ONLY.format(call.ctx.db.path))
    return output | _notice(" ".join([*briefing.lasting_warnings(call.ctx), *_news(call), *advice]))


def _brief_subagent(call: _Call) -> Json:
    from nested_memory.inject import briefing

    agent = {"agent_id": text(call.payload, "agent_id") or os.urandom(8).hex()}
    return call._replace(payload=call.payload | agent).tell("subagent", briefing.for_subagent)


def _recall(call: _Call) -> Json:
    from nested_memory.inject import recall

    prompt = hosts.of(call.payload).prompt(text(call.payload, "prompt"))
    thread = hookstate.thread(call.state, text(call.payload, "session_id"))
    output = call.tell("prompt", partial(recall.for_prompt, prompt=prompt), thread=thread)
    return output if call.ctx.db.is_read_only else output | _notice(" ".join(_news(call)))


def _before_tool(settings: Settings, payload: Json) -> Json:
    """Hold a call at which a rule is due. Few are, so the project is looked up only for those."""
    use = _tool_use(payload)
    if not (use.command and text(payload, "session_id") and settings.db.exists()):
        return {}
    rules = reminders.named_in(use.command, database.reminders(settings))

    def respond(call: _Call) -> Json:
        event = call.event("command")
        with call.state.transaction():
            held = reminders.hold(call.ctx, call.state, event, use, rules)
            selection.record(call.state, event, held)
        return hosts.of(payload).hold(held.text) if held.text else {}

    return _reading(respond)(settings, payload) if rules else {}


def _after_tool(settings: Settings, payload: Json) -> Json:
    use = _tool_use(payload)
    named = (*use.read, *use.changed, *shell.files_changed(use.command, use.folder))
    printed = shell.files_read(use.command, use.folder)
    files = [Path(use.folder, each) for each in dict.fromkeys([*named, *printed])][-_FILES_AT_ONCE:]
    failure = failures.find_failure(use.command, use.output, use.status, use.folder)
    errors = failures.error_lines(use.command, use.output, use.status)
    rules = (
        [e for e in database.reminders(settings) if e.unless_ran] if settings.db.exists() else []
    )

    def respond(call: _Call) -> Json:
        from nested_memory.inject import recall

        if rules:
            reminders.note(call.ctx, call.state, call.event("command"), use, rules)
        remedy = partial(recall.for_failure, failure=failure, errors=errors)
        if (failure or errors) and (output := call.tell("failure", remedy)):
            return output
        return (
            call.tell("file", partial(recall.for_files, paths=files, folder=hosts.folder(payload)))
            if files
            else {}
        )

    return _reading(respond)(settings, payload) if files or failure or errors or rules else {}


def _tool_use(payload: Json) -> ToolUse:
    use = hosts.of(payload).tool_use(payload)
    return use._replace(folder=os.path.normpath(os.path.join(text(payload, "cwd"), use.folder)))


def _capture(settings: Settings, payload: Json) -> Json:
    """Queue a capture. It needs no claim: equal jobs merge, and no turn is kept twice."""
    path, folder = text(payload, "transcript_path"), hosts.folder(payload)
    if text(payload, "reason") == "clear":
        with hookstate.opened(settings.db) as state:
            hookstate.note_cleared(state, text(payload, "session_id"), folder, utc_now())
    if path and is_capturing(settings, folder):
        args: JobArgs = {
            "transcript": str(paths.absolute(path)),
            "session": text(payload, "session_id"),
            "folder": folder,
            "ended": payload["hook_event_name"] == "SessionEnd",
        }
        _enqueue_capture(settings, folder, args)
    return {}


def _is_ours_to_answer(call: _Call) -> bool:
    """Tell whether we are first. The plugin and the user's settings may both run this hook."""
    origin = "plugin" if os.environ.get("CLAUDE_PLUGIN_ROOT") else "settings"
    keys = ("session_id", "hook_event_name", "prompt_id", "agent_id", "tool_use_id")
    event = " ".join(text(call.payload, key) for key in keys)
    return hookstate.claim(call.state, event, origin, utc_now())


def _notice(message: str) -> Json:
    """Return the output that the host shows to the user."""
    shown = f"nested-memory: {one_line(message, _NOTICE_CHARS)}"
    return {"systemMessage": shown} if message else {}


EVENTS: dict[str, Handler] = {
    "SessionStart": _start,
    "SubagentStart": _reading(_brief_subagent),
    "UserPromptSubmit": _reading(_recall),
    "PreToolUse": _before_tool,
    "PostToolUse": _after_tool,
    "PostToolUseFailure": _after_tool,
    "Stop": _capture,
    "StopFailure": _capture,
    "Interrupt": _capture,
    "PreCompact": _capture,
    "SessionEnd": _capture,
    # Gemini CLI's names.
    "BeforeAgent": _reading(_recall),
    "BeforeTool": _before_tool,
    "AfterTool": _after_tool,
    "AfterAgent": _capture,
}


# Decide whether a hook may capture, and leave a record for whoever reads the transcript later.


_MOMENTS: dict[str, capture.Moment] = {
    "SessionStart": "start",
    **dict.fromkeys(("UserPromptSubmit", "BeforeAgent"), "prompt"),
    **dict.fromkeys(("Stop", "StopFailure", "Interrupt", "AfterAgent"), "stop"),
    "SessionEnd": "end",
}


def is_capturing(settings: Settings, folder: str) -> bool:
    if is_off() or not settings.capture:
        return False
    if settings.capture_exclude and settings.db.exists():
        with suppress(DatabaseUnusable), database.reading(settings, folder) as ctx:
            return not capture.excludes(ctx, folder)
    name = database.project_of(settings, folder) if settings.capture_exclude else ""
    return not capture.is_excluded(settings, name, folder)


def observed_settings(payload: Json) -> Settings:
    """Load the settings and note the switch. A file that cannot be read may well say "off"."""
    try:
        settings = load_settings()
    except NestedMemoryError:
        _observe(switched_off(), payload)
        raise
    _observe(settings, payload)
    return settings


def _observe(settings: Settings, payload: Json) -> None:
    """Note whether capture is on, if the event opens or closes a turn."""
    moment = _MOMENTS.get(text(payload, "hook_event_name"))
    if not moment or text(payload, "agent_id"):
        return
    path = text(payload, "transcript_path")
    seen = text(payload, "session_id"), path and str(paths.absolute(path)), moment
    if not is_capturing(settings, hosts.folder(payload)):
        with hookstate.opened(settings.db) as state:
            capture.observe(state, *seen, capturing=False)
    else:
        # The user is waiting, and without this note a turn is at worst left out.
        with suppress(sqlite3.Error, DatabaseUnusable), database.hooks_file(settings) as state:
            capture.observe(state, *seen, capturing=True)


# Tell the worker of the checkout in which a conversation runs.


def _check_checkout(settings: Settings, folder: str) -> None:
    """Queue a `git` job. If the database is locked or unusable, a later hook will."""
    if checkout.find(folder):
        with suppress(NestedMemoryError):
            _enqueue_git(settings, folder)


def _enqueue_git(settings: Settings, folder: str) -> None:
    from nested_memory import tasks, workers

    with database.enqueueing(settings, folder) as ctx:
        tasks.enqueue_git(ctx)
        workers.wake(ctx)


# Hand a conversation to the worker.


def _enqueue_capture(settings: Settings, folder: str, args: "JobArgs") -> None:
    """Queue a capture. If the database is locked, it waits for the worker or for the next hook."""
    from nested_memory import tasks, workers

    here = checkout.find(folder)
    args["branch"], args["head"] = (here.branch, here.head) if here else ("", "")
    if settings.project:
        args["named"] = True
    capture.request(settings, database.project_of(settings, folder), args)
    try:
        with database.enqueueing(settings, folder) as ctx:
            capture.hand_over(ctx, tasks.enqueue)
            tasks.enqueue_git(ctx)
            workers.wake(ctx)
    except DatabaseUnusable as error:
        if not connection.is_locked(error.__cause__):
            raise
        workers.ensure_running(settings)


# What the user, and not the agent, is told.


_QUOTED_CHARS = 60
_NEWS_AT_ONCE = 3
_WITH_A_MODEL = (
    "With no model, only stated rules and repeated requests are learned. A model also learns "
    "corrections and decisions from each conversation. To use your Claude subscription for that, "
    "run `nmem setup --provider claude-cli`. This is said only once."
)


def _news(call: _Call) -> list[str]:
    from nested_memory.inject import briefing

    unseen = (
        message for key, message in briefing.news(call.ctx) if told.first_time(call.state, key)
    )
    return list(islice(unseen, _NEWS_AT_ONCE))


def _recall_notice(lines: Sequence[Line]) -> str:
    """Return the one line that reports a recall."""
    first = lines[0].memory
    what = "an earlier conversation: " if first.is_exchange else ""
    words = one_line(
        (first.typed or first.reply) if first.is_exchange else first.content, _QUOTED_CHARS
    )
    more = f" and {len(lines) - 1} more" if lines[1:] else ""
    return f'Recalled {what}"{words}"{more}. See: nmem why'


def _unsaved_key(ctx: Context, state: Database) -> list[str]:
    """Say once how to save a key that the hook has inherited."""
    if not any(name.startswith(("ANTHROPIC_", "CLAUDE_CODE_OAUTH")) for name in os.environ):
        return []  # The providers need not be loaded.
    from nested_memory import providers

    notice = providers.unsaved_key_notice(ctx.settings)
    return [f"{notice} This is said only once."] if notice and told.first_time(state, "key") else []


def _what_a_model_adds(ctx: Context, state: Database) -> list[str]:
    """Say it once, when there is something to distill and the user has not chosen to be offline."""
    undecided = (
        ctx.settings.provider == "auto" and memory_store.count_current(ctx.db, ctx.scope())[1]
    )
    if not (undecided and told.first_time(state, "model")):
        return []
    from nested_memory import providers

    return [_WITH_A_MODEL] if providers.provider_name(ctx.settings) == "offline" else []


# Answer the OpenClaw plugin, before, during and after each turn.


_IN_VIEW = timedelta(hours=1)
"""A session can last for weeks, and we are not told when the host compacts it."""


def openclaw_context(payload: Json) -> Json:
    """Return the briefing and recall. OpenClaw drops what it is told, so every turn gets both."""
    from nested_memory.inject import briefing, recall

    settings, session = load_settings(), text(payload, "session_id")
    if is_off() or not settings.db.exists():
        return {"context": ""}
    with database.reading(settings, text(payload, "cwd")) as ctx:
        audience = Audience(session, since=ctx.now() - _IN_VIEW)
        start = briefing.at_start(ctx, audience)
        briefed = {each.memory.id: each.whole for each in start.lines}
        audience = audience._replace(told=briefed, spent=len(start.text))
        found = recall.for_prompt(ctx, audience, text(payload, "prompt"))
    # The turn is worth more than its log.
    with (
        suppress(sqlite3.Error, NestedMemoryError),
        closing(hookstate.connect(settings.db)) as state,
    ):
        event = told.Event("start", session, "", ctx.project, ctx.now())
        selection.record_turn(state, event, start)
        selection.record_turn(state, event._replace(kind="prompt"), found)
    warning = {"warning": _READ_ONLY.format(settings.db)} if ctx.db.is_read_only else {}
    return {"context": "\n".join(filter(None, [start.text, found.text])), **warning}


def openclaw_file(payload: Json) -> Json:
    """Return what is tied to a file. It joins a tool's result, which stays, so it is told once."""
    from nested_memory.inject import recall

    settings, session, folder = load_settings(), text(payload, "session_id"), text(payload, "cwd")
    path = Path(folder, text(payload, "path"))

    def respond(ctx: Context, state: Database) -> str:
        event = told.Event("file", session, "", ctx.project, ctx.now())
        compose = partial(recall.for_files, ctx, paths=[path], folder=folder)
        return selection.tell(state, event, Audience(session), compose).text

    if is_off() or not settings.db.exists():
        return {"context": ""}
    return {"context": database.answer_hook(settings, folder, respond, needs_log=True)}


def openclaw_turn(payload: Json) -> Json:
    """Keep a conversation's new turns, and queue their capture."""
    from nested_memory.capture import sources
    from nested_memory.hosts import openclaw

    settings, history = load_settings(), payload.get("messages")
    session_id, folder = text(payload, "session_id"), text(payload, "cwd")
    if not isinstance(history, list):
        return {}
    capturing = payload.get("capture") is not False and is_capturing(settings, folder)
    events = openclaw.read(session_id, history, folder, by_owner=payload.get("owner") is not False)
    with database.opened(settings, folder) as ctx:  # The user is not waiting for this hook.
        if not capturing:  # The next turn brings the whole history again.
            sources.withhold(ctx.db, events)
            return {}
        any_new = sources.Spool(ctx, session_id).add(events)
    if (ended := payload.get("ended") is True) or any_new:
        args: JobArgs = {"conversation": session_id, "ended": ended}
        _enqueue_capture(settings, folder, args)
    return {}


OPENCLAW = {"context": openclaw_context, "file": openclaw_file, "turn": openclaw_turn}
