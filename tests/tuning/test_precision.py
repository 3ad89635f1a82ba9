"""`optimize` in int8 and bfloat16. No test depends on which is faster."""

import json

import numpy as np
import onnx
import pytest
from sklearn.datasets import load_digits

import tensorbind as tb
from tensorbind import ops
from tensorbind.engines import import_onnxruntime
from tensorbind.errors import DataLossError, InvalidArgumentError
from tensorbind.formats.saved_model import ENGINE_FOLDER, TensorInfo, processor_kind
from tensorbind.ir import model_from
from tensorbind.lowering import layers_of, partition, prepare, quantized, with_range_outputs
from tensorbind.tuning.optimize import _lower_precision
from tensorbind.tuning.precision import accuracy_of, split_rows
from tests.ir.nets import normal, op, spec
from tests.support import REPOSITORY

KEY = "serving_default"
DIGITS = REPOSITORY / "examples" / "digits" / "model"
IMAGES = load_digits().images.astype(np.float32)[:600]
W = normal(16, 16)


def int8(source, folder, inputs, **options):
    options = {"engine": "onnxruntime", "precision": "int8", **options}
    return tb.optimize(source, folder / "out", inputs=inputs, **options)


def test_a_trained_model_in_int8(tmp_path, untimed, in_process):
    report = int8(DIGITS, tmp_path, IMAGES)
    found = report.lower_precision
    assert (report.precision, found.reason, found.int8_layers) == ("int8", None, 2)
    assert (found.calibration_rows, found.held_back_rows) == (300, 300)
    assert f"top class agrees {found.agreement:.2%}" in str(report)
    assert json.loads(json.dumps(report.to_dict())) == report.to_dict()
    with tb.load(DIGITS) as original, tb.load(report.output) as model:
        calls = split_rows(IMAGES, original.signature().inputs).held_back
        held = np.concatenate([call["image"] for call in calls])
        before, after = original(held), model(held)
        # A row's answer does not depend on its batch.
        np.testing.assert_allclose(model(held[:1])[1], after[1][:1], atol=1e-6)
    gaps = after["probabilities"] - before["probabilities"]
    error = np.sqrt(np.mean(gaps**2)) / before["probabilities"].std()
    assert 1e-4 < error < 0.05
    assert found.error == pytest.approx(error, rel=0.01)
    assert found.agreement == np.mean(before["digit"] == after["digit"]) >= 0.98
    with tb.load(report.output, engine="tensorflow") as exact:
        np.testing.assert_allclose(exact(held)[1], before[1], atol=1e-5)
    portable = onnx.load(report.output / ENGINE_FOLDER / "part0.onnx")
    onnx.checker.check_model(portable)
    assert {node.domain for node in portable.graph.node} == {""}


def test_a_sensitive_layer_stays_in_float32_and_other_signatures_on_tensorflow(
    tmp_path, untimed, in_process
):
    """One column is so much larger than the others that 8 bits would round those to nothing."""
    scales = np.float32([1000] + [1] * 15)
    first = W / scales[:, None]
    main = tb.function(lambda x: ops.nn.relu(x @ first) @ normal(16, 4))
    other = tb.function(lambda y: y @ W)
    signatures = {KEY: main.trace(x=spec(None, 16)), "other": other.trace(y=spec(None, 16))}
    tb.save(tmp_path / "in", signatures)
    report = int8(tmp_path / "in", tmp_path, normal(400, 16) * scales, min_agreement=0.9)
    assert report.precision == "int8"
    assert report.lower_precision.kept_in_float32 == ["layer 1 (MatMul [16, 16])"]
    assert report.stages == {"other": ["tensorflow"], KEY: ["onnxruntime"]}
    shown, found = tb.inspect(report.output), report.lower_precision
    assert f"onnxruntime in int8; error {found.error:.2g} on 200 held-back rows" in str(shown)
    assert f"agrees {found.agreement:.2%}; kept in float32: layer 1 (MatMul [16, 16])" in str(shown)
    assert '"rows": 200' in json.dumps(shown.to_dict())
    assert "for want of samples: 'other'" in str(report)


