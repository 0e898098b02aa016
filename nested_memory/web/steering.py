"""What each conversation was told, the buttons beside it, and the review queue."""

from collections.abc import Callable, Mapping
from functools import partial

from starlette.responses import RedirectResponse, Response

from nested_memory import validate
from nested_memory.errors import InvalidInput
from nested_memory.web.page_request import PAGE_SIZE, PageRequest


def list_conversations(request: PageRequest) -> Response:
    offset = request.offset()
    found = request.memory.conversations(limit=PAGE_SIZE + 1, offset=offset)["conversations"]
    pages = {
        "previous": max(0, offset - PAGE_SIZE) if offset else None,
        "next": offset + PAGE_SIZE if found[PAGE_SIZE:] else None,
    }
    return request.page("conversations.html", conversations=found[:PAGE_SIZE], pages=pages)


def show_conversation(request: PageRequest) -> Response:
    told = request.memory.why(request["conversation"])
    if not told["conversation"]:
        return request.redirect("/conversations")
    lines = [line for event in told["events"] for line in event["told"]]
    with request.browse() as browser:
        successors = {e["id"]: browser.latest(e["id"]) for e in lines if "superseded_by" in e}
    return request.page("conversation.html", successors=successors, **told)


def steer(request: PageRequest) -> Response:
    memory, memory_id = request.memory, request["id"]
    actions: Mapping[str, Callable[[str], object]] = {
        "wrong": memory.mark_wrong,
        "mute": memory.mute,
        "unmute": partial(memory.mute, muted=False),
    }
    if request["action"] == "undo":
        memory_id = memory.undo(memory_id)["memory"]["id"]
    elif request["action"] in actions:
        actions[request["action"]](memory_id)
    else:
        raise validate.error("action", f"undo or one of {', '.join(actions)}", request["action"])
    return RedirectResponse(request.back(memory_id, request["action"]), 303)


def show_review(request: PageRequest) -> Response:
    return request.page("review.html", **request.memory.review())


def decide(request: PageRequest) -> Response:
    if request["undo"]:
        request.memory.undo(request["undo"])
        return request.redirect("/review", did="undo")
    typed = request.given.get("content")
    content = typed and typed.replace("\r\n", "\n")
    try:
        reply = request.memory.decide(request["item"], request["choice"], content=content)
    except InvalidInput as error:  # The form comes back, so that nothing typed is lost.
        return request.page("review.html", 400, problem=str(error), **request.memory.review())
    return request.redirect("/review", did="decide", last=reply["undo"])
