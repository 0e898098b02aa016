"""Commands that write and read memories."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from nested_memory import paths
from nested_memory.cli import output, views
from nested_memory.cli.output import AsJson, Yes, joined, open_memory
from nested_memory.errors import InvalidInput
from nested_memory.model import Json
from nested_memory.text.display import counted, one_line

if TYPE_CHECKING:
    from nested_memory import ForgetPreview, ForgetReply, MoveReply


commands = typer.Typer()

Id = Annotated[str, typer.Argument(metavar="ID", help="A memory's id, or the start of it.")]
Layer = Annotated[str | None, typer.Option(help="Only this layer: 1-4, L2, semantic…")]
Tags = Annotated[list[str] | None, typer.Option(metavar="A,B", help="Only with all these tags.")]
Project = Annotated[str | None, typer.Option(help="Another project, 'global' or 'all'.")]
Until = Annotated[
    str | None, typer.Option(metavar="DATE", help="The last day on which it holds, or `never`.")
]
Before = Annotated[
    list[str] | None, typer.Option(metavar="COMMAND", help="A command at which it is due.")
]
UnlessRan = Annotated[
    list[str] | None, typer.Option(metavar="COMMAND", help="A command that satisfies it.")
]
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
    pinned: Annotated[bool, typer.Option("--pin", help="A model never replaces it.")] = False,
    until: Until = None,
    before: Before = None,
    unless_ran: UnlessRan = None,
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
            pinned=pinned,
            until=until,
            before=before,
            unless_ran=unless_ran,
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
    if not (query or files or since or until):
        raise typer.BadParameter("Give a question, keywords, a date or --file.", param_hint="QUERY")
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
    until: Until = None,
    before: Before = None,
    unless_ran: UnlessRan = None,
    as_json: AsJson = False,
) -> None:
    """Change a memory; with no option, in your editor. The old text stays as history."""
    from nested_memory.api.browsing import browse

    with open_memory() as memory:
        if content is not None:
            content = _text(content)
        elif all(each is None for each in (tags, importance, pinned, until, before, unless_ran)):
            with browse(memory) as browser:  # An old id leads to its successor, as in `update`.
                current = browser.latest(memory_id)
            content = output.edit_text(current.content)
        reply = memory.update(
            memory_id,
            content=content,
            tags=None if tags is None else joined(tags),
            importance=importance,
            pinned=pinned,
            until=until,
            before=before,
            unless_ran=unless_ran,
        )
    output.reply(reply, views.updated, as_json)


@commands.command()
def stats(project: Project = None, as_json: AsJson = False) -> None:
    """Show the layers, the worker, the tokens spent, what you had to repeat and what was told."""
    with open_memory(project) as memory:
        now, rules, last_month = memory.stats(), memory.rules(), memory.last_month()
    if as_json:
        output.print_json({**now, **rules, "last_month": last_month})
    else:
        views.stats(now)
        views.rules(rules)
        views.last_month(last_month)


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


def _text(argument: str) -> str:
    from nested_memory import validate

    if argument != "-":
        return argument
    most = 4 * validate.MAX_CONTENT + 8  # No encoding needs more bytes, and stdin may never end.
    raw = sys.stdin.buffer.read(most + 1)
    if len(raw) > most:
        raise InvalidInput(f"content is over the limit of {validate.MAX_CONTENT:,} characters.")
    return paths.decode(raw, "replace").rstrip("\r\n")


# Commands that act on many memories at once.


_REMAINDER_CHARS = 300
_IDS_HELP = "Memories' ids, or the start of each."


@commands.command()
def forget(
    ids: Annotated[list[str] | None, typer.Argument(metavar="ID", help=_IDS_HELP)] = None,
    source: Annotated[
        str | None, typer.Option(help="Only from this source, imported file or folder.")
    ] = None,
    origin: Annotated[
        str | None,
        typer.Option(help="Only from user, agent, conversation, commands, commit, file or model."),
    ] = None,
    tags: Tags = None,
    project: Annotated[
        str | None, typer.Option(help="Only in this project, or 'global' or 'all'.")
    ] = None,
    before: Annotated[
        str | None, typer.Option(metavar="DATE", help="Only before this day.")
    ] = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Show the count and a sample, and delete nothing.")
    ] = False,
    yes: Yes = False,
    as_json: AsJson = False,
) -> None:
    """Delete memories for good, with their earlier versions and all that was distilled from them.

    The text also leaves their sources, the automatic backups and the sync remote.
    Give ids, filters or both. Without --project, filters cover this project and global memories.
    """
    filters: Json = {"source": source, "origin": origin, "project": project, "before": before}
    filters["tags"] = joined(tags) if tags else None
    with open_memory() as memory:
        plan = memory.forget_many(joined(ids), **filters, dry_run=True)
        summary = _summary(plan)
        if source and not plan["count"] and (name := Path(source).name) != source:
            summary.append(f"If it was imported from elsewhere, give its name: --source {name}")
        if dry_run:
            output.reply(plan, lambda _: output.say("\n".join(summary)), as_json)
            return
        if plan["count"]:
            output.confirm("\n".join([*summary, "Delete for good?"]), yes=yes)
        else:
            output.note("\n".join(summary))
        # By id, so that nothing is deleted that came to match while the user was reading.
        reply: ForgetReply = {"forgotten": []}
        if plan["count"]:
            reply = memory.forget_many(plan["selected"])
        if yes and plan["count"] and "other_projects" in plan:
            output.note(_elsewhere(plan))
    output.reply(reply, _show_forgotten, as_json)


@commands.command()
def move(
    ids: Annotated[list[str], typer.Argument(metavar="ID", help=_IDS_HELP)],
    everywhere: Annotated[bool, typer.Option("--global", help="To every project.")] = False,
    project: Annotated[str | None, typer.Option(help="To this project.")] = None,
    layer: Annotated[str | None, typer.Option(help="To this layer: 1-4, L2, semantic…")] = None,
    as_json: AsJson = False,
) -> None:
    """Move memories to another project or layer. They keep their ids and lineage."""
    if everywhere and project:
        raise InvalidInput("--global and --project disagree. Give one of them.")
    with open_memory() as memory:
        reply = memory.move(joined(ids), project="global" if everywhere else project, layer=layer)
    output.reply(reply, _show_moved, as_json)


def _summary(plan: "ForgetPreview") -> list[str]:
    """Return the lines that say what a forget would delete."""
    elsewhere = [_elsewhere(plan)] if "other_projects" in plan else []
    if not plan["count"]:
        return ["No memory matches.", *elsewhere]
    total = f"This deletes {counted(plan['count'], 'memory', 'memories')}"
    total += f" in {_listed(list(plan['projects']))}"
    if plan["derived"]:
        total += f", counting {len(plan['derived']):,} that repeat or rest on those you named"
    if plan["pinned"]:
        total += f" ({plan['pinned']:,} pinned)"
    lines = [f"{total}:", *(f"  {views.line(each)}" for each in plan["sample"])]
    if unseen := plan["count"] - len(plan["sample"]):
        lines.append(f"  … and {unseen:,} more")
    if trimmed := len(plan["trimmed"]):
        lines.append(f"It also cuts the sentences that say it out of {counted(trimmed, 'note')}:")
        lines += [f"  {one_line(each, _REMAINDER_CHARS)}" for each in plan["remainders"]]
    lines += [f"{each} cannot be edited, and is deleted." for each in plan["damaged_copies"]]
    lines += [
        f"{each} says it too. `nmem share --update` deletes that." for each in plan["shared_files"]
    ]
    return lines + elsewhere


def _elsewhere(plan: "ForgetPreview") -> str:
    return f"More match in {_listed(plan['other_projects'])}. Add --project all to include them."


def _show_forgotten(reply: "ForgetReply") -> None:
    if reply["forgotten"]:
        how_many = counted(len(reply["forgotten"]), "memory", "memories")
        output.say(f"Forgot {how_many}: {_listed(reply['forgotten'])}")
    if "trimmed" in reply:
        output.say(f"Cut it out of {counted(len(reply['trimmed']), 'note')}.")
    if "kept" in reply:
        output.note(f"Kept: {_listed(reply['kept'])}")
    if "hint" in reply:
        output.note(reply["hint"])


def _show_moved(reply: "MoveReply") -> None:
    for memory in reply["moved"]:
        output.say(f"{views.line(memory)} ({memory.get('project', 'global')})")
    for memory in reply.get("staying", ()):
        output.say(f"Stays in {memory.get('project', 'global')}: {views.line(memory)}")


def _listed(names: list[str], limit: int = 10) -> str:
    rest = f" and {len(names) - limit:,} more" if len(names) > limit else ""
    return ", ".join(names[:limit]) + rest


# The commands that list, rename, merge and separate projects.


_group = typer.Typer()
commands.add_typer(_group, name="projects")


@_group.callback(invoke_without_command=True)
def projects(context: typer.Context, as_json: AsJson = False) -> None:
    """List the projects, or rename, merge or separate them."""
    if context.invoked_subcommand:
        return
    with open_memory() as memory:
        reply = memory.projects()
    if as_json:
        output.print_json(reply)
        return
    rows = [
        (
            "*" if each["name"] == reply["project"] else "",
            f"{each['memories']:,}",
            each["name"] + (f" (also {', '.join(each['aliases'])})" if each["aliases"] else ""),
        )
        for each in reply["projects"]
    ]
    if rows:
        output.table(("", "memories", "project"), rows)
    else:
        output.say("There are no projects yet.")
    for warning in reply["warnings"]:
        output.note(warning)


@_group.command()
def rename(
    old: Annotated[str, typer.Argument(metavar="OLD", help="The project's name now.")],
    new: Annotated[str, typer.Argument(metavar="NEW", help="Its new name.")],
    as_json: AsJson = False,
) -> None:
    """Give a project another name. The old one keeps working."""
    with open_memory() as memory:
        reply = memory.rename_project(old, new)
    if as_json:
        output.print_json(reply)
    else:
        output.say(f"Renamed {reply['former']} to {reply['project']}.")


@_group.command()
def merge(
    source: Annotated[str, typer.Argument(metavar="FROM", help="The project whose memories move.")],
    into: Annotated[str, typer.Argument(metavar="INTO", help="The project that receives them.")],
    yes: output.Yes = False,
    as_json: AsJson = False,
) -> None:
    """Make two projects one. Both names, and the folders of both, then lead to it."""
    with open_memory() as memory:
        plan = memory.merge_projects(source, into, dry_run=True)
        question = (
            f"Move {counted(plan['moved'], 'memory', 'memories')} from {plan['former']} to "
            f"{plan['project']}? Only a restore undoes it, so a backup is made first."
        )
        output.confirm(question, yes=yes)
        reply = memory.merge_projects(source, into)
    if as_json:
        output.print_json(reply)
    else:
        moved = counted(reply["moved"], "memory", "memories")
        output.say(f"Moved {moved} from {reply['former']} to {reply['project']}.")


@_group.command()
def separate() -> None:
    """Say that this repository is a project of its own. No memory moves."""
    with open_memory() as memory:
        output.say(f"{memory.separate_project()} is a project of its own.")
