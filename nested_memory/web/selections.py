"""Forget or move the selected memories, be they one or many."""

from starlette.responses import Response

from nested_memory import validate
from nested_memory.errors import InvalidInput
from nested_memory.model import Memory
from nested_memory.web.page_request import PAGE_SIZE, PageRequest

_MOST_LISTED = 200


def offer_forget(request: PageRequest, status: int = 200) -> Response:
    if not (selected := _selected(request)):
        return request.page("forgotten.html")
    plan = request.memory.forget_many([each.id for each in selected], dry_run=True)
    derived = plan["derived"]
    with request.browse() as browser:
        listed = browser.existing(derived[:_MOST_LISTED])
        trimmed = browser.existing(plan["trimmed"][:_MOST_LISTED])
    return request.page(
        "forget.html",
        status,
        selected=selected,
        derived=listed,
        count=len(selected) + len(derived),
        trimmed=trimmed,
        damaged_copies=plan["damaged_copies"],
        grew=status == 409,
    )


def forget(request: PageRequest) -> Response:
    if not (ids := [each.id for each in _selected(request)]):
        return request.page("forgotten.html")
    shown = validate.integer(request["shown"], "shown", 1, 10**9)
    if request.memory.forget_many(ids, dry_run=True)["count"] > shown:
        return offer_forget(request, 409)  # The worker has built on them since the user was asked.
    reply = request.memory.forget_many(ids)
    with request.browse() as browser:
        kept = browser.existing(reply.get("kept", [])[:PAGE_SIZE])
    return request.page("forgotten.html", reply=reply, kept=kept)


def offer_move(request: PageRequest) -> Response:
    return request.page("move.html", selected=_selected(request))


def move(request: PageRequest) -> Response:
    selected = _selected(request)
    try:
        reply = request.memory.move(
            [each.id for each in selected],
            project=request["into"] or None,
            layer=request["layer"] or None,
        )
    except InvalidInput as error:
        return request.page("move.html", 400, selected=selected, problem=str(error))
    return request.redirect("/memories", moved=len(reply["moved"]))


def _selected(request: PageRequest) -> list[Memory]:
    """Return the selected memories, but for those that have been forgotten meanwhile."""
    if not request.ids:
        raise InvalidInput("No memory is selected. Go back, and tick one or more.")
    with request.browse() as browser:
        found = [browser.find(each) for each in request.ids if not browser.is_forgotten(each)]
    return list(dict.fromkeys(found))
