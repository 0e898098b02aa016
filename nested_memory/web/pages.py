"""What every page needs: its request, and the templates that answer it."""

import json
import re
from collections.abc import Mapping
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass
from datetime import date, datetime
from typing import Any
from urllib.parse import quote, urlencode

from jinja2 import Environment, PackageLoader
from markupsafe import Markup, escape
from starlette.responses import HTMLResponse, RedirectResponse, Response

from nested_memory import model, tasks, validate
from nested_memory.api import NestedMemory
from nested_memory.api.browsing import Browser, browse
from nested_memory.memories.steering import CHOICES
from nested_memory.repository.projects import EVERY_PROJECT, GLOBAL_NAME
from nested_memory.text import display

# The templates, and how values read in them. Everything that they are given is escaped.


_NOUNS = {1: "note", 2: "fact", 3: "procedure", 4: "profile line"}
_ORIGINS: dict[model.Origin, str] = {
    "user": "written by you",
    "agent": "written by an agent",
    "conversation": "from a conversation",
    "commands": "from commands",
    "commit": "from a commit",
    "file": "from a file",
    "model": "distilled",
}
_SPEAKER = re.compile(rf"(?<!\S)({model.USER_LABEL}|{model.REPLY_LABEL})")
SCOPES = {EVERY_PROJECT: "All projects", GLOBAL_NAME: "Global only"}


def compact(number: float) -> str:
    """Format a number for a chart's scale: 950, 2.5k, 1M."""
    for unit, size in (("M", 10**6), ("k", 10**3)):
        if number >= size:
            return f"{number / size:g}{unit}"
    return f"{number:g}"


def day(when: date) -> str:
    return f"{when.day} {when:%b} {when.year}"


def local(when: datetime | str, clock: str = "") -> str:
    """Format the day, and the time in the form `clock`, in this machine's zone."""
    if isinstance(when, str):
        when = datetime.fromisoformat(when)
    shown = day(display.shown_day(when))
    if clock and not display.is_date_only(when):
        with suppress(OverflowError, OSError, ValueError):  # An import may have no local time.
            shown += f", {when.astimezone():{clock}}"
    return shown


def project_label(name: str) -> str:
    """Shorten a project's remote or folder to its last two parts."""
    return "/".join(name.replace("\\", "/").split("/")[-2:]) or GLOBAL_NAME


def prose(message: str) -> Markup:
    """Format one of our own messages, with its `commands` set as code."""
    escaped = str(escape(display.visible(message)))
    return Markup(re.sub("`([^`]+)`", r"<code>\1</code>", escaped))


def excerpt(content: str, limit: int) -> Markup:
    """Put a memory on one line. An exchange's speakers stand out, since its line ends are gone."""
    line = str(escape(display.one_line(content, limit)))
    if _SPEAKER.match(line):
        line = _SPEAKER.sub(r'<b class="speaker">\1</b>', line)
    return Markup(line)


def _shown(value: object) -> object:
    """Spell out control characters wherever text appears, so that none can reorder a line."""
    return display.visible(value) if type(value) is str else value


templates = Environment(
    loader=PackageLoader("nested_memory.web"),
    autoescape=True,
    finalize=_shown,
    trim_blocks=True,
    lstrip_blocks=True,
)
templates.filters |= {
    "compact": compact,
    "counted": display.counted,
    "day": day,
    "excerpt": excerpt,
    "local": local,
    "number": "{:,}".format,
    "one_line": display.one_line,
    "without_layout": display.without_layout,
    "project_label": project_label,
    "prose": prose,
    "short_id": model.short_id,
}
templates.globals |= {
    "EVENT_NAMES": display.EVENT_NAMES,
    "JOB_KINDS": tasks.KINDS,
    "LAYER_NAMES": model.LAYER_NAMES,
    "NOUNS": _NOUNS,
    "ORIGINS": _ORIGINS,
    "SCOPES": SCOPES,
    "CHOICES": CHOICES,
    "by_week": lambda times: display.by_week(times, date.today()),
    "holds": display.holds,
    "recurrence": display.recurrence,
    "repetition": display.repetition,
}


# One request: what it asks for, in which project, and the ways to answer it.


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

    def with_tag(self, tag: str) -> str:
        """Return this page's tags and another, as the search form takes them."""
        tags = [*dict.fromkeys([*validate.tags(self["tags"]), tag])]
        is_plain = not any("," in each or each[0] in "[{" for each in tags)
        return ", ".join(tags) if is_plain else json.dumps(tags)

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
