"""Commands that write and read memories."""

import sys
from typing import Annotated

import typer

from nested_memory import decoding
from nested_memory.cli import output, told_views, views
from nested_memory.cli.access import open_memory
from nested_memory.cli.output import AsJson
from nested_memory.errors import InvalidInput

commands = typer.Typer()

Id = Annotated[str, typer.Argument(metavar="ID", help="A memory's id, or the start of it.")]
Layer = Annotated[str | None, typer.Option(help="Only this layer: 1-4, L2, semantic…")]
Tags = Annotated[list[str] | None, typer.Option(metavar="A,B", help="Only with all these tags.")]
Project = Annotated[str | None, typer.Option(help="Another project, 'global' or 'all'.")]
Limit = Annotated[int, typer.Option(help="How many, at most 200.")]


@commands.command()
def add(
    text: Annotated[str, typer.Argument(metavar="TEXT", help="What to remember; - reads stdin.")],
    layer: Annotated[str, typer.Option(help="1 note, 2 fact, 3 procedure, 4 profile.")] = "1",
    tags: Annotated[list[str] | None, typer.Option(metavar="A,B", help="Its tags.")] = None,
    importance: Annotated[float, typer.Option(help="From 0 to 1.")] = 0.5,
    source: Annotated[str | None, typer.Option(help="Where it came from.")] = None,
    project: Annotated[str | None, typer.Option(help="Its project, if not this one.")] = None,
    everywhere: Annotated[bool, typer.Option("--global", help="For every project.")] = False,
    replaces: Annotated[
        list[str] | None, typer.Option(metavar="ID", help="A memory that this one outdates.")
    ] = None,
    files: Annotated[
        list[str] | None, typer.Option("--file", metavar="PATH", help="A file that it is about.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Remember something."""
    if everywhere and project:
        raise InvalidInput("--global and --project disagree. Give one of them.")
    with open_memory("global" if everywhere else project) as memory:
        reply = memory.add(
            _text(text),
            layer=layer,
            tags=joined(tags),
            importance=importance,
            source=source,
            replaces=joined(replaces),
            files=files or (),
        )
    output.reply(reply, views.added, as_json)


@commands.command()
def search(
    query: Annotated[
        list[str] | None, typer.Argument(metavar="QUERY", help="A question, or keywords.")
    ] = None,
    layer: Layer = None,
    tags: Tags = None,
    min_importance: Annotated[float | None, typer.Option(help="From 0 to 1.")] = None,
    since: Annotated[str | None, typer.Option(metavar="DATE", help="From this day on.")] = None,
    until: Annotated[str | None, typer.Option(metavar="DATE", help="Up to this day.")] = None,
    files: Annotated[
        list[str] | None,
        typer.Option("--file", metavar="PATH", help="Only about this file or folder."),
    ] = None,
    project: Project = None,
    limit: Limit = 10,
    history: Annotated[bool, typer.Option("--history", help="Include superseded ones.")] = False,
    explain: Annotated[bool, typer.Option("--explain", help="Show why each ranks so.")] = False,
    as_json: AsJson = False,
) -> None:
    """Find memories, best first."""
    if not (query or files):
        raise typer.BadParameter("Give a question, keywords or --file.", param_hint="QUERY")
    with open_memory(project) as memory:
        reply = memory.search(
            " ".join(query or ()),
            layer=layer,
            tags=joined(tags),
            min_importance=min_importance,
            since=since,
            until=until,
            history=history,
            limit=limit,
            explain=explain,
            files=files or (),
        )
    output.reply(reply, views.found, as_json)


@commands.command("list")
def list_memories(
    layer: Layer = None,
    tags: Tags = None,
    project: Project = None,
    limit: Limit = 20,
    cursor: Annotated[str | None, typer.Option(help="Go on from an earlier page.")] = None,
    as_json: AsJson = False,
) -> None:
    """List memories, newest first."""
    with open_memory(project) as memory:
        reply = memory.list(layer=layer, tags=joined(tags), limit=limit, cursor=cursor)
    output.reply(reply, views.listed, as_json)


@commands.command()
def show(memory_id: Id, as_json: AsJson = False) -> None:
    """Show a memory with its lineage and history."""
    with open_memory() as memory:
        output.reply(memory.get(memory_id), lambda reply: views.detail(reply, memory.get), as_json)


@commands.command()
def edit(
    memory_id: Id,
    content: Annotated[str | None, typer.Option(help="The new text; - reads stdin.")] = None,
    tags: Annotated[list[str] | None, typer.Option(metavar="A,B", help="Its new tags.")] = None,
    importance: Annotated[float | None, typer.Option(help="From 0 to 1.")] = None,
    pinned: Annotated[
        bool | None, typer.Option("--pin/--unpin", help="A model never replaces a pinned memory.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Change a memory; with no option, in your editor. The old text stays as history."""
    from nested_memory.api.browsing import browse
    from nested_memory.cli.editor import edit_text

    with open_memory() as memory:
        if content is not None:
            content = _text(content)
        elif tags is None and importance is None and pinned is None:
            with browse(memory) as browser:  # An old id leads to its successor, as in `update`.
                current = browser.latest(memory_id)
            content = edit_text(current.content)
        reply = memory.update(
            memory_id,
            content=content,
            tags=None if tags is None else joined(tags),
            importance=importance,
            pinned=pinned,
        )
    output.reply(reply, views.updated, as_json)


@commands.command()
def stats(project: Project = None, as_json: AsJson = False) -> None:
    """Show the layers, the worker, the tokens spent, any warnings and what was told."""
    with open_memory(project) as memory:
        now, last_month = memory.stats(), memory.last_month()
    if as_json:
        output.print_json({**now, "last_month": last_month})
    else:
        views.stats(now)
        told_views.last_month(last_month)


@commands.command()
def entities(
    kind: Annotated[str | None, typer.Option("--type", help="Such as person or tool.")] = None,
    project: Project = None,
    limit: Limit = 100,
    as_json: AsJson = False,
) -> None:
    """List the people, tools and concepts that memories name."""
    with open_memory(project) as memory:
        output.reply(memory.entities(type=kind, limit=limit), views.entities, as_json)


def joined(repeated: list[str] | None) -> list[str]:
    """Return the values of an option that may be repeated, and may hold a list each time."""
    from nested_memory import validate

    return [name for value in repeated or () for name in validate.names(value, "An option")]


def _text(argument: str) -> str:
    from nested_memory import validate

    if argument != "-":
        return argument
    most = 4 * validate.MAX_CONTENT + 8  # No encoding needs more bytes, and stdin may never end.
    raw = sys.stdin.buffer.read(most + 1)
    if len(raw) > most:
        raise InvalidInput(f"content is over the limit of {validate.MAX_CONTENT:,} characters.")
    return decoding.decode(raw, "replace").rstrip("\r\n")
