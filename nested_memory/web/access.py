"""Who may see the web UI, and what a browser may do with it.

The token travels in every link and never in a cookie. A browser sends a cookie to every port of
127.0.0.1, whoever listens there, and adds it to requests that other sites provoke.
"""

from starlette.datastructures import MutableHeaders, QueryParams
from starlette.responses import PlainTextResponse, RedirectResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from nested_memory.web.server import same_token

_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
)
_HEADERS = {
    "Content-Security-Policy": _POLICY,
    "Cache-Control": "no-store",  # A forgotten memory must not live on in the browser's cache.
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",  # With no-referrer, our own forms would send `Origin: null`.
    "X-Content-Type-Options": "nosniff",
}
_NO_TOKEN = "Open the whole link that `nmem ui` printed. Each run makes a new token.\n"


class TokenGate:
    """ASGI middleware that admits only requests with the token, and sets the browser's limits."""

    def __init__(self, app: ASGIApp, token: str, code: str) -> None:
        self._app = app
        self._token = token
        self._code = code

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        if scope["type"] == "lifespan" or self._admits(scope):
            await self._app(scope, receive, send_with_headers)
        elif self._redeems_code(scope):
            await RedirectResponse(f"/?token={self._token}", 303)(scope, receive, send_with_headers)
        else:
            await PlainTextResponse(_NO_TOKEN, 403)(scope, receive, send_with_headers)

    def _admits(self, scope: Scope) -> bool:
        return same_token(QueryParams(scope["query_string"]).get("token", ""), self._token)

    def _redeems_code(self, scope: Scope) -> bool:
        """Tell whether the request has the code that leads to the token, and use that up."""
        given = QueryParams(scope["query_string"]).get("code", "")
        if matches := bool(self._code) and same_token(given, self._code):
            self._code = ""
        return matches
