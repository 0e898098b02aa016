"""Commands that move memories: capture, import, export, backups, sync and sharing."""

import io
import os
import sys
from collections.abc import Callable
from enum import StrEnum
from functools import partial
from pathlib import Path
from shlex import quote
from typing import TYPE_CHECKING, Annotated

import typer

from nested_memory.cli import jobs, output, views
from nested_memory.cli.output import AsJson, Yes, joined, open_memory
from nested_memory.config import load_settings
from nested_memory.errors import InvalidInput
from nested_memory.repository.projects import EVERY_PROJECT, GLOBAL_NAME
from nested_memory.text.display import counted

if TYPE_CHECKING:
    from nested_memory import NestedMemory, StatusReply
    from nested_memory.api.types import JobArgs, SharedReply, ShareReply, SyncPreview
    from nested_memory.capture.sources import Survey
    from nested_memory.config import Settings
    from nested_memory.transfer.merging import Report


commands = typer.Typer()


class Format(StrEnum):
    jsonl = "jsonl"
    markdown = "markdown"


@commands.command()
def capture(
    transcripts: Annotated[
        list[Path] | None, typer.Argument(help="Transcripts, or folders of them.")
    ] = None,
    everything: Annotated[
        bool, typer.Option("--all", help="Every conversation of Claude Code, Codex and Gemini CLI.")
    ] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only show the estimate.")] = False,
    yes: output.Yes = False,
    as_json: output.AsJson = False,
) -> None:
    """Capture past conversations, each under its own project and dates."""
    from nested_memory import tasks, workers
    from nested_memory.capture import sources
    from nested_memory.database import opened

    if everything == bool(transcripts):
        raise InvalidInput("Name one or more transcripts, or else pass --all.")
    with opened(load_settings()) as ctx:
        surveys, problems = (
            (sources.survey_files(ctx, transcripts), [])
            if transcripts
            else sources.survey_history(ctx)
        )
        for problem in problems:
            output.note(f"Passed over: {problem}")
        tokens = _show_estimate(ctx.settings, surveys)
        wanted = [] if dry_run else sources.backfills(surveys)
        if wanted and tokens and everything and sys.stdin.isatty():
            output.confirm("Go ahead?", yes=yes)
        named: JobArgs = {"named": True} if transcripts and ctx.settings.project else {}
        job_ids = [
            tasks.enqueue(ctx, "capture", project=project, args={"backfill": paths, **named}).id
            for project, paths in wanted
        ]
        if job_ids:
            workers.wake(ctx)
    if as_json:
        turns = sum(each.turns for each in surveys)
        output.print_json({"turns": turns, "estimated_tokens": tokens, "job_ids": job_ids})
    elif job_ids:
        output.say("\n".join(job_ids))
        output.note("Queued. `nmem jobs` shows the progress.")


@commands.command("import")
def import_(
    file: Annotated[
        str | None,
        typer.Argument(help="A file, a folder of Markdown, or - for stdin.", metavar="FILE"),
    ] = None,
    git: Annotated[
        bool, typer.Option("--git", help="Read this repository's commit messages instead.")
    ] = False,
    no_distill: Annotated[
        bool, typer.Option("--no-distill", help="Make the rows searchable; give none to a model.")
    ] = False,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Say what would happen, and change nothing.")
    ] = False,
    include_forgotten: Annotated[
        bool, typer.Option("--include-forgotten", help="Also bring back rows that you forgot.")
    ] = False,
    project: Annotated[
        str | None, typer.Option(help="The project of rows that name none, if not this one.")
    ] = None,
    everywhere: Annotated[
        bool, typer.Option("--global", help="Rows that name no project apply in all.")
    ] = False,
    encoding: Annotated[
        str | None, typer.Option(help="For a file that is not Unicode, such as cp1252 or gbk.")
    ] = None,
    as_json: output.AsJson = False,
) -> None:
    """Bring in memories from JSON Lines, JSON, Markdown or another memory tool."""
    from nested_memory import tasks, workers
    from nested_memory.database import opened, opened_for_dry_run
    from nested_memory.transfer import importing

    if everywhere and project:
        raise InvalidInput("--global and --project contradict each other. Give one.")
    if git:
        if file is not None or dry_run or encoding or include_forgotten:
            raise InvalidInput(
                "--git reads this repository. It takes no FILE, --dry-run, --encoding or "
                "--include-forgotten."
            )
        with open_memory(GLOBAL_NAME if everywhere else project) as memory:
            output.reply(memory.import_git(), views.imported_commits, as_json)
        return
    if file is None:
        raise typer.BadParameter("Give a file, a folder or --git.", param_hint="FILE")
    if not file.strip():
        raise InvalidInput("FILE is blank. It takes the path of a file or a folder.")
    settings = load_settings(project=GLOBAL_NAME if everywhere else project)
    with opened_for_dry_run(settings) if dry_run else opened(settings) as ctx:
        with output.progress() as bar:
            task = bar.add_task("Importing", total=None)
            report = importing.import_file(
                ctx,
                file,
                distill=not no_distill,
                dry_run=dry_run,
                include_forgotten=include_forgotten,
                encoding=encoding,
                on_progress=lambda rows, share: bar.update(
                    task, description=f"{rows:,} rows", completed=share, total=share and 1
                ),
            )
        if report.imported and not dry_run:
            tasks.enqueue_due(ctx, None)
            workers.wake(ctx)
    _show(report, settings, as_json=as_json)
    if report.rejected:
        raise typer.Exit(1)


