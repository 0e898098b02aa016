"""Commands that set it all up, and show whether it works."""

import sys
from typing import TYPE_CHECKING, Annotated

import typer

from nested_memory.cli import output
from nested_memory.cli.output import AsJson
from nested_memory.config import PROVIDERS, Settings, load_settings
from nested_memory.errors import NestedMemoryError

if TYPE_CHECKING:
    from nested_memory.hosts.files import Plan


commands = typer.Typer()


@commands.command()
def setup(
    yes: output.Yes = False,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Only show what would change.")
    ] = False,
    provider: Annotated[
        str | None, typer.Option(metavar="NAME", help=f"Who distills: {', '.join(PROVIDERS)}.")
    ] = None,
    allow_tools: Annotated[
        bool, typer.Option(help="Let agents run the tools, except forget, without asking.")
    ] = True,
) -> None:
    """Connect the memory to Claude Code, Claude Desktop, Codex, Gemini CLI and OpenClaw."""
    from nested_memory import install
    from nested_memory.cli import first_use

    if provider is None and not (yes or dry_run) and sys.stdin.isatty():
        provider = _ask_provider(load_settings())
    plan = install.plan_setup(
        load_settings(provider=provider),
        provider_chosen=provider is not None,
        allow_tools=allow_tools,
    )
    _show(plan)
    if dry_run:
        output.note("This was a dry run. Nothing was changed.")
        return
    _carry_out(plan, yes=yes)
    first_use.offer_history(install.with_registered_db(load_settings()), yes=yes)
    output.say("Done. Restart your agent to load the memory; `nmem doctor` checks the wiring.")


@commands.command()
def uninstall(yes: output.Yes = False) -> None:
    """Undo `nmem setup`. The memories stay."""
    from nested_memory import install

    plan = install.plan_uninstall()
    _show(plan)
    if plan.steps:
        _carry_out(plan, yes=yes)
    output.say("Done." if plan.steps else "There is nothing to remove.")


def _ask_provider(settings: Settings) -> str | None:
    """Return the provider that the user types, or None to leave it as it is."""
    from nested_memory.install import provider_menu

    output.note(provider_menu(settings))
    while True:
        print(f"Provider [{settings.provider}]: ", end="", file=sys.stderr, flush=True)
        answer = sys.stdin.readline().strip().lower()
        if not answer or answer in PROVIDERS:
            return answer or None


def _show(plan: "Plan") -> None:
    for step in plan.steps:
        output.say(f"- {step.summary}")
        for detail in step.details:
            output.say(f"    {detail}")
    if plan.steps:
        output.say("Before a settings file is changed, it is backed up as NAME.nmem-N.bak.")
    for note in dict.fromkeys(plan.notes):
        output.say(f"\n{note}")
    output.say()


def _carry_out(plan: "Plan", *, yes: bool) -> None:
    """Apply each host's plan, and go on to the next if one fails."""
    sys.stdout.flush()
    output.confirm("Go ahead?", yes=yes)
    failures = []
    for step in plan.steps:
        try:
            step.apply()
        except (NestedMemoryError, OSError) as error:
            if step.essential:
                raise
            failures.append(f"- {step.summary}: {error}")
    if failures:
        raise NestedMemoryError(
            "\n".join(["All was done except this. Fix it and run again.", *failures])
        )


# Commands that show whether it all works.


@commands.command()
def doctor(
    repair: Annotated[
        bool, typer.Option("--repair", help="First salvage a damaged file, or rebuild the index.")
    ] = False,
    remove_secrets: Annotated[
        bool, typer.Option("--remove-secrets", help="First cut secrets out of stored memories.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Check the database, index, worker, provider, budget and hosts, and say how to fix each."""
    from nested_memory.install import doctor as checking

    if repair and (report := checking.repair()):
        (output.note if as_json else output.say)(report)
    if remove_secrets:
        (output.note if as_json else output.say)(checking.remove_secrets())
    checks = checking.examine()
    healthy = all(check.state != "fail" for check in checks)
    if as_json:
        output.print_json({"ok": healthy, "checks": [check._asdict() for check in checks]})
    else:
        output.table(
            ("", "check", "finding"),
            [(c.state, c.name, "\n".join(filter(None, (c.detail, c.remedy)))) for c in checks],
        )
    raise typer.Exit(0 if healthy else 1)


@commands.command()
def demo() -> None:
    """Watch a note climb the four layers, on a scratch database and with a scripted model."""
    from nested_memory.cli import first_use

    first_use.run_demo()
