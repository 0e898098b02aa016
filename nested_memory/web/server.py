"""What the web UI and the HTTP server share: who may connect, and how they are served."""

import asyncio
import hmac
import socket
from collections.abc import Collection
from urllib.parse import urlsplit

import h11
import uvicorn
from starlette.datastructures import Headers
from starlette.middleware.body_limit import RequestBodyLimitMiddleware
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Receive, Scope, Send
from uvicorn.protocols.http.h11_impl import H11Protocol

from nested_memory.errors import NestedMemoryError

LOOPBACK = ("127.0.0.1", "localhost", "::1")

MAX_BODY_BYTES = 2_000_000
"""Room for the longest memory with every character escaped."""

REQUEST_TIMEOUT = 10.0
"""Seconds that a client has to send the whole of a request."""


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


class _TimeoutProtocol(H11Protocol):
    """Closes a connection whose request never ends. Uvicorn only times the gap after a reply."""

    _timer: asyncio.TimerHandle | None = None

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._set_timer()

    def data_received(self, data: bytes) -> None:
        super().data_received(data)
        self._set_timer()

    def _set_timer(self) -> None:
        if self.conn.their_state in (h11.IDLE, h11.SEND_BODY):
            self._timer = self._timer or self.loop.call_later(REQUEST_TIMEOUT, self.transport.abort)
        elif self._timer:
            self._timer.cancel()
            self._timer = None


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
        app,
        http=_TimeoutProtocol,
        log_level="warning",
        access_log=False,
        ws="none",
        timeout_graceful_shutdown=3,
    )
    uvicorn.Server(config).run([listener])
