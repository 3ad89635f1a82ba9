"""The group of commands."""

import importlib
import warnings

import click

from tensorbind.cli._failures import reported
from tensorbind.cli._stopping import stopped_by_signals
from tensorbind.cli._terminal import echo

# Each is `command` in the module `_NAME`, which is imported only when that command is invoked.
_COMMANDS = {
    "show": "Describe a model without running it.",
    "run": "Run a signature or saved function.",
    "profile": "Measure where a model's time goes.",
    "optimize": "Write a faster SavedModel with the same signatures.",
    "compare": "Check that two models give the same answers.",
    "convert": "Write a model as a SavedModel or an ONNX file.",
    "predict": "Score files of rows or images.",
    "serve": "Serve models over REST and gRPC, as TensorFlow Serving does.",
    "scan": "List the ops that use files, the network or Python.",
    "pack": "Make a slim deployment of a model.",
    "doctor": "Check the runtime, devices and op packages.",
}


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            return None
        command: click.Command = importlib.import_module(f"tensorbind.cli._{cmd_name}").command
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(list(_COMMANDS.items()))

    def invoke(self, ctx: click.Context) -> object:
        with stopped_by_signals(), reported(status=1), warnings.catch_warnings():
            warnings.showwarning = _show_warning
            return super().invoke(ctx)


def _show_warning(message: Warning | str, *_: object, **__: object) -> None:
    echo(f"Warning: {message}", err=True)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="tensorbind", message="tensorbind %(version)s")
def main() -> None:
    """Run, inspect and ship TensorFlow models."""
