"""`tensorbind scan`."""

import os

import click

from tensorbind.cli import _options
from tensorbind.cli._main import _explain
from tensorbind.cli._terminal import echo, echo_json
from tensorbind.saved_model._scan import scan

_FOUND, _FAILED = 1, 2


@click.command("scan")
@click.argument("model", required=False, metavar="MODEL")
@_options.tags
@click.option(
    "--deny-ops",
    "--op_denylist",
    "deny_ops",
    multiple=True,
    metavar="OP,...",
    help="Look for these instead: op names, default, read, write, network, print, python, process.",
)
@_options.as_json
@_options.directory
@click.pass_context
def command(
    ctx: click.Context,
    model: str | None,
    tags: list[str] | None,
    deny_ops: tuple[str, ...],
    as_json: bool,
    directory: str | None,
) -> None:
    """List the ops of MODEL that use files or the network, print or call Python.

    Nothing is run. Exits with 0 for no findings, 1 for findings, and 2 if it could not scan.
    """
    names = ",".join(deny_ops).replace(",", " ").split()
    path = _options.model_path(model, directory)
    try:
        report = scan(path, tags, deny_ops=names or None)
    except Exception as error:  # the group would exit with the status that means a finding
        if os.environ.get("TENSORBIND_TRACEBACK") == "1":
            raise
        echo(f"Error: {_explain(error)}", err=True)
        ctx.exit(_FAILED)
    if as_json:
        echo_json(report.to_dict())
    else:
        echo(str(report))
    if report.findings:
        ctx.exit(_FOUND)
