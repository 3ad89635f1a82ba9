"""Packs of lowered models, and what works in one that has no TensorFlow."""

import importlib.metadata
import json
import shutil
import subprocess

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from PIL import Image

import tensorbind as tb
from tensorbind.deploy._pack_engine import lowering_of
from tensorbind.formats import framed
from tensorbind.formats.saved_model import ENGINE_FOLDER, Feature, encode_examples, read_saved_model
from tests.cli.support import as_json
from tests.deploy.environments import environment, run
from tests.deploy.test_pack import names, wheel_of
from tests.engines.lowering_by_hand import WEIGHTS, X, add_engine_files

EXPECTED = X @ WEIGHTS


def lowered_model(folder, engine="onnxruntime", keys=("serving_default", "pixels")):
    weights = tb.Variable(WEIGHTS)
    dense = tb.function(lambda x: {"y": x @ weights})
    pixels = tb.function(lambda image: {"y": image + image})
    signatures = {
        "serving_default": dense.trace(tb.Spec("float32", [None, 16])),
        "pixels": pixels.trace(tb.Spec("float32", [None, 1, 1, 3])),
    }
    tb.save(folder, signatures, objects={"weights": weights})
    add_engine_files(folder, engine, keys)
    return folder


def required(root):
    return (root / "requirements.txt").read_text().splitlines()


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return lowered_model(tmp_path_factory.mktemp("lowered") / "model")


@pytest.fixture(scope="module")
def packed(model, tmp_path_factory):
    """A deployment, its report, and a Python with its requirements and the `batch` extra's."""
    folder = tmp_path_factory.mktemp("packed")
    report = as_json("pack", model, "-o", folder / "app")
    python, _ = environment(folder / "env", [*required(folder / "app"), "pyarrow", "pillow"])
    return folder / "app", report, python


def test_it_holds_only_the_engine(model, packed):
    root, report, _ = packed
    assert report["engines"] == ["onnxruntime"]
    assert names(root / "lib/tensorbind_runtime") == ["engine.txt"]
    assert names(root / "licenses") == ["tensorbind"]
    assert not (root / "model/variables").exists()
    assert not list(root.glob("*gpu*"))
    engine = f"onnxruntime=={importlib.metadata.version('onnxruntime')}"
    heavy = [
        line for line in required(root) if line.startswith(("tensorflow", "onnx", "cffi", "rich"))
    ]
    assert heavy == [engine]
    with tb.load(model, engine="tensorflow") as source:  # which is left as it was
        np.testing.assert_allclose(source(X)["y"], EXPECTED, atol=1e-5)


def test_the_commands_work_without_tensorflow(packed):
    root, _, python = packed
    launch = (python, "-I", "-W", "error", root / "launch.py")
    printed = run(*launch, "run", f"x={X.tolist()}", "--json")
    np.testing.assert_allclose(json.loads(printed)["y"], EXPECTED, atol=1e-5)
    assert json.loads(run(*launch, "show", "--json"))["problems"] == []
    report = run(*launch, "doctor")
    assert "packed without TensorFlow" in report and "onnxruntime 1." in report
    assert "are the same" in run(*launch, "compare", root / "model", "--seconds", "0")
    needy = [*launch, "run", "-f", "anything"]
    assert "only onnxruntime" in subprocess.run(needy, capture_output=True, text=True).stderr


def test_predict_reads_every_format_without_tensorflow(packed, tmp_path):
    root, _, python = packed
    rows = [{"x": row} for row in X.tolist()]
    np.save(tmp_path / "x.npy", X)
    np.savez(tmp_path / "x.npz", x=X)
    header = ",".join(f"x_{at}" for at in range(16))
    np.savetxt(tmp_path / "x.csv", X, delimiter=",", header=header, comments="")
    (tmp_path / "x.jsonl").write_text("\n".join(map(json.dumps, rows)))
    pq.write_table(pa.Table.from_pylist(rows), tmp_path / "x.parquet")
    records = encode_examples(rows, {"x": Feature("float32", (16,))})
    (tmp_path / "x.tfrecord").write_bytes(b"".join(map(framed, records)))
    Image.new("RGB", (9, 7), (10, 20, 30)).save(tmp_path / "photo.png")
    program = """if True:
        import importlib.util, pathlib, sys
        from tensorbind.batch import Predictor, predict
        assert not any(map(importlib.util.find_spec, ["tensorflow", "cffi", "onnx"]))
        for file in sorted(pathlib.Path().glob("x.*")):
            predict(Predictor(sys.argv[1]), file, f"out{file.suffix}.jsonl")
        images = Predictor(sys.argv[1], signature="pixels", image_scale="0..255")
        predict(images, "photo.png", "pixels.jsonl", progress=True)
    """
    run(python, "-W", "error", "-c", program, root / "model", cwd=tmp_path, PYTHONPATH=root / "lib")
    outputs = list(tmp_path.glob("out.*"))
    assert len(outputs) == 6
    for file in outputs:
        found = [json.loads(line)["y"] for line in file.read_text().splitlines()]
        np.testing.assert_allclose(found, EXPECTED, atol=1e-5)
    assert json.loads((tmp_path / "pixels.jsonl").read_text()) == {"y": [[[20, 40, 60]]]}


def test_a_partly_lowered_model_gets_both(tmp_path):
    model = lowered_model(tmp_path / "model", keys=["serving_default"])
    root = tmp_path / "app"
    assert as_json("pack", model, "-o", root)["engines"] == ["tensorflow", "onnxruntime"]
    python, _ = environment(tmp_path / "env", required(root))
    program = """if True:
        import tensorbind as tb
        model = tb.load("model")
        for key, x in ("serving_default", [[0] * 16]), ("pixels", [[[[1, 2, 3]]]]):
            print(*model.signatures[key].engines, model.signatures[key](x)["y"].sum())
    """
    printed = run(python, "-W", "error", "-c", program, cwd=root, PYTHONPATH="lib")
    assert printed.split() == ["onnxruntime", "0.0", "tensorflow", "12.0"]
    shutil.rmtree(root)


def test_a_wheel_selects_tensorflow(model, tmp_path):
    root = tmp_path / "app"
    report = as_json("pack", model, "-o", root, "--wheel", wheel_of(tmp_path))
    assert report["engines"] == ["tensorflow"]
    assert names(root / "model/variables") == names(model / "variables")
    assert not (root / "model" / ENGINE_FOLDER).exists()
    assert "onnx" not in "".join(required(root))


def test_damaged_engine_files_select_tensorflow(model, tmp_path):
    copy = shutil.copytree(model, tmp_path / "model")
    (copy / ENGINE_FOLDER / "pixels.onnx").write_bytes(b"damaged")
    with pytest.warns(tb.TensorbindWarning, match=r"pixels\.onnx is damaged"):
        assert lowering_of(copy, read_saved_model(copy)) is None


@pytest.mark.long
def test_a_pack_for_openvino(tmp_path):
    root = tmp_path / "app"
    model = lowered_model(tmp_path / "model", "openvino")
    assert as_json("pack", model, "-o", root)["engines"] == ["openvino"]
    assert "onnx" not in "".join(required(root))
    python, _ = environment(tmp_path / "env", required(root))
    printed = run(python, "-I", root / "launch.py", "run", f"x={X.tolist()}", "--json")
    np.testing.assert_allclose(json.loads(printed)["y"], EXPECTED, atol=1e-5)
