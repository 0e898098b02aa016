"""Answer the hook events of Claude Code, and of the hosts in `dialects`, which follow its protocol.

Each event loads only what it needs: the user is waiting.
"""

import os
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from nested_memory import paths
from nested_memory.config import Settings, is_off
from nested_memory.context import Context
from nested_memory.hooks import databases, dialects, switching
from nested_memory.hooks.payload import text
from nested_memory.inject import log, notices
from nested_memory.inject.audience import Audience
from nested_memory.inject.frame import Telling
from nested_memory.model import Json, utc_now
from nested_memory.store import hook_errors, hookstate, told
from nested_memory.store.connection import Database
from nested_memory.text.display import one_line

if TYPE_CHECKING:
    from nested_memory.text.failures import Failure

_NOTICE_CHARS = 600


class _Call(NamedTuple):
    """One event, with the databases open."""

    ctx: Context
    state: Database
    payload: Json

    def tell(
        self,
        kind: told.Kind,
        compose: Callable[[Context, Audience], Telling],
        *,
        fresh: bool = False,
    ) -> Json:
        """Return the hook's output for what `compose` has to say, and log it."""
        ctx, payload = self.ctx, self.payload
        session, agent = text(payload, "session_id"), text(payload, "agent_id")
        files = dialects.of(payload).files(Path(dialects.folder(payload)))
        # A subagent has not seen the conversation's turns.
        audience = Audience("" if agent else session, loads=files.hold)
        event = told.Event(kind, session, agent, ctx.project, ctx.now())
        said, lines = log.tell(self.state, event, audience, partial(compose, ctx), fresh=fresh)
        output = {"hookEventName": payload["hook_event_name"], "additionalContext": said}
        announced = lines and kind != "start" and not agent and ctx.settings.recall_notice
        notice = _notice(notices.recalled(lines)) if announced else {}
        return {"hookSpecificOutput": output, **notice} if said else {}


def answer(payload: Json) -> Json:
    """Return the hook's output, which is empty if it has nothing to say."""
    name = text(payload, "hook_event_name")
    if name not in EVENTS:
        return {}
    try:
        settings = switching.observed_settings(payload)
        return {} if is_off() else EVENTS[name](settings, payload)
    except Exception as error:
        problem = hook_errors.record(name, error)
        if is_off():
            return {}
        if name in ("Stop", "AfterAgent"):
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
        return databases.use(settings, dialects.folder(payload), claimed, needs_log=at_tool)

    return handle


def _start(settings: Settings, payload: Json) -> Json:
    from nested_memory.anchors import due
    from nested_memory.hooks import checkouts

    is_due = not settings.db.exists()

    def brief(call: _Call) -> Json:
        nonlocal is_due
        is_due = due.is_due(call.ctx)
        return _brief(call)

    output = _reading(brief)(settings, payload)
    if is_due:
        checkouts.notice(settings, dialects.folder(payload))
    return output


def _brief(call: _Call) -> Json:
    from nested_memory.inject import briefing

    if path := text(call.payload, "transcript_path"):
        hookstate.watch(
            call.state, str(paths.absolute(path)), call.ctx.project, dialects.folder(call.payload)
        )
    fresh = text(call.payload, "source") != "resume"
    output = call.tell("start", briefing.at_start, fresh=fresh)
    return output | _notice(" ".join(notices.at_start(call.ctx, call.state)))


def _brief_subagent(call: _Call) -> Json:
    from nested_memory.inject import briefing

    agent = {"agent_id": text(call.payload, "agent_id") or os.urandom(8).hex()}
    return call._replace(payload=call.payload | agent).tell("subagent", briefing.for_subagent)


def _recall(call: _Call) -> Json:
    from nested_memory.inject import recall

    prompt = dialects.of(call.payload).prompt(text(call.payload, "prompt"))
    return call.tell("prompt", partial(recall.for_prompt, prompt=prompt))


def _after_tool(settings: Settings, payload: Json) -> Json:
    use = dialects.of(payload).tool_use(payload)
    failure = use.failure()
    if failure and (output := _reading(lambda call: _remedy(call, failure))(settings, payload)):
        return output
    return _reading(partial(_recall_files, names=use.paths))(settings, payload) if use.paths else {}


def _remedy(call: _Call, failure: "Failure") -> Json:
    from nested_memory.inject.failures import for_failure

    return call.tell("failure", partial(for_failure, failure=failure))


def _recall_files(call: _Call, names: tuple[str, ...]) -> Json:
    """Tell of the first file on which there is something new."""
    from nested_memory.inject import files

    cwd, folder = text(call.payload, "cwd"), dialects.folder(call.payload)
    composers = (partial(files.for_file, path=Path(cwd, name), folder=folder) for name in names)
    return next(filter(None, (call.tell("file", each) for each in composers)), {})


def _capture(settings: Settings, payload: Json) -> Json:
    """Queue a capture. It needs no claim: equal jobs merge, and no turn is kept twice."""
    from nested_memory import checkout
    from nested_memory.hooks import enqueueing
    from nested_memory.job import JobArgs

    path, folder = text(payload, "transcript_path"), dialects.folder(payload)
    if path and switching.is_capturing(settings, folder):
        here = checkout.find(folder)
        args: JobArgs = {
            "transcript": str(paths.absolute(path)),
            "session": text(payload, "session_id"),
            "folder": folder,
            "branch": here.branch if here else "",
            "head": here.head if here else "",
            "ended": payload["hook_event_name"] == "SessionEnd",
        }
        enqueueing.enqueue(settings, folder, args)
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
    "PostToolUse": _after_tool,
    "PostToolUseFailure": _after_tool,
    "Stop": _capture,
    "StopFailure": _capture,
    "Interrupt": _capture,
    "PreCompact": _capture,
    "SessionEnd": _capture,
    # Gemini CLI's names.
    "BeforeAgent": _reading(_recall),
    "AfterTool": _after_tool,
    "AfterAgent": _capture,
}
