"""Commands that show whether it all works."""

from typing import Annotated

import typer

from nested_memory.cli import output
from nested_memory.cli.output import AsJson

commands = typer.Typer()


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
    from nested_memory.install import doctor

    if repair and (report := doctor.repair()):
        (output.note if as_json else output.say)(report)
    if remove_secrets:
        (output.note if as_json else output.say)(doctor.remove_secrets())
    checks = doctor.examine()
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
    """Watch notes being distilled and found, on a scratch database and with no key."""
    from nested_memory.cli import demo

    demo.run()
