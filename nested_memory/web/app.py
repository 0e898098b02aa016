"""Assemble the pages behind their guards, and turn errors into pages."""

from collections.abc import Awaitable, Callable
from urllib.parse import parse_qsl

from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp

from nested_memory import validate
from nested_memory.api import NestedMemory
from nested_memory.errors import InvalidInput, NestedMemoryError, NotFound
from nested_memory.web import browse, corrections, jobs, overview, selections, sharing, steering
from nested_memory.web.access import TokenGate
from nested_memory.web.page_request import PageRequest
from nested_memory.web.server import RequestGuard

View = Callable[[PageRequest], Response]

VIEWS: tuple[tuple[str, str, View], ...] = (
    ("GET", "/", overview.show),
    ("GET", "/briefing", overview.show_briefing),
    ("GET", "/conversations", steering.list_conversations),
    ("GET", "/conversation", steering.show_conversation),
    ("POST", "/steer", steering.steer),
    ("GET", "/review", steering.show_review),
    ("POST", "/review", steering.decide),
    ("GET", "/memories", browse.search),
    ("GET", "/memory", browse.show_memory),
    ("GET", "/entities", browse.list_entities),
    ("GET", "/entity", browse.show_entity),
    ("GET", "/add", corrections.offer_add),
    ("POST", "/add", corrections.add),
    ("GET", "/edit", corrections.offer_edit),
    ("POST", "/edit", corrections.edit),
    ("POST", "/pin", corrections.pin),
    ("GET", "/forget", selections.offer_forget),
    ("POST", "/forget", selections.forget),
    ("GET", "/move", selections.offer_move),
    ("POST", "/move", selections.move),
    ("GET", "/share", sharing.offer_share),
    ("POST", "/share", sharing.share),
    ("GET", "/jobs", jobs.list_jobs),
    ("GET", "/job", jobs.show_job),
    ("POST", "/compress", jobs.compress),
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
