"""A real MCP client on a real server process."""

import json
import sys

from mcp import Client, StdioServerParameters

from scripts.harness import REPO


def connect(home, **options):
    server = StdioServerParameters(
        command=sys.executable, args=[str(REPO / "mcp_server.py")], env=home.env, cwd=home.work
    )
    return Client(server, **options)


async def call(client, tool, **arguments):
    result = await client.call_tool(tool, arguments)
    [block] = result.content
    assert not result.is_error, block.text
    return json.loads(block.text)
