"""Commands that show what was told, and steer it."""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING, Annotated

import typer

from nested_memory.cli import output, views
from nested_memory.cli.memories import Id, Project
from nested_memory.cli.output import AsJson, open_memory
from nested_memory.errors import InvalidInput, NestedMemoryError
from nested_memory.model import short_id
from nested_memory.text.display import counted, one_line

if TYPE_CHECKING:
    from nested_memory.api import NestedMemory, types


commands = typer.Typer()


@commands.command()
def briefing(as_json: output.AsJson = False) -> None:
    """Show what an agent is told at the start of a conversation in this project."""
    from nested_memory.config import load_settings
    from nested_memory.database import opened
    from nested_memory.inject.briefing import compose

    with opened(load_settings()) as ctx:
        told = compose(ctx)
    if as_json:
        output.print_json(told._asdict())
    elif told.text:
        output.say(told.text)
    else:
        output.note("Nothing to tell yet. Try `nmem add` or `nmem capture --all`.")


@commands.command()
def journal(
    conversation: Annotated[
        str | None, typer.Argument(metavar="CONVERSATION", help="Show this one, in order.")
    ] = None,
    since: Annotated[
        str | None, typer.Option(metavar="DATE", help="Such as 2026-03-02, tuesday or last week.")
    ] = None,
    until: Annotated[str | None, typer.Option(metavar="DATE", help="Up to this day.")] = None,
    branch: Annotated[str | None, typer.Option(help="Only this branch.")] = None,
    unfinished: Annotated[bool, typer.Option("--unfinished", help="Only open work.")] = False,
    project: Project = None,
    as_json: AsJson = False,
) -> None:
    """Show what each conversation did, and what is still open."""
    with open_memory(project) as memory:
        reply = memory.journal(
            conversation, since=since, until=until, branch=branch, unfinished=unfinished
        )
    output.reply(reply, views.journal, as_json)


@commands.command()
def why(
    conversation: Annotated[
        str | None,
        typer.Argument(metavar="CONVERSATION", help="Its id, or the start; else the latest."),
    ] = None,
    listing: Annotated[bool, typer.Option("--list", help="List the latest conversations.")] = False,
    project: Project = None,
    as_json: AsJson = False,
) -> None:
    """Show what a conversation was told, when, why and at what cost."""
    with open_memory(project) as memory:
        if listing:
            output.reply(memory.conversations(), views.conversations, as_json)
        else:
            output.reply(memory.why(conversation), views.why, as_json)


@commands.command()
def wrong(memory_id: Id, as_json: AsJson = False) -> None:
    """Mark a memory as wrong. It becomes history, and what repeats it is not told."""
    with open_memory() as memory:
        reply = memory.mark_wrong(memory_id)
    output.reply(reply, lambda each: output.say(views.line(each)), as_json)
    output.note(f"It is no longer told. To take that back: nmem undo {short_id(reply['id'])}")


@commands.command()
def mute(
    memory_id: Id,
    off: Annotated[bool, typer.Option("--off", help="Tell it again.")] = False,
    as_json: AsJson = False,
) -> None:
    """Stop telling a memory. A search still finds it."""
    with open_memory() as memory:
        reply = memory.mute(memory_id, muted=not off)
    output.reply(reply, lambda each: output.say(views.line(each)), as_json)
    if not off:
        output.note(f"It is no longer told. To take that back: nmem undo {short_id(reply['id'])}")


