"""`tensorbind doctor`."""

import dataclasses

import click

from tensorbind.cli import _options
from tensorbind.cli._terminal import echo, echo_json
from tensorbind.deploy._doctor import diagnose


@click.command("doctor")
@_options.as_json
@click.pass_context
def command(ctx: click.Context, as_json: bool) -> None:
    """Check the runtime, devices and op packages. Exits with 1 if something is wrong."""
    report = diagnose()
    if as_json:
        echo_json(dataclasses.asdict(report))
    else:
        echo(str(report))
    ctx.exit(1 if report.problems else 0)
