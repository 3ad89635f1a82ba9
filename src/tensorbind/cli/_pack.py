"""`tensorbind pack`."""

import dataclasses

import click

from tensorbind.cli import _options
from tensorbind.cli._terminal import echo, echo_json
from tensorbind.deploy._pack import pack


@click.command("pack")
@click.argument("model", required=False)
@click.option("-o", "--output", required=True, metavar="FOLDER", help="A new or empty folder.")
@click.option(
    "--wheel",
    metavar="FILE",
    help="Take the runtime from this tensorflow or tensorflow-cpu wheel, not the installed one.",
)
@click.option(
    "--op-library",
    "op_libraries",
    multiple=True,
    metavar="FILE",
    help="Include this library of custom ops; repeats.",
)
@_options.as_json
@_options.directory
def command(
    model: str | None,
    output: str,
    wheel: str | None,
    op_libraries: tuple[str, ...],
    as_json: bool,
    directory: str | None,
) -> None:
    """Write a folder that runs MODEL where TensorFlow is not installed.

    It holds the model, the native libraries that it needs, tensorbind, their licences, a launcher
    and a Dockerfile.
    """
    path = _options.model_path(model, directory)
    packed = pack(path, output, wheel=wheel, op_libraries=op_libraries)
    if as_json:
        echo_json(dataclasses.asdict(packed))
    else:
        echo(str(packed))
