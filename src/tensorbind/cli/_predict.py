"""`tensorbind predict`."""

import contextlib
import os
import re
import signal
import sys
import time
from collections.abc import Iterator
from typing import Any

import click

from tensorbind.cli import _options
from tensorbind.cli._terminal import echo

_PREDICTOR = "keep map set select image_size image_scale batch_size signature tags threads"


def _names(ctx: click.Context, param: click.Parameter, texts: tuple[str, ...]) -> list[str]:
    return [name for text in texts for name in text.split(",") if name.strip()]


def _pairs(ctx: click.Context, param: click.Parameter, texts: tuple[str, ...]) -> dict[str, Any]:
    pairs: dict[str, Any] = {}
    for text in texts:
        name, equals, value = text.partition("=")
        if not name or not equals or (param.name == "map" and not value):
            raise click.BadParameter(f"expected {param.metavar}, but got {text[:80]!r}")
        if name in pairs:
            raise click.BadParameter(f"{name[:80]!r} is given twice")
        pairs[name] = value.split(",") if param.name == "map" else value
    return pairs


def _size(ctx: click.Context, param: click.Parameter, text: str | None) -> list[int] | None:
    if text is None:
        return None
    if not (match := re.fullmatch(r"([1-9]\d{0,5})(?:[xX,]([1-9]\d{0,5}))?", text.strip())):
        raise click.BadParameter(f"expected a height and width as in 224x224, but got {text!r}")
    return [int(match[1]), int(match[2] or match[1])]


@click.command("predict")
@click.argument("model")
@click.argument("inputs", nargs=-1, required=True, metavar="INPUT...")
@click.option(
    "-o",
    "--output",
    required=True,
    metavar="FILE",
    help="A .csv, .tsv, .jsonl (each may add .gz) or .parquet file; - prints CSV.",
)
@click.option(
    "--keep", multiple=True, metavar="COLUMN,...", callback=_names, help="Copy these to the output."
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
    "--select",
    multiple=True,
    metavar="NAME,...",
    callback=_names,
    help="Compute only these outputs.",
)
@_options.signature
@_options.tags
@click.option("--image-size", metavar="HxW", callback=_size, help="Resize images to this.")
@click.option(
    "--image-scale",
    metavar="SCALE",
    help="The pixel values that the model expects: 0..255, 0..1, -1..1, imagenet or caffe.",
)
@click.option("--batch-size", type=click.IntRange(1), help="The most rows for one call.")
@click.option("--threads", type=click.IntRange(1), help="How many threads to compute with.")
@click.option(
    "--op-library",
    "op_libraries",
    multiple=True,
    metavar="FILE",
    help="Load custom ops from this library; repeats.",
)
@click.option("--format", metavar="FORMAT", help="The inputs' format, if their names do not say.")
@click.option(
    "--encoding", default="utf-8", metavar="NAME", help="That of text files, if not UTF-8."
)
@click.option("--delimiter", metavar="CHARACTER", help="What separates cells in a text table.")
@click.option("--decimal", type=click.Choice([".", ","]), help="The decimal mark in text tables.")
@click.option("--skip-rows", type=click.IntRange(0), help="How many lines are above the header.")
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
@click.option("--overwrite", is_flag=True, help="Replace the output, or an unfinished run's work.")
@click.option("--scheduler", metavar="ADDRESS", help="Run on the workers of this Dask scheduler.")
def command(
    model: str, inputs: tuple[str, ...], output: str, op_libraries: tuple[str, ...], **options: Any
) -> None:
    """Score each row of the INPUT files, folders or globs with MODEL.

    It reads CSV, TSV, JSON Lines, Parquet, TFRecord, .npy, .npz, and images or other files. Columns
    meet the model's inputs and tf.Example features by name. The output has the kept columns and
    then the model's outputs, in the order of the input.
    """
    began = time.monotonic()
    with _ended_by_ctrl_c(output), _without_pandas(options["scheduler"] is None):
        from tensorbind.batch import Predictor, predict

        wishes = {name: options.pop(name) for name in _PREDICTOR.split()}
        predictor = Predictor(model, op_libraries=op_libraries, **wishes)
        summary = predict(predictor, inputs, output, progress=sys.stderr.isatty(), **options)
    line = f"Scored {_rows(summary.rows)} in {time.monotonic() - began:.1f} s"
    line += "" if output == "-" else f" to {output}"
    if summary.rejected:
        line += f"; rejected {_rows(summary.rejected)}, listed in {summary.rejects}"
    echo(line, err=True)


def _rows(count: int) -> str:
    return f"{count:,} row{'s' * (count != 1)}"


@contextlib.contextmanager
def _ended_by_ctrl_c(output: str) -> Iterator[None]:
    """End by the signal itself: an orderly exit would wait for a call of the model to return."""
    try:
        yield
    except KeyboardInterrupt:
        echo("Stopped." + " Add --resume to continue." * (output != "-"), err=True)
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        os.kill(os.getpid(), signal.SIGINT)
        raise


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
