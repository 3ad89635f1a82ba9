"""`tensorbind convert`."""

import click

from tensorbind.cli import _inputs, _options
from tensorbind.cli._optimize import read_samples
from tensorbind.cli._terminal import echo_report
from tensorbind.formats import ModelSource
from tensorbind.tuning.optimize import TOLERANCE, convert


@click.command("convert", epilog=_inputs.HELP)
@_inputs.model_and_inputs
@click.option("-o", "--output", required=True, metavar="FOLDER|FILE.onnx", help="What to write.")
@_options.signature
@_options.tags
@_options.tolerance(TOLERANCE)
@_options.op_libraries
@_options.overwrite
@_options.as_json
def command(
    path: ModelSource,
    specs: _inputs.InputSpecs,
    output: str,
    signature: str | None,
    tags: list[str] | None,
    tolerance: float,
    op_libraries: tuple[str, ...],
    overwrite: bool,
    as_json: bool,
) -> None:
    """Write MODEL as a SavedModel's folder, or one of its signatures as a standard ONNX file.

    An ONNX file is verified on the INPUTs, or else on inputs made up from the signature.
    """
    keys = () if signature is None else (signature,)
    report = convert(
        path,
        output,
        signature=signature,
        inputs=read_samples(specs, path, tags, keys) if specs else None,
        tags=tags,
        op_libraries=op_libraries,
        tolerance=tolerance,
        overwrite=overwrite,
    )
    echo_report(report, as_json)
