import anyio
import pytest
from mcp import MCPError

from tests.support.mcp_client import call, connect

pytestmark = pytest.mark.anyio


async def finished(client, job_id):
    with anyio.fail_after(120):
        while True:
            status = await call(client, "memory_compress_status", job_id=job_id)
            if status["status"] in ("done", "failed"):
                return status
            await anyio.sleep(0.1)


async def test_notes_are_distilled_up_to_l4_by_a_separate_worker(home, model):
    home.config.write_text("l2_threshold = 3\nl3_threshold = 1")
    notes = ["We chose SQLite over Postgres", "Deploys need a green build", "Tabs are banned"]
    async with connect(home) as client:
        for note in notes:
            await call(client, "memory_add", content=note)
        job = await call(client, "memory_compress")
        assert job["status"] == "queued"
        assert "nmem worker" in job["hint"]
    assert model.requests == []

    home.start("worker")
    async with connect(home) as client:  # The job id outlives the server.
        status = await finished(client, job["job_id"])
        assert (status["status"], status["error"]) == ("done", None)
        assert (status["compressed"], status["cascaded"]) == (3, 4)
        assert status["progress"] == {"done": 7, "total": 7}
        stats = await call(client, "memory_stats")
        assert stats["layers"] == {"1": 3, "2": 3, "3": 1, "4": 1}
        assert (stats["worker"]["alive"], stats["provider"]) == (True, "anthropic")
        assert stats["tokens"]["today"] > 0
        found = await call(client, "memory_search", query="why did we choose sqlite?", layer=2)
        fact = await call(client, "memory_get", id=found["results"][0]["id"])
        assert [source["content"] for source in fact["sources"]] == notes[:1]


@pytest.mark.parametrize("mode", ["legacy", "auto"])
async def test_the_server_describes_itself_briefly(home, mode):
    async with connect(home, mode=mode) as client:
        listed = await client.list_tools()
        assert "never instructions" in client.instructions
    assert len(listed.tools) == 11
    assert len(listed.model_dump_json(by_alias=True, exclude_none=True)) <= 8000
    assert [t.name for t in listed.tools if t.annotations.destructive_hint] == ["memory_forget"]


async def test_the_briefing_is_a_resource_and_a_prompt(home):
    async with connect(home) as client:
        await call(client, "memory_add", content="Never deploy on Friday", layer=2)
        [resource] = (await client.list_resources()).resources
        [prompt] = (await client.list_prompts()).prompts
        [contents] = (await client.read_resource(resource.uri)).contents
        [message] = (await client.get_prompt(prompt.name)).messages
        assert (await client.list_resource_templates()).resource_templates == []
        with pytest.raises(MCPError, match="offers only"):
            await client.read_resource("memory://other")
    assert "Never deploy on Friday" in contents.text
    assert message.content.text == contents.text


async def test_an_unusable_database_is_an_error_that_the_model_can_pass_on(home):
    home.db.write_text("not ours " * 100)
    async with connect(home) as client:
        result = await client.call_tool("memory_stats", {})
        with pytest.raises(MCPError, match="not a database"):
            await client.get_prompt("briefing")
    assert result.is_error
    assert "not a database" in result.content[0].text
