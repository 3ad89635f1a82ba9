"""`tensorbind predict`."""

import contextlib
import re
import sys
import time
from collections.abc import Iterator
from typing import Any

import click

from tensorbind._base.messages import short_repr
from tensorbind.cli import _options
from tensorbind.cli._stopping import interruptibly
from tensorbind.cli._terminal import echo, echo_json
from tensorbind.formats import ModelSource

# These go to the Predictor, and the others to `predict`.
_MODEL_OPTIONS = (
    *("keep", "map", "set", "files", "na_values", "select", "labels", "top"),
    *("image_size", "image_scale", "resize", "batch_size"),
    *("signature", "tags", "threads", "op_libraries"),
)


def _pairs(ctx: click.Context, param: click.Parameter, texts: tuple[str, ...]) -> dict[str, Any]:
    pairs: dict[str, Any] = {}
    for text in texts:
        name, equals, value = text.partition("=")
        if not name or not equals or (param.name == "map" and not value):
            raise click.BadParameter(f"expected {param.metavar}, but got {short_repr(text)}")
        if name in pairs:
            raise click.BadParameter(f"{short_repr(name)} is given twice")
        pairs[name] = value.split(",") if param.name == "map" else value
    return pairs


def _size(ctx: click.Context, param: click.Parameter, text: str | None) -> list[int] | None:
    if text is None:
        return None
    if not (match := re.fullmatch(r"([1-9]\d{0,5})(?:[xX,]([1-9]\d{0,5}))?", text.strip())):
        raise click.BadParameter(f"expected a size such as 224x224, but got {short_repr(text)}")
    return [int(match[1]), int(match[2] or match[1])]


def image_options(command: _options.Command) -> _options.Command:
    """Add how image files become pixels, as the parameters `image_size` and `image_scale`."""
    size = click.option(
        "--image-size", metavar="HxW", callback=_size, help="Resize images to this."
    )
    scale = click.option(
        "--image-scale",
        metavar="SCALE",
        help="The pixel values that the model expects: 0..255, 0..1, -1..1, imagenet or caffe.",
    )
    return size(scale(command))


resize_option = click.option(
    "--resize",
    metavar="HOW",
    help="How images get the model's size: a method (bilinear, nearest, bicubic, area, lanczos), "
    "antialias, and stretch, crop or pad, as in bicubic,pad. The default is bilinear,stretch.",
)


