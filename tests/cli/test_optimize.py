import signal
import sys
import time
from pathlib import Path

import numpy as np
import pytest

import tensorbind as tb
from tests.cli.support import as_json, error, invoke, start


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    folder, w = tmp_path_factory.mktemp("optimize") / "model", tb.Variable(np.ones((2, 2), "f"))
    tb.save(folder, tb.function(lambda x: x @ (w * 2.0)).trace(x=tb.Spec(tb.Float32, [None, 2])))
    return folder


def test_progress_and_table(model, tmp_path, untimed):
    np.save(tmp_path / "x.npy", np.ones((4, 2), "f"))
    options = ("--inputs", f"x={tmp_path}/x.npy", "--engine", "onnxruntime")
    result = invoke("optimize", model, "-o", tmp_path / "out", *options)
    rows = [line.split()[0] for line in result.stdout.splitlines()[-5:]]
    assert rows == ["start", "call", "size", "nodes", "largest"]
    assert "freeze" in result.stdout
    assert "Signature 'serving_default' runs on onnxruntime." in result.stdout
    assert "Rewriting and verifying" in result.stderr
    assert as_json("run", tmp_path / "out", "[[1,2]]") == as_json("run", model, "[[1,2]]")


def test_json_and_overwriting(model, tmp_path):
    command = ("optimize", model, "-o", tmp_path / "out", "--time-limit", 0.01)
    report = as_json(*command)
    assert not report["rewritten"]
    assert "time limit" in report["reason"]
    assert report["before"] == report["after"]
    assert "--overwrite" in error(*command)
    assert "left as it was" in invoke(*command, "--overwrite").stdout


def test_errors(model, tmp_path):
    assert "apart from the original" in error("optimize", model, "-o", model)
    assert "'other'" in error("optimize", model, "-o", tmp_path, "-s", "other")
    assert "number of seconds" in error("optimize", model, "-o", tmp_path, "--time-limit", "nan")


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.parametrize(
    "number", [signal.SIGINT, pytest.param(signal.SIGTERM, marks=pytest.mark.long), signal.SIGKILL]
)
def test_stopping_it_ends_its_children(model, tmp_path, number):
    with start("optimize", model, "-o", tmp_path / "out") as process:
        assert any("Rewriting" in line for line in process.stderr)
        children = Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().split()
        process.send_signal(number)
        assert process.wait(30) == -number
    assert children
    for _ in range(300):
        if not any(map(is_running, children)):
            break
        time.sleep(0.1)
    assert not any(map(is_running, children))
    assert not (tmp_path / "out").exists()
    assert number == signal.SIGKILL or not list(tmp_path.iterdir())
