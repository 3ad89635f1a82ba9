"""Each format works in every command, since each becomes the same kind of model."""

import json
import os
import shutil
from pathlib import Path

import numpy as np
import pyarrow.csv
import pytest

import tensorbind as tb
from tensorbind.batch import Predictor
from tensorbind.batch._jobs._job_identity import _model_files
from tests.cli.support import as_json, error, invoke
from tests.support import made_by_official, run_official, run_python

GRAPH_ENDS = ["--input-tensors", "zeta,alpha", "--output-tensors", "score=score:0,label=label:0"]


@pytest.fixture(scope="module")
def made():
    return made_by_official(Path(__file__).with_name("make_formats.py"))


def arguments_for(name, made):
    if name == "model.json":
        return [made / name, "--weights", made / "model.weights.h5"]
    return [made / name, *(GRAPH_ENDS if name.endswith((".pb", ".meta")) else [])]


@pytest.fixture(params=["model.h5", "model.keras", "model.json", "frozen.pb", "model.ckpt.meta"])
def model(request, made):
    return arguments_for(request.param, made)


def assert_right(outputs, made, names=("score", "label")):
    assert set(outputs) == set(names)
    with np.load(made / "answers.npz") as answers:
        for name in names:
            actual = np.reshape(outputs[name], answers[name].shape)
            np.testing.assert_allclose(actual, answers[name], atol=1e-5)


def assert_right_and_in_order(path, made):
    with tb.load(path) as loaded, np.load(made / "inputs.npz") as inputs:
        signature = loaded.signature()
        assert (*signature.inputs, *signature.outputs) == ("zeta", "alpha", "score", "label")
        result = signature(dict(inputs))
        assert_right(result, made)
        assert result[0] is result["label"]  # positions are those of the sorted names
        assert list(signature.with_options(timeout=9).outputs) == ["score", "label"]


def test_run_show_scan_and_predict(model, made, tmp_path):
    assert_right(as_json("run", *model, made / "inputs.npz"), made)
    shown = as_json("show", *model)["meta_graphs"][0]["signatures"]["serving_default"]
    assert [*shown["inputs"], *shown["outputs"]] == ["zeta", "alpha", "score", "label"]
    assert shown["inputs"]["zeta"]["shape"] == [None, 1]
    assert as_json("scan", *model)["findings"] == []
    invoke("show", *model, "--graph", tmp_path / "model.svg")
    assert "hidden" in (tmp_path / "model.svg").read_text()
    invoke("predict", *model, made / "rows.csv", "-o", tmp_path / "scores.csv")
    columns = pyarrow.csv.read_csv(tmp_path / "scores.csv").to_pydict()
    assert_right({name.removesuffix("_0"): each for name, each in columns.items()}, made)


def test_convert_and_compare(model, made, tmp_path):
    report = as_json("convert", *model, "-o", tmp_path / "folder")
    assert (report["inputs"], report["outputs"]) == (["zeta", "alpha"], ["score", "label"])
    assert not any(path.is_symlink() for path in (tmp_path / "folder").rglob("*"))
    assert_right_and_in_order(tmp_path / "folder", made)
    assert as_json("compare", *model, tmp_path / "folder", "--seconds", 0)["same"]
    assert "--overwrite" in error("convert", *model, "-o", tmp_path / "folder")


def test_official_tensorflow_loads_what_was_converted(made, tmp_path):
    names = ["model.keras", "frozen.pb", "model.ckpt.meta"]
    for name in names:
        invoke("convert", *arguments_for(name, made), "-o", tmp_path / f"from-{name}-file")
    program = """
        import json, sys, numpy as np, tensorflow as tf
        inputs = {name: tf.constant(value) for name, value in np.load(sys.argv[1]).items()}
        for folder in sys.argv[2:]:
            model = tf.saved_model.load(folder)
            outputs = model.signatures["serving_default"](**inputs)
            print(json.dumps({name: value.numpy().tolist() for name, value in outputs.items()}))
    """
    lines = run_official(program, made / "inputs.npz", *tmp_path.iterdir()).splitlines()
    assert len(lines) == len(names)
    for line in lines:
        assert_right(json.loads(line), made)


