"""`nmem service`: keep a worker running under launchd or systemd."""

import shlex
from typing import Annotated, Literal

import typer

from nested_memory import actors
from nested_memory.cli import output
from nested_memory.cli.output import AsJson
from nested_memory.config import load_settings
from nested_memory.errors import InvalidInput

commands = typer.Typer(no_args_is_help=True, help="Keep a worker running under launchd or systemd.")

Launchd = Annotated[bool, typer.Option("--launchd", help="For launchd, whatever this system has.")]
Systemd = Annotated[bool, typer.Option("--systemd", help="For systemd, whatever this system has.")]


@commands.command()
def install(launchd: Launchd = False, systemd: Systemd = False) -> None:
    """Start the worker now and at every login, with this shell's settings and API key."""
    from nested_memory.connect.opening import opened
    from nested_memory.providers import registry
    from nested_memory.workers import service

    which, settings = _chosen(launchd, systemd), load_settings()
    with opened(settings):  # Refuse an unusable database here, where somebody is watching.
        key_file = registry.save_variables(settings) if actors.in_shell() == "user" else None
        done = service.install(settings, which)
    output.say(f"Wrote {done.file}")
    if key_file:
        output.say(f"Saved this shell's credential in {key_file}, which only you can read.")
    elif settings.provider != "offline" and registry.provider_name(settings) == "offline":
        output.note("There is no API key, so no model will distill. Set one and install again.")
    if done.started:
        output.say(f"Started under {done.manager}. Its log is {settings.log}")
    else:
        output.note(f"Not started: {done.manager} does not answer here. Where it does, run:")
        for command in service.start_commands(done.manager):
            output.note(f"  {shlex.join(command)}")


@commands.command()
def uninstall(launchd: Launchd = False, systemd: Systemd = False) -> None:
    """Stop the service and remove it. Workers then start on demand again."""
    from nested_memory.providers import credentials, registry
    from nested_memory.workers import service

    settings = load_settings()
    removed = service.uninstall(settings, _chosen(launchd, systemd))
    output.say("\n".join(f"Removed {path}" for path in removed) or "No service is installed.")
    for path in (credentials.path(settings, spec) for spec in registry.specs()):
        if removed and path.exists():
            output.note(f"The credential stays in {path}, for workers started on demand.")


@commands.command()
def status(launchd: Launchd = False, systemd: Systemd = False, as_json: AsJson = False) -> None:
    """Say whether the service is installed and whether a worker is running."""
    from nested_memory import workers
    from nested_memory.connect.opening import opened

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


@commands.command("print")
def print_file(launchd: Launchd = False, systemd: Systemd = False) -> None:
    """Print the file that `install` would write, and change nothing."""
    from nested_memory.workers import service

    print(service.render(load_settings(), _chosen(launchd, systemd) or service.native()), end="")


def _chosen(launchd: bool, systemd: bool) -> Literal["launchd", "systemd"] | None:
    if launchd and systemd:
        raise InvalidInput("--launchd and --systemd disagree. Give one of them.")
    return "launchd" if launchd else "systemd" if systemd else None
