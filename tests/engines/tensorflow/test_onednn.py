"""oneDNN's kernels serve a signature's heavy ops, and only where none of their faults can show."""

import re

import numpy as np
import pytest

import tensorbind as tb
from tensorbind import nn, ops
from tensorbind._native import runtime
from tensorbind.core.dispatch._dispatch import apply
from tensorbind.core.runtime._registry import kernel_defs
from tensorbind.engines.tensorflow import _onednn
from tensorbind.formats.saved_model import _run_settings
from tests.support import MODEL_SCRIPTS, made_by_official, run_python

RANDOM = np.random.default_rng(0)
WEIGHTS = RANDOM.normal(size=(128, 128)).astype("f") / 8
WINDOW = RANDOM.normal(size=(3, 3, 4, 8)).astype("f")


@pytest.fixture(autouse=True)
def switched_on(monkeypatch):
    if runtime.setting(runtime.ONEDNN) or not kernel_defs("_MklMatMul"):
        pytest.skip("oneDNN is absent, or chosen for the whole process")
    monkeypatch.setenv(_onednn.SWITCH, "1")


def saved(folder, function, *shape, **more):
    specs = {"x": tb.Spec(tb.Float32, shape)} | more
    tb.save(folder, tb.function(lambda **inputs: {"y": function(**inputs)}).trace(**specs))
    return folder


def traced(model, **inputs):
    """The answer, and the oneDNN kernels that gave it."""
    options = tb.proto.RunOptions(trace_level=tb.proto.RunOptions.FULL_TRACE)
    result = model.signature().with_options(run_options=options)(**inputs)
    return result["y"], set(re.findall(r"= (_Mkl\w+)\(", str(result.metadata.step_stats)))


def convolved(x, **attrs):
    return ops.nn.conv2d(x, WINDOW, **{"strides": [1, 1, 1, 1], "padding": "VALID"} | attrs)


@pytest.mark.parametrize(
    ("name", "kernel"),
    [
        ("matmul", "_MklMatMul"),
        ("batched", "_MklBatchMatMulV2"),
        ("einsum", "_MklEinsum"),
        ("loop", "_MklMatMul"),
        ("convolution", "_MklNativeConv2D"),
        ("biased", "_MklNativeFusedConv2D"),
        ("depthwise", "_MklNativeDepthwiseConv2dNative"),
        ("tf1", "_MklNativeConv2D"),
    ],
)
def test_answers_are_right_for_numbers_nan_and_nothing(name, kernel):
    folder = made_by_official(MODEL_SCRIPTS / "make_onednn_models.py")
    model = tb.load(folder / name)
    with np.load(folder / f"{name}.npz") as arrays:
        x, expected = arrays["x"], arrays["y"]
    for rows in (4, 1):
        y, kernels = traced(model, x=x[:rows])
        assert kernels == {kernel}
        np.testing.assert_allclose(y, expected[: rows - 1], atol=1e-4, strict=True)
    assert traced(model, x=x[:0])[1] == set()


def test_a_fused_activation_keeps_nan(tmp_path):
    attrs = {"num_args": 1, "fused_ops": ["BiasAdd", "LeakyRelu"], "leakyrelu_alpha": 0.3}
    bias = tb.Float32(WEIGHTS[0])
    folder = saved(
        tmp_path, lambda x: apply("_FusedMatMul", [x[1:], WEIGHTS, [bias]], attrs), None, 128
    )
    x = RANDOM.normal(size=(3, 128)).astype("f")
    x[2, 0] = np.nan
    model, sums = tb.load(folder), x[1:] @ WEIGHTS + WEIGHTS[0]
    y, kernels = traced(model, x=x)
    assert kernels == {"_MklNativeFusedMatMul"}
    np.testing.assert_allclose(y, np.maximum(sums, 0.3 * sums), atol=1e-4)
    assert model(x[:1])["y"].shape == (0, 128)


@pytest.mark.parametrize(
    ("function", "shape"),
    [
        (lambda x, k: x[:k] @ WEIGHTS, [None, 128]),
        (lambda x, k: ops.gather(x, ops.where(x[:, 0] > 0)[:, 0]) @ WEIGHTS, [None, 128]),
        (lambda x, k: tb.function(lambda h: h @ WEIGHTS)(ops.tile(x, [k, 1])), [None, 128]),
        (lambda x, k: x @ WEIGHTS[:, :8].copy(), [None, 128]),
        (lambda x, k: convolved(x), [1, None, None, 4]),
        (lambda x, k: tb.function(lambda h: h @ WEIGHTS, xla=True)(x), [None, 128]),
    ],
    ids=["fed size", "mask", "through a call", "small", "free sizes", "compiled"],
)
def test_other_ops_keep_their_plain_kernels(tmp_path, function, shape):
    model = tb.load(saved(tmp_path, function, *shape, k=tb.Spec(tb.Int32, [])))
    x = np.ones([size or 5 for size in shape], "f")
    y, kernels = traced(model, x=x, k=2)
    assert not kernels
    np.testing.assert_allclose(y, function(tb.Float32(x), tb.Int32(2)).numpy(), atol=1e-4)


