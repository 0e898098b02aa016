"""Commands that sync this machine's memory with the user's others."""

from typing import TYPE_CHECKING, Annotated

import typer

from nested_memory.cli import jobs, output
from nested_memory.cli.access import open_memory
from nested_memory.cli.output import AsJson, Yes
from nested_memory.errors import InvalidInput
from nested_memory.text.display import counted

if TYPE_CHECKING:
    from nested_memory import NestedMemory, StatusReply
    from nested_memory.api.syncing import SyncPreview

commands = typer.Typer()

Remote = Annotated[
    str | None,
    typer.Argument(help="The URL or path of a private git repository. It is remembered."),
]

_STAYING = {
    "exchange": "captured from conversations (sync_exchanges = true sends them)",
    "rebuilt": "that each machine reads for itself, from commits, commands and files",
    "excluded": "of the projects in sync_exclude",
}


@jobs.enqueue.command("sync")
def enqueue_sync(remote: Remote = None, yes: Yes = False, as_json: AsJson = False) -> None:
    """Ask the worker to sync with a git remote, and print the job's id."""
    with open_memory() as memory:
        _announce(memory, remote, yes=yes)
        reply = memory.sync(remote)
    output.reply(reply, lambda _: output.say(reply["job_id"]), as_json)
    if "hint" in reply and not as_json:
        output.note(reply["hint"])


@commands.command()
def sync(
    remote: Remote = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Say what leaves this machine, and send nothing.")
    ] = False,
    purge: Annotated[
        bool, typer.Option("--purge", help="Rewrite the remote to hold only what may travel now.")
    ] = False,
    off: Annotated[bool, typer.Option("--off", help="Stop syncing. Every memory stays.")] = False,
    yes: Yes = False,
    as_json: AsJson = False,
) -> None:
    """Sync with your other machines through a git remote. Exits 1 unless it is done."""
    with open_memory() as memory:
        if off:
            if remote or dry_run or purge:
                raise InvalidInput("--off takes no remote, --dry-run or --purge.")
            memory.stop_sync()
            output.note("Sync is off. What was pushed stays in the remote.")
            return
        if dry_run:
            preview = memory.sync_preview(remote)
            output.reply(preview, lambda _: output.say(_describe(preview)), as_json)
            return
        _announce(memory, remote, yes=yes)
        report = jobs.watch(memory, memory.sync(remote, purge=purge)["job_id"])
    output.reply(report, _show_outcome, as_json)
    if report["status"] != "done":
        raise typer.Exit(1)


def _announce(memory: "NestedMemory", remote: str | None, *, yes: bool) -> None:
    """Say what a first push sends, and ask."""
    preview = memory.sync_preview(remote, count=False)
    if preview["first"]:
        output.note(_describe(preview))
        output.confirm("Sync?", yes=yes)


def _describe(preview: "SyncPreview") -> str:
    total = counted(sum(preview["leaving"].values()), "memory", "memories")
    lines = [f"What leaves this machine for {preview['remote']}, unencrypted: {total}."]
    lines += [f"  {n:>7,}  {project}" for project, n in sorted(preview["leaving"].items())]
    if preview["staying"]:
        lines.append("What stays here:")
        lines += [f"  {n:>7,}  {_STAYING[reason]}" for reason, n in preview["staying"].items()]
    lines.append(
        "Later changes follow by themselves. List projects in sync_exclude to keep them here."
    )
    return "\n".join(lines)


def _show_outcome(report: "StatusReply") -> None:
    counts = report.get("synced", {})
    moved = [
        f"{counts[name]:,} {name}" for name in ("sent", "received", "forgotten") if name in counts
    ]
    if report["status"] == "done":
        done = (
            "Synced, and purged the remote's history" if report["args"].get("purge") else "Synced"
        )
        output.say(f"{done}: {', '.join(moved)}." if moved else f"{done}.")
    else:
        output.say(f"The sync {'failed' if report['error'] else 'has not finished'}.")
    if conflicts := counts.get("conflicts"):
        facts = counted(conflicts, "memory", "memories")
        output.say(f"Two machines changed {facts} while apart. See `nmem review`.")
    if report["error"]:
        output.note(f"Error: {report['error']}")
    if report["hint"]:
        output.note(report["hint"])
