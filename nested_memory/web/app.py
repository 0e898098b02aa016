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

from nested_memory.api import NestedMemory
from nested_memory.errors import InvalidInput, NestedMemoryError, NotFound
from nested_memory.web import browse, corrections, jobs, overview
from nested_memory.web.access import TokenGate
from nested_memory.web.page_request import PageRequest
from nested_memory.web.server import RequestGuard

View = Callable[[PageRequest], Response]

VIEWS: tuple[tuple[str, str, View], ...] = (
    ("GET", "/", overview.show),
    ("GET", "/briefing", overview.show_briefing),
    ("GET", "/memories", browse.search),
    ("GET", "/memory", browse.show_memory),
    ("GET", "/entities", browse.list_entities),
    ("GET", "/entity", browse.show_entity),
    ("GET", "/edit", corrections.offer_edit),
    ("POST", "/edit", corrections.edit),
    ("POST", "/pin", corrections.pin),
    ("GET", "/forget", corrections.offer_forget),
    ("POST", "/forget", corrections.forget),
    ("GET", "/jobs", jobs.list_jobs),
    ("GET", "/job", jobs.show_job),
    ("POST", "/compress", jobs.compress),
)

_MAX_FIELDS = 20


def build(memory: NestedMemory, token: str) -> ASGIApp:
    routes = [Route(path, _endpoint(memory, view), methods=[verb]) for verb, path, view in VIEWS]
    static = Mount("/static", StaticFiles(packages=[("nested_memory.web", "static")]))
    app = Starlette(routes=[*routes, static], exception_handlers={404: _missing(memory)})
    return RequestGuard(TokenGate(app, token))


def _endpoint(memory: NestedMemory, view: View) -> Callable[[Request], Awaitable[Response]]:
    async def endpoint(request: Request) -> Response:
        visit = PageRequest(memory, request.url.path, request.query_params)
        try:
            if request.method == "POST":
                visit = PageRequest(
                    memory, visit.path, {**_form(await request.body()), **visit.given}
                )
            return await run_in_threadpool(view, visit)
        except ClientDisconnect:
            return Response(status_code=408)
        except (NestedMemoryError, OSError) as error:
            return _problem(visit, error)

    return endpoint


def _missing(memory: NestedMemory) -> Callable[[Request, Exception], Response]:
    def handler(request: Request, _error: Exception) -> Response:
        visit = PageRequest(memory, request.url.path, request.query_params)
        return _problem(visit, NotFound("There is no such page."))

    return handler


def _form(body: bytes) -> dict[str, str]:
    try:
        text = body.decode()
        return dict(parse_qsl(text, True, errors="strict", max_num_fields=_MAX_FIELDS))
    except ValueError:
        raise InvalidInput(f"A form takes UTF-8, and at most {_MAX_FIELDS} fields.") from None


def _problem(visit: PageRequest, error: Exception) -> Response:
    status = 404 if isinstance(error, NotFound) else 400 if isinstance(error, InvalidInput) else 503
    return visit.bare_page("problem.html", status, problem=str(error), missing=status == 404)
