"""What mypy and pyright accept and reject in a user's program."""

import json
import subprocess
import sys

import pytest

PROGRAM = """\
from typing import Any, assert_type

import numpy as np

import tensorbind as tb
from tensorbind import ops
from tensorbind.ops import math
from tensorbind.ops.nn import relu

x = tb.Float32([1.0, 2.0])
d = tb.Float64([1.0, 2.0])
i = tb.Int32([1, 2])
s = tb.String(["a"])

assert_type(ops.math.add(x, x), tb.Float32)
assert_type(math.add(i, 1), tb.Int32)
assert_type(math.add(np.ones(2), d), tb.Float64)
assert_type(math.add(1.0, 2.0), Any)
assert_type(relu(math.multiply(x, 2.0)), tb.Float32)
assert_type(math.less(x, x), tb.Bool)
assert_type(math.add_n([x, x]), tb.Float32)
assert_type(ops.cast(x, tb.Int32), tb.Int32)
assert_type(ops.reshape(s, [-1, 1]), tb.String)
assert_type(ops.shape(x), tb.Int32)
assert_type(ops.shape(x, out_type=tb.Int64), tb.Int64)
assert_type(math.top_k(x, 1).values, tb.Float32)
assert_type(math.top_k(x, 1).indices, tb.Int32)
assert_type(ops.strings.length(s, unit="UTF8_CHAR"), tb.Int32)
assert_type(ops.nn.conv2d(x, x, strides=[1, 1, 1, 1], padding="SAME"), tb.Float32)

math.add(x, i)  # rejected
math.add(x, d)  # rejected
math.add(s, s)  # rejected
math.sqrt(i)  # rejected
ops.reshape(x, x)  # rejected
ops.strings.lower(x)  # rejected
ops.shape(x, out_type=tb.Float32)  # rejected
ops.nn.conv2d(x, x, strides=[1, 1, 1, 1], padding="same")  # rejected
ops.nn.conv2d(x, x, padding="SAME")  # rejected
ops.math.no_such_op(x)  # rejected
ops.no_such_op(x)  # rejected
wrong: tb.Float32 = ops.cast(x, tb.Int32)  # rejected

assert_type(x + x, tb.Float32)
assert_type(2.0 * x - 1, tb.Float32)
assert_type(x @ x, tb.Float32)
assert_type(-x, tb.Float32)
assert_type(x[0], tb.Float32)
assert_type(x < x, tb.Bool)
assert_type(x / x, tb.Float32)
assert_type(i / i, tb.Float64)
assert_type(i // i, tb.Int32)
assert_type(abs(tb.Complex64(1j)), tb.Float32)
for row in x:
    assert_type(row, tb.Float32)

quotient = i / x  # rejected
mixed = x + i  # rejected
compared = x < d  # rejected


def on_a_variable(w: tb.Variable[tb.Float32]) -> None:
    assert_type(math.add(w, x), tb.Float32)
    assert_type(x @ w, tb.Float32)
    assert_type(w * 2.0, tb.Float32)
    math.add(w, i)  # rejected


def on_a_family(t: tb.Tensor) -> None:
    math.sqrt(t)  # rejected
    if isinstance(t, tb.Floating):
        assert_type(math.sqrt(t), tb.Floating)
    elif isinstance(t, tb.Int64):
        assert_type(t + 1, tb.Int64)
"""
REJECTED = {line for line in PROGRAM.splitlines() if line.endswith("# rejected")}


def run(folder, *arguments):
    command = [sys.executable, "-m", *arguments, "program.py"]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True).stdout


def mypy_errors(folder):
    found = map(json.loads, run(folder, "mypy", "--strict", "--output", "json").splitlines())
    return [(each["line"] - 1, each["message"]) for each in found if each["severity"] == "error"]


def pyright_errors(folder):
    report = json.loads(run(folder, "pyright", "--outputjson", "--pythonpath", sys.executable))
    return [
        (each["range"]["start"]["line"], each["message"])
        for each in report["generalDiagnostics"]
        if each["severity"] == "error"
    ]


@pytest.mark.parametrize("errors", [mypy_errors, pyright_errors], ids=["mypy", "pyright"])
def test_exactly_the_marked_lines_are_rejected(errors, tmp_path):
    (tmp_path / "program.py").write_text(PROGRAM)
    found = {PROGRAM.splitlines()[number]: message for number, message in errors(tmp_path)}
    assert {line: found[line] for line in found.keys() - REJECTED} == {}
    assert REJECTED - found.keys() == set()
