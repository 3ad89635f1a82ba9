"""`tensorbind show`."""

import click

from tensorbind.cli import _options
from tensorbind.cli._terminal import echo, echo_json
from tensorbind.saved_model._inspect import inspect
from tensorbind.saved_model._report import model_report


@click.command("show")
@click.argument("model", required=False, metavar="MODEL")
@_options.tags
@_options.signature
@click.option("--all", "everything", is_flag=True, help="Show everything, with no list cut short.")
@click.option("--list_ops", is_flag=True, help="List the ops with --signature too.")
@_options.as_json
@_options.directory
@click.option("--noall", "--nolist_ops", is_flag=True, hidden=True, expose_value=False)
def command(
    model: str | None,
    tags: list[str] | None,
    signature: str | None,
    everything: bool,
    list_ops: bool,
    as_json: bool,
    directory: str | None,
) -> None:
    """Describe MODEL: its signatures, saved functions, variables, assets and ops.

    Nothing in the model is run.
    """
    info = inspect(_options.model_path(model, directory), tags=tags, signature=signature)
    if as_json:
        echo_json(info.to_dict())
    else:
        brief = signature is not None and not everything
        echo(
            model_report(
                info, shorten=not everything, contents=not brief, ops=list_ops or not brief
            )
        )
