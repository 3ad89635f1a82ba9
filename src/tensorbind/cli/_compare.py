"""`tensorbind compare`."""

import contextlib
import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import click

from tensorbind.cli import _inputs, _options
from tensorbind.cli._failures import reported
from tensorbind.cli._input_files import is_data_file, refuse_missing
from tensorbind.cli._predict import image_options, resize_option
from tensorbind.cli._stopping import interruptibly
from tensorbind.cli._terminal import echo_report
from tensorbind.formats import ModelSource
from tensorbind.loading import load
from tensorbind.tuning.compare import (
    SECONDS,
    TOLERANCE,
    CompareReport,
    chosen_signatures,
    compare_signatures,
)

_TABLES = "\nTables, images and folders are read as `predict` reads them."


@click.command("compare", epilog=_inputs.HELP + _TABLES)
@_options.model_and_arguments("NEW [INPUT]...")
@_options.signature
@_options.select
@_options.tolerance(TOLERANCE)
@_options.seconds(SECONDS)
@click.option(
    "--rows",
    type=click.IntRange(1),
    default=1000,
    show_default=True,
    metavar="N",
    help="How many rows of a table, or images, to use.",
)
@image_options
@resize_option
@_options.tags
@_options.threads
@_options.op_libraries
@_options.as_json
def command(path: ModelSource, arguments: tuple[str, ...], as_json: bool, **options: Any) -> None:
    """Run MODEL and NEW on the same INPUTs, and show their differences and speeds.

    Without inputs, they are made up from the signature. Exits with 0 if the answers are the same,
    1 if they differ, and 2 if they could not be compared.
    """
    if not arguments:
        raise click.UsageError("Missing argument 'NEW'.")
    with reported(status=2):
        report = interruptibly(lambda: _compared(path, arguments[0], arguments[1:], **options))
    echo_report(report, as_json)
    if not report.same:
        raise click.exceptions.Exit(1)


def _compared(
    old_path: ModelSource,
    new_path: str,
    given: Sequence[str],
    *,
    signature: str | None,
    select: list[str],
    tolerance: float,
    seconds: float,
    rows: int,
    image_size: list[int] | None,
    image_scale: str | None,
    resize: str | None,
    **loading: Any,
) -> CompareReport:
    samples: Iterable[Mapping[str, Any]] | None = None
    for argument in given:
        refuse_missing(argument)
    with contextlib.ExitStack() as stack:
        model, other = (stack.enter_context(load(each, **loading)) for each in (old_path, new_path))
        old, new = chosen_signatures([model, other], signature)
        if given and all(map(_holds_rows, given)):
            from tensorbind.batch import Predictor, read_samples

            images: dict[str, Any] = {
                "image_size": image_size,
                "image_scale": image_scale,
                "resize": resize,
            }
            predictor = Predictor(old_path, signature=old.key, select=select, **images, **loading)
            predictor._model = model
            old, samples = predictor._signature, read_samples(predictor, given, rows)
        elif given:
            specs = _inputs.InputSpecs(given, (), (), ())
            values, is_request = specs.for_call(old.key, old, model.meta_graph_def.graph_def)
            old, new = (each.with_options(check_shapes=not is_request) for each in (old, new))
            samples = [values]
        return compare_signatures(old, new, samples, select, tolerance, seconds)


def _holds_rows(argument: str) -> bool:
    """Whether it is a file or folder that `run` has no reader for."""
    return os.path.exists(os.path.expanduser(argument)) and not is_data_file(argument)
