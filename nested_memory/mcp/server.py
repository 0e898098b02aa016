"""The MCP server. It uses the SDK's low-level class, which leaves the arguments to us."""

import io
import json
import os
import re
import sys
from collections.abc import Callable, Mapping
from typing import Any

import anyio
import anyio.from_thread
import mcp.types as types
from anyio.to_thread import run_sync
from mcp import MCPError
from mcp.server import Server, ServerRequestContext
from mcp.server.stdio import stdio_server

from nested_memory import __version__, database, hosts
from nested_memory.api import NestedMemory
from nested_memory.errors import NestedMemoryError, guarded_hook
from nested_memory.hooks import events
from nested_memory.hosts import entries
from nested_memory.mcp.tools import INSTRUCTIONS, MAX_MESSAGE, TOOLS, call
from nested_memory.model import Json
from nested_memory.store import connection

# The unlisted tool through which Claude Code's `mcp_tool` hooks reach the running server.


EVENTS = [name for name, event in entries.EVENTS.items() if event.fields is not None]

_STAND_ASIDE = "NESTED_MEMORY_STAND_ASIDE"
"""The plugin sets it where the hooks of setup answer. To be off would mark each turn as off."""
_EDGE = 200
_TOO_LONG = f"The message is over the limit of {MAX_MESSAGE:,} characters."
_MODEL_CALL = "claudecode/toolUseId"


def _is_hook_call(name: str, meta: Mapping[str, object] | None) -> bool:
    """Tell whether a call comes from a hook. Claude Code marks those that the model makes."""
    return name == entries.HOOK_TOOL and _MODEL_CALL not in (meta or {})


def _answer_hook(payload: Json) -> str:
    """Return the hook's output as JSON. A failure is left for doctor, as that of `nmem-hook` is."""
    if payload.get("hook_event_name") not in EVENTS or os.environ.get(_STAND_ASIDE):
        return "{}"
    return json.dumps(guarded_hook("nmem serve", lambda: events.answer(payload)) or {})


Request = ServerRequestContext[Any]

BRIEFING_URI = "memory://briefing"
_BRIEFING = "What is remembered about this user and project"


class _Handlers:
    def __init__(self, memory_for: Callable[[Request], NestedMemory], hooks: bool) -> None:
        self._memory_for = memory_for
        self._hooks = hooks
        self._folder = ""

    async def list_tools(self, *_: object) -> types.ListToolsResult:
        tools = [types.Tool.model_validate(tool.to_json()) for tool in TOOLS.values()]
        return types.ListToolsResult(tools=tools)

    async def call_tool(
        self, request: Request, params: types.CallToolRequestParams
    ) -> types.CallToolResult:
        if params.name == _TOO_LONG:
            return types.CallToolResult(content=[_text(_TOO_LONG)], is_error=True)
        if self._hooks and _is_hook_call(params.name, params.meta):
            payload = params.arguments or {}
            if payload.get("hook_event_name") == "UserPromptSubmit":
                self._folder = hosts.folder(payload)  # The tools follow the conversation.
            # Every command waits for this one, which takes less time than a thread does.
            is_quick = payload.get("hook_event_name") == "PreToolUse"
            output = _answer_hook(payload) if is_quick else await run_sync(_answer_hook, payload)
            return types.CallToolResult(content=[_text(output)])
        try:
            memory = self._memory_for(request).serving("agent", self._folder)
            connection.last_chance.set(anyio.from_thread.check_cancelled)
            reply = await run_sync(call, memory, params.name, params.arguments or {})
        except NestedMemoryError as error:
            return types.CallToolResult(content=[_text(str(error))], is_error=True)
        return types.CallToolResult(content=[_text(reply)])

    async def list_resources(self, *_: object) -> types.ListResourcesResult:
        briefing = types.Resource(
            uri=BRIEFING_URI, name="briefing", description=_BRIEFING, mime_type="text/plain"
        )
        return types.ListResourcesResult(resources=[briefing])

    async def list_resource_templates(self, *_: object) -> types.ListResourceTemplatesResult:
        return types.ListResourceTemplatesResult(resource_templates=[])

    async def read_resource(
        self, request: Request, params: types.ReadResourceRequestParams
    ) -> types.ReadResourceResult:
        text = await self._briefing(request, str(params.uri), BRIEFING_URI)
        contents = types.TextResourceContents(uri=BRIEFING_URI, text=text, mime_type="text/plain")
        return types.ReadResourceResult(contents=[contents])

    async def list_prompts(self, *_: object) -> types.ListPromptsResult:
        prompt = types.Prompt(name="briefing", description=_BRIEFING)
        return types.ListPromptsResult(prompts=[prompt])

    async def get_prompt(
        self, request: Request, params: types.GetPromptRequestParams
    ) -> types.GetPromptResult:
        text = await self._briefing(request, params.name, "briefing")
        message = types.PromptMessage(role="user", content=_text(text))
        return types.GetPromptResult(messages=[message])

    async def _briefing(self, request: Request, asked_for: str, offered: str) -> str:
        if asked_for != offered:
            raise MCPError(types.INVALID_PARAMS, f"This server offers only {offered}.")
        try:
            memory = self._memory_for(request).serving("agent", self._folder)
            text = await run_sync(memory.briefing)
        except NestedMemoryError as error:
            raise MCPError(types.INTERNAL_ERROR, str(error)) from error
        return text or "Nothing is remembered yet."


def build(memory_for: Callable[[Request], NestedMemory], *, hooks: bool = False) -> Server[Any]:
    """Return a server that answers each request from the view that `memory_for` picks.

    `hooks` is for a server that its host started: hooks read this process's folder and variables.
    """
    handlers = _Handlers(memory_for, hooks)
    return Server(
        "nested-memory",
        version=__version__,
        instructions=INSTRUCTIONS,
        on_list_tools=handlers.list_tools,
        on_call_tool=handlers.call_tool,
        on_list_resources=handlers.list_resources,
        on_list_resource_templates=handlers.list_resource_templates,
        on_read_resource=handlers.read_resource,
        on_list_prompts=handlers.list_prompts,
        on_get_prompt=handlers.get_prompt,
    )


class _BoundedLines(io.TextIOWrapper):
    """Reads messages, and in place of one that is too long, a call that earns a refusal."""

    def readline(self, size: int = -1) -> str:  # type: ignore[override]
        line = last = super().readline(MAX_MESSAGE)
        if len(line) < MAX_MESSAGE:
            return line
        while not last.endswith("\n") and (more := super().readline(MAX_MESSAGE)):
            last = last[-_EDGE:] + more
        found = re.search(r'"id" ?: ?(\d+|"[\w-]*")', line[:_EDGE] + last[-_EDGE:])
        refused = {"jsonrpc": "2.0", "method": "tools/call", "params": {"name": _TOO_LONG}}
        return json.dumps(refused | {"id": json.loads(found[1]) if found else "unknown"})


def serve_stdio(memory: Callable[[], NestedMemory]) -> None:
    server = build(lambda _: memory(), hooks=True)

    async def run() -> None:
        lines = anyio.wrap_file(_BoundedLines(sys.stdin.buffer, "utf-8", "replace"))
        async with stdio_server(lines) as (incoming, outgoing):
            await server.run(incoming, outgoing, server.create_initialization_options())

    with database.kept_open():
        anyio.run(run)


def _text(text: str) -> types.TextContent:
    return types.TextContent(type="text", text=text)
