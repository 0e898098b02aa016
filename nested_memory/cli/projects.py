"""The commands that list, rename, merge and separate projects."""

from typing import Annotated

import typer

from nested_memory.cli import output
from nested_memory.cli.access import open_memory
from nested_memory.cli.output import AsJson
from nested_memory.text.display import counted

commands = typer.Typer()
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
