"""`tensorbind scan`."""

import click

from tensorbind.cli import _options
from tensorbind.cli._failures import reported
from tensorbind.cli._terminal import echo_report
from tensorbind.formats import ModelSource
from tensorbind.inspection import scan

_FOUND, _FAILED = 1, 2


@click.command("scan")
@_options.model
@_options.tags
@_options.deny_ops
@_options.as_json
def command(
    path: ModelSource, tags: list[str] | None, deny_ops: list[str] | None, as_json: bool
) -> None:
    """List the ops of MODEL that use files or the network, print or call Python.

    Nothing is run. Exits with 0 for no findings, 1 for findings, and 2 if it could not scan.
    """
    with reported(status=_FAILED):
        report = scan(path, tags=tags, deny_ops=deny_ops)
        echo_report(report, as_json)
    if report.findings:
        raise click.exceptions.Exit(_FOUND)
