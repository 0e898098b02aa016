"""The templates, and how values read in them. Everything that they are given is escaped."""

import re
from contextlib import suppress
from datetime import date, datetime

from jinja2 import Environment, PackageLoader
from markupsafe import Markup, escape

from nested_memory import model, tasks
from nested_memory.project import EVERY_PROJECT, GLOBAL_NAME
from nested_memory.text import days, display, events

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
    shown = day(days.shown_day(when))
    if clock and not days.is_date_only(when):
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
    "project_label": project_label,
    "prose": prose,
    "short_id": model.short_id,
}
templates.globals |= {
    "EVENT_NAMES": events.EVENT_NAMES,
    "JOB_KINDS": tasks.KINDS,
    "LAYER_NAMES": model.LAYER_NAMES,
    "NOUNS": _NOUNS,
    "ORIGINS": _ORIGINS,
    "SCOPES": SCOPES,
    "recurrence": events.recurrence,
}