def test_a_model_in_stages_keeps_its_checks(tmp_path, untimed, in_process):
    table = tb.LookupTable(list("abcd"), [0, 1, 2, 3], 99)
    by_word = tb.function(lambda words: ops.gather(W, table.lookup(words)) @ W)
    tb.save(tmp_path / "in", {KEY: by_word.trace(words=tb.Spec(tb.String, [None]))})
    report = int8(tmp_path / "in", tmp_path, list("abcd") * 16, min_agreement=0)
    assert (report.precision, report.stages[KEY]) == ("int8", ["tensorflow", "onnxruntime"])
    with tb.load(report.output) as model:
        assert 1e-3 < np.abs(model(["c"])[0] - W[2] @ W).max() < 0.3
        with pytest.raises(InvalidArgumentError):
            model(["?"])


def test_rows_that_were_held_back_are_not_calibrated_on(tmp_path, untimed, in_process):
    tb.save(tmp_path / "in", {KEY: tb.function(lambda x: x @ W).trace(x=spec(None, 16))})
    rows = normal(64, 16)
    numbers = split_rows(np.arange(64), {"x": TensorInfo("int64", (None,))})
    rows[numbers.held_back[0]["x"]] *= 100
    report = int8(tmp_path / "in", tmp_path, rows, min_agreement=0)
    assert (report.precision, report.engine) == ("float32", "onnxruntime")
    assert report.lower_precision.error > 0.5
    assert "held back, beyond the bounds" in report.lower_precision.reason
    assert "Declined int8" in str(report)
    with tb.load(report.output) as model:
        np.testing.assert_allclose(model(rows)[0], rows @ W, atol=1e-3)


def test_bfloat16_is_measured_and_declined_where_it_is_no_faster(
    tmp_path, untimed, in_process, monkeypatch
):
    monkeypatch.setattr(_lower_precision, "_call_ratios", lambda *_: (1.5, 1.5))
    report = int8(DIGITS, tmp_path, IMAGES[:128], engine="openvino", precision="bfloat16")
    assert report.precision == "float32"
    assert "not clearly faster: it takes 1.50 times" in report.lower_precision.reason
    assert report.lower_precision.error < 0.05
    if "avx512bw" in processor_kind():  # elsewhere OpenVINO may compute in float32
        assert report.lower_precision.error > 1e-4


@pytest.mark.long
@pytest.mark.parametrize(
    ("function", "options", "told"),
    [
        (lambda x: x @ W, {"max_error": 1e-6}, "even with only the least sensitive layer"),
        (lambda x: ops.math.tanh(x), {}, "no convolution or matrix product"),
        (lambda x: op("CheckNumerics", x @ W, message="bad"), {}, "checks for NaN"),
    ],
)
def test_other_reasons_to_decline(tmp_path, untimed, in_process, function, options, told):
    tb.save(tmp_path / "in", {KEY: tb.function(function).trace(x=spec(None, 16))})
    report = int8(tmp_path / "in", tmp_path, normal(64, 16), **options)
    assert report.precision == "float32"
    assert told in report.lower_precision.reason


@pytest.mark.long
@pytest.mark.parametrize("precision", ["int8", "bfloat16"])
def test_on_openvino(tmp_path, untimed, in_process, precision):
    report = int8(DIGITS, tmp_path, IMAGES, engine="openvino", precision=precision)
    assert (report.engine, report.precision) == ("openvino", precision)
    with tb.load(DIGITS) as original, tb.load(report.output) as model:
        assert np.mean(original(IMAGES)["digit"] == model(IMAGES)["digit"]) > 0.98


def residual_network(x):
    def convolved(x, weights, bias):
        return op("BiasAdd", op("Conv2D", x, weights, strides=[1] * 4, padding="SAME"), bias)

    weights = normal(3, 3, 3, 8) / 4
    weights[..., 0] = 1e-30  # a dead channel, whose bias would not fit the scale of its sums
    x = op("Relu6", convolved(x, weights, np.abs(normal(8))))
    x = op("Relu", x + convolved(x, normal(1, 1, 8, 8) / 4, normal(8)))
    return op("MaxPool", x, ksize=[1, 2, 2, 1], strides=[1, 2, 2, 1], padding="VALID")


def products(x):
    """With a bias, and with an addition that is none."""
    y = ops.math.tanh(x @ (W / 4) + normal(16))
    return y @ (W.T / 4) + y