@commands.command()
def undo(
    memory_id: Annotated[
        str | None, typer.Argument(metavar="ID", help="Undo the last step on this memory.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Take back your last wrong, mute, edit, move or answer to a review."""
    with open_memory() as memory:
        output.reply(memory.undo(memory_id), views.undone, as_json)


# The command that goes through the review queue.


_KEYS = {"accept": "a", "reject": "r", "reverse": "f"}
_LONGEST = 600


@commands.command()
def review(
    accept: Annotated[str | None, typer.Option(metavar="ITEM", help="Say yes to an item.")] = None,
    reject: Annotated[str | None, typer.Option(metavar="ITEM", help="Say no, for good.")] = None,
    reverse: Annotated[
        str | None, typer.Option(metavar="ITEM", help="Of two memories, keep the first.")
    ] = None,
    content: Annotated[str | None, typer.Option(help="With --accept: your own wording.")] = None,
    project: Project = None,
    as_json: output.AsJson = False,
) -> None:
    """Settle likely rules, conflicts and outdated memories, with one key each."""
    given = {"accept": accept, "reject": reject, "reverse": reverse}
    answers = [(item, choice) for choice, item in given.items() if item is not None]
    if answers[1:] or (content is not None and accept is None):
        raise InvalidInput("Give one answer at a time. --content goes with --accept.")
    with open_memory(project) as memory:
        if answers:
            output.reply(memory.decide(*answers[0], content=content), _decided, as_json)
        elif as_json or not (sys.stdin.isatty() and sys.stdout.isatty()):
            output.reply(memory.review(), _listed, as_json)
        else:
            go_through(memory)


def go_through(memory: NestedMemory) -> None:
    """Ask about each item in turn. An answer may settle others, so the queue is read afresh."""
    skipped: set[str] = set()
    undoable: list[str] = []
    while items := [each for each in memory.review()["items"] if each["id"] not in skipped]:
        item = items[0]
        _show(item, f"{len(items)} left")
        choices = {_KEYS[name]: name for name in item["choices"]}
        keys = {key: item["choices"][name] for key, name in choices.items()}
        keys |= {"e": "Edit"} if item["draft"] else {}
        key = _ask(keys | ({"u": "Undo"} if undoable else {}) | {"s": "Skip", "q": "Quit"})
        try:
            if key == "q":
                return
            if key == "s":
                skipped.add(item["id"])
            elif key == "u":
                views.undone(memory.undo(undoable.pop()))
            elif undo := _answer(memory, item, choices.get(key)):
                undoable.append(undo)
        except NestedMemoryError as error:
            output.note(f"Error: {error}")
        output.say()
    output.say(f"{counted(len(skipped), 'item')} skipped." if skipped else "Nothing to review.")


def _answer(memory: NestedMemory, item: types.ReviewItemJson, choice: str | None) -> str | None:
    """Apply a choice, or with none an edit, and return the id that undoes it."""
    content = None if choice else output.edit_text(item["draft"])
    reply = memory.decide(item["id"], choice or "accept", content=content)
    _decided(reply)
    return reply["undo"]


def _ask(keys: dict[str, str]) -> str:
    output.say("  ".join(f"[{key}] {label}" for key, label in keys.items()))
    while (key := typer.getchar().lower() or "q") not in keys:
        pass
    return key


def _listed(reply: types.ReviewReply) -> None:
    for item in reply["items"]:
        _show(item, short_id(item["id"]))
        output.say("  " + "; ".join(f"--{name}: {does}" for name, does in item["choices"].items()))
        output.say()
    output.note(
        "Answer with `nmem review --accept ITEM`, or run `nmem review` in a terminal."
        if reply["items"]
        else "Nothing to review."
    )


def _show(item: types.ReviewItemJson, label: str) -> None:
    output.say(f"[{label}] {item['question']}")
    if item["text"] not in ("", *(each["content"] for each in item["memories"])):
        output.say(f"  {one_line(item['text'], _LONGEST)}")
    for each in item["memories"]:
        if item["kind"] == "rule":
            output.say(f"  Said in {'  '.join(views.heading(each))}")
        else:
            place = f" ({each.get('project')})" if item["kind"] == "global" else ""
            output.say(f"  {views.line(each, _LONGEST)}{place}")


def _decided(reply: types.DecideReply) -> None:
    if "path" in reply:
        output.say(f"Wrote {reply['path']}")
    else:
        output.say(f"Now: {views.line(reply['memory'])}" if reply["memory"] else "Done.")
