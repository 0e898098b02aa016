"""The command that shares memories with a team."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Annotated

import typer

from nested_memory.cli import output, views
from nested_memory.cli.access import open_memory
from nested_memory.cli.memories import joined
from nested_memory.cli.output import AsJson, Yes
from nested_memory.errors import InvalidInput
from nested_memory.text.display import counted

if TYPE_CHECKING:
    from nested_memory.api.sharing import SharedReply, ShareReply

commands = typer.Typer()

_DONE = {"write": "Wrote", "rewrite": "Rewrote", "remove": "Removed"}


@commands.command()
def share(
    ids: Annotated[
        list[str] | None,
        typer.Argument(metavar="ID", help="Facts' and procedures' ids, or the start of each."),
    ] = None,
    check: Annotated[
        bool, typer.Option("--check", help="Exit 1 if a shared file is out of date.")
    ] = False,
    update: Annotated[
        bool, typer.Option("--update", help="Rewrite or remove the files that are out of date.")
    ] = False,
    yes: Yes = False,
    as_json: AsJson = False,
) -> None:
    """Write memories to .claude/rules and .claude/skills, for your team to review and use.

    It shows the text and asks first. With no id, it lists what is shared and what could be.
    """
    if bool(ids) + check + update > 1:
        raise InvalidInput("Give ids, --check or --update, and only one of them.")
    with open_memory() as memory:
        if ids or update:
            run = memory.update_shared if update else partial(memory.share, joined(ids))
            done = _ask_and_run(run, yes=yes)
            output.reply(done, _show_done, as_json)
            failed = any(each["action"] == "skip" for each in done["changes"])
        else:
            listed = memory.shared()
            output.reply(listed, _show_check if check else _show_list, as_json)
            failed = check and any(each["problem"] for each in listed["files"])
    if failed:
        raise typer.Exit(1)


def _ask_and_run(run: Callable[..., "ShareReply"], *, yes: bool) -> "ShareReply":
    plan = run(dry_run=True)
    changes = [each for each in plan["changes"] if each["action"] in _DONE]
    for change in changes:
        reason = f" ({change['reason']})" if change["reason"] else ""
        output.note(f"{change['action'].capitalize()} {change['path']}{reason}\n")
        output.note("".join(f"    {line}\n" for line in change["text"].splitlines()))
    if not changes:
        return plan
    output.confirm(f"Change {counted(len(changes), 'file')} in {plan['root']}?", yes=yes)
    return run()


def _show_done(reply: "ShareReply") -> None:
    for change in reply["changes"]:
        if change["action"] in _DONE:
            output.say(f"{_DONE[change['action']]} {change['path']}")
        else:
            output.say(f"Left {change['path']} alone: {change['reason']}")
    if reply["ignored"]:
        output.note("git ignores that path. Change .gitignore, or your team will not get it.")
    if any(each["action"] in _DONE for each in reply["changes"]):
        output.note("Nothing was committed. Review the change, and open a pull request.")
    elif not reply["changes"]:
        output.say("Every shared file is up to date.")


def _show_check(reply: "SharedReply") -> None:
    behind = [each for each in reply["files"] if each["problem"]]
    for each in behind:
        output.say(f"{each['path']} is out of date: {each['reason']}")
    if behind:
        output.note("Whoever shared it can run `nmem share --update`. Or edit or delete the file.")
    else:
        output.say(f"Checked {counted(len(reply['files']), 'shared file')}: none is out of date.")


def _show_list(reply: "SharedReply") -> None:
    if reply["files"]:
        output.say("Shared:")
    for each in reply["files"]:
        output.say(
            f"  {each['path']}" + (f" (out of date: {each['reason']})" * bool(each["problem"]))
        )
    if reply["candidates"]:
        output.say("Not shared, newest first:")
    for memory in reply["candidates"]:
        output.say(f"  {views.line(memory)}")
    output.note("`nmem share ID` shares a fact or a procedure. `nmem search` finds more.")
