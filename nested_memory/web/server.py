"""What the web UI and the HTTP server share: who may connect, and how they are served."""

import hmac
import socket
from collections.abc import Collection
from urllib.parse import urlsplit

import uvicorn
from starlette.datastructures import Headers
from starlette.middleware.body_limit import RequestBodyLimitMiddleware
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from nested_memory.errors import NestedMemoryError

LOOPBACK = ("127.0.0.1", "localhost", "::1")

MAX_BODY_BYTES = 2_000_000
"""Room for the longest memory with every character escaped."""


class RequestGuard:
    """Refuse a foreign Host (DNS rebinding), a foreign Origin (another site) and a huge body."""

    def __init__(self, app: ASGIApp, hosts: Collection[str] = LOOPBACK) -> None:
        self._app = RequestBodyLimitMiddleware(app, max_body_size=MAX_BODY_BYTES)
        self._hosts = {host.lower() for host in hosts}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        rejection = self._reject(Headers(scope=scope)) if scope["type"] == "http" else None
        await (rejection or self._app)(scope, receive, send)

    def _reject(self, headers: Headers) -> PlainTextResponse | None:
        host, origin = headers.get("host", "").lower(), headers.get("origin")
        if host_name(host) not in self._hosts:
            return PlainTextResponse("This server does not answer to that Host.", 403)
        if origin is not None and origin.lower() not in (f"http://{host}", f"https://{host}"):
            return PlainTextResponse("Requests from another Origin are refused.", 403)
        return None


def host_name(address: str) -> str | None:
    """Strip the port from `name`, `name:port` or `[::1]:port`."""
    try:
        return urlsplit(f"//{address}").hostname
    except ValueError:
        return None


def same_token(given: str, expected: str) -> bool:
    """Compare in constant time."""
    return hmac.compare_digest(given.encode(errors="replace"), expected.encode())


def listen(host: str, port: int) -> socket.socket:
    """Open a listening socket, so that the address can be printed before the server starts."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family)
    except (OSError, OverflowError) as error:
        raise NestedMemoryError(
            f"Cannot listen on {host}, port {port}: {error}. Choose another with --port."
        ) from error
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def serve(app: ASGIApp, listener: socket.socket) -> None:
    """Serve until interrupted. There is no access log, since a link may hold a token."""
    config = uvicorn.Config(
        app, log_level="warning", access_log=False, ws="none", timeout_graceful_shutdown=3
    )
    uvicorn.Server(config).run([listener])
