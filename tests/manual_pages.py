"""Reading the manual's pages, and running a page's examples as its reader would."""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

from click.testing import CliRunner

from tensorbind.cli import main

_BLOCK = re.compile(r"^```(\w*)\n(.*?)^```", re.S | re.M)
_SHELLS = ("sh", "bash", "console")
_OURS = re.compile(r"tensorbind |python -m tensorbind|[A-Z]+=\$\(python ")
# These need the reader's own files, a cluster, a network or gigabytes, or they never end.
_NOT_RUN = re.compile(r"\bMODEL\b|--scheduler|\b(s3|gs|https?)://|^tensorbind (pack|serve) ")


def prose(page):
    return _BLOCK.sub("", page.read_text())


def _lines(block):
    return [line.removeprefix("$ ") for line in block.replace("\\\n", " ").splitlines()]


def shell_lines(page):
    blocks = _BLOCK.findall(page.read_text())
    return [line for language, text in blocks if language in _SHELLS for line in _lines(text)]


def examples(page):
    """The language and the text of each block that can be run, in the page's order."""
    found, text = [], page.read_text()
    for block in _BLOCK.finditer(text):
        if block[1] == "python":  # with blank lines before it, so that errors name the page's line
            found.append(("python", "\n" * text.count("\n", 0, block.start(2)) + block[2]))
        elif block[1] in _SHELLS:
            lines = [x for x in _lines(block[2]) if _OURS.match(x) and not _NOT_RUN.search(x)]
            found += [("sh", "\n".join(lines))] if lines else []
    return found


def run_examples(page):
    """In this process, and in the working folder."""
    names = {"__name__": "__main__"}
    for language, text in examples(page):
        if language == "python":
            exec(compile(text, page, "exec"), names)
        elif _needs_a_shell(text):
            _run_in_bash(text)
        else:
            for line in text.splitlines():
                _, *arguments = shlex.split(line, comments=True)
                result = CliRunner().invoke(main, arguments, catch_exceptions=False)
                assert result.exit_code == 0, f"{line}\n{result.output}"


def _needs_a_shell(script):
    unquoted = re.sub(r"'[^']*'|\s#.*", "", script)
    return re.search(r"^(?!tensorbind )|[$`|&;<>*?~(){}]", unquoted, re.M)


def _run_in_bash(script):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    done = subprocess.run(
        ["bash", "-o", "pipefail", "-exc", script],
        env={**os.environ, "PATH": path},
        capture_output=True,
        text=True,
        timeout=240,
    )
    assert done.returncode == 0, done.stderr


if __name__ == "__main__":
    sys.path[0] = ""  # as for a program in the reader's folder
    run_examples(Path(sys.argv[1]))
