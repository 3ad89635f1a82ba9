"""`tensorbind run`."""

import contextlib
import signal
from collections.abc import Iterator
from pathlib import Path

import click

from tensorbind.cli import _inputs, _options, _outputs
from tensorbind.cli._terminal import echo, echo_json
from tensorbind.saved_model._load import load


def _unsupported(ctx: click.Context, param: click.Parameter, value: object) -> None:
    if value:
        raise click.UsageError(f"saved_model_cli's {param.opts[0]} is not supported; leave it out.")


@click.command("run", epilog=_inputs.HELP)
@click.argument("arguments", nargs=-1, metavar="MODEL [INPUT]...")
@_options.signature
@click.option("-f", "--function", metavar="PATH", help="Call this saved function instead.")
@_options.tags
@click.option("--select", multiple=True, metavar="NAME", help="Compute only this output; repeats.")
@_options.as_json
@click.option(
    "--outdir",
    type=click.Path(file_okay=False, readable=False, path_type=Path),
    help="Also save each output as KEY.npy in this folder.",
)
@click.option("--overwrite", is_flag=True, help="Replace files that are in --outdir already.")
@click.option("--threads", type=click.IntRange(1), help="How many threads to compute with.")
@click.option(
    "--timeout",
    type=click.FloatRange(0, min_open=True),
    metavar="SECONDS",
    help="Stop a signature's call after this long.",
)
@click.option(
    "--op-library",
    "op_libraries",
    multiple=True,
    metavar="FILE",
    help="Load custom ops from this library; repeats.",
)
@click.option(
    "--deny-ops",
    multiple=True,
    metavar="OP,...",
    help="Refuse a model with one of these ops; 'default' for all that scan looks for.",
)
@_options.directory
@_inputs.options
@click.option("--allow_pickle", "--nooverwrite", is_flag=True, hidden=True, expose_value=False)
@click.option("--worker", hidden=True, expose_value=False, callback=_unsupported)
@click.option("--tf_debug", is_flag=True, hidden=True, expose_value=False, callback=_unsupported)
@click.option("--init_tpu", is_flag=True, hidden=True, expose_value=False, callback=_unsupported)
@click.option("--use_tfrt", is_flag=True, hidden=True, expose_value=False, callback=_unsupported)
def command(
    arguments: tuple[str, ...],
    signature: str | None,
    function: str | None,
    tags: list[str] | None,
    select: tuple[str, ...],
    as_json: bool,
    outdir: Path | None,
    overwrite: bool,
    threads: int | None,
    timeout: float | None,
    op_libraries: tuple[str, ...],
    deny_ops: tuple[str, ...],
    directory: str | None,
    files: tuple[str, ...],
    exprs: tuple[str, ...],
    examples: tuple[str, ...],
) -> None:
    """Run a signature or saved function of MODEL, and print the results."""
    if directory is None and arguments:
        directory, arguments = arguments[0], arguments[1:]
    path = _options.model_path(None, directory)
    if function is not None and (signature is not None or select or timeout):
        raise click.UsageError("--signature, --select and --timeout do not go with --function.")
    specs = _inputs.InputSpecs(arguments, files, exprs, examples)

    result: object
    with load(
        path, tags=tags, threads=threads, op_libraries=op_libraries, deny_ops=deny_ops or None
    ) as model:
        if function is not None:
            positional, keywords = specs.for_function()
            with _interruptible():
                result = model.functions[function](*positional, **keywords)
        else:
            chosen = model.signature(signature)
            if select:
                chosen = chosen.select(*select)
            values = specs.for_signature(chosen, model.meta_graph_def.graph_def)
            if timeout:
                chosen = chosen.with_options(timeout=timeout)
            with _interruptible():
                result = dict(chosen(values))

    outputs = _outputs.flatten(result)
    saved = {} if outdir is None else _outputs.save(outputs, outdir, overwrite=overwrite)
    if as_json:
        echo_json(_outputs.to_json(result), indent=None)
    elif outputs:
        echo("\n\n".join(_outputs.to_text(name, value) for name, value in outputs.items()))
    for name, file in saved.items():
        echo(f"Saved {name!r} to {file}", err=True)


@contextlib.contextmanager
def _interruptible() -> Iterator[None]:
    """Let Ctrl-C end the process: Python's own handler would wait for the native call to end."""
    previous = signal.getsignal(signal.SIGINT)
    if previous is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, previous)
