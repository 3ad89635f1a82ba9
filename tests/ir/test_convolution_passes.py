"""Folding batch norm, padding, strides, bias and activation into convolutions and products."""

import numpy as np
import pytest

import tensorbind as tb
from tests.ir.nets import normal, op, rewritten, seeds, spec
from tests.support import run_official, run_python

UNFUSED = ["fuse bias and activation"]
DEPTHWISE = "DepthwiseConv2dNative"


def conv(x, size=3, outputs=4, stride=1, padding="SAME", kind="Conv2D", groups=1, dilation=1):
    weights = normal(size, size, x.shape[-1] // groups, outputs) / np.float32(size * 2)
    strides, dilations = [1, stride, stride, 1], [1, dilation, dilation, 1]
    return op(kind, x, weights, strides=strides, padding=padding, dilations=dilations)


def pool(kind, x, size, stride, padding="VALID"):
    return op(kind, x, ksize=[1, size, size, 1], strides=[1, stride, stride, 1], padding=padding)


def pad(x, before, after):
    return op("Pad", x, np.int32([[0, 0], [before, after], [before, after], [0, 0]]))


def norm(x, positive=False):
    mean, scale, shift = normal(3, x.shape[-1])
    return (x - mean) * (np.abs(scale) + np.float32(0.1) if positive else scale) + shift


def fused_norm(x, kind="FusedBatchNormV3", is_training=False):
    scale, shift, mean, spread = normal(4, x.shape[-1])
    return op(kind, x, scale, shift, mean, spread**2 + np.float32(0.1), is_training=is_training)[0]


def relu(x):
    return op("Relu", x)


def checked(folder, function, shape=(8, 8, 4), skipped=UNFUSED):
    """The ops of the rewritten function, once it has given the original's results."""
    made = rewritten(folder, function, spec(None, *shape), skipped=skipped)
    made.assert_equal(*(normal(n, *(size or 6 + n for size in shape)) for n in (1, 2)))
    return {k: n for k, n in made.ops.items() if k not in ("Const", "Placeholder", "Identity")}


def conv3d(x):
    return op("Conv3D", x, normal(2, 2, 2, 4, 3), strides=[1] * 5, padding="SAME")


@pytest.mark.parametrize(
    ("layer", "shape", "kind"),
    [
        (conv, (8, 8, 4), "Conv2D"),
        (lambda x: conv(x, outputs=2, kind=DEPTHWISE), (None, None, 4), DEPTHWISE),
        (conv3d, (3, 3, 3, 4), "Conv3D"),
        (lambda x: op("MatMul", x, normal(3, 4), transpose_b=True), (4,), "MatMul"),
    ],
)
def test_scales_and_shifts_on_both_sides_go_into_the_weights(tmp_path, layer, shape, kind):
    found = checked(tmp_path, lambda x: 2 - norm(layer(x * normal(4))) / 3, shape)
    assert found == {kind: 1, "BiasAdd": 1}


@pytest.mark.parametrize("kind", ["FusedBatchNorm", "FusedBatchNormV2", "FusedBatchNormV3"])
def test_fused_batch_norm_is_folded(tmp_path, kind):
    assert checked(tmp_path, lambda x: fused_norm(conv(x), kind)) == {"Conv2D": 1, "BiasAdd": 1}


def test_folding_sees_through_the_squeeze_of_a_1d_convolution(tmp_path):
    def function(x):
        y = op(
            "Conv2D", op("ExpandDims", x, 1), normal(1, 3, 4, 5), strides=[1] * 4, padding="SAME"
        )
        return relu(norm(op("Squeeze", op("BiasAdd", y, normal(5)), squeeze_dims=[1])))

    found = checked(tmp_path, function, (None, 4))
    assert (found["BiasAdd"], found.keys() & {"Mul", "Sub", "AddV2"}) == (1, set())


@pytest.mark.parametrize(
    ("function", "kept"),
    [
        (lambda x: (y := conv(x)) * normal(4) + y, "Mul"),
        (lambda x: conv(x) * normal(8, 1), "Mul"),
        (lambda x: conv(x, outputs=1) * normal(4), "Mul"),
        (lambda x: conv(x) * normal(1, 1, 1, 1, 4), "Mul"),
        (lambda x: 1 / op("Exp", conv(x)), "RealDiv"),
        (lambda x: fused_norm(conv(x), is_training=True), "FusedBatchNormV3"),
        (lambda x: conv(relu(x * np.float32([1, -1, 2, 3]))), "Mul"),
        (lambda x: conv(x * np.float32([1, 0, 2, 3]) + 1), "Mul"),
        (lambda x: pool("MaxPool", pad(x, 1, 1), 3, 2), "Pad"),
        (lambda x: conv(pad(x, 1, 1)), "Pad"),
        (lambda x: conv(pad(x, 3, 0), padding="VALID"), "Pad"),
        (lambda x: conv(pad(x, 1, 1), stride=2, padding="VALID", kind=DEPTHWISE), "Pad"),
    ],
)
def test_what_cannot_be_folded_stays(tmp_path, function, kept):
    assert kept in checked(tmp_path, function)


@pytest.mark.parametrize("centred", [lambda x: (x - 1e6) * 2, lambda x: x + -1e6])
def test_a_large_mean_is_still_subtracted_first(tmp_path, centred):
    made = rewritten(tmp_path, lambda x: centred(x) @ normal(4, 3), spec(2, 4))
    made.assert_equal(normal(2, 4) + np.float32(1e6))


@pytest.mark.parametrize(
    ("kind", "rank"), [("Conv2DBackpropInput", 2), ("Conv3DBackpropInputV2", 3)]
)
@pytest.mark.parametrize("outputs", [4, 5])
def test_batch_norm_is_folded_into_a_transposed_convolution(tmp_path, kind, rank, outputs):
    def function(x):
        sizes = op("Pack", [op("Shape", x)[0], *np.int32([6] * rank + [outputs])])
        weights, strides = normal(*[3] * rank, outputs, 4), [1, *[2] * rank, 1]
        return norm(op(kind, sizes, weights, x, strides=strides, padding="SAME"))

    found = checked(tmp_path, function, (*[3] * rank, 4))
    assert (found["BiasAdd"], found.keys() & {"Mul", "Sub", "AddV2"}) == (1, set())


def test_a_dilated_convolution_takes_the_norm_and_activation_after_its_blocks(tmp_path):
    def function(x):
        blocks = np.int32([2, 2])
        spread = op("SpaceToBatchND", x, blocks, np.int32([[2, 3], [2, 3]]))
        y = op("BatchToSpaceND", conv(spread, padding="VALID"), blocks, np.int32([[0, 1], [0, 1]]))
        return op("LeakyRelu", norm(y), alpha=0.4)

    found = checked(tmp_path, function, (7, 7, 4), skipped=())
    assert found == {"SpaceToBatchND": 1, "_FusedConv2D": 1, "BatchToSpaceND": 1}


def test_blocks_that_move_channels_are_not_looked_through(tmp_path):
    def function(x):
        doubled = conv(op("ConcatV2", [x, -x], 0))
        crops = np.int32([[0, 0], [0, 0], [1, 3]])
        return norm(op("BatchToSpaceND", doubled, np.int32([1, 1, 2]), crops))

    assert "Mul" in checked(tmp_path, function)


def test_only_a_lone_convolution_is_taken_from_xla(tmp_path):
    grouped = tb.function(lambda x: conv(x, groups=2), xla=True)
    more = tb.function(lambda x: relu(conv(x)), xla=True)
    found = checked(tmp_path, lambda x: more(norm(grouped(x))))
    assert (found.pop("Conv2D"), found.pop("AddV2")) == (1, 1)
    assert [(name.removeprefix("Stateful"), n) for name, n in found.items()] == [
        ("PartitionedCall", 1)
    ]


def test_a_chain_with_no_layer_becomes_a_multiplication_and_a_bias(tmp_path):
    assert checked(tmp_path, lambda x: norm(norm(x))) == {"Mul": 1, "BiasAdd": 1}


def test_a_positive_scale_passes_through_relu(tmp_path):
    found = checked(tmp_path, lambda x: conv(relu(norm(x, positive=True))))
    assert found == {"BiasAdd": 1, "Relu": 1, "Conv2D": 1}


def test_a_shift_goes_through_a_convolution_that_does_not_pad(tmp_path):
    found = checked(tmp_path, lambda x: norm(conv(norm(x), padding="VALID")))
    assert found == {"Conv2D": 1, "BiasAdd": 1}


def hard_swish(x):
    return x * (op("Relu6", x + 3) / 6)


def test_the_sixth_of_hard_swish_goes_into_the_next_layer(tmp_path):
    found = checked(tmp_path, lambda x: conv(hard_swish(x)))
    assert found == {"AddV2": 1, "Relu6": 1, "Mul": 1, "Conv2D": 1}


@pytest.mark.parametrize(
    ("function", "size"),
    [
        (lambda x: conv(pad(x, 1, 1), stride=2, padding="VALID"), None),
        (lambda x: conv(pad(x, 2, 2), padding="VALID", dilation=2), 8),
        (lambda x: conv(pad(x, 0, 1), stride=2, padding="VALID", kind=DEPTHWISE), 8),
        (lambda x: conv(pad(x, 1, 1), padding="VALID", kind=DEPTHWISE), None),
        (lambda x: pool("MaxPool", pad(relu(x), 1, 1), 3, 2), 8),
    ],
)
def test_padding_is_folded(tmp_path, function, size):
    assert "Pad" not in checked(tmp_path, function, (size, size, 4))


def halving(x):
    y = relu(x + norm(conv(relu(norm(conv(x))), 1)))
    return conv(y, 1, stride=2) * conv(y, 1, stride=2, outputs=1, padding="VALID")


@pytest.mark.parametrize("size", [7, 8])
def test_positions_that_a_stride_skips_are_not_computed(tmp_path, size):
    made = rewritten(tmp_path, halving, spec(1, size, size, 4), skipped=UNFUSED)
    assert [node.shapes[0][1:3] for node in made.model.net.find("Conv2D")] == [(4, 4)] * 4
    made.assert_equal(normal(1, size, size, 4))


def test_averaging_comes_before_a_1x1_convolution(tmp_path):
    def function(x):
        return pool("AvgPool", norm(conv(x, 1)), 3, 2, "SAME")

    made = rewritten(tmp_path, function, spec(1, 8, 8, 4), skipped=UNFUSED)
    assert [node.inputs[0].op for node in made.model.net.find("Conv2D")] == ["AvgPool"]
    made.assert_equal(normal(1, 8, 8, 4))


@pytest.mark.parametrize("activation", ["Relu", "Relu6", "Elu", "LeakyRelu"])
def test_bias_and_activation_are_fused(tmp_path, activation):
    def function(x):
        attrs = {"alpha": 0.4} if activation == "LeakyRelu" else {}
        return op(activation, norm(conv(op(activation, norm(conv(x)), **attrs), 1)), **attrs)

    found = checked(tmp_path, function, skipped=())
    assert found == {"_FusedConv2D": 1, "_FusedMatMul": 1, "Reshape": 2}


@pytest.mark.parametrize("size", [1, 3])
def test_a_grouped_convolution_is_folded_but_kept_from_fusion(tmp_path, size):
    found = checked(
        tmp_path, lambda x: norm(conv(norm(x), size, 6, 1, "VALID", groups=2)), skipped=()
    )
    assert found == {"Conv2D": 1, "AddV2": 1}


def test_a_division_by_zero_stays_out_of_the_weights(tmp_path):
    image = spec(1, 8, 8, 4)
    assert rewritten(tmp_path, lambda x: conv(x) / np.float32([1, 0, 1, 1]), image).ops["RealDiv"]


def random_net(seed):
    def function(x):
        random = np.random.default_rng(seed)

        def pick(*options):
            return options[random.integers(len(options))]

        def window(x):
            stride, size = pick(1, 1, 2), pick(1, 1, 2, 3)
            padding = pick("SAME", "VALID")
            if padding == "VALID" and size > 1:
                x = pad(x, *pick((1, 1), (0, size - 1), (size - 1, 1)))
            kind = pick("Conv2D", "Conv2D", "Conv2D", DEPTHWISE, "MaxPool", "AvgPool")
            if kind.endswith("Pool"):
                return pool(kind, x, size, stride, padding)
            outputs = pick(1, 2) if kind == DEPTHWISE else pick(2, 4, 6)
            return conv(x, size, outputs, stride, padding, kind)

        def activate(x):
            return op(pick("Relu", "Relu", "Relu6", "Elu", "LeakyRelu", "Tanh"), x)

        def residual(x):
            return x + norm(conv(x, pick(1, 2, 3), x.shape[-1]))

        steps = [window] * 5 + [activate] * 2 + [norm, fused_norm, residual, hard_swish]
        steps += [lambda x: norm(x, positive=True), lambda x: 1 - x / 2]
        seen = []
        for _ in range(12):
            seen.append(x := pick(*steps)(x))
        return {"last": x, "tapped": pick(*seen)}

    return function


def random_size(seed):
    return (11, 12, None)[seed % 3]


@pytest.mark.parametrize("seed", seeds(10, 24))
def test_random_nets_keep_their_results(tmp_path, seed):
    checked(tmp_path, random_net(seed), (random_size(seed), random_size(seed), 4), skipped=())


def wide(x):
    return conv(relu(norm(conv(x, outputs=64))), outputs=64)


@pytest.fixture(scope="module")
def portable(tmp_path_factory):
    """A folder with a rewritten model of many branches, an input, and the original's results."""
    folder = tmp_path_factory.mktemp("portable")

    def function(x):
        stem = relu(norm(conv(pad(x, 1, 1), stride=2, padding="VALID")))
        results = [pool("MaxPool", pad(stem, 1, 1), 3, 2), halving(x)]
        results += [wide(x), tb.cond(op("Size", x) > 0, lambda: wide(x), lambda: -wide(x))]
        results += [random_net(seed)(x)["last"] for seed in range(100, 112)]
        return {f"y{at}": each for at, each in enumerate(results)}

    made = rewritten(folder, function, spec(None, 12, 12, 4), constant_bytes=0)
    np.save(folder / "x.npy", x := normal(2, 12, 12, 4))
    with tb.load(made.source) as model:
        np.savez(folder / "expected.npz", **model(x))
    return folder


COMPARE = """
import numpy as np
found = call(np.load(folder + "/x.npy"))
for key, value in np.load(folder + "/expected.npz").items():
    np.testing.assert_allclose(found[key], value, 0, 1e-4 * max(np.abs(value).max(), 1))
"""


@pytest.mark.parametrize("grappler", [False, True])
def test_the_result_runs_with_onednn(portable, grappler):
    script = f"""
import tensorbind as tb
import tensorbind.proto as proto
folder, config = {str(portable)!r}, proto.ConfigProto()
config.graph_options.rewrite_options.disable_meta_optimizer = {not grappler}
call = tb.load(folder + "/model-rewritten", config=config)
"""
    run_python(script + COMPARE, env={"TF_ENABLE_ONEDNN_OPTS": "1"})


def test_filters_in_variables_stay_out_of_onednns_reference_kernel(tmp_path):
    made = rewritten(tmp_path, wide, spec(1, 8, 8, 4), constant_bytes=0)
    script = f"""
import numpy as np
import tensorbind as tb
tb.load({str(made.path)!r})(np.ones((1, 8, 8, 4), "f"))
"""
    log = run_python(script, env={"TF_ENABLE_ONEDNN_OPTS": "1", "ONEDNN_VERBOSE": "1"}).stdout
    if "onednn_verbose" not in log:
        pytest.skip("this runtime has no oneDNN")
    assert ",convolution," in log
    assert ",convolution,ref" not in log


def test_official_tensorflow_runs_the_result(portable):
    script = f"""
import tensorflow as tf
folder = {str(portable)!r}
model = tf.saved_model.load(folder + "/model-rewritten")
call = lambda x: model.signatures["serving_default"](tf.constant(x))
"""
    run_official(script + COMPARE)
