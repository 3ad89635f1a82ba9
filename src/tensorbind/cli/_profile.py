"""`tensorbind profile`."""

import click

from tensorbind._base.messages import short_repr
from tensorbind.cli import _inputs, _options
from tensorbind.cli._stopping import interruptibly
from tensorbind.cli._terminal import echo, echo_json
from tensorbind.formats import ModelSource
from tensorbind.tuning.profile import SECONDS, Plan, Profile, measure, timed_load


def _split_sizes(ctx: click.Context, param: click.Parameter, text: str | None) -> list[int] | None:
    if text is None:
        return None
    try:
        return [int(each) for each in text.split(",") if each.strip()]
    except ValueError:
        raise click.BadParameter(
            f"expected numbers such as 1,8,32, but got {short_repr(text)}"
        ) from None


@click.command("profile", epilog=_inputs.HELP)
@_inputs.model_and_inputs
@_options.signature
@_options.tags
@click.option(
    "--batch-sizes",
    metavar="N,...",
    callback=_split_sizes,
    help="Time calls at these sizes (1, 8, 32 and the inputs' own).",
)
@_options.seconds(SECONDS)
@click.option(
    "--top",
    type=click.IntRange(1),
    default=10,
    show_default=True,
    metavar="N",
    help="How many op types and nodes to list.",
)
@click.option("--trace", metavar="FILE", help="Write one call's timeline here, for Perfetto.")
@_options.threads
@_options.op_libraries
@_options.as_json
def command(
    path: ModelSource,
    specs: _inputs.InputSpecs,
    signature: str | None,
    tags: list[str] | None,
    batch_sizes: list[int] | None,
    seconds: float,
    top: int,
    as_json: bool,
    trace: str | None,
    threads: int | None,
    op_libraries: tuple[str, ...],
) -> None:
    """Show where the time of MODEL goes: loading, ops, nodes and batch sizes.

    Without inputs, they are made up from the signature.
    """
    plan = Plan.checked(batch_sizes, seconds, trace)

    def measured() -> Profile:
        model, phases = timed_load(path, tags, threads, op_libraries)
        with model:
            chosen = model.signature(signature)
            values = specs.for_signature(chosen.key, chosen, model.meta_graph_def.graph_def)
            return measure(model, chosen, values or None, phases, plan)

    report = interruptibly(measured)
    if as_json:
        echo_json(report.to_dict())
    else:
        echo(report.to_text(top))
    if plan.trace is not None:
        echo(f"Saved the trace to {plan.trace}", err=True)
