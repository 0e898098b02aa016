"""Assemble the pages behind their guards, and turn errors into pages."""

from collections.abc import Awaitable, Callable
from urllib.parse import parse_qsl

from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import MutableHeaders, QueryParams
from starlette.requests import ClientDisconnect, Request
from starlette.responses import PlainTextResponse, RedirectResponse, Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from nested_memory import validate
from nested_memory.api import NestedMemory
from nested_memory.errors import InvalidInput, NestedMemoryError, NotFound
from nested_memory.web import memories, overview, steering
from nested_memory.web.pages import PageRequest
from nested_memory.web.server import RequestGuard, same_token

# Who may see the web UI, and what a browser may do with it.
#
# The token travels in every link and never in a cookie. A browser sends a cookie to every port of
# 127.0.0.1, whoever listens there, and adds it to requests that other sites provoke.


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


View = Callable[[PageRequest], Response]

VIEWS: tuple[tuple[str, str, View], ...] = (
    ("GET", "/", overview.show),
    ("GET", "/briefing", overview.show_briefing),
    ("GET", "/journal", steering.show_journal),
    ("GET", "/conversations", steering.list_conversations),
    ("GET", "/conversation", steering.show_conversation),
    ("POST", "/steer", steering.steer),
    ("GET", "/rules", steering.show_rules),
    ("POST", "/rules", steering.set_reminder),
    ("GET", "/review", steering.show_review),
    ("POST", "/review", steering.decide),
    ("GET", "/memories", memories.search),
    ("GET", "/memory", memories.show_memory),
    ("GET", "/entities", memories.list_entities),
    ("GET", "/entity", memories.show_entity),
    ("GET", "/add", memories.offer_add),
    ("POST", "/add", memories.add),
    ("GET", "/edit", memories.offer_edit),
    ("POST", "/edit", memories.edit),
    ("POST", "/pin", memories.pin),
    ("GET", "/forget", memories.offer_forget),
    ("POST", "/forget", memories.forget),
    ("GET", "/move", memories.offer_move),
    ("POST", "/move", memories.move),
    ("GET", "/share", memories.offer_share),
    ("POST", "/share", memories.share),
    ("GET", "/jobs", overview.list_jobs),
    ("GET", "/job", overview.show_job),
    ("POST", "/compress", overview.compress),
)

_MAX_FIELDS = 20 + validate.MAX_LIMIT
"""A form's own fields, and an id for each memory of the longest page."""


def build(memory: NestedMemory, token: str, code: str = "") -> ASGIApp:
    memory = memory.serving("user")
    routes = [Route(path, _endpoint(memory, view), methods=[verb]) for verb, path, view in VIEWS]
    static = Mount("/static", StaticFiles(packages=[("nested_memory.web", "static")]))
    app = Starlette(routes=[*routes, static], exception_handlers={404: _missing(memory)})
    return RequestGuard(TokenGate(app, token, code))


def _endpoint(memory: NestedMemory, view: View) -> Callable[[Request], Awaitable[Response]]:
    async def endpoint(request: Request) -> Response:
        asked = _read(memory, request, [])
        try:
            if request.method == "POST":
                asked = _read(memory, request, _form(await request.body()))
            return await run_in_threadpool(view, asked)
        except ClientDisconnect:
            return Response(status_code=408)
        except (NestedMemoryError, OSError) as error:
            return _problem(asked, error)

    return endpoint


def _missing(memory: NestedMemory) -> Callable[[Request, Exception], Response]:
    def handler(request: Request, _error: Exception) -> Response:
        return _problem(_read(memory, request, []), NotFound("There is no such page."))

    return handler


def _read(memory: NestedMemory, request: Request, form: list[tuple[str, str]]) -> PageRequest:
    fields = [*form, *request.query_params.multi_items()]
    ids = tuple(value for name, value in fields if name == "id" and value)
    return PageRequest(memory, request.url.path, dict(fields), ids)


def _form(body: bytes) -> list[tuple[str, str]]:
    try:
        text = body.decode()
        return parse_qsl(text, True, errors="strict", max_num_fields=_MAX_FIELDS)
    except ValueError:
        raise InvalidInput(f"A form takes UTF-8, and at most {_MAX_FIELDS} fields.") from None


def _problem(asked: PageRequest, error: Exception) -> Response:
    status = 404 if isinstance(error, NotFound) else 400 if isinstance(error, InvalidInput) else 503
    return asked.bare_page("problem.html", status, problem=str(error), missing=status == 404)
