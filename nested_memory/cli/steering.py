"""Commands that show what was told, and steer it."""

from typing import Annotated

import typer

from nested_memory.cli import output, told_views, views
from nested_memory.cli.access import open_memory
from nested_memory.cli.memories import Id, Project
from nested_memory.cli.output import AsJson
from nested_memory.model import short_id

commands = typer.Typer()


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
            output.reply(memory.conversations(), told_views.conversations, as_json)
        else:
            output.reply(memory.why(conversation), told_views.why, as_json)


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
    """Take back your last wrong, mute, edit or answer to a review."""
    with open_memory() as memory:
        output.reply(memory.undo(memory_id), told_views.undone, as_json)
