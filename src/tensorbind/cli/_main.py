"""The group of commands, and the one place where errors become messages."""

import importlib
import os
import warnings

import click

from tensorbind.cli._terminal import echo
from tensorbind.errors import TensorbindError

# Each is `command` in the module `_NAME`, which is imported only when that command is invoked.
_COMMANDS = {
    "show": "Describe a model without running it.",
    "run": "Run a signature or saved function.",
    "profile": "Measure where a model's time goes.",
    "optimize": "Write a faster SavedModel with the same signatures.",
    "predict": "Score files of rows or images.",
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
        try:
            with warnings.catch_warnings():
                warnings.showwarning = _show_warning
                return super().invoke(ctx)
        except (click.ClickException, click.exceptions.Exit, click.Abort, BrokenPipeError):
            raise  # click reports these itself, and a closed pipe not at all
        except Exception as error:
            if os.environ.get("TENSORBIND_TRACEBACK") == "1":
                raise
            echo(f"Error: {_explain(error)}", err=True)
            ctx.exit(1)


def _explain(error: Exception) -> str:
    if isinstance(error, TensorbindError):
        return str(error)
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    if isinstance(error, MemoryError):
        return "out of memory"
    return (
        f"unexpected {type(error).__name__}: {str(error)[:400]}\n"
        "Set TENSORBIND_TRACEBACK=1 to see where it came from."
    )


def _show_warning(message: Warning | str, *_: object, **__: object) -> None:
    echo(f"Warning: {message}", err=True)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="tensorbind", message="tensorbind %(version)s")
def main() -> None:
    """Run, inspect and ship TensorFlow models."""
