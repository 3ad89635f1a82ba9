"""`tensorbind optimize`."""

import contextlib
import signal
import sys
import time
from collections.abc import Iterator
from typing import cast

import click

from tensorbind.cli import _inputs, _options
from tensorbind.cli._terminal import echo, echo_json
from tensorbind.errors import AlreadyExistsError, InvalidArgumentError
from tensorbind.saved_model._locate import choose_meta_graph, locate, read_saved_model
from tensorbind.saved_model._signature import Signature
from tensorbind.saved_model._specs import signature_specs
from tensorbind.tuning._optimize import TIME_LIMIT, TOLERANCE, kept_signatures, optimize


@click.command("optimize", epilog=_inputs.HELP)
@click.argument("arguments", nargs=-1, metavar="MODEL [INPUT]...")
@click.option("-o", "--output", required=True, metavar="FOLDER", help="Where to write the model.")
@click.option(
    "-s", "--signature", "keys", multiple=True, metavar="KEY", help="Keep only this one; repeats."
)
@_options.tags
@click.option(
    "--time-limit",
    type=float,
    default=TIME_LIMIT,
    show_default=True,
    metavar="SECONDS",
    help="The longest that the command may take.",
)
@click.option(
    "--tolerance",
    type=float,
    default=TOLERANCE,
    show_default=True,
    help="How far an output may differ, as a share of its largest magnitude.",
)
@click.option("--overwrite", is_flag=True, help="Replace a model that is in FOLDER already.")
@_options.as_json
@click.option(
    "--op-library",
    "op_libraries",
    multiple=True,
    metavar="FILE",
    help="Load custom ops from this library; repeats.",
)
@_options.directory
@_inputs.options
def command(
    arguments: tuple[str, ...],
    output: str,
    keys: tuple[str, ...],
    tags: list[str] | None,
    time_limit: float,
    tolerance: float,
    overwrite: bool,
    as_json: bool,
    op_libraries: tuple[str, ...],
    directory: str | None,
    files: tuple[str, ...],
    exprs: tuple[str, ...],
    examples: tuple[str, ...],
) -> None:
    """Write a faster SavedModel that gives the same answers as MODEL.

    It is verified and timed on the INPUTs, or else on inputs made up from its signatures.
    """
    began = time.monotonic()
    if directory is None and arguments:
        directory, arguments = arguments[0], arguments[1:]
    path = _options.model_path(None, directory)
    inputs = None
    if arguments or files or exprs or examples:
        inputs = _read(_inputs.InputSpecs(arguments, files, exprs, examples), path, tags, keys)
    try:
        with _cleaning_up_when_terminated():
            report = optimize(
                path,
                output,
                inputs=inputs,
                signatures=keys or None,
                tags=tags,
                op_libraries=op_libraries,
                time_limit=time_limit,
                tolerance=tolerance,
                overwrite=overwrite,
                progress=lambda step: echo(f"{time.monotonic() - began:5.1f} s  {step}", err=True),
            )
    except AlreadyExistsError as error:
        raise AlreadyExistsError(str(error).replace("overwrite=True", "--overwrite")) from None
    if as_json:
        echo_json(report.to_dict())
    else:
        echo(str(report))


def _read(
    given: _inputs.InputSpecs, path: str, tags: list[str] | None, keys: tuple[str, ...]
) -> dict[str, object]:
    with locate(path) as folder:
        meta_graph = choose_meta_graph(read_saved_model(folder.path), tags)
    kept = kept_signatures(meta_graph, keys or None)
    if not kept:
        raise InvalidArgumentError("the model has no signatures to take inputs; leave them out")
    # Only its inputs and outputs are read, so the model need not be loaded in this process.
    signature = cast(Signature, signature_specs(meta_graph)[kept[0]])
    return given.for_signature(signature, meta_graph.graph_def)


@contextlib.contextmanager
def _cleaning_up_when_terminated() -> Iterator[None]:
    previous = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, previous)
