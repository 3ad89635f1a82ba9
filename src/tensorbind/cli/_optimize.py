"""`tensorbind optimize`."""

import click

from tensorbind.cli import _inputs, _options
from tensorbind.cli._terminal import echo_report
from tensorbind.errors import InvalidArgumentError
from tensorbind.formats import ModelSource
from tensorbind.formats.saved_model import (
    PRECISIONS,
    choose_meta_graph,
    read_saved_model,
    signature_specs,
)
from tensorbind.loading import model_folder
from tensorbind.tuning.optimize import (
    ENGINES,
    MAX_ERROR,
    MIN_AGREEMENT,
    TIME_LIMIT,
    TOLERANCE,
    kept_signatures,
    optimize,
)


@click.command("optimize", epilog=_inputs.HELP)
@_inputs.model_and_inputs
@_options.output_folder
@click.option(
    *_options.SIGNATURE_FLAGS,
    "keys",
    multiple=True,
    metavar="KEY",
    help="The signature to use, leaving out the others; repeats.",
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
@_options.tolerance(TOLERANCE)
@click.option(
    "--engine",
    type=click.Choice(ENGINES),
    default=ENGINES[0],
    show_default=True,
    help="What runs the model; auto takes the fastest that is installed.",
)
@click.option(
    "--precision",
    type=click.Choice(PRECISIONS),
    default=PRECISIONS[0],
    show_default=True,
    help="A lower one changes the answers a little, and needs 64 rows or more of real INPUTs.",
)
@click.option(
    "--max-error",
    type=float,
    default=MAX_ERROR,
    show_default=True,
    help="For a lower precision: an output's typical difference, over its standard deviation.",
)
@click.option(
    "--min-agreement",
    type=float,
    default=MIN_AGREEMENT,
    show_default=True,
    help="For a lower precision: the share of rows whose top class must stay the same.",
)
@_options.op_libraries
@_options.overwrite
@_options.as_json
def command(
    path: ModelSource,
    specs: _inputs.InputSpecs,
    output: str,
    keys: tuple[str, ...],
    tags: list[str] | None,
    time_limit: float,
    tolerance: float,
    engine: str,
    precision: str,
    max_error: float,
    min_agreement: float,
    overwrite: bool,
    as_json: bool,
    op_libraries: tuple[str, ...],
) -> None:
    """Write a faster SavedModel that gives the same answers as MODEL.

    It is verified and timed on the INPUTs, or else on inputs made up from its signatures.
    """
    report = optimize(
        path,
        output,
        inputs=read_samples(specs, path, tags, keys) if specs else None,
        signatures=keys or None,
        tags=tags,
        op_libraries=op_libraries,
        time_limit=time_limit,
        tolerance=tolerance,
        overwrite=overwrite,
        progress=True,
        engine=engine,
        precision=precision,
        max_error=max_error,
        min_agreement=min_agreement,
    )
    echo_report(report, as_json)


def read_samples(
    given: _inputs.InputSpecs, path: ModelSource, tags: list[str] | None, keys: tuple[str, ...]
) -> dict[str, object]:
    with model_folder(path) as folder:
        meta_graph = choose_meta_graph(read_saved_model(folder.path), tags)
    kept = kept_signatures(meta_graph, keys or None)
    if not kept:
        raise InvalidArgumentError("the model has no signatures to take inputs; leave them out")
    # The model need not be loaded in this process.
    return given.for_signature(kept[0], signature_specs(meta_graph)[kept[0]], meta_graph.graph_def)
