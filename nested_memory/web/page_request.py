"""One request: what it asks for, in which project, and the ways to answer it."""

from collections.abc import Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote, urlencode

from starlette.responses import HTMLResponse, RedirectResponse, Response

from nested_memory import validate
from nested_memory.api import NestedMemory
from nested_memory.api.browsing import Browser, browse
from nested_memory.project import EVERY_PROJECT, GLOBAL_NAME
from nested_memory.web.rendering import SCOPES, templates

PAGE_SIZE = 25


@dataclass(frozen=True)
class PageRequest:
    root: NestedMemory
    path: str
    given: Mapping[str, str]
    """The query's parameters and the form's fields."""
    ids: tuple[str, ...]
    """Every `id` among them, since a selection has several."""

    def __getitem__(self, name: str) -> str:
        return self.given.get(name, "")

    @property
    def memory(self) -> NestedMemory:
        """Return the API for the chosen project, or with none chosen the working folder's."""
        return self.root.in_project(self["project"])

    def browse(self) -> AbstractContextManager[Browser]:
        return browse(self.memory)

    def offset(self, name: str = "offset") -> int:
        return validate.integer(self[name] or 0, name, 0, 10**9)

    def url(self, path: str, /, **parameters: object) -> str:
        """Return a link to another page, which keeps the project and the token."""
        query = {"project": self["project"], **parameters, "token": self["token"]}
        return f"{path}?{urlencode({name: value for name, value in query.items() if value})}"

    def amended(self, /, **changes: object) -> str:
        """Return a link to this page, with some parameters changed."""
        return self.url(self.path, **{**self.given, **changes})

    def back(self, memory_id: str, did: str = "") -> str:
        """Return a link to the conversation's line from which the user came, or to the memory."""
        if not self["conversation"]:
            return self.url("/memory", id=memory_id, did=did)
        page = self.url("/conversation", conversation=self["conversation"])
        return f"{page}#line-{quote(self['line'])}"

    def redirect(self, path: str, **parameters: object) -> Response:
        return RedirectResponse(self.url(path, **parameters), 303)

    def page(self, template: str, status: int = 200, **values: Any) -> Response:
        """Render a page, with a menu of the projects that includes the working folder's."""
        with browse(self.root) as browser:
            default = EVERY_PROJECT if browser.ctx.everywhere else GLOBAL_NAME
            project = self["project"] or browser.ctx.project or default
            known = sorted({*browser.projects(), browser.ctx.project, project} - {"", *SCOPES})
        return self.bare_page(template, status, project=project, projects=known, **values)

    def bare_page(self, template: str, status: int, **values: Any) -> Response:
        """Render a page that needs no database, and so has no choice of projects."""
        return HTMLResponse(templates.get_template(template).render(request=self, **values), status)
