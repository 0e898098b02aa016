"""Commands that start jobs, run them and tell how they went."""

import shlex
import sys
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from nested_memory import model
from nested_memory.cli import output
from nested_memory.cli.memories import Project
from nested_memory.cli.output import AsJson, open_memory
from nested_memory.config import load_settings
from nested_memory.errors import InvalidInput, NotFound
from nested_memory.model import short_id
from nested_memory.text.display import counted

if TYPE_CHECKING:
    from nested_memory import JobsReply, NestedMemory, StatusReply
    from nested_memory.api.types import JobJson


# `nmem service`: keep a worker running under launchd or systemd.


service_commands = typer.Typer(
    no_args_is_help=True, help="Keep a worker running under launchd or systemd."
)

Launchd = Annotated[bool, typer.Option("--launchd", help="For launchd, whatever this system has.")]
Systemd = Annotated[bool, typer.Option("--systemd", help="For systemd, whatever this system has.")]


@service_commands.command()
def install(launchd: Launchd = False, systemd: Systemd = False) -> None:
    """Start the worker now and at every login, with this shell's settings and API key."""
    from nested_memory import providers
    from nested_memory.database import opened
    from nested_memory.workers import service

    which, settings = _chosen(launchd, systemd), load_settings()
    with opened(settings):  # Refuse an unusable database here, where somebody is watching.
        key_file = providers.save_variables(settings) if model.actor_in_shell() == "user" else None
        done = service.install(settings, which)
    output.say(f"Wrote {done.file}")
    if key_file:
        output.say(f"Saved this shell's credential in {key_file}, which only you can read.")
    elif settings.provider != "offline" and providers.provider_name(settings) == "offline":
        output.note("There is no API key, so no model will distill. Set one and install again.")
    if done.started:
        output.say(f"Started under {done.manager}. Its log is {settings.log}")
        output.say("`nmem service status` tells whether it keeps running.")
    else:
        output.note(f"Not started: {done.manager} does not answer here. Where it does, run:")
        for command in service.start_commands(done.manager):
            output.note(f"  {shlex.join(command)}")


@service_commands.command()
def uninstall(launchd: Launchd = False, systemd: Systemd = False) -> None:
    """Stop the service and remove it. Workers then start on demand again."""
    from nested_memory import providers
    from nested_memory.providers import credentials
    from nested_memory.workers import service

    settings = load_settings()
    removed = service.uninstall(_chosen(launchd, systemd))
    output.say("\n".join(f"Removed {path}" for path in removed) or "No service is installed.")
    for path in (credentials.path(settings, spec) for spec in providers.specs()):
        if removed and path.exists():
            output.note(f"The credential stays in {path}, for workers started on demand.")


@service_commands.command("status")
def service_status(
    launchd: Launchd = False, systemd: Systemd = False, as_json: AsJson = False
) -> None:
    """Say whether the service is installed and whether a worker is running."""
    from nested_memory import workers
    from nested_memory.database import opened

    found = workers.service.status(_chosen(launchd, systemd))
    with opened(load_settings()) as ctx:
        worker = workers.state(ctx)
    if as_json:
        return output.print_json(found | {"worker": worker})
    if found["installed"]:
        activity = "active" if found["active"] else "not active"
        output.say(f"Service: {activity} under {found['manager']}, from {found['file']}")
    else:
        output.say("Service: not installed. `nmem service install` installs it.")
    running = f"running (pid {worker.get('pid')}, {worker.get('mode')})"
    return output.say(f"Worker: {running if worker['alive'] else 'not running'}")


@service_commands.command("print")
def print_file(launchd: Launchd = False, systemd: Systemd = False) -> None:
    """Print the file that `install` would write, and change nothing."""
    from nested_memory.workers import service

    print(service.render(load_settings(), _chosen(launchd, systemd) or service.native()), end="")


def _chosen(launchd: bool, systemd: bool) -> Literal["launchd", "systemd"] | None:
    if launchd and systemd:
        raise InvalidInput("--launchd and --systemd disagree. Give one of them.")
    return "launchd" if launchd else "systemd" if systemd else None


commands = typer.Typer()
enqueue = typer.Typer(no_args_is_help=True, help="Put a job in the queue and return at once.")
commands.add_typer(enqueue, name="enqueue")
commands.add_typer(service_commands, name="service")

FromLayer = Annotated[
    str,
    typer.Option("--from-layer", "--layer", metavar="N", help="The layer to distill: 1, 2 or 3."),
]
NoAutoL4 = Annotated[bool, typer.Option("--no-auto-l4", help="Make L4 only on explicit request.")]


@enqueue.command("compress")
def enqueue_compress(
    from_layer: FromLayer = "1",
    no_auto_l4: NoAutoL4 = False,
    project: Project = None,
    as_json: AsJson = False,
) -> None:
    """Ask the worker to distill all that is pending in a layer, and print the job's id."""
    with open_memory(project) as memory:
        reply = memory.compress(layer=from_layer, auto_l4=False if no_auto_l4 else None)
    if as_json:
        output.print_json(reply)
    else:
        output.say(reply["job_id"])
        if reply.get("hint"):
            output.note(reply["hint"])


@commands.command()
def compress(
    from_layer: FromLayer = "1",
    no_auto_l4: NoAutoL4 = False,
    project: Project = None,
    as_json: AsJson = False,
) -> None:
    """Distill all that is pending in a layer, and follow the job. Exits 1 unless it is done."""
    with open_memory(project) as memory:
        job_id = memory.compress(layer=from_layer, auto_l4=False if no_auto_l4 else None)["job_id"]
        report = watch(memory, job_id)
    output.reply(report, _show_outcome, as_json)
    if report["status"] != "done":
        raise typer.Exit(1)


