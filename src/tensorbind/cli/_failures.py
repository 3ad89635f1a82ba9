"""The one place where errors become messages and exit statuses."""

import contextlib
import os
from collections.abc import Iterator

import click

from tensorbind._base.messages import short_str
from tensorbind.cli._terminal import echo
from tensorbind.errors import AlreadyExistsError, TensorbindError


@contextlib.contextmanager
def reported(status: int) -> Iterator[None]:
    """If the block fails, print why and exit with `status`."""
    try:
        yield
    except (click.ClickException, click.exceptions.Exit, click.Abort, BrokenPipeError):
        raise  # click reports these itself, and a closed pipe not at all
    except Exception as error:
        if os.environ.get("TENSORBIND_TRACEBACK") == "1":
            raise
        echo(f"Error: {_explained(error)}", err=True)
        raise click.exceptions.Exit(status) from None


def _explained(error: Exception) -> str:
    if isinstance(error, AlreadyExistsError):
        return str(error).replace("pass overwrite=True", "pass --overwrite")
    if isinstance(error, TensorbindError):
        return str(error)
    if isinstance(error, OSError) and error.strerror:
        return (
            f"{short_str(error.filename)}: {error.strerror}" if error.filename else error.strerror
        )
    if isinstance(error, MemoryError):
        return "out of memory"
    return (
        f"unexpected {type(error).__name__}: {str(error)[:400]}\n"
        "Set TENSORBIND_TRACEBACK=1 to see where it came from."
    )
