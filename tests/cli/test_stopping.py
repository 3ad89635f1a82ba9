"""Signals and full disks: a command ends promptly, and what it writes is whole or absent."""

import os
import resource
import shutil
import signal
import sys
import time
from pathlib import Path

import numpy as np
import pytest

import tensorbind as tb
from tensorbind import ops
from tests.cli.support import invoke, start

pytestmark = pytest.mark.slow

# Once all is written under a temporary name, just before it would be renamed.
SIGNAL_WHILE_WRITING = """
import os, pathlib, time
def fsync(descriptor):
    if any(pathlib.Path().glob({pattern!r})):
        os.fsync = lambda descriptor: None
        os.kill(os.getpid(), {number})
        time.sleep(0.1)
os.fsync = fsync
"""
# Each command's arguments, and the temporary name of its output.
WRITERS = {
    "run": ("np.ones(9) --outdir out --overwrite", "out/.*.partial*"),
    "show": ("--graph out/a.svg", "out/.*.partial*"),
    "profile": ("--seconds 0.01 --trace out/a.json", "out/.*.partial*"),
    "optimize": ("-o out --overwrite --time-limit 0.01", ".*.partial"),
    "predict": ("in.csv -o out/a.parquet --overwrite", "out/.*.work/*/output"),
}
EARLIER = ("a.npy", "b.npy", "a.svg", "a.json", "a.parquet", "saved_model.pb")


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    def endless(x):
        ops.io.write_file("started", "")
        return tb.while_loop(lambda i, x: i < 1, lambda i, x: (i, x + 1.0), (tb.Int32(0), x))[1]

    def quick(x):
        return {"a": x + 1.0, "b": x[:, None] * np.ones(30, "f")}

    folder = tmp_path_factory.mktemp("stopping")
    for function in (endless, quick):
        traced = tb.function(function).trace(x=tb.Spec(tb.Float32, [None]))
        tb.save(folder / function.__name__, traced)
    shutil.make_archive(folder / "endless", "zip", folder / "endless")
    return folder


@pytest.fixture(autouse=True)
def earlier(tmp_path, monkeypatch):
    """The contents of a folder that has an earlier output of each command."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    Path("in.csv").write_text("x\n1\n")
    Path("out").mkdir()
    for name in EARLIER:
        Path("out", name).write_text("earlier")
    return contents()


def contents(hidden=True):
    paths = [path for path in Path().rglob("*") if hidden or "/." not in f"/{path}"]
    return {str(path): path.is_dir() or path.read_bytes() for path in paths}


def ended(process, seconds=120):
    """Its exit status and standard error."""
    with process:
        try:
            errors = process.communicate(timeout=seconds)[1]
        finally:
            process.kill()
    return process.returncode, errors


def signalled_at(pattern, number, process):
    deadline = time.monotonic() + 120
    while not any(Path().glob(pattern)) and process.poll() is None and time.monotonic() < deadline:
        time.sleep(0.005)
    process.send_signal(number)
    return ended(process, 20)


@pytest.mark.parametrize(
    ("command", "number"),
    [
        ("run", signal.SIGINT),
        ("run", signal.SIGTERM),
        ("profile", signal.SIGINT),
        ("predict", signal.SIGINT),
    ],
)
def test_a_call_that_never_returns_is_stopped(models, earlier, command, number):
    process = start(command, models / "endless.zip", *WRITERS[command][0].split())
    status, errors = signalled_at("started", number, process)
    assert (status, errors.split()[0]) == (-number, "Stopped.")
    os.remove("started")
    assert contents() == earlier


@pytest.mark.parametrize(
    ("command", "number"),
    [
        *((command, signal.SIGINT) for command in WRITERS),
        *((command, signal.SIGKILL) for command in ("run", "optimize", "predict")),
        *(
            pytest.param(each, signal.SIGKILL, marks=pytest.mark.long)
            for each in ("show", "profile")
        ),
    ],
)
def test_a_signal_during_the_write_leaves_the_earlier_output(models, earlier, command, number):
    arguments, pattern = WRITERS[command]
    prelude = SIGNAL_WHILE_WRITING.format(pattern=pattern, number=int(number))
    status, _ = ended(start(command, models / "quick", *arguments.split(), prelude=prelude))
    assert status == -number
    assert not any(Path().glob(pattern)) or number == signal.SIGKILL
    found = contents(hidden=False)
    if (command, number) == ("profile", signal.SIGINT):  # its thread finishes the file
        assert found["out/a.json"].rstrip().endswith(b"}")
        found["out/a.json"] = b"earlier"
    assert found == earlier


@pytest.mark.parametrize("command", [*WRITERS, "pack"])
def test_a_full_disk_leaves_the_earlier_output(models, earlier, monkeypatch, command):
    arguments = "-o packed" if command == "pack" else WRITERS[command][0]
    monkeypatch.setattr(sys, "dont_write_bytecode", True)  # Python would keep a cut-off file
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (600, limits[1]))
    try:
        errors = invoke(command, models / "quick", *arguments.split(), status=1).stderr
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert errors.splitlines()[-1].startswith("Error: cannot write")
    assert "File too large" in errors
    assert contents() == earlier


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_stopped_pack_leaves_no_deployment(models, earlier, number):
    process = start("pack", models / "quick", "-o", "packed")
    assert signalled_at(".*.partial/lib/*", number, process)[0] == -number
    assert contents(hidden=number != signal.SIGKILL) == earlier
    for leftover in Path().glob(".*.partial"):
        shutil.rmtree(leftover)
