"""Everything that the commands print goes through here."""

import json
import sys
from typing import Any

import click

from tensorbind._base.messages import printable


def echo(text: str, *, err: bool = False) -> None:
    """Print lines, with control characters and whatever the terminal cannot encode escaped."""
    encoding = (sys.stderr if err else sys.stdout).encoding or "utf-8"
    safe = "\n".join(map(printable, text.split("\n")))
    click.echo(safe.encode(encoding, "backslashreplace").decode(encoding), err=err)


def echo_json(value: object, *, indent: int | None = 2) -> None:
    click.echo(json.dumps(value, indent=indent, allow_nan=False))


def echo_report(report: Any, as_json: bool) -> None:
    if as_json:
        echo_json(report.to_dict())
    else:
        echo(str(report))
