"""Add, edit and pin one memory."""

import re

from starlette.responses import RedirectResponse, Response

from nested_memory import validate
from nested_memory.errors import InvalidInput, NestedMemoryError
from nested_memory.model import Json, Memory
from nested_memory.web.page_request import PageRequest

_NEW = {"content": "", "tags": "", "importance": "0.5", "layer": "2", "into": ""}


def offer_add(request: PageRequest) -> Response:
    return request.page("add.html", form=_NEW)


def add(request: PageRequest) -> Response:
    form = {name: _as_typed(request.given.get(name, value)) for name, value in _NEW.items()}
    try:
        saved = request.memory.in_project(form["into"]).add(
            form["content"],
            layer=form["layer"],
            tags=_tags(form["tags"]),
            importance=validate.importance(form["importance"]),
        )
    except NestedMemoryError as error:  # The form comes back, so that nothing typed is lost.
        render = request.page if isinstance(error, InvalidInput) else request.bare_page
        return render("add.html", _status(error), form=form, problem=str(error))
    did = "redact" if "redacted" in saved else "save"
    return request.redirect("/memory", id=saved["id"], did=did)


def offer_edit(request: PageRequest) -> Response:
    with request.browse() as browser:
        memory = browser.latest(request["id"])
    return request.page("edit.html", memory=memory, form=_as_form(memory), was=_as_form(memory))


def edit(request: PageRequest) -> Response:
    """Apply only what was changed: a form cannot carry every text back exactly as it was."""
    with request.browse() as browser:
        opened, latest = browser.find(request["id"]), browser.latest(request["id"])
    now = _as_form(latest)
    # Tags and importance change in place, so only the form knows what it first showed.
    was = _typed(request, _as_form(opened), prefix="was_")
    changes: Json = {
        name: value for name, value in _typed(request, was).items() if value != was[name]
    }
    if not changes:
        return RedirectResponse(request.back(latest.id), 303)
    again = {"memory": latest, "form": now | changes, "was": now}
    if latest.id != opened.id or any(was[name] != now[name] for name in changes):
        return request.bare_page("edit.html", 409, conflict=True, **again)
    try:
        if "tags" in changes:
            changes["tags"] = _tags(changes["tags"], kept=latest.tags)
        saved = request.memory.update(latest.id, **changes)
    except NestedMemoryError as error:  # The form comes back, so that nothing typed is lost.
        return request.bare_page("edit.html", _status(error), problem=str(error), **again)
    if "redacted" in saved:
        return request.redirect("/memory", id=saved["id"], did="redact")
    return RedirectResponse(request.back(saved["id"], "save"), 303)


def pin(request: PageRequest) -> Response:
    pinned = validate.boolean(request["pinned"], "pinned")
    with request.browse() as browser:
        opened, latest = browser.find(request["id"]), browser.latest(request["id"])
    if latest.id != opened.id:
        return request.page("overtaken.html", 409, memory=latest, pinned=pinned)
    request.memory.update(latest.id, pinned=pinned)
    return request.redirect("/memory", id=latest.id, did="pin" if pinned else "unpin")


def _status(error: NestedMemoryError) -> int:
    return 400 if isinstance(error, InvalidInput) else 503


def _tags(typed: str, kept: tuple[str, ...] = ()) -> list[str]:
    """Read tags, without the # that they are shown with. Those `kept` stay as they are."""
    return [
        plain
        for tag in validate.tags(typed)
        for plain in ([tag] if tag in kept else validate.without_hashes(tag))
    ]


def _as_form(memory: Memory) -> dict[str, str]:
    return {
        "content": _as_typed(memory.content),
        "tags": ", ".join(memory.tags),
        "importance": f"{memory.importance:g}",
    }


def _typed(request: PageRequest, defaults: dict[str, str], prefix: str = "") -> dict[str, str]:
    return {
        name: _as_typed(request.given.get(prefix + name, value)) for name, value in defaults.items()
    }


def _as_typed(text: str) -> str:
    """Return `text` as a browser would send it back, with its line ends and no NUL."""
    return re.sub("\r\n?", "\n", text).replace("\0", "\ufffd")
