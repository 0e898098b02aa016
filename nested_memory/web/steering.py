"""The pages on which the user sees what was said and told, and steers it."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from datetime import datetime, timedelta
from functools import partial

from starlette.responses import RedirectResponse, Response

from nested_memory import validate
from nested_memory.api.types import JournalReply, TellingJson, WhyReply
from nested_memory.errors import InvalidInput, NotFound
from nested_memory.model import Memory
from nested_memory.web.pages import PAGE_SIZE, PageRequest

_HOOK_LEAD = timedelta(seconds=2)
"""A prompt's hook may run so long before the host writes the prompt down."""


def show_journal(request: PageRequest) -> Response:
    try:
        found = request.memory.journal(
            since=request["since"] or None,
            until=request["until"] or None,
            unfinished=bool(request["unfinished"]),
        )
    except InvalidInput as error:
        return request.page("journal.html", 400, problem=str(error))
    return request.page("journal.html", **found)


def list_conversations(request: PageRequest) -> Response:
    offset = request.offset()
    found = request.memory.conversations(limit=PAGE_SIZE + 1, offset=offset)["conversations"]
    pages = {
        "previous": max(0, offset - PAGE_SIZE) if offset else None,
        "next": offset + PAGE_SIZE if found[PAGE_SIZE:] else None,
    }
    return request.page("conversations.html", conversations=found[:PAGE_SIZE], pages=pages)


def show_conversation(request: PageRequest) -> Response:
    """Show a conversation in order. It may be in the journal, in the log, or in both."""
    name = request["conversation"]
    told: WhyReply = {"conversation": None, "events": []}
    said: JournalReply = {"entries": []}
    with suppress(NotFound):
        told = request.memory.why(name)
        name = told["conversation"]["id"] if told["conversation"] else name
    with suppress(NotFound):
        said = request.memory.journal(name) if name else said
    if not (told["conversation"] or said["entries"]):
        if name:
            raise NotFound("There is no such conversation here.")
        return request.redirect("/conversations")
    lines = [line for event in told["events"] for line in event["told"]]
    with request.browse() as browser:
        successors = {e["id"]: browser.latest(e["id"]) for e in lines if "superseded_by" in e}
        exchanges = browser.existing([each["id"] for each in said.get("exchanges", ())])
    return request.page(
        "conversation.html",
        conversation=told["conversation"] or {"id": said["entries"][0]["conversation"]},
        entry=next(iter(said["entries"]), None),
        exchanges=exchanges,
        told_in=_by_turn(told["events"], exchanges),
        successors=successors,
    )


def _by_turn(
    events: Sequence[TellingJson], exchanges: Sequence[Memory]
) -> dict[int, list[tuple[int, TellingJson]]]:
    """Number the events, and sort them under the number of the exchange in which each came."""
    turns = defaultdict(list)
    for number, event in enumerate(events, 1):
        at = datetime.fromisoformat(event["at"]) + _HOOK_LEAD * (event["event"] == "prompt")
        turns[sum(each.created_at <= at for each in exchanges)].append((number, event))
    return turns


def steer(request: PageRequest) -> Response:
    """Act on one memory, unless it is no longer as the page showed it."""
    memory, memory_id, action = request.memory, request["id"], request["action"]
    actions: Mapping[str, Callable[[str], object]] = {
        "wrong": memory.mark_wrong,
        "mute": memory.mute,
        "unmute": partial(memory.mute, muted=False),
    }
    with request.browse() as browser:
        opened, latest = browser.find(memory_id), browser.latest(memory_id)
        is_other_step = request["step"] not in ("", browser.last_step(opened))
    if is_other_step or (action != "undo" and latest.id != opened.id):
        return request.page("overtaken.html", 409, memory=latest)
    if action == "undo":
        memory_id = memory.undo(memory_id)["memory"]["id"]
    elif action in actions:
        actions[action](memory_id)
    else:
        raise validate.error("action", f"undo or one of {', '.join(actions)}", action)
    return RedirectResponse(request.back(memory_id, action), 303)


def show_rules(request: PageRequest, problem: str = "") -> Response:
    """Show the rules and habits, each with the questions that review has about it."""
    rules, asked = request.memory.rules()["rules"], defaultdict(list)
    for item in request.memory.review()["items"]:
        if item["kind"] in ("habit", "skill", "reminder"):
            asked[item["memories"][0]["id"]].append(item)
    with request.browse() as browser:
        own = {e.id for e in browser.existing([each["id"] for each in rules]) if e.has_authority}
    status = 400 if problem else 200
    return request.page("rules.html", status, rules=rules, asked=asked, own=own, problem=problem)


def set_reminder(request: PageRequest) -> Response:
    before, unless_ran = (request[name].strip().splitlines() for name in ("before", "unless_ran"))
    with request.browse() as browser:
        opened, latest = browser.find(request["id"]), browser.latest(request["id"])
    if latest.id != opened.id or opened.muted or not opened.current:
        return request.page("overtaken.html", 409, memory=latest)
    try:
        if unless_ran and not before:
            raise InvalidInput("Name the command to hold, such as git commit.")
        request.memory.update(opened.id, before=before, unless_ran=unless_ran)
    except InvalidInput as error:  # The form comes back, so that nothing typed is lost.
        return show_rules(request, str(error))
    return request.redirect("/rules", did="remind" if before else "clear")


def show_review(request: PageRequest) -> Response:
    with request.browse() as browser:
        answered = browser.existing([request["last"]])
    return request.page("review.html", answered=answered, **request.memory.review())


def decide(request: PageRequest) -> Response:
    if request["undo"]:
        request.memory.undo(request["undo"])
        return request.redirect("/review", did="undo", next=request["undo"])
    typed = request.given.get("content")
    content = typed and typed.replace("\r\n", "\n")
    try:
        reply = request.memory.decide(request["item"], request["choice"], content=content)
    except InvalidInput as error:  # The form comes back, so that nothing typed is lost.
        return request.page("review.html", 400, problem=str(error), **request.memory.review())
    answer = {"did": request["choice"], "kind": request["kind"], "wrote": "path" in reply}
    if request["from"] == "rules":
        return request.redirect("/rules", **answer)
    return request.redirect("/review", **answer, last=reply["undo"], next=request["next"])
