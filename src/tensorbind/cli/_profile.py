"""`tensorbind profile`."""

import click

from tensorbind.cli import _inputs, _options
from tensorbind.cli._run import _interruptible
from tensorbind.cli._terminal import echo, echo_json
from tensorbind.tuning._profile import SECONDS, Plan, measure, timed_load


def _split_sizes(ctx: click.Context, param: click.Parameter, text: str | None) -> list[int] | None:
    if text is None:
        return None
    try:
        return [int(each) for each in text.split(",") if each.strip()]
    except ValueError:
        raise click.BadParameter(f"expected numbers such as 1,8,32, got {text[:40]!r}") from None


@click.command("profile", epilog=_inputs.HELP)
@click.argument("arguments", nargs=-1, metavar="MODEL [INPUT]...")
@_options.signature
@_options.tags
@click.option(
    "--batch-sizes",
    metavar="N,...",
    callback=_split_sizes,
    help="Time calls at these sizes (1, 8, 32 and the inputs' own).",
)
@click.option(
    "--seconds", type=float, default=SECONDS, help=f"About how long to call for ({SECONDS:g})."
)
@click.option(
    "--top", type=click.IntRange(1), default=10, help="How many op types and nodes to list (10)."
)
@_options.as_json
@click.option("--trace", metavar="FILE", help="Write one call's timeline here, for Perfetto.")
@click.option("--threads", type=click.IntRange(1), help="How many threads to compute with.")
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
    signature: str | None,
    tags: list[str] | None,
    batch_sizes: list[int] | None,
    seconds: float,
    top: int,
    as_json: bool,
    trace: str | None,
    threads: int | None,
    op_libraries: tuple[str, ...],
    directory: str | None,
    files: tuple[str, ...],
    exprs: tuple[str, ...],
    examples: tuple[str, ...],
) -> None:
    """Show where the time of MODEL goes: loading, ops, nodes and batch sizes.

    Without inputs, they are made up from the signature.
    """
    if directory is None and arguments:
        directory, arguments = arguments[0], arguments[1:]
    path = _options.model_path(None, directory)
    plan = Plan.checked(batch_sizes, seconds, trace)
    specs = _inputs.InputSpecs(arguments, files, exprs, examples)

    model, phases = timed_load(path, tags, threads, op_libraries)
    with model:
        chosen = model.signature(signature)
        values = specs.for_signature(chosen, model.meta_graph_def.graph_def)
        with _interruptible():
            report = measure(model, chosen, values or None, phases, plan)

    if as_json:
        echo_json(report.to_dict())
    else:
        echo(report.to_text(top))
    if plan.trace is not None:
        echo(f"Saved the trace to {plan.trace}", err=True)
