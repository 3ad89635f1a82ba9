"""The `tensorbind` command."""

from tensorbind.cli._main import main

__all__ = ["main"]
