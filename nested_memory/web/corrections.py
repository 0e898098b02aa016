"""Edit, pin and forget."""

import re

from starlette.responses import Response

from nested_memory import validate
from nested_memory.errors import InvalidInput, NestedMemoryError
from nested_memory.memories import forgetting
from nested_memory.model import Json, Memory
from nested_memory.store import lineage
from nested_memory.store import memories as memory_store
from nested_memory.transfer import backups
from nested_memory.web.page_request import PAGE_SIZE, PageRequest


def offer_edit(visit: PageRequest) -> Response:
    with visit.memory.context() as ctx:
        memory = lineage.latest(ctx.db, validate.name(visit["id"], "id"))
    return visit.page("edit.html", memory=memory, form=_as_form(memory))


def edit(visit: PageRequest) -> Response:
    """Apply only what was changed: a form cannot carry every text back exactly as it was."""
    with visit.memory.context() as ctx:
        memory = memory_store.find(ctx.db, validate.name(visit["id"], "id"))
    before = _as_form(memory)
    form = {name: _as_typed(visit.given.get(name, value)) for name, value in before.items()}
    changes: Json = {name: value for name, value in form.items() if value != before[name]}
    if not changes:
        return visit.redirect("/memory", id=memory.id)
    try:
        saved = visit.memory.update(memory.id, **changes)
    except NestedMemoryError as error:  # The form comes back, so that nothing typed is lost.
        status = 400 if isinstance(error, InvalidInput) else 503
        return visit.bare_page("edit.html", status, memory=memory, form=form, problem=str(error))
    return visit.redirect(
        "/memory", id=saved["id"], did="redact" if "redacted" in saved else "save"
    )


def pin(visit: PageRequest) -> Response:
    pinned = validate.boolean(visit["pinned"], "pinned")
    saved = visit.memory.update(visit["id"], pinned=pinned)
    return visit.redirect("/memory", id=saved["id"], did="pin" if pinned else "unpin")


def offer_forget(visit: PageRequest, status: int = 200) -> Response:
    doomed = _reach(visit)
    with visit.memory.context() as ctx:
        copies = backups.existing(ctx.settings)
    return visit.page("forget.html", status, doomed=doomed, backups=copies, grew=status == 409)


def forget(visit: PageRequest) -> Response:
    if len(_reach(visit)) > validate.integer(visit["shown"], "shown", 1, 10**9):
        return offer_forget(visit, 409)  # The worker has built on it since the user was asked.
    if visit["clear_backups"]:
        with visit.memory.context() as ctx:
            backups.clear(ctx.settings)
    reply = visit.memory.forget(visit["id"])
    with visit.memory.context() as ctx:
        kept = [memory_store.get(ctx.db, each) for each in reply.get("kept", [])[:PAGE_SIZE]]
    return visit.page("forgotten.html", reply=reply, kept=list(filter(None, kept)))


def _reach(visit: PageRequest) -> list[Memory]:
    with visit.memory.context() as ctx:
        return forgetting.reach(
            ctx.db, [memory_store.find(ctx.db, validate.name(visit["id"], "id"))]
        )


def _as_form(memory: Memory) -> dict[str, str]:
    return {
        "content": _as_typed(memory.content),
        "tags": ", ".join(memory.tags),
        "importance": f"{memory.importance:g}",
    }


def _as_typed(text: str) -> str:
    """A browser rewrites line ends, and cannot hold a NUL."""
    return re.sub("\r\n?", "\n", text).replace("\0", "\ufffd")
