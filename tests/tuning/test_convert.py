import numpy as np
import onnx
import pytest

import tensorbind as tb
from tensorbind import errors, ops
from tensorbind.engines._installed import import_onnxruntime
from tensorbind.ir import model_from
from tensorbind.lowering import _standalone
from tests.cli.support import as_json, error
from tests.ir.nets import normal, op, spec

W = normal(8, 64)


def saved(folder, function, **specs):
    tb.save(folder / "model", tb.function(function).trace(**specs))
    return folder / "model"


def outputs_of(file, **inputs):
    return import_onnxruntime().InferenceSession(file).run(None, inputs)


def test_the_file_has_the_names_and_free_sizes_of_the_signature(tmp_path):
    def function(ids, scale):
        return {"rows": ops.gather(W, ids) * scale, "scale": scale + 1.0}

    source = saved(
        tmp_path, function, ids=tb.Spec(tb.Int32, [None]), scale=tb.Spec(tb.Float32, None)
    )
    file = tmp_path / "out.onnx"
    file.write_text("old")
    command = ("convert", source, "ids=[1,2]", "scale=2.0", "-o", file)
    assert "--overwrite" in error(*command)
    report = as_json(*command, "--overwrite")
    assert (report["inputs"], report["outputs"]) == (["ids", "scale"], ["rows", "scale_output"])
    onnx.checker.check_model(file, full_check=True)
    rows, scale = outputs_of(file, ids=np.int32([7, 0, 0, 3, 5]), scale=np.array(3, "f"))
    np.testing.assert_array_equal(rows, W[[7, 0, 0, 3, 5]] * 3)
    assert scale == 4
    assert sorted(each.name for each in tmp_path.iterdir()) == ["model", "out.onnx"]


def test_the_ops_in_the_way_are_named(tmp_path, in_process):
    def function(text):
        return op("Lgamma", op("StringToNumber", text))

    source = saved(tmp_path, function, text=tb.Spec(tb.String, [None]))
    with pytest.raises(errors.UnimplementedError, match=r"in the way: Lgamma .*StringToNumber"):
        tb.convert(source, tmp_path / "out.onnx")
    assert [each.name for each in tmp_path.iterdir()] == ["model"]


def test_weights_past_the_limit_go_to_a_second_file(tmp_path, monkeypatch):
    monkeypatch.setattr(_standalone, "_MAX_FILE_BYTES", W.nbytes)
    with tb.load(saved(tmp_path, lambda x: x @ W, x=spec(None, 8))) as loaded:
        lowered = _standalone.standalone(model_from(loaded), "serving_default", {"x": 2}, {})
    _standalone.write_standalone(lowered, tmp_path / "out.onnx")
    assert (tmp_path / "out.onnx.data").stat().st_size == W.nbytes
    np.testing.assert_array_equal(outputs_of(tmp_path / "out.onnx", x=np.eye(8, dtype="f"))[0], W)


@pytest.mark.parametrize(
    ("name", "arguments", "told"),
    [
        ("out.h5", {}, "ends in .onnx"),
        ("out.onnx", {"signature": "other"}, "'other'"),
        ("out.onnx", {"signature": ["serving_default"]}, "one key"),
        ("out.onnx", {"tolerance": -1}, "tolerance"),
    ],
)
def test_bad_arguments(tmp_path, name, arguments, told):
    source = saved(tmp_path, lambda x: x + 1.0, x=spec(None))
    with pytest.raises(tb.TensorbindError, match=told):
        tb.convert(source, tmp_path / name, **arguments)
    assert [each.name for each in tmp_path.iterdir()] == ["model"]