@commands.command()
def worker(
    once: Annotated[bool, typer.Option("--once", help="Run what can run now, then exit.")] = False,
    no_auto_l4: NoAutoL4 = False,
    on_demand: Annotated[bool, typer.Option("--on-demand", hidden=True)] = False,
    as_service: Annotated[bool, typer.Option("--service", hidden=True)] = False,
    typed_jobs: Annotated[list[str] | None, typer.Option("--typed-job", hidden=True)] = None,
) -> None:
    """Run jobs and scheduled distillation until stopped. One worker serves a database."""
    from nested_memory import workers
    from nested_memory.workers import Mode

    asked = {Mode.ONCE: once, Mode.ON_DEMAND: on_demand, Mode.SERVICE: as_service}
    mode = next(filter(asked.get, asked), Mode.FOREGROUND)
    load = partial(load_settings, auto_l4=False if no_auto_l4 else None)
    try:
        echo = sys.stderr if sys.stderr.isatty() else None
        workers.run(load, mode, echo=echo, typed_jobs=typed_jobs or ())
    except workers.AlreadyRunning as error:
        if mode == Mode.FOREGROUND:
            raise
        output.note(str(error))


@commands.command()
def jobs(
    limit: Annotated[int, typer.Option(help="How many, at most 200.")] = 20, as_json: AsJson = False
) -> None:
    """List the recent jobs, newest first."""
    with open_memory() as memory:
        output.reply(memory.jobs(limit=limit), _show_jobs, as_json)


@commands.command()
def status(
    job: Annotated[str | None, typer.Argument(help="A job's id, or the start of it.")] = None,
    as_json: AsJson = False,
) -> None:
    """Show a job's progress and events. With no id, the latest job's."""
    with open_memory() as memory:
        try:
            output.reply(memory.compress_status(job), _show_status, as_json)
        except NotFound as error:
            if job:
                raise
            nothing = {"job_id": None, "status": None, "hint": str(error)}
            output.reply(nothing, lambda _: output.note(nothing["hint"] or ""), as_json)


@commands.command()
def logs(
    follow: Annotated[bool, typer.Option("--follow", "-f", help="Wait for more.")] = False,
    job: Annotated[str | None, typer.Option(help="Only this job: its id, or the start.")] = None,
    lines: Annotated[int, typer.Option("--lines", "-n", min=0, help="The last so many.")] = 200,
    as_json: AsJson = False,
) -> None:
    """Print the worker's log."""
    from nested_memory import workers

    path, shown = load_settings().log, False
    with suppress(KeyboardInterrupt):
        for event in workers.logs.tail(path, lines, job=(job or "").strip(), follow=follow):
            output.reply(event, lambda each: output.say(workers.logs.describe(each)), as_json)
            sys.stdout.flush()
            shown = True
    if not (shown or follow):
        output.note(f"Nothing {'about that job ' if job else ''}in {path}")


def watch(memory: "NestedMemory", job_id: str) -> "StatusReply":
    """Show a job's progress until it ends or waits, and return its last status."""
    output.note(f"Job {job_id}. Ctrl-C stops watching it; the job goes on.")
    with output.progress() as bar:
        line = bar.add_task("queued", total=None)
        for report in memory.follow(job_id):
            done, total = report["progress"]["done"], report["progress"]["total"]
            doing = "waiting" if report["due_at"] else report["status"]
            bar.update(line, description=doing, completed=done, total=total or None)
    return report


def _show_jobs(reply: "JobsReply") -> None:
    from nested_memory.workers import is_routine

    shown = [job for job in reply["jobs"] if not is_routine(job)]
    if routine := len(reply["jobs"]) - len(shown):
        output.note(f"{counted(routine, 'routine job')} went well. --json lists those too.")
    if not shown:
        return None if routine else output.note("There has been no job yet.")
    rows = [
        (
            job["job_id"],
            _title(job),
            job["status"],
            "{done}/{total}".format(**job["progress"]) + " bytes" * (job["kind"] == "capture"),
            _tokens(job),
            job["created_at"],
            job["error"] or {None: "all", "": "global"}.get(job["project"], job["project"]),
        )
        for job in shown
    ]
    return output.table(
        ("id", "job", "status", "done", "tokens", "asked", "project or error"), rows
    )


def _show_status(report: "StatusReply") -> None:
    from nested_memory import workers

    _show_outcome(report)
    for event in report["events"]:
        output.say(f"  {workers.logs.describe(event)}")


def _show_outcome(report: "StatusReply") -> None:
    facts = ["{done:,} of {total:,} read".format(**report["progress"])]
    if "turns" in report:  # A capture measures its progress in bytes.
        facts = [f"{counted(report['turns'], 'new turn')} read"]
    if made := report.get("created") or report.get("captured"):
        facts.append(counted(made, "new memory", "new memories"))
    if tokens := _tokens(report):
        facts.append(counted(tokens, "token"))
    if (report["kind"], report["status"], report["progress"]["total"]) == ("compress", "done", 0):
        facts = ["nothing was distilled"]
    heading = f"Job {short_id(report['job_id'])} ({_title(report)}) {report['status']}"
    output.say(f"{heading}: {', '.join(facts)}.")
    if report["error"]:
        output.note(f"Error: {report['error']}")
    if report["hint"]:
        output.note(report["hint"])


def _tokens(job: "JobJson") -> int:
    return job["tokens"]["input"] + job["tokens"]["output"]


def _title(job: "JobJson") -> str:
    return f"compress L{job['args']['layer']}" if job["kind"] == "compress" else job["kind"]
