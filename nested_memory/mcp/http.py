"""The same server over streamable HTTP, behind a bearer token."""

import secrets
from collections.abc import Collection
from pathlib import Path

from mcp.server.transport_security import TransportSecuritySettings
from starlette.datastructures import Headers
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from nested_memory import paths
from nested_memory.api import NestedMemory
from nested_memory.config import Settings
from nested_memory.errors import NestedMemoryError
from nested_memory.mcp import server
from nested_memory.paths import write_private
from nested_memory.repository.projects import GLOBAL_NAME
from nested_memory.web.server import RequestGuard, same_token

PROJECT_HEADER = "X-Nested-Memory-Project"

_SHORTEST_TOKEN = 20


def token_path(settings: Settings) -> Path:
    return settings.config.with_name("http-token")


def load_token(path: Path) -> str:
    """Return the stored token, generated on first use."""
    if not path.exists():
        write_private(path, secrets.token_urlsafe(32) + "\n")
    token = paths.decode(path.read_bytes(), "replace").strip()
    if len(token) < _SHORTEST_TOKEN:
        raise NestedMemoryError(
            f"The token in {path} is shorter than {_SHORTEST_TOKEN} characters. "
            "Delete the file to have a new one generated."
        )
    return token


def build(memory: NestedMemory, token: str, hosts: Collection[str]) -> ASGIApp:
    def memory_for(request: server.Request) -> NestedMemory:
        header = request.request.headers.get(PROJECT_HEADER, "") if request.request else ""
        project = header.encode("latin-1").decode(errors="replace").strip()
        return memory.in_project(project or GLOBAL_NAME)  # Never the server's own folder.

    # Stateless, so that clients outlive a restart. RequestGuard does the SDK's Host check.
    app = server.build(memory_for).streamable_http_app(
        stateless_http=True,
        json_response=True,
        transport_security=TransportSecuritySettings(enable_dns_rebinding_protection=False),
    )
    return RequestGuard(_require_token(app, token), hosts)


def _require_token(app: ASGIApp, token: str) -> ASGIApp:
    unauthorized = PlainTextResponse(
        "Send the token as `Authorization: Bearer …`.", 401, {"WWW-Authenticate": "Bearer"}
    )

    def is_allowed(scope: Scope) -> bool:
        scheme, _, given = Headers(scope=scope).get("authorization", "").partition(" ")
        return scheme.lower() == "bearer" and same_token(given.strip(), token)

    async def guarded(scope: Scope, receive: Receive, send: Send) -> None:
        allowed = scope["type"] == "lifespan" or is_allowed(scope)
        await (app if allowed else unauthorized)(scope, receive, send)

    return guarded
