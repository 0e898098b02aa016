"""Commands that act on many memories at once."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from nested_memory.cli import output, views
from nested_memory.cli.access import open_memory
from nested_memory.cli.memories import Tags, joined
from nested_memory.cli.output import AsJson, Yes
from nested_memory.errors import InvalidInput
from nested_memory.model import Json
from nested_memory.text.display import counted, one_line

if TYPE_CHECKING:
    from nested_memory import ForgetPreview, ForgetReply, MoveReply

commands = typer.Typer()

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


def _listed(names: list[str], limit: int = 10) -> str:
    rest = f" and {len(names) - limit:,} more" if len(names) > limit else ""
    return ", ".join(names[:limit]) + rest