@click.command("predict")
@_options.model_and_arguments("INPUT...")
@click.option(
    "-o",
    "--output",
    required=True,
    metavar="FILE",
    help="A .csv, .tsv, .jsonl (each may add .gz) or .parquet file or URL; - prints CSV.",
)
@click.option(
    "--keep",
    multiple=True,
    metavar="COLUMN,...",
    callback=_options.comma_separated,
    help="Copy these to the output; repeats.",
)
@click.option(
    "--map",
    multiple=True,
    metavar="NAME=COLUMN,...",
    callback=_pairs,
    help="Feed an input or feature from these columns; repeats.",
)
@click.option(
    "--set",
    multiple=True,
    metavar="NAME=VALUE",
    callback=_pairs,
    help="Give an input or feature one value for all rows; repeats.",
)
@click.option(
    "--files",
    multiple=True,
    metavar="COLUMN,...",
    callback=_options.comma_separated,
    help="Feed the model the files that these columns name, relative to their table; repeats.",
)
@click.option(
    "--na-values",
    multiple=True,
    metavar="TEXT,...",
    callback=_options.comma_separated,
    help="What counts as missing, such as NA,?; repeats. By default only a blank cell does.",
)
@_options.select
@click.option("--labels", metavar="FILE", help="Write the best class's name, from this file.")
@click.option(
    "--top", type=click.IntRange(1), metavar="K", help="Write the K best classes and their scores."
)
@_options.signature
@_options.tags
@image_options
@resize_option
@click.option("--batch-size", type=click.IntRange(1), metavar="N", help="The most rows in a call.")
@_options.threads
@_options.op_libraries
@click.option("--format", metavar="FORMAT", help="The inputs' format, if their names do not say.")
@click.option(
    "--encoding", default="utf-8", metavar="NAME", help="That of text files, if not UTF-8."
)
@click.option("--delimiter", metavar="CHARACTER", help="What separates cells in a text table.")
@click.option(
    "--quoting",
    type=click.Choice(["standard", "none"]),
    help="Whether quotes may enclose a cell in a text table, or are plain text.",
)
@click.option("--decimal", type=click.Choice([".", ","]), help="The decimal mark in text tables.")
@click.option(
    "--skip-rows", type=click.IntRange(0), metavar="N", help="How many lines are above the header."
)
@click.option("--header/--no-header", default=True, help="Whether the first row names the columns.")
@click.option(
    "--on-error",
    type=click.Choice(["stop", "skip"]),
    default="stop",
    show_default=True,
    help="Stop at a bad row, or list it in the rejects file and go on.",
)
@click.option("--rejects", metavar="FILE", help="Where bad rows go. [default: NAME.rejects.csv]")
@click.option(
    "--escape-formulas/--no-escape-formulas",
    default=True,
    help="In CSV, put ' before text that a spreadsheet would run. On by default.",
)
@click.option("--resume", is_flag=True, help="Continue a run that did not finish.")
@_options.overwrite
@click.option("--scheduler", metavar="ADDRESS", help="Run on the workers of this Dask scheduler.")
@_options.as_json
def command(
    path: ModelSource, arguments: tuple[str, ...], output: str, as_json: bool, **options: Any
) -> None:
    """Score each row of the INPUT files, folders or globs with MODEL.

    It reads CSV, TSV, JSON Lines, Parquet, TFRecord, .npy, .npz, and images or other files. Columns
    meet the model's inputs and tf.Example features by name. The output has the kept columns and
    then the model's outputs, in the order of the input. The inputs and the output may be at
    s3:// or gs:// URLs.
    """
    if not arguments:
        raise click.UsageError("Missing argument 'INPUT...'.")
    if as_json and output == "-":
        raise click.UsageError("--json does not go with -o -, which prints the rows.")
    began = time.monotonic()
    with _without_pandas(options["scheduler"] is None):
        from tensorbind.batch import Predictor, predict

        predictor = Predictor(path, **{name: options.pop(name) for name in _MODEL_OPTIONS})
        interruptibly(lambda: predictor._signature)  # which loads the model
        try:
            summary = predict(predictor, arguments, output, progress=sys.stderr.isatty(), **options)
        except KeyboardInterrupt as stop:
            if output != "-":
                stop.add_note("Add --resume to continue.")
            raise
    seconds = time.monotonic() - began
    escapes = [_escapes_note(summary.escaped)] if summary.escaped else []
    if as_json:
        rejects, notes = summary.rejects and str(summary.rejects), [*summary.notes, *escapes]
        changed = {"seconds": seconds, "notes": notes, "rejects": rejects}
        echo_json(summary._asdict() | changed | {"escaped": summary.escaped})
        return
    line = f"Scored {_rows(summary.rows)} in {seconds:.1f} s"
    line += "" if output == "-" else f" to {output}"
    if summary.rejected:
        line += f"; rejected {_rows(summary.rejected)}, listed in {summary.rejects}"
    echo("; ".join([line, *escapes]), err=True)


def _escapes_note(count: int) -> str:
    cells, them = ("1 cell", "it") if count == 1 else (f"{count:,} cells", "them")
    return (
        f"{cells} gained a leading ' so that a spreadsheet keeps {them} as text, which "
        "--no-escape-formulas turns off"
    )


def _rows(count: int) -> str:
    return "1 row" if count == 1 else f"{count:,} rows"


@contextlib.contextmanager
def _without_pandas(applies: bool) -> Iterator[None]:
    """If pandas is installed, pyarrow imports it just to ask whether a value is a Series. That
    takes longer than scoring a small file."""
    if not applies or "pandas" in sys.modules:
        yield
        return
    finder = _NoPandas()
    sys.meta_path.insert(0, finder)
    try:
        yield
    finally:
        sys.meta_path.remove(finder)


class _NoPandas:
    def find_spec(self, name: str, path: object, target: object = None) -> None:
        if name == "pandas":
            raise ModuleNotFoundError("the predict command does not use pandas", name=name)
