import stat
import subprocess
from contextlib import asynccontextmanager

import anyio
import httpx2
import pytest
from mcp import Client
from mcp.client.streamable_http import streamable_http_client

from tests.support.mcp_client import call


class Server:
    def __init__(self, home):
        env = {"CLAUDE_PROJECT_DIR": str(home.work)}
        arguments = ("serve", "--http", "--port", 0, "--allow-host", "memory.example:443")
        process = home.start(*arguments, env=env, stdout=subprocess.PIPE, text=True)
        self.url = process.stdout.readline().strip()
        self.token_file = home.config.with_name("http-token")
        self.headers = {"Authorization": f"Bearer {self.token_file.read_text().strip()}"}

    @asynccontextmanager
    async def connect(self, project=None, mode="auto"):
        headers = self.headers | ({"X-Nested-Memory-Project": project} if project else {})
        async with (
            httpx2.AsyncClient(headers=headers, timeout=120) as http,
            Client(streamable_http_client(self.url, http_client=http), mode=mode) as client,
        ):
            yield client

    def status(self, headers, **body):
        body = body or {"json": {"jsonrpc": "2.0", "id": 1, "method": "ping"}}
        usual = {
            "Accept": "application/json, text/event-stream",
            "Content-Type": "application/json",
        }
        return httpx2.post(self.url, headers=usual | headers, timeout=120, **body).status_code


@pytest.fixture
def server(home):
    return Server(home)


def test_only_the_token_and_a_known_host_get_in(server):
    assert server.url.startswith("http://127.0.0.1:")
    assert stat.S_IMODE(server.token_file.stat().st_mode) == 0o600
    allowed = server.headers
    assert server.status(allowed) == 200
    assert server.status(allowed | {"Host": "memory.example"}) == 200
    assert server.status({}) == server.status({"Authorization": "Bearer wrong"}) == 401
    assert server.status(allowed | {"Host": "other.example"}) == 403
    assert server.status(allowed | {"Host": "[::1"}) == 403
    assert server.status(allowed | {"Origin": "http://other.example"}) == 403
    assert server.status(allowed, content=b" " * 2_000_001) == 413


def test_a_weak_token_and_a_busy_port_are_refused(server, home):
    port = httpx2.URL(server.url).port
    assert "--port" in home.run("serve", "--http", "--port", port, check=False).stderr
    server.token_file.write_text("")
    assert "shorter than" in home.run("serve", "--http", "--port", 0, check=False).stderr


@pytest.mark.anyio
async def test_the_client_names_the_project_and_the_server_folder_never_does(server):
    async with server.connect("shop") as shop, server.connect() as nameless:
        assert (await call(shop, "memory_add", content="a"))["project"] == "shop"
        assert (await call(shop, "memory_add", content="b", project="blog"))["project"] == "blog"
        assert (await call(nameless, "memory_add", content="c"))["project"] is None
        listed = await call(shop, "memory_list")
        assert [each["content"] for each in listed["results"]] == ["c", "a"]


@pytest.mark.anyio
async def test_twenty_clients_at_once_lose_nothing(server, memory):
    acknowledged = []

    async def write(number):
        async with server.connect(mode=("auto", "legacy")[number % 2]) as client:
            for n in range(10):
                reply = await call(client, "memory_add", content=f"client {number} note {n}")
                acknowledged.append(reply["id"])

    async with anyio.create_task_group() as group:
        for number in range(20):
            group.start_soon(write, number)
    assert len(acknowledged) == 200
    assert {each["id"] for each in memory.list(limit=200)["results"]} == set(acknowledged)
