"""The models that the command-line and inspection tests share, and a way to run commands."""

import json
from pathlib import Path

from click.testing import CliRunner

from tensorbind.cli import main
from tests.support import made_by_official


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
