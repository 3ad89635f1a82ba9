"""The arguments that several commands share, so that each has one name, help text and behaviour.

The spellings with "_" are saved_model_cli's.
"""

import functools
from collections.abc import Callable
from typing import Any

import click

from tensorbind.formats import ModelSource, model_source

Command = Callable[..., None]


def comma_separated(
    ctx: click.Context, param: click.Parameter, texts: tuple[str, ...]
) -> list[str]:
    """The callback of an option that takes a list, and may repeat."""
    return [name.strip() for text in texts for name in text.split(",") if name.strip()]


def _tags(ctx: click.Context, param: click.Parameter, text: str | None) -> list[str] | None:
    return None if text is None else comma_separated(ctx, param, (text,))


def _denied(ctx: click.Context, param: click.Parameter, texts: tuple[str, ...]) -> list[str] | None:
    # An empty list, as from an unset shell variable, must not turn the check off.
    return (comma_separated(ctx, param, texts) or ["default"]) if texts else None


SIGNATURE_FLAGS = ("-s", "--signature", "--signature_def")

signature = click.option(*SIGNATURE_FLAGS, "signature", metavar="KEY", help="The signature to use.")
tags = click.option(
    "--tags",
    "--tag_set",
    "tags",
    metavar="TAG,...",
    callback=_tags,
    help="The tags of the MetaGraph to use; '' for one with none.",
)
select = click.option(
    "--select",
    multiple=True,
    metavar="NAME,...",
    callback=comma_separated,
    help="Compute only these outputs; repeats.",
)
threads = click.option(
    "--threads", type=click.IntRange(1), metavar="N", help="How many threads to compute with."
)
op_libraries = click.option(
    "--op-library",
    "op_libraries",
    multiple=True,
    metavar="FILE",
    help="A library of custom ops that the model needs; repeats.",
)
deny_ops = click.option(
    "--deny-ops",
    "--op_denylist",
    "deny_ops",
    multiple=True,
    metavar="OP,...",
    callback=_denied,
    help="Fail if the model has one of these: op names, read, write, network, print, python, "
    "process, or default for those six kinds; repeats.",
)
overwrite = click.option("--overwrite", is_flag=True, help="Replace an earlier run's output.")
as_json = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
output_folder = click.option(
    "-o", "--output", required=True, metavar="FOLDER", help="The folder to write."
)


def tolerance(default: float) -> Callable[[Command], Command]:
    text = "How far an output may differ, as a share of its largest magnitude."
    return click.option("--tolerance", type=float, default=default, show_default=True, help=text)


def seconds(default: float) -> Callable[[Command], Command]:
    text = "About how long to call for."
    return click.option("--seconds", type=float, default=default, show_default=True, help=text)


def _reading_options(command: Command) -> Command:
    """The options that say where MODEL is and how to read it."""
    for side in ("output", "input"):
        command = click.option(
            f"--{side}-tensors",
            multiple=True,
            metavar="[KEY=]NAME,...",
            callback=comma_separated,
            help=f"The tensors or layers to use as the model's {side}s; repeats.",
        )(command)
    weights = click.option("--weights", metavar="FILE", help="The weights for a Keras JSON file.")
    directory = click.option(
        "--dir", "directory", metavar="MODEL", help="Another way to give MODEL."
    )
    return directory(weights(command))


def model(command: Command) -> Command:
    """Add the argument MODEL, as the parameter `path`."""

    @click.argument("argument", required=False, metavar="MODEL")
    @_reading_options
    @functools.wraps(command)
    def with_path(argument: str | None, directory: str | None, **options: Any) -> None:
        if argument is not None and directory is not None:
            raise click.UsageError("Give the model once, as MODEL or with --dir.")
        command(path=_source(directory if argument is None else argument, options), **options)

    return with_path


def optional_model(command: Command) -> Command:
    """For `serve`: --model_base_path can stand for MODEL, and `path` is None without either."""

    @click.argument("argument", required=False, metavar="[MODEL]")
    @_reading_options
    @functools.wraps(command)
    def with_path(argument: str | None, directory: str | None, **options: Any) -> None:
        given = [each for each in (argument, directory, options["model_base_path"]) if each]
        if len(given) > 1:
            raise click.UsageError("Give the model once, as MODEL or with --model_base_path.")
        command(path=_source(given[0], options) if given else None, **options)

    return with_path


def model_and_arguments(metavar: str) -> Callable[[Command], Command]:
    """Add MODEL and whatever follows it, as the parameters `path` and `arguments`."""

    def add(command: Command) -> Command:
        @click.argument("arguments", nargs=-1, metavar=f"MODEL {metavar}")
        @_reading_options
        @functools.wraps(command)
        def with_path(arguments: tuple[str, ...], directory: str | None, **options: Any) -> None:
            if directory is None and arguments:
                directory, arguments = arguments[0], arguments[1:]
            command(path=_source(directory, options), arguments=arguments, **options)

        return with_path

    return add


def _source(path: str | None, options: dict[str, Any]) -> ModelSource:
    """MODEL with its reading options, which are taken out of `options`."""
    if path is None:
        raise click.UsageError("Missing argument 'MODEL'.")
    inputs, outputs = (
        {text.partition("=")[0]: text.split("=", 1)[-1] for text in options.pop(f"{side}_tensors")}
        for side in ("input", "output")
    )
    return model_source(path, options.pop("weights"), inputs or None, outputs or None)
