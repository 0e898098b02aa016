"""Hooks that are answered inside the server."""

import json

import pytest
from mcp import Client

from nested_memory import NestedMemory
from nested_memory.mcp import server
from tests.support.mcp_client import connect

pytestmark = pytest.mark.anyio

FACT = "Stripe webhooks are verified in the gateway"


@pytest.fixture
def prompt(home, remember):
    remember(FACT, layer=2)
    fields = {"prompt": "Where are Stripe webhooks verified?", "agent_id": "", "prompt_id": ""}
    return {"hook_event_name": "UserPromptSubmit", "cwd": str(home.work), **fields}


@pytest.fixture
def serving(home):
    with NestedMemory() as memory:
        yield lambda **options: Client(server.build(lambda _: memory, **options))


async def told(client, payload, **fields):
    result = await client.call_tool("hook", payload | fields)
    output = json.loads(result.content[0].text)
    return output["hookSpecificOutput"]["additionalContext"] if output else ""


async def test_a_prompt_is_answered_once_and_follows_the_settings(home, prompt):
    async with connect(home) as client:
        assert "hook" not in [tool.name for tool in (await client.list_tools()).tools]
        assert FACT in await told(client, prompt, session_id="first")
        assert await told(client, prompt, session_id="first") == ""
        home.config.write_text("recall = false")
        assert await told(client, prompt, session_id="second") == ""
        home.config.write_text("recall = maybe")
        assert await told(client, prompt, session_id="third") == ""


async def test_it_is_silent_when_off_and_for_other_events(serving, prompt, monkeypatch):
    async with serving(hooks=True) as client:
        assert await told(client, prompt, hook_event_name="SessionStart") == ""
        monkeypatch.setenv("NESTED_MEMORY_OFF", "1")
        assert await told(client, prompt) == ""


@pytest.mark.parametrize(
    ("options", "meta"), [({}, None), ({"hooks": True}, {"claudecode/toolUseId": "toolu_1"})]
)
async def test_neither_a_shared_server_nor_the_model_has_the_tool(serving, prompt, options, meta):
    async with serving(**options) as client:
        result = await client.call_tool("hook", prompt, meta=meta)
    assert result.is_error
    assert FACT not in result.content[0].text
