"""Running other processes from tests: official TensorFlow as the oracle, and fresh interpreters."""

import atexit
import fcntl
import functools
import hashlib
import importlib.metadata
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import textwrap
import threading
from pathlib import Path

import pytest

import tensorbind as tb

REPOSITORY = Path(__file__).resolve().parent.parent
MODEL_SCRIPTS = REPOSITORY / "tests" / "models"
NEWEST_RUNTIME = "2.22"
_CACHE = REPOSITORY / ".oracle_cache"
_TURN = threading.Lock()
_QUIET = {"TF_CPP_MIN_LOG_LEVEL": "3", "TF_ENABLE_ONEDNN_OPTS": "0"}
_IMPORT = re.compile(r"(?:^ *|; )(?:import|from) [\w, ]*?(tensorbind|tensorflow)", re.MULTILINE)


def skip_unless_newest_runtime():
    """For tests of what is generated from the newest runtime, or of what only that one has."""
    if not tb.runtime_version().startswith(f"{NEWEST_RUNTIME}."):
        pytest.skip(f"needs TensorFlow {NEWEST_RUNTIME}")


def run_python(program, *arguments, env=None, timeout=240, check=True):
    """Run source text, or a script given as a Path, in a new interpreter."""
    source = [program] if isinstance(program, Path) else ["-c", textwrap.dedent(program)]
    done = subprocess.run(
        [sys.executable, *source, *map(str, arguments)],
        capture_output=True,
        text=True,
        timeout=timeout,
        env={**os.environ, **(env or {})},
    )
    assert not check or done.returncode == 0, f"exit {done.returncode}\n{done.stderr[-4000:]}"
    return done


def run_official(program, *arguments, timeout=280):
    """Run a program that imports the tensorflow package, and return what it printed."""
    is_file = isinstance(program, Path)
    text = program.read_text() if is_file else textwrap.dedent(program)
    if _IMPORT.findall(text)[:1] == ["tensorbind"]:  # the shared runner would reverse that order
        return run_python(program, *arguments, env=_QUIET, timeout=timeout).stdout
    with tempfile.NamedTemporaryFile("r") as stdout, tempfile.NamedTemporaryFile("r") as stderr:
        request = {
            "program": str(program) if is_file else text,
            "is_file": is_file,
            "arguments": list(map(str, arguments)),
            "folder": os.getcwd(),
            "environment": {**os.environ, **_QUIET},
            "stdout": stdout.name,
            "stderr": stderr.name,
            "seconds": timeout,
        }
        with _TURN:
            runner = _official_runner()
            try:
                print(json.dumps(request), file=runner.stdin, flush=True)
                status = int(runner.stdout.readline())
            except BaseException:  # a later request would be given this one's answer
                _official_runner.cache_clear()
                runner.kill()
                raise
        assert status == 0, f"exit {status}\n{stderr.read()[-4000:]}"
        return stdout.read()


@functools.cache
def _official_runner():
    command = [sys.executable, REPOSITORY / "tests" / "official_runner.py"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    runner = subprocess.Popen(command, text=True, env={**os.environ, **_QUIET}, **pipes)
    atexit.register(_stop, runner, os.getpid())
    return runner


def _stop(runner, owner):
    if os.getpid() == owner:
        with runner:
            runner.kill()


def made_by_official(script, *inputs, arguments=()):
    """The folder that `python script FOLDER ARGUMENTS` fills. Treat it as read-only.

    Importing tensorflow takes seconds, so the folder is kept until the script, one of the other
    files in `inputs`, or the TensorFlow version changes.
    """
    digest = hashlib.sha256(repr([importlib.metadata.version("tensorflow"), arguments]).encode())
    for path in (script, *inputs):
        digest.update(path.read_bytes())
    folder = _CACHE / f"{script.stem}-{digest.hexdigest()[:12]}"
    _CACHE.mkdir(exist_ok=True)
    with open(f"{folder}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not folder.exists():
            partial = folder.with_suffix(".partial")
            shutil.rmtree(partial, ignore_errors=True)
            partial.mkdir()
            run_official(script, partial, *arguments)
            partial.rename(folder)
    return folder