def test_only_the_first_shapes_get_onednn_and_they_keep_it(tmp_path):
    model = tb.load(saved(tmp_path, lambda x: x @ WEIGHTS, None, 128))
    counts = [*range(1, _onednn.MOST_SHAPES + 3), 1]
    used = [bool(traced(model, x=np.ones((rows, 128)))[1]) for rows in counts]
    assert used == [True] * _onednn.MOST_SHAPES + [False, False, True]


def test_the_copy_reads_the_models_own_variables(tmp_path):
    layer = nn.Dense(128, use_bias=False)
    layer(np.ones((1, 128), "f"))
    model = tb.load(saved(tmp_path / "model", lambda x: layer(x), None, 128))
    x = np.ones((1, 128), "f")
    before, kernels = traced(model, x=x)
    layer.kernel.assign(layer.kernel * 2.0)
    other = tb.load(saved(tmp_path / "other", lambda x: layer(x), None, 128))
    other.session.save(tmp_path / "doubled")
    model.session.restore(tmp_path / "doubled")
    assert kernels
    np.testing.assert_allclose(traced(model, x=x)[0], before * 2, atol=1e-5)


@pytest.mark.parametrize(
    ("stored", "switch", "used"), [(True, "", 1), (False, "", 0), (True, "0", 0)]
)
def test_a_stored_setting_holds_for_its_model_alone(tmp_path, monkeypatch, stored, switch, used):
    monkeypatch.setenv(_onednn.SWITCH, switch)
    folder = saved(tmp_path, lambda x: x @ WEIGHTS, None, 128)
    _run_settings.write_settings(folder, _run_settings.Settings(onednn=stored), ["serve"])
    assert len(traced(tb.load(folder), x=np.ones((1, 128)))[1]) == used
    assert runtime.setting(runtime.ONEDNN) in (None, "")


def test_channels_first_runs_without_onednn(tmp_path, monkeypatch):
    monkeypatch.setenv(_onednn.SWITCH, "0")

    def network(x, data_format):
        window = [1, 1, 2, 2] if data_format == "NCHW" else [1, 2, 2, 1]
        y = ops.nn.relu(convolved(x, data_format=data_format))
        return ops.nn.max_pool2d(
            y, ksize=window, strides=window, padding="VALID", data_format=data_format
        )

    x = RANDOM.normal(size=(2, 4, 6, 6)).astype("f")
    model = tb.load(saved(tmp_path, lambda x: network(x, "NCHW"), None, 4, 6, 6))
    expected = network(x.transpose(0, 2, 3, 1), "NHWC").numpy().transpose(0, 3, 1, 2)
    np.testing.assert_allclose(model(x)["y"], expected, atol=1e-4)


MEMORY = """
import sys, threading, numpy as np, tensorbind as tb
def resident():
    return int(open("/proc/self/status").read().split("RssAnon:")[1].split()[0]) // 1024
"""


def test_varying_batches_on_many_threads_take_little_memory(tmp_path):
    program = """
model = tb.load(sys.argv[1])
model(np.ones((1, 128), "f"))
before, sizes = resident(), []
def work(seed):
    for rows in np.random.default_rng(seed).integers(1, 1000, 150):
        model(np.ones((rows, 128), "f"))
    sizes.append(resident())
threads = [threading.Thread(target=work, args=[seed]) for seed in range(8)]
[thread.start() for thread in threads], [thread.join() for thread in threads]
print(max(sizes) - before)
"""
    folder = saved(tmp_path, lambda x: x @ WEIGHTS @ WEIGHTS, None, 128)
    assert int(run_python(MEMORY + program, folder).stdout) < 100


def test_closing_frees_the_weights_with_onednn_on_for_every_op(tmp_path):
    table = tb.Variable(np.ones((20_000, 1000), "f"))
    folder = saved(tmp_path, lambda x: ops.gather(table, ops.cast(x, tb.Int32)), None)
    program = """
with tb.load(sys.argv[1]) as model:
    model([0])
    before = resident()
print(before - resident())
"""
    done = run_python(MEMORY + program, folder, env={"TF_ENABLE_ONEDNN_OPTS": "1"})
    assert int(done.stdout) > 60
    assert not done.stderr