@commands.command()
def export(
    form: Annotated[
        Format, typer.Option("--format", case_sensitive=False, help="Both can be imported again.")
    ] = Format.jsonl,
    project: Annotated[
        str, typer.Option(help="Only this project and the global memories.")
    ] = EVERY_PROJECT,
) -> None:
    """Print every memory, with its history, lineage and entities."""
    from contextlib import closing

    from nested_memory.database import opened
    from nested_memory.transfer import exporting

    if isinstance(sys.stdout, io.TextIOWrapper):  # It is a file's content, whatever the console.
        sys.stdout.reconfigure(encoding="utf-8", newline="\n")
    write = exporting.markdown if form is Format.markdown else exporting.json_lines
    with (
        opened(load_settings()) as ctx,
        closing(write(ctx.db, ctx.within(project).scope())) as lines,
    ):
        sys.stdout.writelines(f"{line}\n" for line in lines)
        sys.stdout.flush()  # A full disk must fail the command.
        exporting.note_export(ctx, Path(os.path.realpath("/dev/stdout")))


@commands.command()
def backup(
    file: Annotated[Path, typer.Argument(help="The copy to make.", metavar="FILE")],
    force: Annotated[bool, typer.Option("--force", help="Replace FILE if it exists.")] = False,
    as_json: output.AsJson = False,
) -> None:
    """Copy the database to a file that only you can read. Safe while others write."""
    from nested_memory import paths
    from nested_memory.database import opened
    from nested_memory.transfer import backups

    target = paths.absolute(file)
    with opened(load_settings()) as ctx:
        backups.save(ctx.db, target, overwrite=force)
    if as_json:
        output.print_json({"backup": str(target), "bytes": target.stat().st_size})
    else:
        output.say(f"Backed up to {target}")


def _show_estimate(settings: "Settings", surveys: list["Survey"]) -> int:
    from nested_memory import providers
    from nested_memory.distill import batches

    turns = sum(each.turns for each in surveys)
    excluded = sum(each.excluded for each in surveys)
    left_out = f", {excluded:,} left out by capture_exclude" if excluded else ""
    output.note(f"Transcripts: {len(surveys):,}{left_out}. New turns: {turns:,}.")
    if providers.provider_name(settings) == "offline":
        output.note("Estimate: 0 tokens, since capture is offline and uses no model.")
        return 0
    tokens = sum(batches.estimate_conversation_tokens(each.characters) for each in surveys)
    output.note(f"Estimate: {tokens:,} tokens, of at most {settings.daily_tokens:,} a day.")
    return tokens


def _show(report: "Report", settings: "Settings", *, as_json: bool) -> None:
    for line in (*report.problems, *report.notes):
        output.note(line)
    if unlisted := report.rejected - len(report.problems):
        output.note(f"… and {unlisted:,} more bad rows.")
    if as_json:
        output.print_json(report.to_json() | {"estimated_tokens": _estimate(report)})
        return
    counts = {
        "already here": report.duplicates,
        "of those updated": report.updated,
        "retired since the file no longer has them": report.replaced,
        "forgotten earlier": report.forgotten,
        "with secrets redacted": report.redacted,
        "rejected": report.rejected,
    }
    verb = "Would import" if report.dry_run else "Imported"
    rest = "".join(f", {n:,} {what}" for what, n in counts.items() if n)
    output.say(f"{verb} {counted(report.imported, 'memory', 'memories')} ({report.format}){rest}.")
    for name, n in report.projects.most_common():
        output.say(f"  {n:>7,}  {name or GLOBAL_NAME}")
    if report.pending:
        advice = " With --no-distill they cost none." if report.dry_run else ""
        output.say(_cost(_estimate(report), settings.daily_tokens) + advice)


def _estimate(report: "Report") -> int:
    from nested_memory.distill import batches

    return report.pending and batches.estimate_tokens(report.pending_characters, report.pending)


def _cost(tokens: int, daily_tokens: int) -> str:
    days = -(-tokens // daily_tokens) if daily_tokens else 0
    spread = f", over {days:,} days at {daily_tokens:,} a day" if days > 1 else ""
    return f"Distilling them with a model costs about {tokens:,} tokens{spread}."


# The command that goes back to a backup.


@commands.command()
def restore(
    backup: Annotated[Path, typer.Argument(help="The backup to go back to.", metavar="BACKUP")],
    include_forgotten: Annotated[
        bool, typer.Option("--include-forgotten", help="Also bring back what you have forgotten.")
    ] = False,
    yes: output.Yes = False,
    as_json: output.AsJson = False,
) -> None:
    """Replace the database with a backup, and keep what it replaces. Safe while others write."""
    from nested_memory import paths
    from nested_memory.api import recovery

    settings, backup = load_settings(), paths.absolute(backup)
    recovery.check_backup(settings, backup)
    output.confirm(f"Replace {settings.db} with {backup}? A copy of it will be kept.", yes=yes)
    done = recovery.restore(settings, backup, include_forgotten=include_forgotten)
    if as_json:
        output.print_json(done._asdict() | {"kept": done.kept and str(done.kept)})
        return
    output.say(f"Restored {counted(done.memories, 'memory', 'memories')} from {backup}.")
    if done.kept:
        output.say(f"What it replaced is kept as {done.kept}.")
    if done.dropped and done.kept:
        output.say(
            f"That holds {counted(done.dropped, 'memory', 'memories')} that the backup lacks. "
            f"To have both, run `nmem import {quote(str(done.kept))}`."
        )
    if done.forgotten:
        output.say(
            f"It left out {done.forgotten:,} that you have forgotten since. "
            "--include-forgotten brings them back."
        )


# Commands that sync this machine's memory with the user's others.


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


# The command that shares memories with a team.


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