@pytest.mark.parametrize(
    ("function", "shape", "kernels"),
    [
        (residual_network, (8, 12, 12, 3), {"QLinearConv": 2, "QLinearAdd": 1}),
        (products, (40, 16), {"Gemm": 0, "MatMul": 0}),
        (products, (8, 12, 16), {"Gemm": 0, "MatMul": 0}),
    ],
)
def test_layers_run_in_integers_at_free_sizes(tmp_path, function, shape, kernels):
    free = spec(*[None] * (len(shape) - 1), shape[-1])
    tb.save(tmp_path / "in", {KEY: tb.function(function).trace(x=free)})
    samples = normal(*shape)
    fewer = samples[:3, ..., :6, :] if len(shape) > 2 else samples[:3]
    with tb.load(tmp_path / "in") as loaded:
        expected, model = loaded(fewer)[0], model_from(loaded)
    prepare(model)
    (lowered,) = partition(model, {KEY: ["x"]}).models.values()
    runtime = import_onnxruntime()
    options = runtime.SessionOptions()
    options.graph_optimization_level = runtime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.optimized_model_filepath = str(tmp_path / "fused.onnx")

    def run(model, x):
        session = runtime.InferenceSession(model.whole().SerializeToString(), options)
        return session.run(None, {"in0": x})

    probe, names = with_range_outputs(lowered)
    extremes = np.reshape(run(probe, samples)[-2 * len(names) :], (-1, 2)).tolist()
    layers = [layer.name for layer in layers_of(lowered)]
    narrow = quantized(lowered, dict(zip(names, extremes, strict=True)), layers)
    onnx.checker.check_model(narrow.whole(), full_check=True)
    np.testing.assert_allclose(run(narrow, fewer)[0], expected, atol=0.2)
    fused = [node.op_type for node in onnx.load(tmp_path / "fused.onnx").graph.node]
    assert {name: fused.count(name) for name in kernels} == kernels
    stored = map(onnx.numpy_helper.to_array, narrow.whole().graph.initializer)
    assert max(np.abs(each).max() for each in stored if each.dtype == np.int8) == 64


@pytest.mark.parametrize(
    ("options", "told"),
    [
        ({"inputs": None}, "at least 64 rows of real samples.* got none"),
        ({"inputs": IMAGES[:63]}, "at least 64 rows.* got 63"),
        ({"inputs": {"picture": IMAGES}}, "picture"),
        ({"precision": "int4"}, "int4"),
        ({"engine": "tensorflow"}, "onnxruntime, openvino or auto for int8"),
        ({"precision": "bfloat16"}, "openvino or auto for bfloat16"),
        ({"max_error": -1}, "max_error"),
        ({"min_agreement": 98}, "min_agreement"),
    ],
)
def test_what_is_refused_at_once(tmp_path, options, told):
    with pytest.raises(tb.errors.TensorbindError, match=told):
        int8(DIGITS, tmp_path, **{"inputs": IMAGES, **options})
    assert not list(tmp_path.iterdir())


def test_rows_for_a_fixed_batch_with_a_flag():
    infos = {"x": TensorInfo("int64", (3,)), "flag": TensorInfo("bool", ())}
    rows = split_rows({"x": np.arange(70), "flag": True}, infos)
    calls = rows.calibration + rows.held_back
    assert rows.counts == (33, 33)
    assert all(call["flag"] is True and call["x"].shape == (3,) for call in calls)
    assert len({row for call in calls for row in call["x"]}) == 66
    infos = dict.fromkeys("xy", TensorInfo("int64", (None,)))
    with pytest.raises(InvalidArgumentError, match="70 in 'x', 71 in 'y'"):
        split_rows({"x": np.arange(70), "y": np.arange(71)}, infos)


def test_accuracy_is_that_of_the_worst_output():
    before = {"scores": np.float32([[1, -1], [-1, 1]]), "ids": np.arange(4), "noise": W}
    after = {"scores": np.float32([[1, -1], [1, -1]]), "ids": np.int64([0, 1, 2, 9]), "noise": -W}
    assert accuracy_of([before], [after], ["noise"]) == pytest.approx((2**0.5, 2, 0.5))
    with pytest.raises(DataLossError, match="NaN"):
        accuracy_of([{"y": W}], [{"y": W * np.nan}])
