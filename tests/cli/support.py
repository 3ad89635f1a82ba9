"""The models that the command-line and inspection tests share, and a way to run commands."""

import json
import subprocess
import sys
from pathlib import Path

from click.testing import CliRunner

from tensorbind.cli import main
from tests.support import made_by_official

# A shell starts background jobs with Ctrl-C ignored, and their children inherit that.
_PROGRAM = """
import signal
signal.signal(signal.SIGINT, signal.default_int_handler)
from tensorbind.cli import main
{prelude}
main()
"""


def start(*arguments, prelude="", **options):
    """A command in a process of its own, after the statements in `prelude`."""
    program = _PROGRAM.format(prelude=prelude)
    options = {"stderr": subprocess.PIPE, "text": True, **options}
    return subprocess.Popen([sys.executable, "-B", "-c", program, *map(str, arguments)], **options)


def models():
    return made_by_official(Path(__file__).with_name("make_models.py"))


def invoke(*arguments, status=0, stdin=None):
    result = CliRunner().invoke(main, list(map(str, arguments)), stdin, catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


def as_json(*arguments, **options):
    def refuse(constant):
        raise AssertionError(f"{constant} is not JSON")

    return json.loads(invoke(*arguments, "--json", **options).stdout, parse_constant=refuse)


def error(*arguments):
    """The message of a command that must fail cleanly."""
    result = invoke(*arguments, status=1)
    assert result.stdout == ""
    assert result.stderr.startswith("Error: ")
    assert "unexpected" not in result.stderr
    assert len(result.stderr) < 700
    return result.stderr