@pytest.mark.parametrize(
    "name", ["model.h5", pytest.param("model.ckpt.meta", marks=pytest.mark.long)]
)
def test_optimize_profile_and_pack(name, made, tmp_path, untimed, in_process):
    model = arguments_for(name, made)
    report = as_json("optimize", *model, "-o", tmp_path / "fast", "--engine", "onnxruntime")
    assert report["stages"] == {"serving_default": ["onnxruntime"]}
    assert_right_and_in_order(tmp_path / "fast", made)
    assert as_json("profile", *model, "--seconds", 0.1)["ops"]
    invoke("pack", *model, "-o", tmp_path / "app")
    assert "h5py" not in (tmp_path / "app/requirements.txt").read_text()
    assert_right_and_in_order(tmp_path / "app/model", made)


def test_cutting_in_a_command(made, tmp_path):
    invoke("convert", made / "model.h5", "-o", tmp_path / "folder")
    for path in (made / "model.h5", made / "frozen.pb", tmp_path / "folder"):
        ends = ["--output-tensors", "hidden", *GRAPH_ENDS[: 2 * (path.suffix == ".pb")]]
        assert_right(as_json("run", path, made / "inputs.npz", *ends), made, ["hidden"])


def test_show_lists_layers_and_candidates_without_the_runtime(made):
    program = """
        import sys, tensorbind as tb
        for path in sys.argv[1:]:
            info = tb.inspect(path)
            print(info, info._repr_html_(), tb.scan(path))
        assert "tensorbind._native.runtime" not in sys.modules
    """
    text = run_python(program, made / "model.h5", made / "model.json", made / "frozen.pb").stdout
    assert "Keras model" in text and "units=4, activation=tanh" in text and "12 values" in text
    candidates = tb.inspect(made / "frozen.pb").candidates
    assert {each.name for each in candidates if each.is_chosen} >= {"zeta:0", "score:0", "label:0"}


def test_a_lambda_reaches_the_commands_through_convert(made, tmp_path):
    assert "custom_objects" in error("run", made / "lambda.h5", made / "inputs.npz")
    assert "doubling" in as_json("show", made / "lambda.h5")["problems"][0]
    (finding,) = as_json("scan", made / "lambda.h5", status=1)["findings"]
    assert (finding["kind"], finding["name"]) == ("python", "doubling")
    tb.convert(made / "lambda.h5", tmp_path / "out", custom_objects={"doubling": lambda x: x * 2.0})
    doubled = as_json("run", tmp_path / "out", made / "inputs.npz")["doubling"]
    assert_right({"score": np.divide(doubled, 2)}, made, ["score"])


def test_a_predictor_notices_new_weights(made, tmp_path):
    weights = shutil.copy(made / "model.weights.h5", tmp_path)
    first = Predictor(made / "model.json", weights=weights)
    assert _model_files(first, False) == [made / "model.json", Path(weights)]
    assert Predictor(made / "model.json", weights=weights)._model is first._model
    os.utime(weights, (1, 1))
    assert Predictor(made / "model.json", weights=weights)._model is not first._model


@pytest.mark.parametrize("text", ["", "[]", '{"version": 2}', '{"version": 1, "signatures": 3}'])
def test_a_damaged_order_is_passed_over(text, made, tmp_path):
    tb.convert(made / "model.h5", tmp_path / "folder")
    (tmp_path / "folder/assets.extra/tensorbind-order.json").write_text(text)
    with pytest.warns(tb.TensorbindWarning, match="order"), tb.load(tmp_path / "folder") as loaded:
        assert list(loaded.signature().inputs) == ["alpha", "zeta"]


def test_options_that_do_not_suit_the_format(made, tmp_path):
    tb.convert(made / "model.h5", tmp_path / "folder")
    assert "leave them out" in error("run", tmp_path / "folder", "--weights", made / "model.h5")
    with pytest.raises(tb.errors.InvalidArgumentError, match="for Keras files"):
        tb.load(made / "frozen.pb", custom_objects={"a": abs})
    assert "lies inside" in error("convert", tmp_path / "folder", "-o", tmp_path / "folder/copy")
